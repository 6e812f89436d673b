#include "perfetto_packets.h"

#include "budget.h"

#include <errno.h>

enum {
    BATCH = 256 * 1024,
    LARGEST_COMPRESSED = 500 * 1000, /* Perfetto asks for less than 512 KB */
    LEVEL = 2,

    PACKET_TAG = 1 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, /* of Trace.packet */
    STATE_CLEARED = 1,                                          /* in sequence_flags */
    NEEDS_STATE = 2,     /* which every packet after a sequence's defaults must say */
    TRACE_CLOCK = 6,     /* BOOTTIME, which is the default */
    SEQUENCE_CLOCK = 64, /* the first id that is a sequence's own */
};

int rt_packets_init(struct rt_packets *packets, struct rt_output *output)
{
    *packets = (struct rt_packets){.output = output, .stream = rt_zlib_stream(), .sequence = 1};
    return packets->failure = deflateInit(&packets->stream, LEVEL) == Z_OK ? 0 : -ENOMEM;
}

void rt_packets_free(struct rt_packets *packets)
{
    deflateEnd(&packets->stream);
    rt_buffer_free(&packets->batch);
    rt_buffer_free(&packets->compressed);
}

/* Appends a Trace of this one packet. Traces that follow each other are one. */
static void append(struct rt_buffer *out, const Perfetto__TracePacket *packet)
{
    size_t size = perfetto__trace_packet__get_packed_size(packet);
    rt_buffer_put_byte(out, PACKET_TAG);
    rt_buffer_put_varint(out, size);
    if (rt_buffer_reserve(out, size))
        out->size += perfetto__trace_packet__pack(packet, (uint8_t *)out->bytes + out->size);
}

int rt_packets_flush(struct rt_packets *packets)
{
    struct rt_buffer *batch = &packets->batch;
    z_stream *stream = &packets->stream;
    if (!packets->failure && (batch->failed || !rt_buffer_reserve(&packets->compressed, LARGEST_COMPRESSED)))
        packets->failure = -ENOMEM;
    if (packets->failure || !batch->size)
        return packets->failure;
    deflateReset(stream);
    stream->next_in = (Bytef *)batch->bytes;
    stream->avail_in = (uInt)batch->size;
    stream->next_out = (Bytef *)packets->compressed.bytes;
    stream->avail_out = LARGEST_COMPRESSED;
    if (deflate(stream, Z_FINISH) == Z_STREAM_END) {
        Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
        RT_SET(packet, compressed_packets, rt_packet_bytes(packets->compressed.bytes, stream->total_out));
        append(&packets->output->buffer, &packet);
    } else {
        rt_buffer_put(&packets->output->buffer, batch->bytes, batch->size);
    }
    batch->size = 0;
    return packets->failure = rt_output_drain(packets->output);
}

static int put(struct rt_packets *packets, Perfetto__TracePacket *packet)
{
    if (packets->failure)
        return packets->failure;
    if (!packet->has_sequence_flags)
        RT_SET(*packet, sequence_flags, NEEDS_STATE);
    RT_SET(*packet, trusted_packet_sequence_id, packets->sequence);
    append(&packets->batch, packet);
    return packets->batch.size >= BATCH || packets->batch.failed ? rt_packets_flush(packets) : 0;
}

int rt_packets_start_sequence(struct rt_packets *packets, uint64_t track_uuid)
{
    Perfetto__Clock absolute = PERFETTO__CLOCK__INIT;
    RT_SET(absolute, clock_id, TRACE_CLOCK);
    RT_SET(absolute, timestamp, 0);
    Perfetto__Clock incremental = absolute;
    RT_SET(incremental, clock_id, SEQUENCE_CLOCK);
    RT_SET(incremental, is_incremental, true);
    Perfetto__ClockSnapshot snapshot = PERFETTO__CLOCK_SNAPSHOT__INIT;
    snapshot.clocks = (Perfetto__Clock *[]){&absolute, &incremental};
    snapshot.n_clocks = 2;

    Perfetto__TrackEventDefaults event_defaults = PERFETTO__TRACK_EVENT_DEFAULTS__INIT;
    RT_SET(event_defaults, track_uuid, track_uuid);
    Perfetto__TracePacketDefaults defaults = PERFETTO__TRACE_PACKET_DEFAULTS__INIT;
    RT_SET(defaults, timestamp_clock_id, SEQUENCE_CLOCK);
    defaults.track_event_defaults = &event_defaults;

    Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
    RT_SET(packet, sequence_flags, STATE_CLEARED);
    packet.clock_snapshot = &snapshot;
    packet.trace_packet_defaults = &defaults;
    packets->sequence++;
    packets->clock = 0;
    return put(packets, &packet);
}

int rt_packets_put_descriptor(struct rt_packets *packets, Perfetto__TrackDescriptor *descriptor)
{
    Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
    packet.track_descriptor = descriptor;
    return put(packets, &packet);
}

int rt_packets_put_event(struct rt_packets *packets, uint64_t time, Perfetto__TrackEvent *event,
                         Perfetto__InternedData *interned)
{
    Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
    packet.track_event = event;
    packet.interned_data = interned;
    if (time >= packets->clock) {
        RT_SET(packet, timestamp, time - packets->clock);
        packets->clock = time;
    } else {
        /* A probe hit that was stored late. */
        RT_SET(packet, timestamp, time);
        RT_SET(packet, timestamp_clock_id, TRACE_CLOCK);
    }
    return put(packets, &packet);
}
