LIBCONVERT := $(BUILD)/lib/librtrace-convert.a
LIBS_convert := -lprotobuf-c -lz
CONVERT_GENERATED := $(BUILD)/generated/convert
# Rewriting a capture goes by the format's own table of events, and follows open calls and spans as the writer does.
FLAGS_convert += -Iconvert/rtf -Iformat
# These print, so they are no part of the library.
CONVERT_PROGRAM := convert/main.c convert/rtf/rtf_command.c
CONVERT_SOURCES := $(wildcard convert/*.c convert/rtf/*.c) generated/pprof.pb-c.c
PROGRAMS += $(BUILD)/bin/rt-convert

# A folder's build.mk adds to the variables above.
include $(wildcard convert/*/build.mk)

$(CONVERT_GENERATED)/%.pb-c.c $(CONVERT_GENERATED)/%.pb-c.h: schema/%.proto | dependencies
	@mkdir -p $(@D)
	protoc-c --proto_path=schema --c_out=$(CONVERT_GENERATED) $<

# A text file as the bytes of an array's initializer.
$(CONVERT_GENERATED)/%.inc: convert/%
	@mkdir -p $(@D)
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

$(BUILD)/objects/generated/%.pb-c.o: $(CONVERT_GENERATED)/%.pb-c.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(call objects,convert/pprof.c): $(CONVERT_GENERATED)/pprof.pb-c.h
$(call objects,convert/flamegraph.c): $(patsubst %,$(CONVERT_GENERATED)/flamegraph.%.inc,js css)

$(LIBCONVERT): $(call objects,$(filter-out $(CONVERT_PROGRAM),$(CONVERT_SOURCES)))

$(call program,rt-convert): $(call objects,$(CONVERT_PROGRAM)) $(FRONTEND) $(LIBCONVERT) $(LIBANALYZE) $(LIBRTRACE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS_convert) $(LIBS_analyze) $(LIBS_format) -o $@
