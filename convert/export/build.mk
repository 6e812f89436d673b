FLAGS_convert += -Iconvert/export
CONVERT_SOURCES += $(wildcard convert/export/*.c) generated/perfetto.pb-c.c

$(call objects,$(wildcard convert/export/perfetto*.c)): $(CONVERT_GENERATED)/perfetto.pb-c.h
