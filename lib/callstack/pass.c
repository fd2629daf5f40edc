// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A pass reads outlines, unless its observer wants to see steps or instructions. Both forms leave
 * the stacks in the same state, so a pass can change from one to the other.
 */
#include <ptmod/packet.h>

#include "callstack/idioms.h"
#include "callstack/pass.h"
#include "decode/engine/flow_batch.h"
#include "decode/packets/work_unit.h"
#include "util/search.h"

#define SAMPLED_PACKETS 2000

/* A step ends with an emulated PTWRITE, so that its handler sees the stack there, as for a real one. */
static int step_in_parts(struct callstack *cs, const struct ptmod_step *step)
{
	struct ptmod_step part = *step;
	int status = 0;

	for (size_t i = 1; i < step->nr_blocks && !status; i++) {
		if (!idiom_is_ptwrite_bit(step->blocks[i - 1]) ||
		    idiom_is_ptwrite_bit(step->blocks[i]))
			continue;
		part.nr_blocks = step->blocks + i - part.blocks;
		status = callstack_step(cs, &part);
		part.blocks = step->blocks + i;
	}
	part.nr_blocks = step->nr_blocks - (part.blocks - step->blocks);
	return status ?: callstack_step(cs, &part);
}

/* With fine timing, most steps only move the clock on. @stretch is the first after @step. */
static void take_quiet_steps(struct pass *pass, const struct ptmod_step *step,
			     const struct stretch *stretch, uint64_t end_tsc)
{
	uint64_t instructions = 0, others_tsc;
	size_t count, taken = 0;
	const struct flow_batch_step *ahead = flow_ahead(pass->calls->flow, &count, &others_tsc);

	end_tsc = min_u64(end_tsc, others_tsc);
	while (taken < count && ahead[taken].nr_blocks && ahead[taken].tsc < end_tsc &&
	       stretch[taken].is_quiet)
		instructions += stretch[taken++].instructions;
	if (taken)
		callstack_go_on(&pass->calls->callstack, step, flow_skip(pass->calls->flow, taken),
				instructions, stretch[taken - 1].last);
}

/* The same for blocks: the steps after @step on its lane need no sorting by time or onto lanes. */
static int take_next_steps(struct pass *pass, const struct ptmod_step *step, uint64_t end_tsc)
{
	struct callstack *cs = &pass->calls->callstack;
	struct ptmod_step next = *step;
	size_t count, taken = 0;
	uint64_t others_tsc;
	const struct flow_batch_step *ahead = flow_ahead(pass->calls->flow, &count, &others_tsc);

	end_tsc = min_u64(end_tsc, others_tsc);
	for (; taken < count && ahead[taken].nr_blocks && ahead[taken].tsc < end_tsc &&
	       ahead[taken].context == ahead[-1].context && !cs->error;
	     taken++) {
		next.blocks += next.nr_blocks;
		next.nr_blocks = ahead[taken].nr_blocks;
		next.tsc = ahead[taken].tsc;
		callstack_next_step(cs, &next);
	}
	flow_skip(pass->calls->flow, taken);
	return cs->error;
}

/* It may take more steps, but none at or after @end_tsc. */
static int take_step(struct pass *pass, const struct ptmod_step *step, uint64_t end_tsc)
{
	struct callstack *cs = &pass->calls->callstack;
	const struct outline *outline;
	size_t first;
	int status;

	if (!pass->calls->flow_is_outlined) {
		pass->may_have_ptwrite = true;
		if (cs->observer.step)
			return step_in_parts(cs, step);
		status = callstack_step(cs, step);
		if (status || !step->nr_blocks || pass->calls->block_by_block)
			return status;
		return take_next_steps(pass, step, end_tsc);
	}
	outline = (const struct outline *)flow_digest(pass->calls->flow, &first);
	pass->may_have_ptwrite |= outline->may_have_ptwrite_bits ||
				  (step->event && step->event->type == PTMOD_EVENT_PTWRITE);
	status = callstack_outlined_step(cs, step, outline, first);
	if (!status && step->nr_blocks)
		take_quiet_steps(pass, step, outline->stretches.at + first + step->nr_blocks,
				 end_tsc);
	return status;
}

/* With a CYC before nearly every packet, each run is a step: there is nothing to leave out. */
bool pass_outlines_pay(struct ptmod_trace *trace)
{
	struct ptmod_packet_opts opts = { .size = sizeof(opts), .trace = trace };
	const struct ptmod_packet_item *item;
	const struct ptmod_stream *stream;
	struct ptmod_packets *packets;
	uint64_t size = 0;
	int nr_cycs = 0;

	for (uint32_t i = 0; (stream = ptmod_trace_stream(trace, i)); i++) {
		if (stream->size <= size)
			continue;
		size = stream->size;
		opts.stream = i;
		opts.from = stream->offset;
		opts.to = stream->offset + min_u64(size, WORK_UNIT_SIZE);
	}
	if (size <= WORK_UNIT_SIZE || ptmod_packets_open(&packets, &opts, NULL))
		return true;
	for (int i = 0; i < SAMPLED_PACKETS && ptmod_packets_next(packets, &item, NULL) > 0; i++)
		nr_cycs += item->kind == PTMOD_ITEM_PACKET && item->packet.type == PTMOD_PACKET_CYC;
	ptmod_packets_close(packets);
	return nr_cycs < SAMPLED_PACKETS / 4;
}

/* Gets the flow that suits @observer ready, and leaves it halted. */
static int choose_flow(struct pass *pass, const struct observer *observer, enum folding folding)
{
	struct ptmod_calls *calls = pass->calls;
	bool outlined = !observer->step && !observer->instruction && !calls->block_by_block &&
			calls->outlines_pay;
	struct ptmod_decode_opts opts = calls->decode;
	int status = 0;

	if (!calls->flow || calls->flow_is_outlined != outlined) {
		ptmod_flow_close(calls->flow);
		opts.from_tsc = pass->window ? 0 : opts.from_tsc;
		status = flow_open(&calls->flow, calls->trace, &opts,
				   outlined ? &calls->outliner.condenser : NULL, pass->err);
		calls->flow_is_outlined = outlined;
		*pass->explained |= status;
	}
	calls->outliner.folding = folding;
	return status;
}

int pass_find_fresh_starts(struct ptmod_calls *calls)
{
	const struct ptmod_trace *trace = calls->trace;
	size_t count = ptmod_trace_info(trace)->nr_snapshots, kept = 0;

	vec_for_each(stream, &trace->streams) {
		vec_for_each(span, &stream->spans) {
			size_t i = !span->starts_midway ?
					   0 :
					   partition_point(j, 0, count,
							   ptmod_trace_snapshot(trace, j)->to_tsc <
								   span->tsc);
			uint64_t *start = i ? vec_slot(&calls->fresh_starts, i) : NULL;

			if (i && !start)
				return -ENOMEM;
			if (start)
				*start = min_u64(*start ?: UINT64_MAX, span->tsc);
		}
	}
	vec_for_each(start, &calls->fresh_starts) {
		if (*start)
			calls->fresh_starts.at[kept++] = *start;
	}
	calls->fresh_starts.len = kept;
	return 0;
}

static uint64_t next_fresh_start(const struct ptmod_calls *calls, uint64_t tsc)
{
	size_t count = calls->fresh_starts.len;
	size_t i = partition_point(j, 0, count, calls->fresh_starts.at[j] <= tsc);

	return i < count ? calls->fresh_starts.at[i] : UINT64_MAX;
}

/* Takes the steps of the flow that has been started, up to the first at or after @end_tsc. */
static int follow(struct pass *pass, struct window *window, uint64_t end_tsc)
{
	struct ptmod_calls *calls = pass->calls;
	uint64_t fresh_start = next_fresh_start(calls, calls->callstack.tsc);
	const struct ptmod_step *step;
	int status = 0, more = 0;

	while (!status && (more = ptmod_flow_next(calls->flow, &step, pass->err)) > 0 &&
	       step->tsc < end_tsc) {
		if (unlikely(step->tsc >= fresh_start)) {
			callstack_cut_all(&calls->callstack);
			fresh_start = next_fresh_start(calls, step->tsc);
		}
		if (window)
			status = window_step(window, &calls->callstack, step);
		else if (pass->takes_checkpoints && flow_starts_unit(calls->flow))
			status = checkpoints_offer(&calls->checkpoints, &calls->callstack,
						   calls->flow, step->tsc);
		status = status ?: take_step(pass, step, min_u64(end_tsc, fresh_start));
	}
	*pass->explained |= more < 0;
	calls->totals = *ptmod_flow_totals(calls->flow);
	flow_halt(calls->flow);
	return more < 0 ? more : status;
}

/* Frees the lanes, and keeps what the stacks have been set up with. */
static void empty_stacks(struct ptmod_calls *calls)
{
	struct callstack *cs = &calls->callstack;
	struct inferred_callers *learnt = cs->learnt;
	struct routines *routines = cs->routines;
	struct observer observer = cs->observer;
	bool show_stubs = cs->show_stubs;

	callstack_free(cs);
	cs->learnt = learnt;
	cs->routines = routines;
	cs->observer = observer;
	cs->show_stubs = show_stubs;
	cs->misses_threads = calls->misses_threads;
}

/* Starts the flow at a checkpoint, with the stacks that it holds. */
static int start_at(struct pass *pass, size_t checkpoint, uint64_t to_tsc)
{
	struct ptmod_calls *calls = pass->calls;
	struct stream_position *positions = NULL;
	int status = 0;

	empty_stacks(calls);
	if (checkpoint) {
		positions = calloc(calls->trace->streams.len + 1, sizeof(*positions));
		status = positions ? checkpoints_restore(&calls->checkpoints, checkpoint,
							 &calls->callstack, positions) :
				     -ENOMEM;
	} else {
		status = stacks_restore_from(&calls->callstack, &calls->stacks_at_start);
	}
	if (!status)
		flow_start(calls->flow, 0, to_tsc, positions);
	free(positions);
	if (status != -EBADMSG)
		return status;
	*pass->explained = true;
	return error_set(pass->err, status,
			 "the index makes no sense; delete it, or write it anew");
}

/* Builds the stacks as they are when the window begins, and tells nobody. */
static int approach(struct pass *pass)
{
	const struct checkpoints *checkpoints = &pass->calls->checkpoints;
	struct callstack *cs = &pass->calls->callstack;
	struct observer observer = cs->observer;
	bool show_stubs = cs->show_stubs;
	int status;

	/* As the checkpoints were taken, so that the result is the same without them. */
	cs->observer = (struct observer){ .arg = observer.arg, .inferred = observer.inferred };
	cs->show_stubs = false;
	/* A short way is not worth a second cache. */
	status = choose_flow(pass, checkpoints->complete ? &observer : &cs->observer, FOLD_COUNT);
	status = status ?:
			  start_at(pass,
				   checkpoints->complete ?
					   checkpoints_before_time(checkpoints, pass->from_tsc) :
					   0,
				   pass->from_tsc);
	status = status ?: follow(pass, NULL, pass->from_tsc);
	if (pass->calls->stacks_at_window)
		stacks_save(cs, pass->calls->stacks_at_window);
	cs->observer = observer;
	cs->show_stubs = show_stubs;
	pass->may_have_ptwrite = false;
	pass->window->last_earlier = cs->nr_frames;
	pass->window->lanes.len = 0;
	return status;
}

static int run_through(struct pass *pass)
{
	struct ptmod_calls *calls = pass->calls;
	struct callstack *cs = &calls->callstack;
	int status = pass->window ? approach(pass) :
		     cs->learnt	  ? stacks_restore_from(cs, &calls->stacks_at_start) :
				    0;

	status = status ?: choose_flow(pass, &cs->observer, pass->folding);
	if (!status && pass->takes_checkpoints) {
		status = checkpoints_begin(&calls->checkpoints);
		calls->checkpoints.knows_routines = pass->notes_routines;
	}
	if (status)
		return status;
	flow_start(calls->flow, pass->from_tsc, pass->to_tsc, NULL);
	status = follow(pass, pass->window, UINT64_MAX) ?: callstack_finish(cs);
	if (status || !pass->takes_checkpoints)
		return status;
	calls->checkpoints.has_switches = cs->parking.groups.cap;
	return checkpoints_end(&calls->checkpoints, &calls->totals);
}

/* Tells the observer of the frames that a checkpoint has brought. */
static int rejoin(struct pass *pass)
{
	struct callstack *cs = &pass->calls->callstack;

	pass->forget_stacks(cs->observer.arg);
	pass->calls->rejoining = true;
	vec_for_each(lane, &cs->lanes) {
		vec_for_each(frame, &(*lane)->stack.frames) {
			struct ptmod_call call = { .type = PTMOD_CALL_ENTER,
						   .frame = &frame->public };

			if (!frame->hidden)
				stack_report(cs, *lane, &call);
		}
	}
	pass->calls->rejoining = false;
	return cs->error;
}

/*
 * The interval after a stretch of them that begins at @first. A stretch is ended by time, and so
 * must take in any wanted interval that begins at the same time as that one.
 */
static size_t end_of_intervals(const struct pass *pass, size_t first)
{
	const struct checkpoint *all = pass->calls->checkpoints.all.at;
	size_t end = first + 1;

	for (size_t i = end; i < pass->intervals->len && all[i].tsc == all[end].tsc; i++) {
		if (pass->intervals->at[i])
			end = i + 1;
	}
	return end;
}

/* The totals are those of the whole trace, but for how the work was done. */
static int run_intervals(struct pass *pass)
{
	struct ptmod_calls *calls = pass->calls;
	struct ptmod_totals totals = calls->checkpoints.totals;
	size_t count = pass->intervals->len;
	int status = choose_flow(pass, &calls->callstack.observer, pass->folding);

	totals.pieces = 0;
	memset(totals.job_bytes, 0, sizeof(totals.job_bytes));
	for (size_t first = 0, end; first < count && !status; first = end) {
		uint64_t to_tsc;

		end = first + 1;
		if (!pass->intervals->at[first])
			continue;
		end = end_of_intervals(pass, first);
		to_tsc = end < count ? calls->checkpoints.all.at[end].tsc + 1 : UINT64_MAX;
		status = start_at(pass, first, to_tsc) ?:
				 rejoin(pass)	       ?:
							 follow(pass, NULL, to_tsc);
		if (!status && end == count)
			status = callstack_finish(&calls->callstack);
		totals.pieces += calls->totals.pieces;
		totals.jobs = calls->totals.jobs;
		for (size_t i = 0; i < ARRAY_SIZE(totals.job_bytes); i++)
			totals.job_bytes[i] += calls->totals.job_bytes[i];
	}
	calls->totals = totals;
	return status;
}

int pass_run(struct pass *pass)
{
	int status = 0;

	empty_stacks(pass->calls);
	if (pass->folding != FOLD_NONE)
		status = outliner_keep_unfolded(&pass->calls->outliner, pass->unfolded);
	if (!status)
		status = pass->intervals ? run_intervals(pass) : run_through(pass);
	if (status && !*pass->explained)
		calls_error(status, pass->err);
	*pass->explained |= status;
	return status;
}
