/* Runs rt-analyze and rt-convert inside a fuzzer, and holds them to their promises: a known exit status, no
 * memory kept, JSON that parses, and a rewritten capture that is sound. */
#ifndef RT_FUZZ_TOOLS_H
#define RT_FUZZ_TOOLS_H

#include "fuzz.h"

#include <stdbool.h>

/* An input of the offline tools' fuzzers starts with this many bytes, which choose a command and its options.
 * The rest is the file. */
#define CHOICE_SIZE 4

/* Files in memory. Each is made on first use. */
enum scratch {
    SCRATCH_SOURCE,
    SCRATCH_CAPTURE,
    SCRATCH_OUTPUT,
    SCRATCH_COUNT,
};

/* Replaces the file's content, and returns its descriptor, which is at the start. */
int scratch_fill(enum scratch file, const void *bytes, size_t size);

/* Runs the chosen command on SCRATCH_CAPTURE. */
void run_chosen_tool(const uint8_t choice[CHOICE_SIZE]);
/* Fails if the file is refused, or has damage. `may_lack` allows missing chunks and a missing end. */
void expect_sound_capture(enum scratch file, bool may_lack);

/* The whole of a fuzzer of the importer with this name. */
int fuzz_importer(const char *format, const uint8_t *data, size_t size);

#endif
