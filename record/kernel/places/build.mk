# The tests' tool that names places in a kernel of their own.
$(BUILD)/tests/name_places: $(LIBRECORD)
$(BUILD)/tests/name_places: LIBS_format := $(LIBRTRACE) $(LIBS_record) $(LIBS_format)
