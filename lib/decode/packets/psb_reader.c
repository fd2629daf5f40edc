// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/packets/psb_reader.h"

/* A piece, and what its last segment usually takes beyond it. */
#define WINDOW_SIZE (PIECE_SIZE + (40 << 10))

void window_open(struct window *window, const struct piece *piece, const struct trace_span *span)
{
	*window = (struct window){ .piece = piece,
				   .span_begin = span->offset,
				   .span_end = span->offset + span->size,
				   .buffer = window->buffer };
}

static int read_bytes(struct window *window, uint64_t offset, uint64_t size,
		      struct ptmod_error *err)
{
	const struct piece *piece = window->piece;

	return trace_read(piece->trace, piece->stream, offset, size, &window->buffer,
			  &window->bytes, err);
}

static uint64_t end_of_stored_chunk(const struct window *window, uint64_t offset)
{
	uint64_t end = trace_extent(window->piece->trace, window->piece->stream, offset);

	return end > offset ? min_u64(end, window->span_end) : window->span_end;
}

/* Gets @size bytes at @offset, or fewer at the end of the span or before damage. */
static int load(struct window *window, uint64_t offset, uint64_t size, struct ptmod_error *err)
{
	uint64_t end = offset + min_u64(size, window->span_end - offset), good = offset;
	int ret;

	window->begin = offset;
	window->end = end;
	window->damaged = false;
	if (window->piece->memory) {
		window->bytes = window->piece->memory + (offset - window->span_begin);
		window->end = window->span_end;
		return 0;
	}
	ret = read_bytes(window, offset, end - offset, err);
	if (ret != -EBADMSG)
		return ret;

	while (good < end && !read_bytes(window, good, 1, NULL))
		good = end_of_stored_chunk(window, good);
	window->end = good < end ? good : offset;
	window->damaged = true;
	return window->end > offset ? read_bytes(window, offset, window->end - offset, err) : 0;
}

static bool can_grow(const struct window *window)
{
	return window->end < window->span_end && !window->damaged;
}

static const uint8_t *byte_at(const struct window *window, uint64_t offset)
{
	return window->bytes + (offset - window->begin);
}

/* The first PSB from @offset on whose PSB+ is in the window as far as it can be; else the end. */
static uint64_t search(const struct window *window, uint64_t offset)
{
	const uint8_t *end = byte_at(window, window->end), *psb = NULL;

	if (offset < window->end)
		psb = psb_find(byte_at(window, offset), end);
	if (!psb || (end - psb < HEADER_MAX_SIZE && can_grow(window)))
		return window->end;
	return window->begin + (psb - window->bytes);
}

static bool is_padding(const uint8_t *at, const uint8_t *end)
{
	while (at < end && !*at)
		at++;
	return at == end;
}

int window_find_psb(struct window *window, uint64_t *offset, uint64_t limit, struct passed *passed,
		    struct ptmod_error *err)
{
	*passed = (struct passed){ 0 };
	while (*offset < min_u64(limit, window->span_end)) {
		int ret = load(window, *offset, WINDOW_SIZE, err);
		uint64_t found;
		bool is_psb;

		if (ret)
			return ret;
		found = window->end > *offset ? search(window, *offset) : *offset;
		is_psb = found < window->end;
		if (!is_psb && can_grow(window))
			found -= HEADER_MAX_SIZE;
		if (found > *offset)
			passed->packets |= !is_padding(window->bytes, byte_at(window, found));
		*offset = found;
		if (is_psb)
			break;
		if (window->damaged) {
			passed->damage = true;
			*offset = end_of_stored_chunk(window, window->end);
		}
	}
	return 0;
}

int window_segment(struct window *window, uint64_t offset, struct segment *segment,
		   struct ptmod_error *err)
{
	uint64_t next;

	for (;;) {
		uint64_t size = window->end - offset;
		int ret;

		next = search(window, offset + PSB_SIZE);
		if (next < window->end || !can_grow(window) || size > SEGMENT_MAX_SIZE)
			break;
		size = min_u64(max_u64(4 * size, WINDOW_SIZE), SEGMENT_MAX_SIZE + WINDOW_SIZE);
		ret = load(window, offset, size, err);
		if (ret)
			return ret;
		if (window->end - offset < PSB_SIZE)
			return error_set(err, -EIO, "the file changed while it was being read");
	}

	*segment = (struct segment){ .begin = byte_at(window, offset),
				     .end = byte_at(window, next),
				     .next_end = byte_at(
					     window, min_u64(next + HEADER_MAX_SIZE, window->end)),
				     .offset = offset };
	return 0;
}
