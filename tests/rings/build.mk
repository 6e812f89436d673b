# The recorder's fuzzers stand in for the target's descriptors and memory, and for the clock.
record_fuzzer = $(BUILD)/tests/fuzz_record_$(1) $(BUILD)/tests/quick_record_$(1)
$(call record_fuzzer,channel) $(call record_fuzzer,native): private LDFLAGS += \
	-Wl,--wrap=rt_memfd_each,--wrap=rt_now,--wrap=rt_trace_clock_open
$(call record_fuzzer,decoder): private LDFLAGS += -Wl,--wrap=process_vm_readv

# Only the files that touch the rings are built with ThreadSanitizer. They stand in for the library's own.
RINGS_SOURCES := tests/rings/test_rings.c tests/fuzz/rig.c tests/fuzz/failure.c collector/collector.c \
	$(addprefix record/agent/,channel.c offer.c patience.c ring.c turns.c native/outbox.c native/session.c) \
	$(addprefix record/trace/,channels.c feed.c fibers.c link.c native_code.c native_link.c native_thread.c)
RINGS_WRAPPED := rt_memfd_each rt_patience_nap rt_silence_is_final rt_offer_to rt_channel_map_sized \
	rt_traced_take_turn

$(BUILD)/objects/threads/%.o: %.c | dependencies
	@mkdir -p $(@D)
	$(COMPILE) -O1 -fsanitize=thread $(FLAGS_tests) -c $< -o $@

$(BUILD)/tests/test_rings: $(RINGS_SOURCES:%.c=$(BUILD)/objects/threads/%.o) $(LIBRECORD) $(LIBRTRACE)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=thread $(RINGS_WRAPPED:%=-Wl,--wrap=%) $^ $(LIBS_record) $(LIBS_format) -lcmocka -o $@

## make check-rings      both ends of the tracer's rings under ThreadSanitizer
.PHONY: check-rings
check-rings: $(BUILD)/tests/test_rings
	TSAN_OPTIONS=halt_on_error=1 CMOCKA_TEST_ABORT=1 $<
