/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Finding the segments of a span, with only a little of it in memory at a time. */
#ifndef PTMOD_DECODE_PACKETS_PSB_READER_H
#define PTMOD_DECODE_PACKETS_PSB_READER_H

#include "decode/packets/items.h"
#include "decode/packets/work_unit.h"

/* The longest PSB period that the CPU's register can express. The rest of a longer one is a gap. */
#define SEGMENT_MAX_SIZE ((uint64_t)64 << 20)

struct psb_reader {
	const struct work_unit *unit;
	uint64_t span_begin, span_end;
	struct trace_buffer buffer;
	const uint8_t *bytes;
	uint64_t begin, end; /* the offsets of @bytes */
	bool damaged; /* the file is, at @end */
};

void psb_reader_open(struct psb_reader *reader, const struct work_unit *unit,
		     const struct trace_span *span);

/* What lay before the PSB that psb_reader_find_psb() found. */
struct passed {
	bool damage;
	bool packets; /* more than padding */
};

/*
 * Moves *@offset to the first PSB at or after it. If none starts before @limit, it ends up at or
 * past @limit, or at the end of the span. Returns 0 or an error that ends all decoding.
 */
int psb_reader_find_psb(struct psb_reader *reader, uint64_t *offset, uint64_t limit,
			struct passed *passed, struct ptmod_error *err);

/* The segment whose PSB is at @offset. It stays until the next call on the buffer. */
int psb_reader_segment(struct psb_reader *reader, uint64_t offset, struct segment *segment,
		       struct ptmod_error *err);

/* The time of the first PSB+ in @bytes that is on the host's clock, or 0. @since is earlier, or 0. */
uint64_t psb_first_time(const uint8_t *bytes, size_t size, uint64_t since);

#endif
