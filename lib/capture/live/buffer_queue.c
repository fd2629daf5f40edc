// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A buffer belongs to its reader, then to the queue, then to a worker, and changes hands only under
 * the pool's lock. Each reader has a fixed number, which bounds the memory: it waits for them.
 */
#include "capture/live/buffer_queue.h"
#include "decode/packets/psb_reader.h"
#include "image/image.h"
#include "util/system.h"

#define MAX_AGE_NS 200000000
#define MAX_PARTS 4096
#define CUT_SEARCH (64 << 10) /* the last PSB is usually this near the end */

void buffer_queue_init(struct buffer_queue *queue, size_t buffer_size, size_t nr_buffers,
		       thread_pool_work work, void *arg)
{
	*queue = (struct buffer_queue){
		.buffer_size = buffer_size,
		.nr_buffers = nr_buffers,
		.freed = PTHREAD_COND_INITIALIZER,
	};
	thread_pool_init(&queue->pool, work, arg);
}

void buffer_queue_fini(struct buffer_queue *queue)
{
	vec_for_each(producer, &queue->producers) {
		for (size_t i = 0; i < queue->nr_buffers; i++) {
			vec_free(&producer->buffers[i].bytes);
			vec_free(&producer->buffers[i].parts);
			vec_free(&producer->buffers[i].switches.entries);
		}
		vec_free(&producer->switches.entries);
		free(producer->buffers);
	}
	vec_free(&queue->producers);
}

int buffer_queue_add_producer(struct buffer_queue *queue, int32_t cpu)
{
	struct producer producer = { .cpu = cpu,
				     .buffers =
					     calloc(queue->nr_buffers, sizeof(*producer.buffers)) };

	if (!producer.buffers)
		return -ENOMEM;
	for (size_t i = 0; i < queue->nr_buffers; i++) {
		producer.buffers[i] =
			(struct buffer){ .next = producer.free, .stream = queue->producers.len };
		producer.free = &producer.buffers[i];
	}
	if (!vec_push(&queue->producers, producer))
		return 0;
	free(producer.buffers);
	return -ENOMEM;
}

/* Without memory for its switches, a buffer's threads are unknown, and so its flow is a gap. */
static void copy_switches(struct buffer *buffer, const struct history *switches)
{
	size_t count = switches->entries.len;

	buffer->switches.entries.len = 0;
	if (!count || vec_reserve(&buffer->switches.entries, count))
		return;
	memcpy(buffer->switches.entries.at, switches->entries.at,
	       count * sizeof(*switches->entries.at));
	buffer->switches.entries.len = count;
}

/* Keeps the one that holds at @tsc, and the later ones. */
static void forget_switches(struct history *switches, uint64_t tsc)
{
	size_t rank = history_rank(switches, tsc, UINT64_MAX);

	if (rank < 2)
		return;
	switches->entries.len -= rank - 1;
	memmove(switches->entries.at, switches->entries.at + rank - 1,
		switches->entries.len * sizeof(*switches->entries.at));
}

static void enqueue(struct buffer_queue *queue, struct producer *producer)
{
	struct buffer *buffer = producer->filling;

	copy_switches(buffer, &producer->switches);
	if (buffer->parts.len)
		forget_switches(&producer->switches,
				buffer->parts.at[buffer->parts.len - 1].span.end_tsc);
	producer->filling = NULL;
	buffer->next = NULL;
	thread_pool_lock(&queue->pool);
	*(queue->first ? &queue->last->next : &queue->first) = buffer;
	queue->last = buffer;
	queue->buffers_filled++;
	queue->generation++;
	thread_pool_wake(&queue->pool);
	thread_pool_unlock(&queue->pool);
}

/* The buffer keeps its old bytes: only their length is reset. */
static struct buffer *claim(struct buffer_queue *queue, struct producer *producer)
{
	uint64_t since = monotonic_ns();
	struct buffer *buffer;

	thread_pool_lock(&queue->pool);
	if (!producer->free) {
		while (!producer->free)
			pthread_cond_wait(&queue->freed, &queue->pool.lock);
		queue->waits++;
		queue->wait_ns += monotonic_ns() - since;
	}
	buffer = producer->free;
	producer->free = buffer->next;
	thread_pool_unlock(&queue->pool);
	buffer->bytes.len = 0;
	buffer->parts.len = 0;
	producer->filling = buffer;
	producer->due_ns = monotonic_ns() + MAX_AGE_NS;
	return buffer;
}

static struct span_part *open_part(const struct producer *producer)
{
	return &producer->filling->parts.at[producer->filling->parts.len - 1];
}

/* The last PSB in [@from, the end) whose PSB+ is whole, or 0. */
static size_t last_psb(const struct buffer *buffer, size_t from)
{
	const uint8_t *bytes = buffer->bytes.at, *end = bytes + buffer->bytes.len, *psb;
	size_t found = 0;

	while (from < buffer->bytes.len && (psb = psb_find(bytes + from, end)) &&
	       end - psb >= HEADER_MAX_SIZE) {
		found = psb - bytes;
		from = found + PSB_SIZE;
	}
	return found;
}

/* Where the open part can be cut: at a later PSB of its own, or else at its start. */
static size_t find_cut(const struct producer *producer)
{
	const struct buffer *buffer = producer->filling;
	size_t start = open_part(producer)->start, cut = 0;

	if (buffer->bytes.len > start + PSB_SIZE + CUT_SEARCH)
		cut = last_psb(buffer, buffer->bytes.len - CUT_SEARCH);
	if (!cut)
		cut = last_psb(buffer, start + PSB_SIZE);
	return cut ?: start;
}

/* Queues the buffer up to @cut, and goes on with the rest of the open part in another. */
static int cut_at(struct buffer_queue *queue, struct producer *producer, size_t cut)
{
	struct buffer *old = producer->filling, *fresh;
	struct span_part *before = open_part(producer), rest = *before;
	size_t size = old->bytes.len - cut;
	uint64_t resumes;

	rest.start = 0;
	rest.span.size = size;
	rest.span.offset = producer->offset - size;
	if (cut > before->start) {
		before->to = rest.span.offset;
		rest.span.loss = TRACE_LOSS_NONE;
		rest.continued = true;
	} else {
		old->parts.len--;
	}
	resumes = psb_first_time(old->bytes.at + cut, size, rest.span.tsc);
	enqueue(queue, producer);
	forget_switches(&producer->switches, resumes);
	fresh = claim(queue, producer);
	/* If it is the old one again, it has the room, and so does not move. */
	if (vec_reserve(&fresh->bytes, max_u64(size, 1)) || vec_push(&fresh->parts, rest)) {
		producer->in_span = false;
		return -ENOMEM;
	}
	memmove(fresh->bytes.at, old->bytes.at + cut, size);
	fresh->bytes.len = size;
	return 0;
}

int buffer_queue_begin(struct buffer_queue *queue, uint32_t stream, const struct trace_span *span,
		       const struct ptmod_cpu *setup)
{
	struct producer *producer = &queue->producers.at[stream];
	struct span_part part = { .span = *span, .setup = *setup, .to = UINT64_MAX };

	if (producer->filling && (producer->filling->bytes.len >= queue->buffer_size ||
				  producer->filling->parts.len >= MAX_PARTS))
		enqueue(queue, producer);
	if (!producer->filling)
		claim(queue, producer);
	part.start = producer->filling->bytes.len;
	part.span.offset = producer->offset;
	part.span.size = 0;
	part.seen_ns = queue->prompt ? monotonic_ns() : 0;
	producer->in_span = !vec_push(&producer->filling->parts, part);
	return producer->in_span ? 0 : -ENOMEM;
}

/* Returns how many bytes fit now. A buffer grows only while it has no PSB to be cut at. */
static int64_t make_room(struct buffer_queue *queue, struct producer *producer)
{
	size_t length = producer->filling->bytes.len, cut;

	if (length < queue->buffer_size)
		return (int64_t)(queue->buffer_size - length);
	cut = length > SEGMENT_MAX_SIZE + queue->buffer_size ? length : find_cut(producer);
	if (!cut)
		return (int64_t)length;
	return cut_at(queue, producer, cut);
}

int buffer_queue_bytes(struct buffer_queue *queue, uint32_t stream, const uint8_t *bytes,
		       size_t size)
{
	struct producer *producer = &queue->producers.at[stream];

	while (size && producer->in_span) {
		int64_t room = make_room(queue, producer);
		struct buffer *buffer = producer->filling;
		size_t taken = min_u64(size, room);

		if (room < 0 || vec_reserve(&buffer->bytes, (size_t)room))
			return -ENOMEM;
		memcpy(buffer->bytes.at + buffer->bytes.len, bytes, taken);
		buffer->bytes.len += taken;
		open_part(producer)->span.size += taken;
		producer->offset += taken;
		bytes += taken;
		size -= taken;
	}
	return 0;
}

int buffer_queue_switch(struct buffer_queue *queue, uint32_t stream, const struct sideband *record)
{
	struct history_entry entry = { record->tsc,
				       .number = image_switch_to(record->pid, record->tid) };

	return vec_push(&queue->producers.at[stream].switches.entries, entry);
}

void buffer_queue_end(struct buffer_queue *queue, uint32_t stream, uint64_t tsc)
{
	struct producer *producer = &queue->producers.at[stream];

	if (producer->in_span)
		open_part(producer)->span.end_tsc = tsc;
	producer->in_span = false;
}

/* Queues all that can be decoded without the bytes to come. */
static int flush(struct buffer_queue *queue, struct producer *producer)
{
	size_t cut;

	if (!producer->in_span) {
		enqueue(queue, producer);
		return 0;
	}
	producer->due_ns = monotonic_ns() + MAX_AGE_NS;
	cut = find_cut(producer);
	return cut || producer->filling->parts.len > 1 ? cut_at(queue, producer, cut) : 0;
}

static void settle(struct buffer_queue *queue, struct producer *producer, uint64_t ns)
{
	thread_pool_lock(&queue->pool);
	producer->settled_ns = ns;
	queue->generation++;
	thread_pool_wake(&queue->pool);
	thread_pool_unlock(&queue->pool);
	producer->idle_ns = monotonic_ns();
}

int buffer_queue_idle(struct buffer_queue *queue, uint32_t stream)
{
	struct producer *producer = &queue->producers.at[stream];
	int status = 0;

	if (producer->filling && (queue->prompt || monotonic_ns() >= producer->due_ns))
		status = flush(queue, producer);
	/* The reader has looked at its ring since it was last idle, and passed on all it saw. */
	if (queue->prompt)
		settle(queue, producer, producer->idle_ns);
	return status;
}

void buffer_queue_done(struct buffer_queue *queue, uint32_t stream)
{
	struct producer *producer = &queue->producers.at[stream];

	if (producer->filling)
		enqueue(queue, producer);
	settle(queue, producer, UINT64_MAX);
}

void buffer_queue_close(struct buffer_queue *queue)
{
	vec_for_each(producer, &queue->producers) {
		if (producer->filling)
			enqueue(queue, producer);
	}
	thread_pool_stop(&queue->pool);
}

struct buffer *buffer_queue_take(struct buffer_queue *queue)
{
	struct buffer *buffer = queue->first;

	if (buffer)
		queue->first = buffer->next;
	return buffer;
}

void buffer_queue_give_back(struct buffer_queue *queue, struct buffer *buffer)
{
	struct producer *producer = &queue->producers.at[buffer->stream];

	thread_pool_lock(&queue->pool);
	buffer->next = producer->free;
	producer->free = buffer;
	pthread_cond_broadcast(&queue->freed);
	thread_pool_unlock(&queue->pool);
}
