// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds pauses without the samples that caused them. A pause clears TraceEn, and setting it again
 * sends a CBR and, if enabled, a TSC before the next TIP.PGE. A context switch or a PMI does the same,
 * and counts as a pause here.
 */
#include "packet/packet.h"
#include "recording/perf/holes.h"

#define WINDOW_SIZE 16384
#define TSC_PACKET_MASK ((1ull << 56) - 1)

struct scan {
	struct holes *holes;
	const struct aux *aux;
	struct ring_change change; /* has the time of the last TSC packet */
	bool in_sync, disabled, restarted;
};

static int note(struct scan *scan, enum ring_change_kind kind, uint64_t tsc,
		struct ptmod_error *err)
{
	struct ring_change change = scan->change;

	change.kind = kind;
	change.tsc = tsc;
	return holes_note(scan->holes, scan->aux, change, err);
}

static int take_packet(struct scan *scan, const struct ptmod_packet *packet,
		       struct ptmod_error *err)
{
	uint64_t tsc = scan->change.tsc;
	bool resumes = scan->disabled && scan->restarted;
	int status = 0;

	switch (packet->type) {
	case PTMOD_PACKET_TSC:
		scan->change.tsc = (tsc & ~TSC_PACKET_MASK) | packet->value;
		fallthrough;
	case PTMOD_PACKET_CBR:
		scan->restarted = true;
		return 0;
	case PTMOD_PACKET_TIP_PGD:
		scan->disabled = true;
		scan->restarted = false;
		return 0;
	case PTMOD_PACKET_TIP_PGE:
		scan->disabled = false;
		if (resumes)
			status = note(scan, RING_PAUSE, tsc - !!tsc, err);
		return status || !resumes ? status : note(scan, RING_RESUME, tsc, err);
	default:
		return 0;
	}
}

/* Returns how many of the bytes it is done with, or an error. */
static int scan_window(struct scan *scan, const uint8_t *bytes, size_t size,
		       struct ptmod_error *err)
{
	const uint8_t *at = bytes, *end = bytes + size;

	for (;;) {
		const uint8_t *next = scan->in_sync ? at : psb_find(at, end);
		struct ptmod_packet packet;
		int length, status;

		if (!next)
			return end - bytes - min_u64(end - at, PSB_SIZE - 1);
		length = packet_parse(next, end, &packet);
		if (length == PACKET_CUT_OFF)
			return next - bytes;
		scan->in_sync = length > 0;
		at = next + (scan->in_sync ? length : 1);
		status = scan->in_sync ? take_packet(scan, &packet, err) : 0;
		if (status)
			return status;
	}
}

static int scan_span(struct scan *scan, uint32_t stream, const struct trace_span *span,
		     struct ptmod_error *err)
{
	uint8_t bytes[WINDOW_SIZE];
	int status = 1;

	scan->in_sync = false;
	scan->disabled = false;
	scan->change.tsc = span->tsc;
	for (uint64_t done = 0; status > 0 && done < span->size; done += status) {
		size_t size = min_u64(sizeof(bytes), span->size - done);

		status = aux_read(scan->aux, stream, span->offset + done, bytes, size, err);
		status = status ?: scan_window(scan, bytes, size, err);
	}
	return status < 0 ? status : 0;
}

int pauses_find(struct holes *holes, const struct aux *aux, const struct ptmod_trace *trace,
		uint32_t stream, struct ptmod_error *err)
{
	const struct aux_queue *queue = &aux->queues.at[stream];
	struct scan scan = { holes, aux, .change = { .cpu = queue->cpu, .tid = queue->tid } };
	uint64_t end = 0;
	int status = 0;

	vec_for_each(span, &trace->streams.at[stream].spans) {
		status = status ?: note(&scan, RING_RESUME, span->tsc, err);
		status = status ?: scan_span(&scan, stream, span, err);
		end = max_u64(span->end_tsc, scan.change.tsc + 1);
	}
	/* Whether the trace ends with a pause cannot be told. */
	return status || !holes->may_pause ? status : note(&scan, RING_PAUSE, end, err);
}
