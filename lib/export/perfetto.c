// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Perfetto's protobuf trace: track events on one sequence, with interned names. */
#include "export/protobuf.h"
#include "export/timeline.h"

#define MAX_PACKET (2 * PTMOD_TEXT_ESCAPED_MAX(PROTO_MAX_TEXT) + 256)

/* Field numbers, from protos/perfetto/trace. */
enum {
	TRACE_PACKET = 1,

	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE_ID = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_INTERNED_DATA = 12,
	PACKET_SEQUENCE_FLAGS = 13,
	PACKET_TRACK_DESCRIPTOR = 60,

	DESCRIPTOR_UUID = 1,
	DESCRIPTOR_NAME = 2,
	DESCRIPTOR_PROCESS = 3,
	DESCRIPTOR_THREAD = 4,
	DESCRIPTOR_PARENT = 5,
	DESCRIPTOR_COUNTER = 8,

	PROCESS_PID = 1,
	PROCESS_NAME = 6,
	THREAD_PID = 1,
	THREAD_TID = 2,
	THREAD_NAME = 5,

	TRACK_EVENT_ANNOTATIONS = 4,
	TRACK_EVENT_TYPE = 9,
	TRACK_EVENT_NAME_ID = 10,
	TRACK_EVENT_TRACK = 11,
	TRACK_EVENT_NAME = 23,
	TRACK_EVENT_DOUBLE = 44,
	TRACK_EVENT_FLOWS = 47,
	TRACK_EVENT_ENDING_FLOWS = 48,

	ANNOTATION_STRING = 6,
	ANNOTATION_NAME = 10,

	INTERNED_EVENT_NAMES = 2,
	INTERNED_ID = 1,
	INTERNED_NAME = 2,
};

enum {
	SEQUENCE_STATE_CLEARED = 1,
	SEQUENCE_NEEDS_STATE = 2
};

#define SEQUENCE_ID 1
#define PROCESS_UUID(pid) (1ull << 32 | (uint32_t)(pid))

struct perfetto {
	struct outbuf *file;
	uint32_t nr_names;
	uint64_t nr_flows;
	uint8_t *at;
	uint8_t packet[MAX_PACKET];
};

static uint8_t *open_packet(struct perfetto *out)
{
	uint8_t *content;

	out->at = out->packet;
	content = proto_open(&out->at, TRACE_PACKET);
	proto_number(&out->at, PACKET_SEQUENCE_ID, SEQUENCE_ID);
	return content;
}

static int close_packet(struct perfetto *out, uint8_t *content)
{
	proto_close(&out->at, content);
	outbuf_write(out->file, out->packet, out->at - out->packet);
	return 0;
}

static int perfetto_start(void *state, const struct timeline_job *job)
{
	struct perfetto *out = state;
	uint8_t *packet = open_packet(out);

	out->file = job->file;
	proto_number(&out->at, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
	return close_packet(out, packet);
}

static void describe_process(struct perfetto *out, const struct track *track)
{
	uint8_t *packet = open_packet(out);
	uint8_t *descriptor = proto_open(&out->at, PACKET_TRACK_DESCRIPTOR), *process;

	proto_number(&out->at, DESCRIPTOR_UUID, PROCESS_UUID(track->pid));
	process = proto_open(&out->at, DESCRIPTOR_PROCESS);
	proto_number(&out->at, PROCESS_PID, track->pid);
	proto_text(&out->at, PROCESS_NAME, track->process);
	proto_close(&out->at, process);
	proto_close(&out->at, descriptor);
	close_packet(out, packet);
}

static int perfetto_track(void *state, const struct track *track)
{
	struct perfetto *out = state;
	uint8_t *packet, *descriptor, *thread;

	if (track->process)
		describe_process(out, track);
	packet = open_packet(out);
	descriptor = proto_open(&out->at, PACKET_TRACK_DESCRIPTOR);
	proto_number(&out->at, DESCRIPTOR_UUID, track->index + 1);
	if (track->tid > 0) {
		thread = proto_open(&out->at, DESCRIPTOR_THREAD);
		proto_number(&out->at, THREAD_PID, track->pid);
		proto_number(&out->at, THREAD_TID, track->tid);
		proto_text(&out->at, THREAD_NAME, track->group);
		proto_close(&out->at, thread);
	} else {
		proto_text(&out->at, DESCRIPTOR_NAME, track->name);
		if (track->pid > 0)
			proto_number(&out->at, DESCRIPTOR_PARENT, PROCESS_UUID(track->pid));
	}
	if (track->kind == TRACK_COUNTER)
		proto_close(&out->at, proto_open(&out->at, DESCRIPTOR_COUNTER));
	proto_close(&out->at, descriptor);
	return close_packet(out, packet);
}

static void intern_name(struct perfetto *out, const struct name *name)
{
	uint8_t *data = proto_open(&out->at, PACKET_INTERNED_DATA);
	uint8_t *entry = proto_open(&out->at, INTERNED_EVENT_NAMES);

	proto_number(&out->at, INTERNED_ID, name->index + 1);
	proto_text(&out->at, INTERNED_NAME, name->text);
	proto_close(&out->at, entry);
	proto_close(&out->at, data);
}

static void annotate(struct perfetto *out, const char *text)
{
	uint8_t *annotation = proto_open(&out->at, TRACK_EVENT_ANNOTATIONS);

	proto_text(&out->at, ANNOTATION_NAME, "detail");
	proto_text(&out->at, ANNOTATION_STRING, text);
	proto_close(&out->at, annotation);
}

static const uint8_t types[] = {
	[EVENT_BEGIN] = 1, [EVENT_END] = 2, [EVENT_MESSAGE] = 3, [EVENT_COUNTER] = 4
};

static int perfetto_event(void *state, const struct event *event)
{
	struct perfetto *out = state;
	uint8_t *packet = open_packet(out), *content;

	proto_number(&out->at, PACKET_TIMESTAMP, event->ns);
	if (event->kind == EVENT_BEGIN) {
		proto_number(&out->at, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
		if (event->name.index == out->nr_names) {
			intern_name(out, &event->name);
			out->nr_names++;
		}
	}
	content = proto_open(&out->at, PACKET_TRACK_EVENT);
	proto_number(&out->at, TRACK_EVENT_TYPE, types[event->kind]);
	proto_number(&out->at, TRACK_EVENT_TRACK, event->track->index + 1);
	if (event->kind == EVENT_BEGIN)
		proto_number(&out->at, TRACK_EVENT_NAME_ID, event->name.index + 1);
	if (event->detail)
		annotate(out, event->detail);
	if (event->kind == EVENT_MESSAGE)
		proto_text(&out->at, TRACK_EVENT_NAME, event->name.text);
	if (event->kind == EVENT_COUNTER)
		out->at = mempcpy(put_varint(out->at, TRACK_EVENT_DOUBLE << 3 | WIRE_FIXED64),
				  &event->value, sizeof(event->value));
	proto_close(&out->at, content);
	return close_packet(out, packet);
}

static int put_flow_end(struct perfetto *out, const struct track *track, uint64_t ns,
			const char *name, unsigned int field)
{
	uint8_t *packet = open_packet(out), *content;

	proto_number(&out->at, PACKET_TIMESTAMP, ns);
	content = proto_open(&out->at, PACKET_TRACK_EVENT);
	proto_number(&out->at, TRACK_EVENT_TYPE, types[EVENT_MESSAGE]);
	proto_number(&out->at, TRACK_EVENT_TRACK, track->index + 1);
	proto_text(&out->at, TRACK_EVENT_NAME, name);
	out->at = mempcpy(put_varint(out->at, field << 3 | WIRE_FIXED64), &out->nr_flows,
			  sizeof(out->nr_flows));
	proto_close(&out->at, content);
	return close_packet(out, packet);
}

/* A flow between two instants. The first may come late in the file: Perfetto sorts by time. */
static int perfetto_arrow(void *state, const struct arrow *arrow)
{
	struct perfetto *out = state;

	out->nr_flows++;
	put_flow_end(out, arrow->from, arrow->from_ns, "[wakes]", TRACK_EVENT_FLOWS);
	return put_flow_end(out, arrow->to, arrow->to->ns, "[woken]", TRACK_EVENT_ENDING_FLOWS);
}

const struct timeline_format perfetto_format = {
	.size = sizeof(struct perfetto),
	.start = perfetto_start,
	.track = perfetto_track,
	.event = perfetto_event,
	.arrow = perfetto_arrow,
};
