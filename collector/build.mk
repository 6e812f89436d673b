COLLECTOR := $(BUILD)/lib/librtrace-collector
PROGRAMS += $(COLLECTOR).a $(COLLECTOR).so $(BUILD)/include/rtrace/collector.h \
	$(BUILD)/lib/pkgconfig/rtrace-collector.pc

$(BUILD)/objects/agent/collector/collector.o: FLAGS_record += -Icollector/include

# One object, in which only the header's names are global, so that none of ours can clash with a program's.
$(BUILD)/objects/collector.o: $(call agent_objects,collector/collector.c) $(RINGS_OBJECTS)
	$(CC) -r -nostdlib -Wl,--gc-sections,--gc-keep-exported $^ -o $@
	$(OBJCOPY) --localize-hidden $@

$(COLLECTOR).a: $(BUILD)/objects/collector.o

$(COLLECTOR).so.0: $(BUILD)/objects/collector.o collector/librtrace-collector.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -pthread -Wl,-soname,$(@F),-z,now,-z,nodelete,-z,defs \
		-Wl,--version-script=$(filter %.map,$^) $< -o $@

$(COLLECTOR).so: $(COLLECTOR).so.0
	ln -sf $(<F) $@
