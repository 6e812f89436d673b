LIBANALYZE := $(BUILD)/lib/librtrace-analyze.a
LIBS_analyze := -lm
# Following a growing file goes by the headers of its chunks.
FLAGS_analyze += -Iformat
# What rt-analyze and rt-convert share as programs. It prints, so it is no part of the library.
FRONTEND := $(call objects,analyze/commands/frontend.c)
PROGRAMS += $(BUILD)/bin/rt-analyze

$(LIBANALYZE): $(call objects,$(wildcard analyze/*.c))

$(call program,rt-analyze): $(call objects,$(wildcard analyze/commands/*.c)) $(LIBANALYZE) $(LIBRTRACE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS_analyze) $(LIBS_format) -o $@
