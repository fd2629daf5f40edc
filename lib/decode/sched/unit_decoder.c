// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Taking a work unit through its spans and segments.
 *
 * Each gap and switch is reported by one unit alone: what lies before a span's first PSB by the
 * unit that has the span's start, and what follows a segment by that segment's unit.
 */
#include "decode/sched/unit_decoder.h"
#include "decode/packets/cyc_calibrate.h"
#include "decode/packets/gap.h"
#include "decode/engine/libipt_engine.h"
#include "decode/engine/marked_switch.h"
#include "recording/waits.h"

static struct emitter *emitter_of(struct unit_decoder *decoder)
{
	return &decoder->slow.exec.emitter;
}

static const struct trace_span *span_of(const struct unit_decoder *decoder)
{
	return &decoder->unit.spans[decoder->span];
}

void unit_decoder_start(struct unit_decoder *decoder, const struct work_unit *unit,
			const struct ptmod_decode_opts *opts)
{
	decoder->unit = *unit;
	decoder->span = 0;
	decoder->phase = UNIT_AT_SPAN;
	decoder->slow.exec = (struct exec_context){ .emitter.opts = opts, .mode = 64 };
	decoder->slow.wants_fast_path = false;
	decoder->slow.stack.top = 0;
	decoder->slow.stack.floor = 0;
}

void unit_decoder_fini(struct unit_decoder *decoder)
{
	trace_buffer_free(&decoder->reader.buffer);
}

static void report_gap(struct unit_decoder *decoder, enum ptmod_gap_cause cause, uint64_t offset,
		       uint64_t bytes)
{
	emit_gap(emitter_of(decoder),
		 &(struct ptmod_event){ .type = PTMOD_EVENT_GAP,
					.offset = offset,
					.gap = { .cause = cause, .bytes = bytes } });
}

static void report_switch(struct unit_decoder *decoder, enum ptmod_event_type type, uint64_t offset)
{
	struct ptmod_event event = { .type = type, .offset = offset };

	if (type == PTMOD_EVENT_SWITCH_IN)
		event.value = trace_wait_before(decoder->unit.trace, span_of(decoder));
	emit_event(emitter_of(decoder), &event);
}

/* A loss is reported for any thread, and whenever it may reach into the time asked for. */
static void report_loss(struct unit_decoder *decoder)
{
	const struct trace_span *span = span_of(decoder);
	struct emitter *emitter = emitter_of(decoder);

	report_gap(decoder, gap_cause_of_loss(span->loss, PTMOD_GAP_NO_SYNC), span->offset,
		   span->lost_bytes);
	emitter->gap.since =
		min_u64(decoder->span ? span[-1].end_tsc : decoder->unit.lost_since, span->tsc);
	emitter->gap.until = span->tsc && span->size ? span->tsc : UINT64_MAX;
}

/* Goes to the next PSB, and accounts for what lies before it if that is this work unit's. */
static int find_psb(struct unit_decoder *decoder, bool owned, enum ptmod_gap_cause cause,
		    bool excused, struct ptmod_error *err)
{
	uint64_t from = decoder->next_psb;
	struct passed passed;
	int ret = psb_reader_find_psb(&decoder->reader, &decoder->next_psb,
				      owned ? UINT64_MAX : decoder->unit.to, &passed, err);

	/* Some tools put a few bytes of their own before a raw trace. */
	excused |= !from && decoder->next_psb < PSB_SIZE;
	if (!ret && owned && (passed.damage || (passed.packets && !excused)))
		report_gap(decoder, passed.damage ? PTMOD_GAP_FILE : cause, from,
			   decoder->next_psb - from);
	decoder->phase = UNIT_AT_PSB;
	return ret;
}

static void next_span(struct unit_decoder *decoder)
{
	emitter_close_gap(emitter_of(decoder));
	decoder->span++;
	decoder->phase = UNIT_AT_SPAN;
}

static bool result_has_time(struct unit_decoder *decoder)
{
	const struct emitter *emitter = emitter_of(decoder);

	return emitter->batch || emitter->opts->from_tsc || emitter->opts->to_tsc != UINT64_MAX;
}

/* A stepper starts afresh at a PSB, as libipt does. */
static bool needs_calibration(struct unit_decoder *decoder)
{
	return decoder->next_psb < min_u64(decoder->unit.to, decoder->reader.end) &&
	       !decoder->slow.exec.exact_time && result_has_time(decoder);
}

static int enter_span(struct unit_decoder *decoder, struct ptmod_error *err)
{
	const struct work_unit *unit = &decoder->unit;
	const struct trace_span *span = span_of(decoder);
	bool wanted = span->size && span_is_wanted(span, emitter_of(decoder)->opts);
	bool at_start = unit->from <= span->offset;
	bool lost = at_start && span->loss;
	int ret;

	if (wanted || lost)
		exec_context_start(&decoder->slow.exec, unit, span);
	if (lost)
		report_loss(decoder);
	if (!wanted) {
		next_span(decoder);
		return 0;
	}

	slow_path_start(&decoder->slow, unit->setup ?: &unit->trace->setups.at[span->setup]);
	psb_reader_open(&decoder->reader, unit, span);
	emitter_of(decoder)->subtotals.trace_bytes += work_unit_share(unit, span);
	decoder->switch_in_due = at_start;
	decoder->next_psb = max_u64(unit->from, span->offset);
	ret = find_psb(decoder, at_start, gap_cause_of_loss(span->loss, PTMOD_GAP_NO_SYNC),
		       span->starts_midway, err);
	if (ret || at_start || !needs_calibration(decoder))
		return ret;
	return cyc_calibrate(&decoder->slow.items, &decoder->reader, decoder->next_psb, err);
}

/* A span in memory belongs to no stream. */
static bool has_next_span(const struct work_unit *unit, const struct trace_span *span)
{
	const struct trace_stream *stream;

	if (unit->memory)
		return false;
	stream = &unit->trace->streams.at[unit->stream];
	return span + 1 < stream->spans.at + stream->spans.len;
}

static void leave_span(struct unit_decoder *decoder)
{
	const struct trace_span *span = span_of(decoder);
	struct exec_context *exec = &decoder->slow.exec;

	if (decoder->next_psb >= decoder->reader.span_end && exec->settled) {
		/* The output may have stopped some switches before the driver noticed. */
		if (has_next_span(&decoder->unit, span) && span[1].loss)
			exec_context_lose(exec, gap_cause_of_loss(span[1].loss, PTMOD_GAP_NO_SYNC));
		marked_switch_pass(exec, span->end_tsc);
		exec_context_host_time(exec, span->end_tsc);
		report_switch(decoder, PTMOD_EVENT_SWITCH_OUT, decoder->reader.span_end);
	}
	next_span(decoder);
}

static int enter_segment(struct unit_decoder *decoder, struct ptmod_error *err)
{
	struct slow_path *slow = &decoder->slow;
	struct segment segment;
	int ret = psb_reader_segment(&decoder->reader, decoder->next_psb, &segment, err);

	if (ret)
		return ret;
	slow_path_enter(slow, &segment);
	if (decoder->switch_in_due && slow->exec.settled) {
		report_switch(decoder, PTMOD_EVENT_SWITCH_IN, segment.offset);
		decoder->switch_in_due = false;
	}
	/* Where no result depends on the time, MTCs and CYCs need not be read. */
	if (!slow->exec.exact_time && exec_context_hold_steady(&slow->exec, &slow->items))
		slow->items.timeless = !result_has_time(decoder);
	/* If libipt fails, the state is as before, and the slow path takes the segment. */
	if (emitter_of(decoder)->opts->engine == PTMOD_ENGINE_LIBIPT && slow->state != FLOW_DONE)
		libipt_decode_segment(slow);
	decoder->phase = UNIT_IN_SEGMENT;
	return 0;
}

static int leave_segment(struct unit_decoder *decoder, struct ptmod_error *err)
{
	const struct segment *segment = &decoder->slow.items.segment;

	exec_context_end_segment(&decoder->slow.exec);
	decoder->next_psb = segment->offset + (segment->end - segment->begin);
	decoder->phase = UNIT_AT_PSB;
	/* Otherwise the segment broke off, at damage or at its size limit, with no PSB after it. */
	if (segment->next_end > segment->end)
		return 0;
	return find_psb(decoder, true, PTMOD_GAP_NO_SYNC, false, err);
}

int unit_decoder_advance(struct unit_decoder *decoder, struct ptmod_error *err)
{
	if (decoder->phase == UNIT_AT_SPAN)
		return enter_span(decoder, err);
	if (decoder->phase == UNIT_IN_SEGMENT && decoder->slow.state == FLOW_DONE)
		return leave_segment(decoder, err);
	if (decoder->phase == UNIT_AT_PSB &&
	    decoder->next_psb < min_u64(decoder->unit.to, decoder->reader.span_end))
		return enter_segment(decoder, err);
	if (decoder->phase == UNIT_IN_SEGMENT)
		slow_path_run(&decoder->slow);
	else
		leave_span(decoder);
	return 0;
}
