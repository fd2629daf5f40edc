// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Work units from spans. A long span is cut every WORK_UNIT_SIZE bytes, and short ones are put
 * together. A time filter may leave in units that do not match, but never leaves out one that does.
 */
#include "decode/packets/psb_reader.h"
#include "decode/sched/split.h"
#include "image/image.h"
#include "util/search.h"

#define WORK_UNIT_MAX_SPANS 4096

/* A probe reads little, unless it finds no PSB with the host's time in that. */
#define SHORT_PROBE_SIZE ((uint64_t)32 << 10)

void split_init(struct split *split, const struct ptmod_trace *trace, uint32_t stream,
		const struct ptmod_decode_opts *opts)
{
	*split = (struct split){ .trace = trace, .opts = opts, .stream = stream };
}

/* A span whose owner is not known may be anyone's. */
static bool is_other(int32_t wanted, int32_t id)
{
	return id > 0 && !id_is_wanted(wanted, id);
}

bool span_is_wanted(const struct trace_span *span, const struct ptmod_decode_opts *opts)
{
	if (span->tsc >= opts->to_tsc || (span->end_tsc && span->end_tsc < opts->from_tsc))
		return false;
	return span->tid == TRACE_TID_BY_TIME ||
	       (!is_other(opts->tid, span->tid) && !is_other(opts->pid, span->pid));
}

uint64_t split_total_bytes(const struct ptmod_trace *trace, const struct ptmod_decode_opts *opts)
{
	uint64_t total = 0;

	vec_for_each(stream, &trace->streams) {
		vec_for_each(span, &stream->spans)
			total += span_is_wanted(span, opts) ? span->size : 0;
	}
	return total;
}

/* A time that falls in work unit @index of a span, or 0. */
static uint64_t probe(const struct split *split, const struct trace_span *span, uint64_t index)
{
	uint64_t start = index * WORK_UNIT_SIZE, tsc = 0;
	struct trace_buffer buffer = { 0 };

	for (uint64_t size = SHORT_PROBE_SIZE; !tsc && size <= WORK_UNIT_SIZE; size *= 2) {
		uint64_t part = min_u64(size, span->size - start);
		const uint8_t *bytes;

		if (!trace_read(split->trace, split->stream, span->offset + start, part, &buffer,
				&bytes, NULL))
			tsc = psb_first_time(bytes, part, span->tsc);
	}
	trace_buffer_free(&buffer);
	return tsc;
}

static void enter_long_span(struct split *split, const struct trace_span *span)
{
	uint64_t nr_units = (span->size - 1) / WORK_UNIT_SIZE + 1, first = 0, end = nr_units;
	const struct ptmod_decode_opts *opts = split->opts;

	/*
	 * A probe that finds no time gives 0, which counts as late in the first search (it wraps)
	 * and as early in the second. Both then err towards decoding more.
	 */
	if (opts->from_tsc > span->tsc)
		first = partition_point(i, 1, nr_units,
					probe(split, span, i) - 1 < opts->from_tsc - 1) -
			1;
	if (opts->to_tsc != UINT64_MAX)
		end = max_u64(partition_point(i, 0, nr_units, probe(split, span, i) < opts->to_tsc),
			      first) +
		      1;
	split->from = span->offset + first * WORK_UNIT_SIZE;
	split->to = span->offset + min_u64(end * WORK_UNIT_SIZE, span->size);
}

/* A decoder knows a guest's task only by counting its switches from the last VM entry on. */
static bool is_long(const struct split *split, const struct trace_span *span)
{
	return span->size > WORK_UNIT_SIZE && span_is_wanted(span, split->opts) &&
	       !image_guest_switches(split->trace->image, span->tid, span->tsc);
}

void split_seek(struct split *split, size_t index, uint64_t offset)
{
	const struct trace_stream *stream = &split->trace->streams.at[split->stream];

	split->span = index;
	if (index >= stream->spans.len || !is_long(split, &stream->spans.at[index]))
		return;
	enter_long_span(split, &stream->spans.at[index]);
	split->from = min_u64(max_u64(split->from, offset), split->to);
	split->span += split->from == split->to;
}

bool split_next(struct split *split, struct work_unit *unit)
{
	const struct trace_stream *stream = &split->trace->streams.at[split->stream];
	const struct trace_span *span;
	uint64_t size = 0;

	if (split->span >= stream->spans.len)
		return false;
	span = &stream->spans.at[split->span];
	*unit = (struct work_unit){ .trace = split->trace,
				    .stream = split->stream,
				    .cpu = stream->cpu,
				    .spans = span,
				    .to = UINT64_MAX,
				    .lost_since = split->span ? span[-1].end_tsc : 0 };

	if (is_long(split, span)) {
		if (split->from == split->to)
			enter_long_span(split, span);
		unit->nr_spans = 1;
		unit->from = split->from;
		unit->to = split->from + min_u64(WORK_UNIT_SIZE, split->to - split->from);
		split->from = unit->to;
		split->span += split->from == split->to;
		return true;
	}

	do {
		size += span_is_wanted(span, split->opts) ? span->size : 0;
		unit->nr_spans++;
		span++;
	} while (++split->span < stream->spans.len && size < WORK_UNIT_SIZE &&
		 unit->nr_spans < WORK_UNIT_MAX_SPANS && !is_long(split, span));
	return true;
}
