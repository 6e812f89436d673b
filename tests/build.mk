# tests/unit/test_*.c are cmocka programs, tests/tools/*.c are helpers that other tests run, and
# tests/e2e/*_test.rb drive the built programs. A test links the libraries of the folder it is named after.

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
TEST_TOOLS := $(patsubst tests/tools/%.c,$(BUILD)/tests/%,$(wildcard tests/tools/*.c))
UNIT_SUPPORT := $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
END_TO_END ?= $(wildcard tests/e2e/*_test.rb)

.PHONY: test test-all check check-unit check-e2e check-sanitized consumers lint tidy format bench

$(BUILD)/lib/libsupport.a: $(UNIT_SUPPORT)

# $(1): the test's prefix; $(2): its archives; $(3): its system libraries
define unit_test_rule
$$(BUILD)/tests/test_$(1)%: $$(BUILD)/objects/tests/unit/test_$(1)%.o $$(BUILD)/lib/libsupport.a $(2) $$(LIBRTRACE)
	@mkdir -p $$(@D)
	$$(LINK) $$^ $(3) $$(LIBS_format) -lcmocka -lm -o $$@
endef
$(eval $(call unit_test_rule,base_))
$(eval $(call unit_test_rule,format_))
$(eval $(call unit_test_rule,analyze_,$(LIBANALYZE),$(LIBS_analyze)))
$(eval $(call unit_test_rule,convert_,$(LIBCONVERT) $(LIBANALYZE),$(LIBS_convert) $(LIBS_analyze)))
$(eval $(call unit_test_rule,record_,$(LIBRECORD),$(LIBS_record)))

$(TEST_TOOLS): $(BUILD)/tests/%: $(BUILD)/objects/tests/tools/%.o $(LIBRTRACE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS_format) -lm -o $@

## make test             install what is missing, build, and run the unit and end-to-end tests
test:
	@scripts/packages install build test
	@$(MAKE) --no-print-directory -s -j$$(nproc) test-programs consumers
	@$(MAKE) --no-print-directory check

## make check            the same tests, installing nothing; END_TO_END=FILE picks end-to-end files
check: check-unit check-e2e

check-unit: $(UNIT_TESTS)
	@failed=; for test in $^; do $$test || failed="$$failed $$test"; done; \
	[ -z "$$failed" ] || { echo "Failed:$$failed" >&2; exit 1; }

check-e2e: all $(TEST_TOOLS)
	LC_ALL=C.UTF-8 RT_BUILD=$(abspath $(BUILD)) RT_SANITIZE=$(SANITIZE) ruby -w -Itests/support \
		-e 'ARGV.shift(ARGV.index("--") + 1)[0..-2].each { |file| require "./#{file}" }' $(END_TO_END) -- $(TEST_OPTIONS)

## make test-all         the tests, the linters, the sanitizers, both kernels, every Ruby and the packages
test-all: test
	@for target in lint check-sanitized check-rings 'test-kernel RT_THOROUGH=1' test-attach test-faults \
			test-rubies fuzz-quick test-packages; do \
		$(MAKE) --no-print-directory $$target || exit; done

## make test-attach      200 rounds of attaching the agent, and a recorder killed at each step of it
.PHONY: test-attach
test-attach:
	@RT_THOROUGH=1 $(MAKE) --no-print-directory check-e2e END_TO_END=tests/e2e/trace_attach_test.rb

## make test-kernel      the recorder on Debian's 6.1 and 6.12 kernels, under qemu; KERNELS=6.1 picks one,
##                       KERNEL_TESTS=FILE picks files of tests/kernel, and RT_THOROUGH=1 adds the slow ones
KERNEL_TESTS ?= $(wildcard tests/kernel/*_test.rb)
.PHONY: test-kernel
test-kernel:
	@scripts/packages install build guest
	@$(MAKE) --no-print-directory -s -j$$(nproc) all $(TEST_TOOLS)
	@$(MAKE) --no-print-directory check-e2e END_TO_END='$(KERNEL_TESTS)'

## make check-sanitized  the tests under AddressSanitizer and UndefinedBehaviorSanitizer
SANITIZED := BUILD=$(BUILD)/sanitized SANITIZE=address,undefined CFLAGS='-O1 -g'
# record_faults puts a malloc of its own into the recorder, where AddressSanitizer has one already.
check-sanitized:
	@$(MAKE) --no-print-directory $(SANITIZED) -s -j$$(nproc) test-programs
	@$(MAKE) --no-print-directory $(SANITIZED) check END_TO_END='$(filter-out %/record_faults_test.rb,$(END_TO_END))'

## make check-sanitized-quick  the same without the slowest files
SLOWEST := $(patsubst %,tests/e2e/%_test.rb,consumers record_time record_ptrace record_rails record_command \
	record_rubies record_tree record_inspect record_containers record_stacks trace_attach trace_runtime \
	viewer fleet failed_allocation convert_html_large convert_perfetto diff_noise import_real install limits manual \
	native_unwind record_output_faults record_probes_reach stack_shapes record_native record_series record_probes \
	record_syscalls record_births native_symbols convert_rtf import native_trace native_malloc)
.PHONY: check-sanitized-quick
check-sanitized-quick:
	@$(MAKE) --no-print-directory check-sanitized END_TO_END='$(filter-out $(SLOWEST),$(END_TO_END))'

## make test-rubies      the recording tests on Ruby 2.6 to 4.0, stripped and not; needs root and micromamba
## make test-rubies-quick  a few of them on each; RUBIES="3.4.8 4.0.6" picks versions for either
.PHONY: test-rubies test-rubies-quick
test-rubies test-rubies-quick: all $(TEST_TOOLS)
	@RT_BUILD=$(abspath $(BUILD)) RT_SANITIZE=$(SANITIZE) tests/rubies $(if $(filter %-quick,$@),--quick) $(RUBIES)

.PHONY: test-programs
test-programs: all $(UNIT_TESTS) $(TEST_TOOLS)

consumers:
	@tests/consumers/install

## make bench            one table of our costs beside the peers'; BENCH=PART picks one of tests/bench
BENCH ?= sampling tracing native_sampling native_tracing kernel stacks reading viewer limits diff
bench:
	@scripts/packages install build bench
	@$(MAKE) --no-print-directory -s -j$$(nproc) all $(addprefix $(BUILD)/tests/,hook.so prolong script_capture)
	@printf '%s\n' '| | rtrace | Beside | Ratio | Target | |' '|---|---|---|---|---|---|'
	@for part in $(BENCH); do RT_BUILD=$(abspath $(BUILD)) ruby tests/bench/$$part.rb || exit; done

$(BUILD)/tests/hook.so: tests/bench/hook.c
	@mkdir -p $(@D)
	$(COMPILE) $(FLAGS_record) -shared -fPIC $< -o $@

C_FILES = $(shell find base format analyze convert record bpf collector packaging samples tests -name node_modules -prune -o -name '*.[ch]' -print)
SHELL_FILES = $(shell grep -rlE '^#!/(bin/sh|usr/bin/env bash)' .ci packaging samples scripts tests --exclude-dir=node_modules) \
	packaging/help/complete.bash
TIDY_STAMPS = $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter-out bpf/%,$(filter %.c,$(C_FILES))))

# The object stands in for the headers that the file includes.
$(BUILD)/tidy/%.ok: %.c $(BUILD)/objects/%.o .clang-tidy
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- -std=c11 $(call folder_flags,$<) 2>$@.log || { cat $@.log >&2; exit 1; }
	@touch $@

tidy: $(TIDY_STAMPS)

## make lint             clang-format, clang-tidy, rubocop, rbs, shellcheck, eslint and tsc
lint:
	@scripts/packages install build test lint
	clang-format --dry-run --Werror $(C_FILES)
	@$(MAKE) --no-print-directory -s -j$$(nproc) tidy consumers
	rubocop --cache false
	ruby -e 'load Gem.bin_path("rbs", "rbs")' -- -I ruby/sig validate --silent
	shellcheck $(SHELL_FILES)
	npm run --silent lint

## make format           reformat the C sources
format:
	clang-format -i $(C_FILES)

# This tool drives the recorder's unwinder.
$(BUILD)/tests/native_stacks: $(LIBRECORD)
$(BUILD)/tests/native_stacks: LIBS_format := $(LIBRTRACE) $(LIBS_record) $(LIBS_format)

# The fuzzers, the soak and the packages' tests have their own rules.
include $(wildcard tests/*/build.mk)
