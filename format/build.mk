# All of base/ and format/, for our own programs.
LIBRTRACE := $(BUILD)/lib/librtrace-format.a
LIBS_format := -lzstd -lz -pthread
FORMAT_OBJECTS := $(call objects,$(wildcard base/*.c format/*.c))

$(LIBRTRACE): $(FORMAT_OBJECTS)

# librtrace, for other people's programs, is made of the same objects.
PUBLIC := $(BUILD)/lib/librtrace
LIBRARY := $(PUBLIC).a $(PUBLIC).so $(BUILD)/lib/pkgconfig/rtrace.pc \
	$(patsubst %,$(BUILD)/include/rtrace/%.h,capture error reader writer)
EXPORTS = $(shell sed -n 's/^ *\(rt_[a-z0-9_]*\);$$/\1/p' format/librtrace.map)

$(FORMAT_OBJECTS): format/build.mk
$(FORMAT_OBJECTS): private COMPILE += -fPIC -fno-semantic-interposition

# One object with what the map's functions need. Only they are global, so nothing else can clash with a program's names.
$(BUILD)/objects/librtrace.o: $(LIBRTRACE) format/librtrace.map
	@$(CC) -r -nostdlib $(addprefix -u ,$(EXPORTS)) $< -o $@
	@$(OBJCOPY) $(addprefix -G ,$(EXPORTS)) $@

$(PUBLIC).a: $(BUILD)/objects/librtrace.o

$(PUBLIC).so.0: $(BUILD)/objects/librtrace.o format/librtrace.map
	$(LINK) -shared -Wl,-soname,$(@F),--version-script=$(filter %.map,$^) $< $(LIBS_format) -o $@

$(PUBLIC).so: $(PUBLIC).so.0
	ln -sf $(<F) $@
