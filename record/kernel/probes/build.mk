$(BUILD)/objects/record/kernel/probes/links.o: $(RECORD_GENERATED)/probes.bpf.inc
