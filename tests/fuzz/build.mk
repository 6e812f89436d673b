# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target. One named record_* links the recorder, and any other the
# offline tools. The folder's other C files are their support.

FUZZ_SOURCES := $(wildcard tests/fuzz/fuzz_*.c)
FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(FUZZ_SOURCES))
FUZZ_SECONDS ?= 600
FUZZ_CORPORA ?= $(BUILD)/fuzz/corpora
FUZZED := BUILD=$(BUILD)/fuzz CC=$(CLANG) SANITIZE=address,undefined,fuzzer-no-link \
	CFLAGS='-O1 -gline-tables-only -fsanitize-coverage-ignorelist=tests/fuzz/unguided.txt'
LIBFUZZ := $(BUILD)/lib/libfuzz.a
LIBTOOLS := $(BUILD)/lib/libtools.a

$(LIBFUZZ): $(call objects,$(filter-out $(FUZZ_SOURCES),$(wildcard tests/fuzz/*.c)))

# rt-analyze and rt-convert as functions, so that a fuzzer runs the very programs.
$(LIBTOOLS): $(BUILD)/objects/rt_analyze_main.o $(BUILD)/objects/rt_convert_main.o \
	$(call objects,$(filter-out %/main.c,$(wildcard analyze/commands/*.c) $(CONVERT_PROGRAM)))
$(BUILD)/objects/rt_analyze_main.o: $(call objects,analyze/commands/main.c)
$(BUILD)/objects/rt_convert_main.o: $(call objects,convert/main.c)
$(BUILD)/objects/rt_analyze_main.o $(BUILD)/objects/rt_convert_main.o:
	$(OBJCOPY) --redefine-sym main=$(basename $(@F)) $< $@

# $(1): the targets; $(2): their archives; $(3): their system libraries
define fuzzer_rule
$$(patsubst tests/fuzz/%.c,$$(BUILD)/tests/%,$(1)): $$(BUILD)/tests/%: $$(BUILD)/objects/tests/fuzz/%.o \
		$$(LIBFUZZ) $(2) $$(LIBRTRACE)
	@mkdir -p $$(@D)
	$$(LINK) -fsanitize=fuzzer $$^ $(3) $$(LIBS_format) -o $$@

$$(patsubst tests/fuzz/fuzz_%.c,$$(BUILD)/tests/quick_%,$(1)): $$(BUILD)/tests/quick_%: \
		$$(BUILD)/objects/tests/fuzz/fuzz_%.o $$(BUILD)/objects/tests/fuzz/quick/main.o $$(LIBFUZZ) $(2) $$(LIBRTRACE)
	@mkdir -p $$(@D)
	$$(LINK) $$^ $(3) $$(LIBS_format) -o $$@
endef
$(eval $(call fuzzer_rule,$(filter tests/fuzz/fuzz_record_%,$(FUZZ_SOURCES)),$(LIBRECORD),$(LIBS_record)))
$(eval $(call fuzzer_rule,$(filter-out tests/fuzz/fuzz_record_%,$(FUZZ_SOURCES)), \
	$(LIBTOOLS) $(LIBCONVERT) $(LIBANALYZE),$(LIBS_convert) $(LIBS_analyze)))

## make fuzz             each fuzzer for ten minutes; FUZZERS="capture pprof" and FUZZ_SECONDS=60 choose
## make fuzz-quick       a second or two of each, with the same inputs every time; shares check-sanitized's objects
.PHONY: fuzz fuzz-quick
fuzz: offline
	@$(MAKE) --no-print-directory -s $(FUZZED) $(FUZZERS:%=$(BUILD)/fuzz/tests/fuzz_%)
	@RT_BUILD=$(abspath $(BUILD)) tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ_CORPORA) $(FUZZERS)

fuzz-quick: offline
	@$(MAKE) --no-print-directory -s $(SANITIZED) $(FUZZERS:%=$(BUILD)/sanitized/tests/quick_%)
	@RT_BUILD=$(abspath $(BUILD)) tests/fuzz/run quick $(FUZZERS)
