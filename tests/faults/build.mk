## make test-faults      each kind of recording with a full disk, a closed or slow pipe, a failed allocation at
##                       each place that allocates, and a target that is killed before each system call
.PHONY: test-faults
test-faults:
	@RT_THOROUGH=1 $(MAKE) --no-print-directory check-e2e \
		END_TO_END='tests/e2e/record_faults_test.rb tests/e2e/record_output_faults_test.rb'

# The tests preload it. It goes in front of the sanitizers.
check-e2e test-programs: $(BUILD)/tests/faults.so
$(BUILD)/tests/faults.so: tests/faults/faults.c
	@mkdir -p $(@D)
	$(filter-out -fsanitize=%,$(COMPILE)) -D_GNU_SOURCE -shared -fPIC $< -o $@
