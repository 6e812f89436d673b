LIBRTRACE := $(BUILD)/lib/librtrace.a
LIBS_format := -lzstd -lz -pthread

$(LIBRTRACE): $(call objects,$(wildcard base/*.c format/*.c))
