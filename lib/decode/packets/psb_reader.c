// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A buffer that moves over a span, and grows only for a long segment.
 *
 * Where segments begin and end must not depend on where the buffer does, or two workers would
 * disagree about a seam. So a PSB counts only when HEADER_MAX_SIZE bytes after it are in the
 * buffer, or there are no more.
 */
#include "decode/packets/psb_reader.h"

/* A work unit, and what its last segment usually takes beyond it. */
#define READ_SIZE (WORK_UNIT_SIZE + (40 << 10))

void psb_reader_open(struct psb_reader *reader, const struct work_unit *unit,
		     const struct trace_span *span)
{
	*reader = (struct psb_reader){ .unit = unit,
				       .span_begin = span->offset,
				       .span_end = span->offset + span->size,
				       .buffer = reader->buffer };
}

static int read_bytes(struct psb_reader *reader, uint64_t offset, uint64_t size,
		      struct ptmod_error *err)
{
	const struct work_unit *unit = reader->unit;

	return trace_read(unit->trace, unit->stream, offset, size, &reader->buffer, &reader->bytes,
			  err);
}

static uint64_t end_of_stored_chunk(const struct psb_reader *reader, uint64_t offset)
{
	uint64_t end = trace_extent(reader->unit->trace, reader->unit->stream, offset);

	return end > offset ? min_u64(end, reader->span_end) : reader->span_end;
}

/* Gets @size bytes at @offset, or fewer at the end of the span or before damage. */
static int load(struct psb_reader *reader, uint64_t offset, uint64_t size, struct ptmod_error *err)
{
	uint64_t end = offset + min_u64(size, reader->span_end - offset), good = offset;
	int ret;

	reader->begin = offset;
	reader->end = end;
	reader->damaged = false;
	if (reader->unit->memory) {
		reader->bytes = reader->unit->memory + (offset - reader->span_begin);
		reader->end = reader->span_end;
		return 0;
	}
	ret = read_bytes(reader, offset, end - offset, err);
	if (ret != -EBADMSG)
		return ret;

	/* The file is checked chunk by chunk: keep those before the first bad one. */
	while (good < end && !read_bytes(reader, good, 1, NULL))
		good = end_of_stored_chunk(reader, good);
	reader->end = good < end ? good : offset;
	reader->damaged = true;
	return reader->end > offset ? read_bytes(reader, offset, reader->end - offset, err) : 0;
}

static bool can_grow(const struct psb_reader *reader)
{
	return reader->end < reader->span_end && !reader->damaged;
}

static const uint8_t *byte_at(const struct psb_reader *reader, uint64_t offset)
{
	return reader->bytes + (offset - reader->begin);
}

/* The first PSB from @offset on whose PSB+ is in the buffer as far as it can be; else the end. */
static uint64_t search(const struct psb_reader *reader, uint64_t offset)
{
	const uint8_t *end = byte_at(reader, reader->end), *psb = NULL;

	if (offset < reader->end)
		psb = psb_find(byte_at(reader, offset), end);
	if (!psb || (end - psb < HEADER_MAX_SIZE && can_grow(reader)))
		return reader->end;
	return reader->begin + (psb - reader->bytes);
}

/* Of at least one byte. If each equals the next, all equal the first. */
static bool is_padding(const uint8_t *at, const uint8_t *end)
{
	return !*at && !memcmp(at, at + 1, end - at - 1);
}

int psb_reader_find_psb(struct psb_reader *reader, uint64_t *offset, uint64_t limit,
			struct passed *passed, struct ptmod_error *err)
{
	*passed = (struct passed){ 0 };
	while (*offset < min_u64(limit, reader->span_end)) {
		int ret = load(reader, *offset, READ_SIZE, err);
		uint64_t found;
		bool is_psb;

		if (ret)
			return ret;
		found = reader->end > *offset ? search(reader, *offset) : *offset;
		is_psb = found < reader->end;
		/* A PSB near the end was not judged, so the next load starts before it. */
		if (!is_psb && can_grow(reader))
			found -= HEADER_MAX_SIZE;
		if (found > *offset)
			passed->packets |= !is_padding(reader->bytes, byte_at(reader, found));
		*offset = found;
		if (is_psb)
			break;
		if (reader->damaged) {
			passed->damage = true;
			*offset = end_of_stored_chunk(reader, reader->end);
		}
	}
	return 0;
}

int psb_reader_segment(struct psb_reader *reader, uint64_t offset, struct segment *segment,
		       struct ptmod_error *err)
{
	uint64_t next;

	for (;;) {
		uint64_t size = reader->end - offset;
		int ret;

		next = search(reader, offset + PSB_SIZE);
		if (next < reader->end || !can_grow(reader) || size > SEGMENT_MAX_SIZE)
			break;
		/* Growing by a factor keeps the rereading linear in the segment's size. */
		size = min_u64(max_u64(4 * size, READ_SIZE), SEGMENT_MAX_SIZE + READ_SIZE);
		ret = load(reader, offset, size, err);
		if (ret)
			return ret;
		if (reader->end - offset < PSB_SIZE)
			return error_set(err, -EIO, "the file changed while it was being read");
	}

	*segment = (struct segment){ .begin = byte_at(reader, offset),
				     .end = byte_at(reader, next),
				     .next_end = byte_at(
					     reader, min_u64(next + HEADER_MAX_SIZE, reader->end)),
				     .offset = offset };
	return 0;
}

uint64_t psb_first_time(const uint8_t *bytes, size_t size, uint64_t since)
{
	const uint8_t *end = bytes + size;

	for (const uint8_t *psb = psb_find(bytes, end); psb; psb = psb_find(psb + PSB_SIZE, end)) {
		struct items items;
		struct item header;

		items_init(&items, &(struct ptmod_cpu){ 0 });
		items_enter(&items, &(struct segment){ psb, end, end, 0 }, &header);
		if (header.type == ITEM_PSB && header.stamp.base && !header.stamp.guest)
			return max_u64(tsc_extend(header.stamp.base, since), since);
	}
	return 0;
}
