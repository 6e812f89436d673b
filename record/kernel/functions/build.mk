$(BUILD)/objects/record/kernel/functions/programs.o: $(RECORD_GENERATED)/functions.bpf.inc
