# Preloaded into the programs by tests/e2e/failed_allocation_test.rb. It goes in front of the sanitizers.
test-programs check-e2e: $(BUILD)/tests/failing_malloc.so

$(BUILD)/tests/failing_malloc.so: tests/faults/failing_malloc.c
	@mkdir -p $(@D)
	$(filter-out -fsanitize=%,$(COMPILE)) -D_GNU_SOURCE -shared -fPIC $< -o $@
