// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <time.h>

#include "decode/packets/psb_reader.h"
#include "capture/live/feed.h"
#include "util/system.h"

#define MAX_AGE_NS 200000000
#define MAX_STRETCHES 4096
#define CUT_SEARCH (64 << 10) /* the last PSB is usually this near the end */

void feed_init(struct feed *feed, size_t buffer_size, size_t buffers_per_lane)
{
	*feed = (struct feed){
		.buffer_size = buffer_size,
		.buffers_per_lane = buffers_per_lane,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.filled = PTHREAD_COND_INITIALIZER,
		.freed = PTHREAD_COND_INITIALIZER,
	};
}

void feed_fini(struct feed *feed)
{
	vec_for_each(lane, &feed->lanes) {
		for (size_t i = 0; i < feed->buffers_per_lane; i++) {
			vec_free(&lane->buffers[i].bytes);
			vec_free(&lane->buffers[i].stretches);
		}
		free(lane->buffers);
	}
	vec_free(&feed->lanes);
}

int feed_add_lane(struct feed *feed, int32_t cpu)
{
	struct lane lane = { .cpu = cpu,
			     .buffers = calloc(feed->buffers_per_lane, sizeof(*lane.buffers)) };

	if (!lane.buffers)
		return -ENOMEM;
	for (size_t i = 0; i < feed->buffers_per_lane; i++) {
		lane.buffers[i] = (struct buffer){ .next = lane.free, .stream = feed->lanes.len };
		lane.free = &lane.buffers[i];
	}
	if (!vec_push(&feed->lanes, lane))
		return 0;
	free(lane.buffers);
	return -ENOMEM;
}

static void queue(struct feed *feed, struct lane *lane)
{
	struct buffer *buffer = lane->filling;

	lane->filling = NULL;
	buffer->next = NULL;
	pthread_mutex_lock(&feed->lock);
	*(feed->first ? &feed->last->next : &feed->first) = buffer;
	feed->last = buffer;
	feed->buffers_filled++;
	feed->news++;
	pthread_cond_signal(&feed->filled);
	pthread_mutex_unlock(&feed->lock);
}

/* The buffer keeps its old bytes: only their length is reset. */
static struct buffer *claim(struct feed *feed, struct lane *lane)
{
	uint64_t since = monotonic_ns();
	struct buffer *buffer;

	pthread_mutex_lock(&feed->lock);
	if (!lane->free) {
		while (!lane->free)
			pthread_cond_wait(&feed->freed, &feed->lock);
		feed->waits++;
		feed->wait_ns += monotonic_ns() - since;
	}
	buffer = lane->free;
	lane->free = buffer->next;
	pthread_mutex_unlock(&feed->lock);
	buffer->bytes.len = 0;
	buffer->stretches.len = 0;
	lane->filling = buffer;
	lane->due_ns = monotonic_ns() + MAX_AGE_NS;
	return buffer;
}

static struct stretch *open_stretch(const struct lane *lane)
{
	return &lane->filling->stretches.at[lane->filling->stretches.len - 1];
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

/* Where the open stretch can be cut: at a later PSB of its own, or else at its start. */
static size_t find_cut(const struct lane *lane)
{
	const struct buffer *buffer = lane->filling;
	size_t start = open_stretch(lane)->start, cut = 0;

	if (buffer->bytes.len > start + PSB_SIZE + CUT_SEARCH)
		cut = last_psb(buffer, buffer->bytes.len - CUT_SEARCH);
	if (!cut)
		cut = last_psb(buffer, start + PSB_SIZE);
	return cut ? cut : start;
}

/* Queues the buffer up to @cut, and goes on with the rest of the open stretch in another. */
static int cut_at(struct feed *feed, struct lane *lane, size_t cut)
{
	struct buffer *old = lane->filling, *fresh;
	struct stretch *before = open_stretch(lane), rest = *before;
	size_t size = old->bytes.len - cut;

	rest.start = 0;
	rest.span.size = size;
	rest.span.offset = lane->offset - size;
	if (cut > before->start) {
		before->to = rest.span.offset;
		rest.span.loss = TRACE_LOSS_NONE;
		rest.continued = true;
	} else {
		old->stretches.len--;
	}
	queue(feed, lane);
	fresh = claim(feed, lane);
	/* If it is the old one again, it has the room, and so does not move. */
	if (vec_reserve(&fresh->bytes, max_u64(size, 1)) || vec_push(&fresh->stretches, rest)) {
		lane->in_span = false;
		return -ENOMEM;
	}
	memmove(fresh->bytes.at, old->bytes.at + cut, size);
	fresh->bytes.len = size;
	return 0;
}

int feed_begin(struct feed *feed, uint32_t stream, const struct trace_span *span,
	       const struct ptmod_cpu *setup)
{
	struct lane *lane = &feed->lanes.at[stream];
	struct stretch stretch = { .span = *span, .setup = *setup, .to = UINT64_MAX };

	if (lane->filling && (lane->filling->bytes.len >= feed->buffer_size ||
			      lane->filling->stretches.len >= MAX_STRETCHES))
		queue(feed, lane);
	if (!lane->filling)
		claim(feed, lane);
	stretch.start = lane->filling->bytes.len;
	stretch.span.offset = lane->offset;
	stretch.span.size = 0;
	stretch.seen_ns = feed->prompt ? monotonic_ns() : 0;
	lane->in_span = !vec_push(&lane->filling->stretches, stretch);
	return lane->in_span ? 0 : -ENOMEM;
}

/* Returns how many bytes fit now. A buffer grows only while it has no PSB to be cut at. */
static int64_t make_room(struct feed *feed, struct lane *lane)
{
	size_t length = lane->filling->bytes.len, cut;

	if (length < feed->buffer_size)
		return (int64_t)(feed->buffer_size - length);
	cut = length > SEGMENT_MAX_SIZE + feed->buffer_size ? length : find_cut(lane);
	if (!cut)
		return (int64_t)length;
	return cut_at(feed, lane, cut);
}

int feed_bytes(struct feed *feed, uint32_t stream, const uint8_t *bytes, size_t size)
{
	struct lane *lane = &feed->lanes.at[stream];

	while (size && lane->in_span) {
		int64_t room = make_room(feed, lane);
		struct buffer *buffer = lane->filling;
		size_t part = min_u64(size, room);

		if (room < 0 || vec_reserve(&buffer->bytes, (size_t)room))
			return -ENOMEM;
		memcpy(buffer->bytes.at + buffer->bytes.len, bytes, part);
		buffer->bytes.len += part;
		open_stretch(lane)->span.size += part;
		lane->offset += part;
		bytes += part;
		size -= part;
	}
	return 0;
}

void feed_end(struct feed *feed, uint32_t stream, uint64_t tsc)
{
	struct lane *lane = &feed->lanes.at[stream];

	if (lane->in_span)
		open_stretch(lane)->span.end_tsc = tsc;
	lane->in_span = false;
}

/* Queues all that can be decoded without the bytes to come. */
static int flush(struct feed *feed, struct lane *lane)
{
	size_t cut;

	if (!lane->in_span) {
		queue(feed, lane);
		return 0;
	}
	lane->due_ns = monotonic_ns() + MAX_AGE_NS;
	cut = find_cut(lane);
	return cut || lane->filling->stretches.len > 1 ? cut_at(feed, lane, cut) : 0;
}

static void settle(struct feed *feed, struct lane *lane, uint64_t ns)
{
	pthread_mutex_lock(&feed->lock);
	lane->settled_ns = ns;
	feed->news++;
	pthread_cond_signal(&feed->filled);
	pthread_mutex_unlock(&feed->lock);
	lane->idle_ns = monotonic_ns();
}

int feed_idle(struct feed *feed, uint32_t stream)
{
	struct lane *lane = &feed->lanes.at[stream];
	int status = 0;

	if (lane->filling && (feed->prompt || monotonic_ns() >= lane->due_ns))
		status = flush(feed, lane);
	/* The reader has looked at its ring since it was last idle, and passed on all it saw. */
	if (feed->prompt)
		settle(feed, lane, lane->idle_ns);
	return status;
}

void feed_done(struct feed *feed, uint32_t stream)
{
	struct lane *lane = &feed->lanes.at[stream];

	if (lane->filling)
		queue(feed, lane);
	settle(feed, lane, UINT64_MAX);
}

void feed_close(struct feed *feed)
{
	vec_for_each(lane, &feed->lanes) {
		if (lane->filling)
			queue(feed, lane);
	}
	pthread_mutex_lock(&feed->lock);
	feed->closed = true;
	pthread_cond_broadcast(&feed->filled);
	pthread_mutex_unlock(&feed->lock);
}

struct buffer *feed_take(struct feed *feed)
{
	struct buffer *buffer;

	pthread_mutex_lock(&feed->lock);
	while (!feed->first && !feed->closed)
		pthread_cond_wait(&feed->filled, &feed->lock);
	buffer = feed->first;
	if (buffer)
		feed->first = buffer->next;
	pthread_mutex_unlock(&feed->lock);
	return buffer;
}

void feed_give_back(struct feed *feed, struct buffer *buffer)
{
	struct lane *lane = &feed->lanes.at[buffer->stream];

	pthread_mutex_lock(&feed->lock);
	buffer->next = lane->free;
	lane->free = buffer;
	pthread_cond_broadcast(&feed->freed);
	pthread_mutex_unlock(&feed->lock);
}
