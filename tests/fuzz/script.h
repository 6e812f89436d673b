/* A fuzzer's input as the doings of a target and a recorder, in turns. Any bytes are a script, and most make
 * sound records, so that the recorder doesn't stop reading at the first; other steps then spoil those. The
 * clock is the script's too, through --wrap=rt_now and --wrap=rt_trace_clock_open. */
#ifndef RT_FUZZ_SCRIPT_H
#define RT_FUZZ_SCRIPT_H

#include "buffer.h"
#include "fuzz.h"
#include "rig.h"

/* Starts on an input. Its first bytes choose the settings. The target is a child that does nothing. */
void script_open(struct rig *rig, const uint8_t *data, size_t size, bool has_ruby);
/* Calls `step` with a byte for each step, and fails if the recorder holds more than its input can explain. */
void script_run(void (*step)(uint8_t choice));

/* These give zeros at the end. */
uint8_t script_byte(void);
/* Mostly below `usual`; or the round of a repetition; or anything. */
uint64_t script_number(uint64_t usual);
/* Mostly just now. */
uint64_t script_stamp(void);
/* Appends some text, and returns its size. */
uint32_t script_text(struct rt_buffer *out);
/* Lets some time pass. */
void script_wait(void);

/* The target's end of a ring. */
struct script_ring {
    struct rt_slot *slots;
    uint64_t capacity;
    _Atomic uint64_t *shared_head;
    uint64_t head;
};

/* For a call or a return. */
void script_put_slot(struct script_ring *ring, unsigned kind, uint32_t value, uint32_t position);
/* Frees the payload. */
void script_put_record(struct script_ring *ring, unsigned kind, uint32_t value, struct rt_buffer *payload);
/* Changes some bytes of the latest slots. */
void script_spoil_slots(struct script_ring *ring);
/* Changes some of these bytes. */
void script_spoil(void *bytes, size_t size);

#endif
