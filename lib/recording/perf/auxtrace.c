// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The queues are built while the file is opened. After aux_publish() they do not change, so any
 * thread may call aux_read().
 */
#include "packet/packet.h"
#include "recording/perf/auxtrace.h"
#include "util/search.h"

#define AUX_ALIGNMENT 8
#define SMALLEST_RING 4096
#define TSC_PACKET_RANGE (1ull << 56)
#define PSB_HEADER_ROOM 128

/* The spans of one stream, as they are being made. */
struct spans {
	struct aux *aux;
	struct ptmod_trace *trace;
	uint32_t stream;
	struct trace_span open;
	struct aux_buffer first; /* the part of the file in which the open span starts */
	uint64_t reference;
	uint64_t last_tsc;
};

int aux_queue(struct aux *aux, int32_t cpu, int32_t tid, struct aux_queue **queue,
	      struct ptmod_error *err)
{
	struct aux_queue fresh = { .cpu = cpu < 0 ? -1 : cpu,
				   .tid = cpu < 0 ? tid : -1,
				   .owner_pid = -1,
				   .owner_tid = -1 };
	uint64_t *number = map_insert(&aux->queue_index, fresh.cpu, fresh.tid);

	if (!number)
		return error_nomem(err);
	if (!*number) {
		if (aux->queues.len == TRACE_MAX_STREAMS)
			return perf_error_limit(aux->file, "rings", TRACE_MAX_STREAMS, err);
		if (vec_push(&aux->queues, fresh))
			return error_nomem(err);
		*number = aux->queues.len;
	}
	*queue = &aux->queues.at[*number - 1];
	return 0;
}

int aux_add_buffer(struct aux *aux, struct aux_queue *queue, const struct aux_buffer *buffer,
		   struct ptmod_error *err)
{
	if (aux->nr_buffers++ == AUX_MAX_BUFFERS)
		return perf_error_limit(aux->file, "buffers of trace", AUX_MAX_BUFFERS, err);
	return vec_push(&queue->buffers, *buffer) ? error_nomem(err) : 0;
}

int aux_add_mark(struct aux *aux, struct aux_queue *queue, struct aux_mark mark, bool loss,
		 struct ptmod_error *err)
{
	queue->last_mark = mark;
	if (!loss)
		return 0;
	if (aux->nr_losses++ == AUX_MAX_LOSSES)
		return perf_error_limit(aux->file, "losses of trace", AUX_MAX_LOSSES, err);
	return vec_push(&queue->losses, mark) ? error_nomem(err) : 0;
}

/* The time in the first PSB+, given a whole TSC from some time after it; 0 if there is none. */
static uint64_t first_tsc(const struct trace_file *file, const struct aux_buffer *buffer)
{
	uint64_t offset = buffer->file_offset, end = offset + buffer->size, tsc;
	uint8_t bytes[PSB_HEADER_ROOM];
	struct ptmod_packet packet;
	size_t size, used = 0;

	if (!aux_find_psb(file, (struct perf_section){ offset, buffer->size }, &offset))
		return 0;
	size = min_u64(sizeof(bytes), end - offset);
	if (trace_file_read(file, offset, bytes, size, NULL))
		return 0;
	do {
		if (packet_parse(bytes + used, bytes + size, &packet) < 0 ||
		    packet.type == PTMOD_PACKET_PSBEND)
			return 0;
		used += packet.size;
	} while (packet.type != PTMOD_PACKET_TSC);
	if (!buffer->reference)
		return packet.value;
	tsc = buffer->reference - (buffer->reference - packet.value) % TSC_PACKET_RANGE;
	/* A TSC that lies ahead is a guest's. */
	return buffer->reference - tsc < TSC_PACKET_RANGE / 2 ? tsc : 0;
}

static void extend_span(struct spans *spans, const struct aux_buffer *buffer, uint64_t from,
			uint64_t to)
{
	if (!spans->open.size) {
		spans->first = *buffer;
		spans->first.file_offset += from;
		spans->first.size = to - from;
	}
	spans->open.size += to - from;
	spans->reference = buffer->reference;
}

/* Ends the open span at @tsc, if that is known, and opens the next. */
static int close_span(struct spans *spans, uint64_t tsc, struct ptmod_error *err)
{
	struct trace_span *span = &spans->open;
	int status;

	if (!span->size && !span->loss)
		return 0;
	span->tsc = span->size ? first_tsc(spans->aux->file, &spans->first) : 0;
	if (!span->tsc)
		span->tsc = spans->last_tsc;
	span->end_tsc = span->size ? tsc ?: spans->reference : span->tsc;
	if (span->end_tsc < span->tsc)
		span->end_tsc = 0;
	spans->last_tsc = tsc;
	status = trace_add_span(spans->trace, spans->stream, span, err);
	span->offset += span->size;
	span->size = 0;
	span->loss = TRACE_LOSS_NONE;
	span->lost_bytes = 0;
	return status;
}

static int break_span(struct spans *spans, uint64_t tsc, enum trace_loss loss, uint64_t lost_bytes,
		      struct ptmod_error *err)
{
	/* Losses with no trace between them are one. */
	int status = spans->open.size ? close_span(spans, tsc, err) : 0;

	spans->open.loss = loss;
	spans->open.lost_bytes += lost_bytes;
	return status;
}

static void place(struct spans *spans, struct aux_buffer *buffer)
{
	buffer->offset = spans->open.offset + spans->open.size;
}

/* The offset of the next buffer tells how much of this one is padding. */
static void trim_padding(struct aux_buffer *buffer, const struct aux_buffer *next)
{
	uint64_t size = next->ring_offset - buffer->ring_offset;

	if (size && size < buffer->size && buffer->size - size < AUX_ALIGNMENT)
		buffer->size = size;
}

/* Until its ring has wrapped, perf copies only what is new. From then on, it copies all of it. */
static bool join_unwrapped(struct aux_buffer *previous, const struct aux_buffer *next)
{
	if (previous->trimmed || (next->size >= SMALLEST_RING && !(next->size & (next->size - 1))))
		return false;
	trim_padding(previous, next);
	return previous->ring_offset + previous->size == next->ring_offset;
}

/* What one CPU's ring has overwritten, another's may still reach back to. */
static bool starts_with_hole(const struct aux *aux, const struct aux_queue *queue)
{
	return queue->cpu >= 0 && queue->buffers.at[0].ring_offset && aux->queues.len > 1 &&
	       aux->queues.at[1].buffers.len;
}

/* Our own exports have losses between snapshots, as perf starts afresh only at one of those. */
static int join_snapshots(struct spans *spans, struct aux_queue *queue, struct ptmod_error *err)
{
	size_t next_loss = 0;
	int status = 0;

	spans->open.starts_midway = true;
	for (size_t i = 0; !status && i < queue->buffers.len; i++) {
		struct aux_buffer *buffer = &queue->buffers.at[i];
		uint64_t size_before = i ? buffer[-1].size : 0;
		bool cut = queue->cut && i + 1 == queue->buffers.len;
		size_t first_loss = next_loss;

		while (next_loss < queue->losses.len &&
		       queue->losses.at[next_loss].ring_offset <= buffer->ring_offset)
			next_loss++;
		if (i && next_loss == first_loss &&
		    (join_unwrapped(buffer - 1, buffer) ||
		     aux_join_snapshots(spans->aux->file, buffer - 1, buffer, cut)))
			spans->open.size -= size_before - buffer[-1].size;
		else if (i || next_loss > first_loss || starts_with_hole(spans->aux, queue))
			status = break_span(spans, 0, TRACE_LOSS_RING_FULL, 0, err);
		place(spans, buffer);
		extend_span(spans, buffer, 0, buffer->size);
	}
	if (!status && next_loss < queue->losses.len)
		status = break_span(spans, 0, TRACE_LOSS_RING_FULL, 0, err);
	if (!status && queue->cut)
		status = break_span(spans, 0, TRACE_LOSS_FILE, 0, err);
	return status ?: close_span(spans, 0, err);
}

static int add_buffer(struct spans *spans, const struct aux_queue *queue, struct aux_buffer *buffer,
		      size_t *next_loss, struct ptmod_error *err)
{
	uint64_t done = 0;
	int status = 0;

	place(spans, buffer);
	for (; !status && *next_loss < queue->losses.len; ++*next_loss) {
		const struct aux_mark *loss = &queue->losses.at[*next_loss];
		uint64_t at = max_u64(loss->ring_offset, buffer->ring_offset) - buffer->ring_offset;

		if (at >= buffer->size)
			break;
		/* Padding that ends the last buffer is no trace after the loss. */
		if (buffer->size - at < AUX_ALIGNMENT &&
		    buffer == &queue->buffers.at[queue->buffers.len - 1])
			break;
		at = max_u64(at, done);
		extend_span(spans, buffer, done, at);
		done = at;
		status = break_span(spans, loss->tsc, TRACE_LOSS_RING_FULL, 0, err);
	}
	extend_span(spans, buffer, done, buffer->size);
	return status;
}

static int join_buffers(struct spans *spans, struct aux_queue *queue, struct ptmod_error *err)
{
	uint64_t ring_end = queue->buffers.at[0].ring_offset;
	size_t next_loss = 0;
	int status = 0;

	for (size_t i = 0; !status && i < queue->buffers.len; i++) {
		struct aux_buffer *buffer = &queue->buffers.at[i];

		if (i + 1 < queue->buffers.len)
			trim_padding(buffer, buffer + 1);
		if (buffer->ring_offset > ring_end)
			status = break_span(spans, 0, TRACE_LOSS_RING_FULL,
					    buffer->ring_offset - ring_end, err);
		status = status ?: add_buffer(spans, queue, buffer, &next_loss, err);
		ring_end = buffer->ring_offset + buffer->size;
	}
	if (!status && queue->cut)
		status = break_span(spans, 0, TRACE_LOSS_FILE, 0, err);
	else if (!status && next_loss < queue->losses.len)
		status = break_span(spans, queue->losses.at[next_loss].tsc, TRACE_LOSS_RING_FULL, 0,
				    err);
	/* The kernel knows better when the trace ended than perf, which copies it later. */
	if (ring_end - queue->last_mark.ring_offset >= AUX_ALIGNMENT)
		queue->last_mark.tsc = 0;
	return status ?: close_span(spans, queue->last_mark.tsc, err);
}

/* Those without trace go last. */
static int compare_queues(const void *left, const void *right)
{
	const struct aux_queue *a = left, *b = right;

	if (!a->buffers.len != !b->buffers.len)
		return a->buffers.len ? -1 : 1;
	if (a->cpu != b->cpu)
		return a->cpu < b->cpu ? -1 : 1;
	return (a->tid > b->tid) - (a->tid < b->tid);
}

int aux_publish(struct aux *aux, struct ptmod_trace *trace, uint32_t setup, bool snapshots,
		struct ptmod_error *err)
{
	map_free(&aux->queue_index);
	vec_sort(&aux->queues, compare_queues);
	vec_for_each(queue, &aux->queues) {
		struct spans spans = {
			.aux = aux,
			.trace = trace,
			.open = { .pid = queue->owner_pid,
				  .tid = queue->owner_tid,
				  .setup = setup },
		};
		int status;

		if (!queue->buffers.len)
			break;
		status = trace_add_stream(trace, queue->cpu, err);
		if (status < 0)
			return status;
		spans.stream = status;
		status = (snapshots ? join_snapshots : join_buffers)(&spans, queue, err);
		if (status)
			return status;
	}
	return 0;
}

/* The last buffer that starts at or before @offset. */
static const struct aux_buffer *find_buffer(const struct aux_queue *queue, uint64_t offset)
{
	const struct aux_buffer *buffers = queue->buffers.at;

	return buffers + partition_point(i, 1, queue->buffers.len, buffers[i].offset <= offset) - 1;
}

int aux_read(const struct aux *aux, uint32_t stream, uint64_t offset, void *to, size_t size,
	     struct ptmod_error *err)
{
	const struct aux_buffer *buffer = find_buffer(&aux->queues.at[stream], offset);
	uint8_t *at = to;

	for (; size; buffer++) {
		uint64_t skipped = offset - buffer->offset;
		size_t part = min_u64(size, buffer->size - skipped);
		int status =
			trace_file_read(aux->file, buffer->file_offset + skipped, at, part, err);

		if (status)
			return status;
		at += part;
		offset += part;
		size -= part;
	}
	return 0;
}

void aux_free(struct aux *aux)
{
	vec_for_each(queue, &aux->queues) {
		vec_free(&queue->buffers);
		vec_free(&queue->losses);
	}
	vec_free(&aux->queues);
	map_free(&aux->queue_index);
}
