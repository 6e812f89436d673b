## make                  build the programs into build/bin; installs nothing
## make offline          only rt-analyze, rt-convert and rt-view, which need neither Linux nor BPF
## make demo             install what is missing, build, record a sample program and draw its flame graph

BUILD ?= build
CFLAGS ?= -O2 -g
CLANG ?= clang
PKG_CONFIG ?= pkg-config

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
FLAGS_samples := $(POSIX) -Icollector/include
FLAGS_tests := $(FLAGS_convert) $(FLAGS_collector) -Iformat -Itests/unit
folder_flags = $(FLAGS_$(firstword $(subst /, ,$(1))))

objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all offline demo clean help dependencies

PROGRAMS :=
include format/build.mk
include analyze/build.mk
include convert/build.mk
OFFLINE_PROGRAMS := $(PROGRAMS)
include record/build.mk
include collector/build.mk
include tests/build.mk

all: $(PROGRAMS)
offline: $(OFFLINE_PROGRAMS)

demo:
	@scripts/packages install build demo
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	@scripts/demo $(BUILD)

dependencies:
	@CC='$(CC)' CLANG='$(CLANG)' PKG_CONFIG='$(PKG_CONFIG)' scripts/packages check $(filter offline,$(MAKECMDGOALS))

$(BUILD)/objects/%.o: %.c | dependencies
	@mkdir -p $(@D)
	$(COMPILE) $(call folder_flags,$<) -c $< -o $@

$(BUILD)/lib/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

clean:
	rm -rf $(BUILD)

help:
	@sed -n 's/^## //p' $(filter-out %.d,$(MAKEFILE_LIST))

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
