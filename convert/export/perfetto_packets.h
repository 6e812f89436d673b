/* The packets of a Perfetto trace, compressed a batch at a time on their way to an output. The first failure
 * is sticky, and functions return it as a negative errno. */
#ifndef RT_PERFETTO_PACKETS_H
#define RT_PERFETTO_PACKETS_H

#include "gzip.h"
#include "perfetto.pb-c.h"

/* Sets an optional field of a message. */
#define RT_SET(message, field, value) ((message).has_##field = true, (message).field = (value))

static inline ProtobufCBinaryData rt_packet_bytes(const char *bytes, size_t size)
{
    return (ProtobufCBinaryData){size, (uint8_t *)(size ? bytes : "")};
}

struct rt_packets {
    struct rt_output *output;
    struct rt_buffer batch;
    struct rt_buffer compressed;
    z_stream stream;
    uint32_t sequence; /* counts from 1 */
    uint64_t clock;    /* the time of its last event */
    int failure;
};

/* Free it even if this fails. It can't be moved. */
int rt_packets_init(struct rt_packets *packets, struct rt_output *output);
void rt_packets_free(struct rt_packets *packets);

/* Forgets all that was interned. The events that follow are on this track unless they name another. */
int rt_packets_start_sequence(struct rt_packets *packets, uint64_t track_uuid);
int rt_packets_put_descriptor(struct rt_packets *packets, Perfetto__TrackDescriptor *descriptor);
/* `interned`, which may be NULL, is what the event is the first of its sequence to use. */
int rt_packets_put_event(struct rt_packets *packets, uint64_t time, Perfetto__TrackEvent *event,
                         Perfetto__InternedData *interned);
int rt_packets_flush(struct rt_packets *packets);

#endif
