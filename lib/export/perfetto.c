// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Perfetto's protobuf trace: track events on one sequence, with interned names. */
#include <ptmod/text.h>

#include "export/timeline.h"

/* Longer names and messages are cut. */
#define MAX_TEXT 4096
#define MAX_PACKET (2 * PTMOD_TEXT_ESCAPED_MAX(MAX_TEXT) + 256)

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

	TRACK_EVENT_TYPE = 9,
	TRACK_EVENT_NAME_ID = 10,
	TRACK_EVENT_TRACK = 11,
	TRACK_EVENT_NAME = 23,
	TRACK_EVENT_DOUBLE = 44,

	INTERNED_EVENT_NAMES = 2,
	INTERNED_ID = 1,
	INTERNED_NAME = 2,
};

enum {
	WIRE_VARINT,
	WIRE_FIXED64,
	WIRE_BYTES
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
	uint8_t *at;
	uint8_t packet[MAX_PACKET];
};

static void put_number(struct perfetto *out, unsigned int field, uint64_t value)
{
	out->at = put_varint(put_varint(out->at, field << 3 | WIRE_VARINT), value);
}

/* Returns where the content starts, for close_field(). Most lengths take the one byte left here. */
static uint8_t *open_field(struct perfetto *out, unsigned int field)
{
	out->at = put_varint(out->at, field << 3 | WIRE_BYTES) + 1;
	return out->at;
}

static void close_field(struct perfetto *out, uint8_t *content)
{
	size_t size = out->at - content, more = (size >= 1 << 7) + (size >= 1 << 14);

	if (more)
		memmove(content + more, content, size);
	out->at = put_varint(content - 1, size) + size;
}

/* Protobuf's strings must be UTF-8. */
static void put_text(struct perfetto *out, unsigned int field, const char *text)
{
	uint8_t *content = open_field(out, field);

	out->at += ptmod_text_escape((char *)out->at, text, strnlen(text, MAX_TEXT));
	close_field(out, content);
}

static uint8_t *open_packet(struct perfetto *out)
{
	uint8_t *content;

	out->at = out->packet;
	content = open_field(out, TRACE_PACKET);
	put_number(out, PACKET_SEQUENCE_ID, SEQUENCE_ID);
	return content;
}

static int close_packet(struct perfetto *out, uint8_t *content)
{
	close_field(out, content);
	outbuf_write(out->file, out->packet, out->at - out->packet);
	return 0;
}

static int perfetto_start(void *state, const struct timeline_job *job)
{
	struct perfetto *out = state;
	uint8_t *packet = open_packet(out);

	out->file = job->file;
	put_number(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
	return close_packet(out, packet);
}

static void describe_process(struct perfetto *out, const struct track *track)
{
	uint8_t *packet = open_packet(out);
	uint8_t *descriptor = open_field(out, PACKET_TRACK_DESCRIPTOR), *process;

	put_number(out, DESCRIPTOR_UUID, PROCESS_UUID(track->pid));
	process = open_field(out, DESCRIPTOR_PROCESS);
	put_number(out, PROCESS_PID, track->pid);
	put_text(out, PROCESS_NAME, track->process);
	close_field(out, process);
	close_field(out, descriptor);
	close_packet(out, packet);
}

static int perfetto_track(void *state, const struct track *track)
{
	struct perfetto *out = state;
	uint8_t *packet, *descriptor, *thread;

	if (track->process)
		describe_process(out, track);
	packet = open_packet(out);
	descriptor = open_field(out, PACKET_TRACK_DESCRIPTOR);
	put_number(out, DESCRIPTOR_UUID, track->index + 1);
	if (track->tid > 0) {
		thread = open_field(out, DESCRIPTOR_THREAD);
		put_number(out, THREAD_PID, track->pid);
		put_number(out, THREAD_TID, track->tid);
		put_text(out, THREAD_NAME, track->group);
		close_field(out, thread);
	} else {
		put_text(out, DESCRIPTOR_NAME, track->name);
		if (track->pid > 0)
			put_number(out, DESCRIPTOR_PARENT, PROCESS_UUID(track->pid));
	}
	if (track->kind == TRACK_COUNTER)
		close_field(out, open_field(out, DESCRIPTOR_COUNTER));
	close_field(out, descriptor);
	return close_packet(out, packet);
}

static void intern_name(struct perfetto *out, const struct name *name)
{
	uint8_t *data = open_field(out, PACKET_INTERNED_DATA);
	uint8_t *entry = open_field(out, INTERNED_EVENT_NAMES);

	put_number(out, INTERNED_ID, name->index + 1);
	put_text(out, INTERNED_NAME, name->text);
	close_field(out, entry);
	close_field(out, data);
}

static int perfetto_event(void *state, const struct event *event)
{
	static const uint8_t types[] = {
		[EVENT_BEGIN] = 1, [EVENT_END] = 2, [EVENT_MESSAGE] = 3, [EVENT_COUNTER] = 4
	};
	struct perfetto *out = state;
	uint8_t *packet = open_packet(out), *content;

	put_number(out, PACKET_TIMESTAMP, event->ns);
	if (event->kind == EVENT_BEGIN) {
		put_number(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
		if (event->name.index == out->nr_names) {
			intern_name(out, &event->name);
			out->nr_names++;
		}
	}
	content = open_field(out, PACKET_TRACK_EVENT);
	put_number(out, TRACK_EVENT_TYPE, types[event->kind]);
	put_number(out, TRACK_EVENT_TRACK, event->track->index + 1);
	if (event->kind == EVENT_BEGIN)
		put_number(out, TRACK_EVENT_NAME_ID, event->name.index + 1);
	if (event->kind == EVENT_MESSAGE)
		put_text(out, TRACK_EVENT_NAME, event->name.text);
	if (event->kind == EVENT_COUNTER)
		out->at = mempcpy(put_varint(out->at, TRACK_EVENT_DOUBLE << 3 | WIRE_FIXED64),
				  &event->value, sizeof(event->value));
	close_field(out, content);
	return close_packet(out, packet);
}

const struct timeline_format perfetto_format = {
	.size = sizeof(struct perfetto),
	.start = perfetto_start,
	.track = perfetto_track,
	.event = perfetto_event,
};
