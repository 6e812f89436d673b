LIBRECORD := $(BUILD)/lib/librecord.a
LIBS_record := -lbpf -ldw -lelf -lstdc++ -lm
RECORD_GENERATED := $(BUILD)/generated/record
PROGRAMS += $(BUILD)/bin/rt-record $(BUILD)/bin/rt-layout

$(LIBRECORD): $(call objects,$(filter-out %main.c record/agent/%,$(wildcard record/*.c record/*/*.c record/kernel/*/*.c)) \
	record/agent/channel.c)

$(call program,rt-record): $(call objects,record/main.c)
$(call program,rt-layout): $(call objects,record/layout_main.c)
$(call program,rt-record) $(call program,rt-layout): $(LIBRECORD) $(LIBRTRACE)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(LIBRECORD) $(LIBRTRACE) -Wl,--as-needed $(LIBS_record) $(LIBS_format) -o $@

# Each table becomes one C string. Of two for one version the later is tried first, so those for musl lead.
$(BUILD)/objects/record/ruby/layout.o: $(RECORD_GENERATED)/layouts.inc
$(RECORD_GENERATED)/layouts.inc: record/ruby/layouts $(wildcard record/ruby/layouts/*.layout)
	@mkdir -p $(@D)
	for table in $$(ls $</*+musl.layout | sort -V; ls $</*[0-9].layout | sort -V); do sed 's/.*/"&\\n"/' "$$table"; echo ,; done > $@

# The kernel's <asm/...> headers are in the host's multiarch folder, where clang doesn't look for BPF.
FLAGS_bpf := -target bpf -mcpu=v3 -Ibpf -idirafter /usr/include/$(shell $(CC) -print-multiarch 2>/dev/null)
$(BUILD)/objects/bpf/%.bpf.o: bpf/%.bpf.c | dependencies
	@mkdir -p $(@D)
	$(CLANG) $(FLAGS_bpf) -std=gnu11 -O2 -g -fdebug-prefix-map=$(CURDIR)=. -Wall -Wextra \
		-Wno-missing-field-initializers $(if $(WERROR),-Werror) -MMD -MP -c $< -o $@

$(BUILD)/objects/record/sampler/bpf.o: $(RECORD_GENERATED)/sampler.bpf.inc
$(BUILD)/objects/record/kernel/ring.o: $(RECORD_GENERATED)/members.bpf.inc
$(BUILD)/objects/record/kernel/syscalls.o: $(RECORD_GENERATED)/syscalls.bpf.inc
include $(wildcard record/kernel/*/build.mk)
$(RECORD_GENERATED)/%.bpf.inc: $(BUILD)/objects/bpf/%.bpf.o
	@mkdir -p $(@D)
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' > $@

$(BUILD)/objects/record/machine/x86_64_syscalls.o: $(RECORD_GENERATED)/syscalls.inc
$(RECORD_GENERATED)/syscalls.inc: | dependencies
	@mkdir -p $(@D)
	echo '#include <asm/unistd.h>' | $(CC) -E -dM - | sed -n 's/^.define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/[\2] = "\1",/p' > $@

# The agent is loaded into any Ruby, on glibc of any age or on musl. So it names no library and no version of a
# symbol, and is built without the sanitizers, fortification and the 64-bit aliases of file functions.
AGENT_FOLDER := $(BUILD)/lib/rtrace
AGENT_SOURCES := $(wildcard record/agent/*.c) record/machine/x86_64_inside.c record/target/memory.c \
	record/target/own_filters.c \
	$(addprefix record/ruby/,classes.c code.c encodings.c lines.c objects.c ruby.c) \
	$(addprefix base/,budget.c buffer.c interner.c io.c map.c units.c)
PROGRAMS += $(AGENT_FOLDER)/rtrace_agent.so $(patsubst ruby/lib/%,$(AGENT_FOLDER)/%,$(shell find ruby/lib -name '*.rb'))

$(BUILD)/objects/agent/%.o: %.c | dependencies
	@mkdir -p $(@D)
	$(filter-out -fsanitize=%,$(COMPILE)) $(FLAGS_record) -U_FILE_OFFSET_BITS -U_FORTIFY_SOURCE -O2 -fPIC \
		-fvisibility=hidden -fno-plt -ffunction-sections -fdata-sections -c $< -o $@

$(AGENT_FOLDER)/rtrace_agent.so: $(patsubst %.c,$(BUILD)/objects/agent/%.o,$(AGENT_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -nostdlib -Wl,--gc-sections,-z,now,-z,nodelete,-z,noexecstack $^ -o $@

# What every library that writes to a native program's rings is made of.
agent_objects = $(patsubst %.c,$(BUILD)/objects/agent/%.o,$(1))
RINGS_OBJECTS := $(call agent_objects,$(addprefix record/agent/,channel.c offer.c patience.c native/outbox.c \
	native/session.c) record/target/own_filters.c $(addprefix base/,budget.c buffer.c io.c units.c))
PROGRAMS += $(AGENT_FOLDER)/rtrace_calls.so

# Before 2.34, glibc has dlsym and the threads in libraries of their own. musl takes those names for itself.
LINK_PRELOADED = $(CC) $(CFLAGS) -shared -nostdlib -Wl,--gc-sections,-z,now,-z,nodelete,-z,noexecstack $^ \
	-Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0 -o $@

$(AGENT_FOLDER)/rtrace_calls.so: $(RINGS_OBJECTS) \
		$(call agent_objects,$(addprefix record/agent/native/,calls.c detours.c sandbox.c shadow.c))
	@mkdir -p $(@D)
	$(LINK_PRELOADED)

PROGRAMS += $(AGENT_FOLDER)/rtrace_malloc.so
$(AGENT_FOLDER)/rtrace_malloc.so: $(RINGS_OBJECTS) \
		$(call agent_objects,record/agent/native/sandbox.c $(wildcard record/agent/malloc/*.c))
	@mkdir -p $(@D)
	$(LINK_PRELOADED)

$(AGENT_FOLDER)/%.rb: ruby/lib/%.rb
	@mkdir -p $(@D)
	cp $< $@
