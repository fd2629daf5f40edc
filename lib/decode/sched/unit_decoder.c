// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/sched/unit_decoder.h"
#include "decode/packets/cyc_calibrate.h"
#include "decode/engine/libipt_engine.h"

static struct sink *sink_of(struct job *job)
{
	return &job->walker.track.sink;
}

static const struct trace_span *span_of(const struct job *job)
{
	return &job->piece.spans[job->span];
}

void job_start(struct job *job, const struct piece *piece, const struct ptmod_decode_opts *opts)
{
	job->piece = *piece;
	job->span = 0;
	job->phase = JOB_AT_SPAN;
	job->walker.track = (struct track){ .sink.opts = opts, .mode = 64 };
	job->walker.wants_sprint = false;
	job->walker.stack.top = 0;
	job->walker.stack.floor = 0;
}

void job_fini(struct job *job)
{
	trace_buffer_free(&job->window.buffer);
}

static void report_gap(struct job *job, enum ptmod_gap_cause cause, uint64_t offset, uint64_t bytes)
{
	sink_gap(sink_of(job), &(struct ptmod_event){ .type = PTMOD_EVENT_GAP,
						      .offset = offset,
						      .gap = { .cause = cause, .bytes = bytes } });
}

static void report_switch(struct job *job, enum ptmod_event_type type, uint64_t offset)
{
	sink_event(sink_of(job), &(struct ptmod_event){ .type = type, .offset = offset });
}

static enum ptmod_gap_cause cause_of_loss(enum trace_loss loss)
{
	switch (loss) {
	case TRACE_LOSS_RING_FULL:
		return PTMOD_GAP_RING_FULL;
	case TRACE_LOSS_HARDWARE:
		return PTMOD_GAP_HARDWARE;
	case TRACE_LOSS_OFFLINE:
		return PTMOD_GAP_OFFLINE;
	case TRACE_LOSS_SIDEBAND:
		return PTMOD_GAP_SIDEBAND;
	case TRACE_LOSS_FILE:
		return PTMOD_GAP_FILE;
	default:
		return PTMOD_GAP_NO_SYNC;
	}
}

/* A loss is reported for any thread, and whenever it may reach into the time asked for. */
static void report_loss(struct job *job)
{
	const struct trace_span *span = span_of(job);
	struct sink *sink = sink_of(job);

	report_gap(job, cause_of_loss(span->loss), span->offset, span->lost_bytes);
	sink->gap.since = min_u64(job->span ? span[-1].end_tsc : job->piece.lost_since, span->tsc);
	sink->gap.until = span->tsc && span->size ? span->tsc : UINT64_MAX;
}

/* Goes to the next PSB, and accounts for what lies before it if that is this piece's. */
static int find_psb(struct job *job, bool owned, enum ptmod_gap_cause cause, bool excused,
		    struct ptmod_error *err)
{
	uint64_t from = job->next_psb;
	struct passed passed;
	int ret = window_find_psb(&job->window, &job->next_psb, owned ? UINT64_MAX : job->piece.to,
				  &passed, err);

	/* Some tools put a few bytes of their own before a raw trace. */
	excused |= !from && job->next_psb < PSB_SIZE;
	if (!ret && owned && (passed.damage || (passed.packets && !excused)))
		report_gap(job, passed.damage ? PTMOD_GAP_FILE : cause, from, job->next_psb - from);
	job->phase = JOB_AT_PSB;
	return ret;
}

static void next_span(struct job *job)
{
	sink_close_gap(sink_of(job));
	job->span++;
	job->phase = JOB_AT_SPAN;
}

static bool result_has_time(struct job *job)
{
	const struct sink *sink = sink_of(job);

	return sink->chunk || sink->opts->from_tsc || sink->opts->to_tsc != UINT64_MAX;
}

/* A stepper starts afresh at a PSB, as libipt does. */
static bool needs_primer(struct job *job)
{
	return job->next_psb < min_u64(job->piece.to, job->window.end) &&
	       !job->walker.track.exact_time && result_has_time(job);
}

static int enter_span(struct job *job, struct ptmod_error *err)
{
	const struct piece *piece = &job->piece;
	const struct trace_span *span = span_of(job);
	bool wanted = span->size && span_is_wanted(span, sink_of(job)->opts);
	bool at_start = piece->from <= span->offset;
	bool lost = at_start && span->loss;
	int ret;

	if (wanted || lost)
		track_start(&job->walker.track, piece->stream, piece->cpu, span);
	if (lost)
		report_loss(job);
	if (!wanted) {
		next_span(job);
		return 0;
	}

	walker_start(&job->walker, piece->setup ?: &piece->trace->setups.at[span->setup]);
	window_open(&job->window, piece, span);
	sink_of(job)->subtotals.trace_bytes += piece_share(piece, span);
	job->switch_in_due = at_start;
	job->next_psb = max_u64(piece->from, span->offset);
	ret = find_psb(job, at_start, cause_of_loss(span->loss), span->starts_midway, err);
	if (ret || at_start || !needs_primer(job))
		return ret;
	return prime_clock(&job->walker.items, &job->window, job->next_psb, err);
}

static void leave_span(struct job *job)
{
	const struct trace_span *span = span_of(job);
	struct track *track = &job->walker.track;

	if (job->next_psb >= job->window.span_end && track->settled) {
		track_host_time(track, span->end_tsc);
		report_switch(job, PTMOD_EVENT_SWITCH_OUT, job->window.span_end);
	}
	next_span(job);
}

static int enter_segment(struct job *job, struct ptmod_error *err)
{
	struct walker *walker = &job->walker;
	struct segment segment;
	int ret = window_segment(&job->window, job->next_psb, &segment, err);

	if (ret)
		return ret;
	walker_enter(walker, &segment);
	if (job->switch_in_due && walker->track.settled) {
		report_switch(job, PTMOD_EVENT_SWITCH_IN, segment.offset);
		job->switch_in_due = false;
	}
	if (!walker->track.exact_time && track_hold_steady(&walker->track, &walker->items))
		walker->items.timeless = !result_has_time(job);
	if (sink_of(job)->opts->engine == PTMOD_ENGINE_LIBIPT && walker->state != WALKER_DONE)
		reference_decode(walker);
	job->phase = JOB_IN_SEGMENT;
	return 0;
}

static int leave_segment(struct job *job, struct ptmod_error *err)
{
	const struct segment *segment = &job->walker.items.segment;

	track_end_segment(&job->walker.track);
	job->next_psb = segment->offset + (segment->end - segment->begin);
	job->phase = JOB_AT_PSB;
	if (segment->next_end > segment->end)
		return 0;
	return find_psb(job, true, PTMOD_GAP_NO_SYNC, false, err);
}

int job_advance(struct job *job, struct ptmod_error *err)
{
	if (job->phase == JOB_AT_SPAN)
		return enter_span(job, err);
	if (job->phase == JOB_IN_SEGMENT && job->walker.state == WALKER_DONE)
		return leave_segment(job, err);
	if (job->phase == JOB_AT_PSB &&
	    job->next_psb < min_u64(job->piece.to, job->window.span_end))
		return enter_segment(job, err);
	if (job->phase == JOB_IN_SEGMENT)
		walker_walk(&job->walker);
	else
		leave_span(job);
	return 0;
}

int job_run(struct job *job, struct worker *worker, struct chunk *chunk,
	    struct subtotals *subtotals, struct ptmod_error *err)
{
	struct walker *walker = &job->walker;
	int ret = 0;

	walker_attach(walker, worker, chunk);
	while (!ret && !job_is_done(job)) {
		ret = job_advance(job, err);
		if (walker_must_pause(walker))
			break;
	}
	walker_detach(walker, subtotals);
	return !ret && worker->cache.failed ? error_nomem(err) : ret;
}
