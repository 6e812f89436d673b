$(BUILD)/tests/prolong: $(BUILD)/objects/tests/bench/prolong.o $(LIBCONVERT) $(LIBANALYZE) $(LIBRTRACE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS_analyze) $(LIBS_format) -o $@

test-programs: $(BUILD)/tests/prolong
