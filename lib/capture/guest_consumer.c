// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The readers copy the vCPUs' trace, and queue it for the one thread that copies the guests' code.
 * They never wait for that thread: what it cannot keep up with is dropped, with a warning.
 */
#include <pthread.h>

#include "capture/guest/copier.h"
#include "capture/guest_consumer.h"
#include "packet/packet.h"

#define MAX_WAITING (256 << 20)
#define MAX_PIECE (1 << 20)

struct stream {
	int32_t cpu;
	VEC(struct sideband) entries; /* they come ahead of their spans, on the stream's thread */
	size_t nr_passed; /* of those */
	struct guest_piece piece; /* of the open span; a vCPU's if it has an entry */
	size_t nr_new; /* of its bytes */
};

struct guest_consumer {
	struct writer *writer;
	VEC(struct stream) streams;
	struct guest_copier *copier; /* NULL if guests' memory may not be read */
	bool active; /* a relaxed atomic: a hint of how often to poll */

	pthread_mutex_t lock; /* for what follows */
	bool overran;
	struct guest_batch waiting;
	size_t waiting_bytes;
};

static void warn(struct guest_consumer *consumer, const char *text)
{
	writer_add(consumer->writer, &(struct sideband){ SIDEBAND_WARNING, .name = text }, NULL);
}

/* @batch is empty, and leaves its arrays for the next one. */
static void take_batch(void *arg, struct guest_batch *batch)
{
	struct guest_consumer *consumer = arg;
	struct guest_batch spare = *batch;

	pthread_mutex_lock(&consumer->lock);
	*batch = consumer->waiting;
	consumer->waiting = spare;
	consumer->waiting_bytes = 0;
	pthread_mutex_unlock(&consumer->lock);
}

static int add_entry(struct guest_consumer *consumer, const struct sideband *entry)
{
	if (!__atomic_exchange_n(&consumer->active, true, __ATOMIC_RELAXED) && !consumer->copier)
		warn(consumer, "guests have no code in the recording, as their memory may not be "
			       "read; record as root or with CAP_SYS_PTRACE");
	vec_for_each(stream, &consumer->streams) {
		if (consumer->copier && stream->cpu == entry->cpu &&
		    vec_push(&stream->entries, *entry))
			return -ENOMEM;
	}
	return 0;
}

static int add_sighting(struct guest_consumer *consumer, const struct sideband *task)
{
	struct guest_sighting sighting = { task->guest_task.vm, task->guest_task.space, task->tsc };
	int ret = 0;

	pthread_mutex_lock(&consumer->lock);
	if (consumer->copier && consumer->waiting_bytes < MAX_WAITING) {
		ret = vec_push(&consumer->waiting.sightings, sighting);
		consumer->waiting_bytes += sizeof(sighting);
	}
	pthread_mutex_unlock(&consumer->lock);
	return ret;
}

static int add_sideband(void *state, const struct sideband *record, struct ptmod_error *err)
{
	int ret = 0;

	if (record->type == SIDEBAND_VM_ENTRY)
		ret = add_entry(state, record);
	else if (record->type == SIDEBAND_GUEST_TASK)
		ret = add_sighting(state, record);
	return ret ? error_nomem(err) : 0;
}

static int append(struct trace_buffer *buffer, const uint8_t *bytes, size_t size)
{
	if (!size)
		return 0;
	if (vec_reserve(&buffer->bytes, size))
		return -ENOMEM;
	memcpy(buffer->bytes.at + buffer->bytes.len, bytes, size);
	buffer->bytes.len += size;
	return 0;
}

/* The recording must never wait for this consumer, so what is too much is dropped. */
static int queue_piece(struct guest_consumer *consumer, struct guest_piece *piece)
{
	bool has_room, first_overrun;
	int ret = 0;

	pthread_mutex_lock(&consumer->lock);
	has_room = consumer->waiting_bytes < MAX_WAITING;
	first_overrun = !has_room && !consumer->overran;
	consumer->overran |= !has_room;
	if (has_room) {
		ret = vec_push(&consumer->waiting.pieces, *piece);
		consumer->waiting_bytes += piece->trace.bytes.cap + sizeof(*piece);
	}
	pthread_mutex_unlock(&consumer->lock);
	if (!has_room || ret)
		trace_buffer_free(&piece->trace);
	if (first_overrun)
		warn(consumer,
		     "the guests ran faster than their code could be looked up, so some of it "
		     "may be missing; trace fewer vCPUs at once");
	return ret;
}

/* If the span goes on, its next piece starts again at the last PSB. */
static int hand_over(struct guest_consumer *consumer, struct stream *stream, bool goes_on,
		     struct ptmod_error *err)
{
	struct guest_piece piece = stream->piece;
	const uint8_t *start = piece.trace.bytes.at, *end, *psb;
	int ret = 0;

	if (!goes_on)
		stream->piece.entry.type = 0;
	if (!stream->nr_new)
		return 0;
	end = start + piece.trace.bytes.len;
	psb = goes_on ? psb_find_last(start, end, end) : NULL;
	stream->piece.trace = (struct trace_buffer){ 0 };
	stream->piece.span.offset++; /* only to keep the pieces of a span in order */
	stream->nr_new = 0;
	if (psb && end - psb < MAX_WAITING)
		ret = append(&stream->piece.trace, psb, end - psb);
	return queue_piece(consumer, &piece) || ret ? error_nomem(err) : 0;
}

static int add_stream(void *state, int32_t cpu, struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;

	return vec_push(&consumer->streams, (struct stream){ .cpu = cpu }) ? error_nomem(err) : 0;
}

/* The entry that opens @span, or one of type 0. */
static struct sideband take_entry(struct stream *stream, const struct trace_span *span)
{
	struct sideband found = { 0 };

	while (stream->nr_passed < stream->entries.len &&
	       stream->entries.at[stream->nr_passed].tsc <= span->tsc)
		found = stream->entries.at[stream->nr_passed++];
	if (stream->nr_passed == stream->entries.len)
		stream->nr_passed = stream->entries.len = 0;
	return found.tsc == span->tsc ? found : (struct sideband){ 0 };
}

static int begin_span(void *state, uint32_t index, const struct trace_span *span,
		      const struct ptmod_cpu *setup, struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;
	struct stream *stream = &consumer->streams.at[index];
	int ret = hand_over(consumer, stream, false, err);

	stream->piece.entry = take_entry(stream, span);
	stream->piece.span = *span;
	stream->piece.setup = *setup;
	stream->piece.trace.bytes.len = 0;
	return ret;
}

static int add_bytes(void *state, uint32_t index, const uint8_t *bytes, size_t size,
		     struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;
	struct stream *stream = &consumer->streams.at[index];

	if (!stream->piece.entry.type)
		return 0;
	if (append(&stream->piece.trace, bytes, size))
		return error_nomem(err);
	stream->nr_new += size;
	return stream->nr_new >= MAX_PIECE ? hand_over(consumer, stream, true, err) : 0;
}

static int end_span(void *state, uint32_t index, uint64_t tsc, struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;

	consumer->streams.at[index].piece.span.end_tsc = tsc;
	return hand_over(consumer, &consumer->streams.at[index], false, err);
}

static int note_idle(void *state, uint32_t index, struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;

	return hand_over(consumer, &consumer->streams.at[index], true, err);
}

const struct consumer_ops guest_consumer_ops = {
	.add_stream = add_stream,
	.begin = begin_span,
	.bytes = add_bytes,
	.end = end_span,
	.idle = note_idle,
	.sideband = add_sideband,
};

int guest_consumer_open(struct guest_consumer **opened, struct writer *writer,
			const struct device *device, bool is_flight, struct ptmod_error *err)
{
	struct guest_consumer *consumer = calloc(1, sizeof(*consumer));
	struct guest_copier_opts opts = { writer, device, is_flight, take_batch, consumer };

	if (!consumer)
		return error_nomem(err);
	consumer->writer = writer;
	pthread_mutex_init(&consumer->lock, NULL);
	*opened = consumer;
	return guest_copier_start(&consumer->copier, &opts, err);
}

bool guest_consumer_is_active(const struct guest_consumer *consumer)
{
	return consumer && __atomic_load_n(&consumer->active, __ATOMIC_RELAXED);
}

int guest_consumer_close(struct guest_consumer *consumer, struct ptmod_error *err)
{
	int ret = 0;

	if (!consumer)
		return 0;
	vec_for_each(stream, &consumer->streams)
		ret = hand_over(consumer, stream, false, err) ?: ret;
	ret = guest_copier_finish(consumer->copier, err) ?: ret;
	vec_for_each(stream, &consumer->streams) {
		trace_buffer_free(&stream->piece.trace);
		vec_free(&stream->entries);
	}
	guest_batch_free(&consumer->waiting);
	vec_free(&consumer->streams);
	pthread_mutex_destroy(&consumer->lock);
	free(consumer);
	return ret;
}
