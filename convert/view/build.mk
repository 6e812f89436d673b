PROGRAMS += $(BUILD)/bin/rt-view

$(call program,rt-view): $(call objects,$(wildcard convert/view/*.c)) $(FRONTEND) $(LIBCONVERT) $(LIBANALYZE) $(LIBRTRACE)
	@mkdir -p $(@D)
	$(LINK) $^ -lmicrohttpd $(LIBS_convert) $(LIBS_analyze) $(LIBS_format) -o $@
