FLAGS_convert += -Iconvert/import
CONVERT_SOURCES += $(wildcard convert/import/*.c)
CONVERT_PROGRAM += convert/import/intake.c
LIBS_convert += -lyajl -lstdc++
