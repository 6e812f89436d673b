## make                  build the programs into build/bin; installs nothing
## make offline          only rt-analyze, rt-convert and rt-view, which need neither Linux nor BPF
## make library          only librtrace, which reads and writes captures from C
## make demo             install what is missing, build, record a sample program and draw its flame graph

BUILD ?= build
CFLAGS ?= -O2 -g
CLANG ?= clang
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy

VERSION_HEADER := base/console.h
VERSION := $(shell sed -n 's/^.define RT_VERSION "\(.*\)"/\1/p' $(VERSION_HEADER))

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla -Wundef \
	-Wno-missing-field-initializers $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) -std=c11 $(WARNINGS) -fstack-protector-strong $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS)

# What each folder may include. This is what keeps the dependencies running one way.
POSIX := -D_POSIX_C_SOURCE=200809L -D_FILE_OFFSET_BITS=64
FLAGS_base := $(POSIX) -Ibase -Ibase/include
FLAGS_format := $(FLAGS_base) -Iformat/include
FLAGS_analyze := $(FLAGS_format) -Ianalyze
FLAGS_convert := $(FLAGS_analyze) -Iconvert -isystem $(BUILD)/generated/convert
FLAGS_record := $(FLAGS_format) -D_GNU_SOURCE -Irecord -Ibpf -isystem $(BUILD)/generated/record
FLAGS_collector := $(FLAGS_record) -Icollector/include
FLAGS_samples := $(POSIX) -Ibase/include -Iformat/include -Icollector/include
FLAGS_packaging := -D_GNU_SOURCE
FLAGS_tests := $(FLAGS_convert) $(FLAGS_collector) -Iformat -Itests/unit
folder_flags = $(FLAGS_$(firstword $(subst /, ,$(1))))

objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))
# A program is linked in two ways, from the same objects: as usual, and for `make static`.
STATIC := $(BUILD)/rtrace-$(VERSION)-static
program = $(BUILD)/bin/$(1) $(STATIC)/bin/$(1)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all offline library demo clean help dependencies

PROGRAMS :=
include format/build.mk
include analyze/build.mk
include convert/build.mk
OFFLINE_PROGRAMS := $(PROGRAMS)
include record/build.mk
include collector/build.mk
include packaging/build.mk
include tests/build.mk

all: $(PROGRAMS) $(LIBRARY)
offline: $(OFFLINE_PROGRAMS)
library: $(LIBRARY)

demo:
	@scripts/packages install build demo
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	@scripts/demo $(BUILD)

# What the most demanding goal needs.
GOALS := $(or $(MAKECMDGOALS),all)
NEEDS := $(if $(filter-out %offline %library clean,$(GOALS)),all,$(if $(filter %offline,$(GOALS)),offline,library))
dependencies:
	@CC='$(CC)' CLANG='$(CLANG)' PKG_CONFIG='$(PKG_CONFIG)' scripts/packages check $(NEEDS)

$(BUILD)/objects/%.o: %.c | dependencies
	@mkdir -p $(@D)
	$(COMPILE) $(call folder_flags,$<) -c $< -o $@

$(BUILD)/lib/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

# The build folder is laid out as a prefix, so that programs can be built against it.
vpath rtrace/%.h base/include format/include collector/include
$(BUILD)/include/%.h: %.h
	@mkdir -p $(@D)
	cp $< $@

vpath %.pc.in format collector
$(BUILD)/lib/pkgconfig/%.pc: %.pc.in packaging/pkg-config-file $(VERSION_HEADER)
	@mkdir -p $(@D)
	packaging/pkg-config-file $< $(VERSION) >$@

clean:
	rm -rf $(BUILD)

help:
	@sed -n 's/^## //p' $(filter-out %.d,$(MAKEFILE_LIST))

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
