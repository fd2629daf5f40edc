// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/packets/items.h"
#include "decode/sched/split.h"

#define PIECE_MAX_SPANS 4096
#define TSC_PACKET_MASK ((1ull << 56) - 1)

/* A probe reads little, unless it finds no PSB with the host's time in that. */
#define SHORT_PROBE_SIZE ((uint64_t)32 << 10)

void plan_init(struct plan *plan, const struct ptmod_trace *trace, uint32_t stream,
	       const struct ptmod_decode_opts *opts)
{
	*plan = (struct plan){ .trace = trace, .opts = opts, .stream = stream };
}

static bool is_other(int32_t wanted, int32_t id)
{
	return wanted && id > 0 && id != wanted;
}

bool span_is_wanted(const struct trace_span *span, const struct ptmod_decode_opts *opts)
{
	if (span->tsc >= opts->to_tsc || (span->end_tsc && span->end_tsc < opts->from_tsc))
		return false;
	return span->tid == TRACE_TID_BY_TIME ||
	       (!is_other(opts->tid, span->tid) && !is_other(opts->pid, span->pid));
}

uint64_t plan_total_bytes(const struct ptmod_trace *trace, const struct ptmod_decode_opts *opts)
{
	uint64_t total = 0;

	vec_for_each(stream, &trace->streams) {
		vec_for_each(span, &stream->spans)
			total += span_is_wanted(span, opts) ? span->size : 0;
	}
	return total;
}

/* The time of the first PSB+ in @bytes that is on the host's clock, or 0. */
static uint64_t first_time(const uint8_t *bytes, size_t size, uint64_t span_tsc)
{
	const uint8_t *end = bytes + size;

	for (const uint8_t *psb = psb_find(bytes, end); psb; psb = psb_find(psb + PSB_SIZE, end)) {
		struct items items;
		struct item header;

		items_init(&items, &(struct ptmod_cpu){ 0 });
		items_enter(&items, &(struct segment){ psb, end, end, 0 }, &header);
		if (header.type == ITEM_PSB && header.stamp.base && !header.stamp.guest) {
			uint64_t ahead = (header.stamp.base - span_tsc) & TSC_PACKET_MASK;

			return span_tsc && ahead > TSC_PACKET_MASK / 2 ? span_tsc :
									 span_tsc + ahead;
		}
	}
	return 0;
}

/* A time that falls in piece @index of a span, or 0. */
static uint64_t probe(const struct plan *plan, const struct trace_span *span, uint64_t index)
{
	uint64_t start = index * PIECE_SIZE, tsc = 0;
	struct trace_buffer buffer = { 0 };

	for (uint64_t size = SHORT_PROBE_SIZE; !tsc && size <= PIECE_SIZE; size *= 2) {
		uint64_t part = min_u64(size, span->size - start);
		const uint8_t *bytes;

		if (!trace_read(plan->trace, plan->stream, span->offset + start, part, &buffer,
				&bytes, NULL))
			tsc = first_time(bytes, part, span->tsc);
	}
	trace_buffer_free(&buffer);
	return tsc;
}

/* The last piece known to start before @tsc, or 0. */
static uint64_t last_piece_before(const struct plan *plan, const struct trace_span *span,
				  uint64_t nr_pieces, uint64_t tsc)
{
	uint64_t low = 0, high = nr_pieces;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2, found = probe(plan, span, middle);

		if (found && found < tsc)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* The first piece known to lie wholly at or after @tsc, or @nr_pieces. */
static uint64_t first_piece_after(const struct plan *plan, const struct trace_span *span,
				  uint64_t nr_pieces, uint64_t tsc)
{
	uint64_t low = 0, high = nr_pieces;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (probe(plan, span, middle) >= tsc)
			high = middle;
		else
			low = middle + 1;
	}
	return min_u64(high + 1, nr_pieces);
}

static void enter_long_span(struct plan *plan, const struct trace_span *span)
{
	uint64_t nr_pieces = (span->size - 1) / PIECE_SIZE + 1, first = 0, end = nr_pieces;
	const struct ptmod_decode_opts *opts = plan->opts;

	if (opts->from_tsc > span->tsc)
		first = last_piece_before(plan, span, nr_pieces, opts->from_tsc);
	if (opts->to_tsc != UINT64_MAX)
		end = max_u64(first_piece_after(plan, span, nr_pieces, opts->to_tsc), first + 1);
	plan->from = span->offset + first * PIECE_SIZE;
	plan->to = span->offset + min_u64(end * PIECE_SIZE, span->size);
}

static bool is_long(const struct plan *plan, const struct trace_span *span)
{
	return span->size > PIECE_SIZE && span_is_wanted(span, plan->opts);
}

bool plan_next(struct plan *plan, struct piece *piece)
{
	const struct trace_stream *stream = &plan->trace->streams.at[plan->stream];
	const struct trace_span *span;
	uint64_t size = 0;

	if (plan->span >= stream->spans.len)
		return false;
	span = &stream->spans.at[plan->span];
	*piece = (struct piece){ .trace = plan->trace,
				 .stream = plan->stream,
				 .cpu = stream->cpu,
				 .spans = span,
				 .to = UINT64_MAX,
				 .lost_since = plan->span ? span[-1].end_tsc : 0 };

	if (is_long(plan, span)) {
		if (plan->from == plan->to)
			enter_long_span(plan, span);
		piece->nr_spans = 1;
		piece->from = plan->from;
		piece->to = plan->from + min_u64(PIECE_SIZE, plan->to - plan->from);
		plan->from = piece->to;
		plan->span += plan->from == plan->to;
		return true;
	}

	do {
		size += span_is_wanted(span, plan->opts) ? span->size : 0;
		piece->nr_spans++;
		span++;
	} while (++plan->span < stream->spans.len && size < PIECE_SIZE &&
		 piece->nr_spans < PIECE_MAX_SPANS && !is_long(plan, span));
	return true;
}
