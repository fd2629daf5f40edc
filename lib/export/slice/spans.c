// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Copies the spans that match, cut at the PSBs around the slice's time. A span that is left out may
 * still say something of the others: that trace was lost before it, or that a snapshot begins. Then
 * a placeholder says the same.
 */
#include <ptmod/packet.h>

#include "decode/sched/split.h"
#include "export/slice/slice.h"
#include "packet/packet.h"
#include "recording/reader.h"

#define COPY_SIZE (256 << 10)

struct cut {
	uint64_t offset, tsc;
};

/* Reads the times of a span's PSBs. */
struct psb_scan {
	struct ptmod_packets *packets;
	const struct trace_span *span;
	bool has_cyc;
};

static int scan_open(struct psb_scan *scan, const struct slice *slice, uint32_t stream,
		     const struct trace_span *span, uint64_t from)
{
	struct ptmod_packet_opts opts = { .size = sizeof(opts),
					  .trace = slice->trace,
					  .stream = stream,
					  .from = from,
					  .to = span->offset + span->size };

	*scan = (struct psb_scan){ .span = span };
	return ptmod_packets_open(&scan->packets, &opts, slice->err);
}

static bool scan_next(struct psb_scan *scan, struct cut *psb)
{
	const struct ptmod_packet_item *item;
	bool in_psb = false;

	while (ptmod_packets_next(scan->packets, &item, NULL) > 0) {
		uint8_t type =
			item->kind == PTMOD_ITEM_PACKET ? item->packet.type : PTMOD_PACKET_PSBEND;

		scan->has_cyc |= type == PTMOD_PACKET_CYC;
		if (type == PTMOD_PACKET_PSB)
			psb->offset = item->offset;
		in_psb = type == PTMOD_PACKET_PSB || (in_psb && type != PTMOD_PACKET_PSBEND);
		if (in_psb && type == PTMOD_PACKET_TSC) {
			psb->tsc = tsc_extend(item->packet.value, scan->span->tsc);
			return true;
		}
	}
	return false;
}

/* Where decoding from @tsc on would begin, less a work unit. */
static uint64_t offset_before(const struct slice *slice, uint32_t stream,
			      const struct trace_span *span, uint64_t tsc)
{
	struct ptmod_decode_opts opts = { .from_tsc = tsc, .to_tsc = UINT64_MAX };
	struct split split;

	split_init(&split, slice->trace, stream, &opts);
	split_seek(&split, span - slice->trace->streams.at[stream].spans.at, 0);
	return split.from > span->offset + WORK_UNIT_SIZE ? split.from - WORK_UNIT_SIZE :
							    span->offset;
}

/* The length of a cycle is learnt from the trace before, so with CYCs one more PSB stays. */
static int find_start(const struct slice *slice, uint32_t stream, const struct trace_span *span,
		      struct cut *start)
{
	uint64_t tsc = slice->decode.from_tsc, from = offset_before(slice, stream, span, tsc);
	struct cut psb, before = *start;
	struct psb_scan scan;
	int status = scan_open(&scan, slice, stream, span, from);

	if (status)
		return status;
	while (scan_next(&scan, &psb) && psb.tsc < tsc) {
		before = *start;
		*start = psb;
	}
	if (scan.has_cyc && before.offset >= from)
		*start = before;
	ptmod_packets_close(scan.packets);
	return 0;
}

/* A segment's last instructions are known only from the next PSB, so one more stays here too. */
static int find_end(const struct slice *slice, uint32_t stream, const struct trace_span *span,
		    struct cut *end)
{
	uint64_t tsc = slice->decode.to_tsc;
	struct psb_scan scan;
	struct cut psb;
	int later = 0;
	int status = scan_open(&scan, slice, stream, span, offset_before(slice, stream, span, tsc));

	if (status)
		return status;
	while (later < 2 && scan_next(&scan, &psb))
		later += psb.tsc >= tsc;
	if (later == 2)
		*end = psb;
	ptmod_packets_close(scan.packets);
	return 0;
}

/* What the file has lost stays lost. */
static int copy_bytes(struct slice *slice, uint32_t stream, struct trace_span span, uint64_t end)
{
	struct trace_buffer buffer = { 0 };
	int status = writer_begin_span(slice->writer, stream, &span, slice->err);

	for (uint64_t at = span.offset, size; !status && at < end; at += size) {
		const uint8_t *bytes;

		size = min_u64(min_u64(trace_extent(slice->trace, stream, at), end) - at,
			       COPY_SIZE);
		status = trace_read(slice->trace, stream, at, size, &buffer, &bytes, slice->err);
		if (status == -EBADMSG) {
			span.loss = TRACE_LOSS_FILE;
			span.lost_bytes = size;
			status = writer_begin_span(slice->writer, stream, &span, slice->err);
		} else if (!status) {
			status = writer_trace(slice->writer, stream, bytes, size, slice->err);
		}
	}
	writer_end_span(slice->writer, stream, span.end_tsc);
	trace_buffer_free(&buffer);
	return status;
}

/* One byte of padding, as a loss that no trace follows would have no end. */
int slice_add_placeholder(struct slice *slice, uint32_t stream, const struct trace_span *like)
{
	struct trace_span span = *like;
	int status;

	if (span.size || !slice_keeps_thread(slice, span.tid))
		span.pid = span.tid = -1;
	status = writer_begin_span(slice->writer, stream, &span, slice->err);
	status = status ?: writer_trace(slice->writer, stream, "", !!like->size, slice->err);
	writer_end_span(slice->writer, stream, span.end_tsc);
	return status;
}

/* A guest's packets are on its own clock, so its spans stay whole. */
static int copy_span(struct slice *slice, uint32_t stream, const struct trace_span *span,
		     const struct map *vcpus)
{
	struct cut start = { span->offset, span->tsc };
	struct cut end = { span->offset + span->size, span->end_tsc ?: UINT64_MAX };
	bool can_cut = span->size && span->tsc && !map_find(vcpus, (uint32_t)span->tid, 0);
	struct trace_span kept = *span;
	int status = 0;

	if (can_cut && start.tsc < slice->decode.from_tsc)
		status = find_start(slice, stream, span, &start);
	if (!status && can_cut && end.tsc > slice->decode.to_tsc)
		status = find_end(slice, stream, span, &end);
	slice->stream_starts[stream] = min_u64(slice->stream_starts[stream], start.tsc);
	slice->first_tsc = min_u64(slice->first_tsc, start.tsc);
	slice->last_tsc = max_u64(slice->last_tsc, end.tsc);
	kept.offset = start.offset;
	return status ?: copy_bytes(slice, stream, kept, end.offset);
}

/* A loss lasts from the end of the span before. Without trace after it, it has no end. */
static bool loss_matters(const struct slice *slice, const struct trace_span *span, bool is_first)
{
	return span->loss &&
	       (is_first || min_u64(span[-1].end_tsc, span->tsc) < slice->decode.to_tsc) &&
	       (!span->tsc || !span->size || span->tsc >= slice->decode.from_tsc);
}

static int copy_stream(struct slice *slice, uint32_t stream, const struct map *vcpus)
{
	const struct trace_span *spans = slice->trace->streams.at[stream].spans.at;
	size_t count = slice->trace->streams.at[stream].spans.len;
	int status = 0;

	slice->stream_starts[stream] = UINT64_MAX;
	for (size_t i = 0; i < count && !status; i++) {
		struct trace_span span = spans[i];
		bool has_loss = loss_matters(slice, &spans[i], !i);

		if (span.size && span_is_wanted(&span, &slice->decode) &&
		    slice_keeps_thread(slice, span.tid)) {
			status = copy_span(slice, stream, &spans[i], vcpus);
			continue;
		}
		span.loss = has_loss ? span.loss : TRACE_LOSS_NONE;
		span.lost_bytes = has_loss ? span.lost_bytes : 0;
		if (has_loss || (span.starts_midway && span.tsc < slice->decode.to_tsc) ||
		    (i + 1 < count && loss_matters(slice, &spans[i + 1], false)))
			status = slice_add_placeholder(slice, stream, &span);
	}
	return status;
}

int slice_copy_spans(struct slice *slice)
{
	const struct ptmod_thread *thread;
	struct map vcpus = { 0 };
	int status = 0;

	for (size_t i = 0; !status && (thread = ptmod_trace_thread(slice->trace, i)); i++) {
		if (thread->vcpu >= 0 && !map_insert(&vcpus, (uint32_t)thread->tid, 0))
			status = error_nomem(slice->err);
	}
	for (uint32_t i = 0; !status && i < slice->trace->streams.len; i++)
		status = copy_stream(slice, i, &vcpus);
	map_free(&vcpus);
	return status;
}
