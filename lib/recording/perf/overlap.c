// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Each of perf's snapshots is a copy of the ring, so one may begin with the end of the one before.
 * Their offsets do not tell; the bytes must.
 */
#include "packet/packet.h"
#include "recording/perf/auxtrace.h"

#define SEARCH_WINDOW 4096
/* A PSB+ with its TSC is unique. Without time, this many equal bytes at both ends must do. */
#define COMPARED_SIZE 1024
#define MAX_PADDING 7

bool aux_find_psb(const struct trace_file *file, struct perf_section range, uint64_t *from)
{
	uint64_t end = range.offset + range.size;
	uint8_t bytes[SEARCH_WINDOW];

	while (*from + PSB_SIZE <= end) {
		size_t size = min_u64(sizeof(bytes), end - *from);
		const uint8_t *psb;

		if (trace_file_read(file, *from, bytes, size, NULL))
			break;
		psb = psb_find(bytes, bytes + size);
		*from += psb ? (size_t)(psb - bytes) : size - (PSB_SIZE - 1);
		/* At the window's edge, a run of the PSB's pattern may go on. */
		if (psb && (size < sizeof(bytes) || psb + PSB_SIZE + 2 <= bytes + size))
			return true;
	}
	return false;
}

static bool same_bytes(const struct trace_file *file, uint64_t one, uint64_t other, size_t size)
{
	uint8_t a[COMPARED_SIZE], b[COMPARED_SIZE];

	return !trace_file_read(file, one, a, size, NULL) &&
	       !trace_file_read(file, other, b, size, NULL) && !memcmp(a, b, size);
}

static bool same_ends(const struct trace_file *file, uint64_t one, uint64_t other, uint64_t size)
{
	size_t part = min_u64(size, COMPARED_SIZE);

	return same_bytes(file, one, other, part) &&
	       same_bytes(file, one + size - part, other + size - part, part);
}

/* Leaves out zeros that may be padding. If they are not, the next snapshot has them too. */
static uint64_t unpadded_size(const struct trace_file *file, const struct aux_buffer *buffer)
{
	size_t size = min_u64(buffer->size, MAX_PADDING), zeros = 0;
	uint8_t tail[MAX_PADDING];

	if (trace_file_read(file, buffer->file_offset + buffer->size - size, tail, size, NULL))
		return buffer->size;
	while (zeros < size && !tail[size - 1 - zeros])
		zeros++;
	return buffer->size - zeros;
}

bool aux_join_snapshots(const struct trace_file *file, struct aux_buffer *previous,
			struct aux_buffer *next, bool cut)
{
	uint64_t next_psb = next->file_offset, next_end = next->file_offset + next->size;
	/* What was trimmed off the front still counts: three snapshots can share it. */
	struct perf_section old = { previous->file_offset - previous->trimmed,
				    previous->trimmed + unpadded_size(file, previous) };

	if (!aux_find_psb(file, (struct perf_section){ next_psb, next->size }, &next_psb)) {
		next->size = cut ? 0 : next->size;
		return cut;
	}
	for (uint64_t psb = old.offset; aux_find_psb(file, old, &psb); psb += PSB_SIZE) {
		uint64_t shared = old.offset + old.size - psb;

		if (cut)
			shared = min_u64(shared, next_end - next_psb);
		if (shared > next_end - next_psb || !same_ends(file, psb, next_psb, shared))
			continue;
		previous->size = old.size - previous->trimmed;
		next->trimmed = next_psb + shared - next->file_offset;
		next->file_offset += next->trimmed;
		next->size -= next->trimmed;
		return true;
	}
	return false;
}
