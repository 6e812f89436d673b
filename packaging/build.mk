## make install          everything, under PREFIX (/usr/local) and DESTDIR; docs/install.md has the other folders
## make install-offline  only rt-analyze, rt-convert and rt-view; install-library, only librtrace
## make uninstall        remove what any of those installed, given the same folders
## make dist             build/rtrace-VERSION.tar.gz, the source
## make deb              build/*.deb: rtrace, librtrace0 and librtrace-dev
## make static           build/rtrace-VERSION-static.tar.gz, programs that need nothing where they run
.PHONY: install install-offline install-library uninstall dist deb static

# packaging/install has the folders' defaults. It gets those on make's command line through the environment.
INSTALLER = BUILD='$(BUILD)' VERSION=$(VERSION) packaging/install

install: all
	@$(INSTALLER) add offline recorder library library-files collector collector-files

install-offline: offline
	@$(INSTALLER) add offline

install-library: library
	@$(INSTALLER) add library library-files

uninstall:
	@$(INSTALLER) remove offline recorder library library-files collector collector-files

# The same commit gives the same bytes.
SOURCE_DATE_EPOCH ?= $(shell { test -e .git && git log -1 --format=%ct; } 2>/dev/null || date -r Makefile +%s)
ARCHIVE = tar --create --format=gnu --owner=0 --group=0 --numeric-owner --mode=u+w,go=u-w --sort=name \
	--mtime=@$(SOURCE_DATE_EPOCH) --use-compress-program='gzip -9n'
# $(1): the file; $(2): tar's other arguments
archive = $(ARCHIVE) --file=$(1).new $(2) && mv $(1).new $(1) && echo $(1)

dist:
	@test -e .git || { echo "make dist takes its list of files from git; run it in a clone" >&2; exit 1; }
	@mkdir -p $(BUILD)
	@git ls-files -z >$(BUILD)/dist.list
	@$(call archive,$(BUILD)/rtrace-$(VERSION).tar.gz,--transform='s|^|rtrace-$(VERSION)/|S' --null -T $(BUILD)/dist.list)

deb: all
	@BUILD='$(BUILD)' VERSION=$(VERSION) SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) packaging/debian/build

STATIC_PROGRAMS := $(patsubst $(BUILD)/%,$(STATIC)/%,$(filter $(BUILD)/bin/%,$(PROGRAMS)))
STATIC_AGENTS := $(patsubst $(BUILD)/%,$(STATIC)/%,$(filter $(AGENT_FOLDER)/%,$(PROGRAMS)))

static: $(STATIC_PROGRAMS) $(STATIC_AGENTS) $(STATIC)/LICENSE
	@$(call archive,$(STATIC).tar.gz,--directory=$(BUILD) $(notdir $(STATIC)))

$(STATIC_PROGRAMS): $(call objects,packaging/static/alone.c)
$(STATIC_PROGRAMS): private LINK += -static-pie -s -Wl,--wrap=dlopen,--wrap=iconv_open
$(STATIC_PROGRAMS): private LIBS_convert := $(patsubst -lyajl,-lyajl_s,$(LIBS_convert))
$(STATIC_PROGRAMS): private LIBS_record += -llzma -lbz2

# libmicrohttpd's archive wants GnuTLS, which can't be linked statically. This linker script does without.
$(STATIC)/bin/rt-view: $(call objects,packaging/static/without_tls.c) $(BUILD)/generated/without_tls.ld
$(BUILD)/generated/without_tls.ld: | dependencies
	@mkdir -p $(@D)
	nm -u "$$($(CC) -print-file-name=libmicrohttpd.a)" 2>/dev/null | \
		sed -n 's/.* \(gnutls_.*\)/PROVIDE(\1 = rt_without_tls);/p' >$@

$(STATIC)/lib/%.so: $(BUILD)/lib/%.so
	@mkdir -p $(@D)
	$(OBJCOPY) --strip-debug $< $@

$(STATIC)/lib/%.rb: $(BUILD)/lib/%.rb
	@mkdir -p $(@D)
	cp $< $@

$(STATIC)/LICENSE: LICENSE
	@mkdir -p $(@D)
	cp $< $@
