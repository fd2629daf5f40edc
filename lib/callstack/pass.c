// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A pass reads outlines, unless its observer wants to see steps or instructions. Both forms leave
 * the stacks in the same state, so a pass can change from one to the other.
 */
#include "callstack/idioms.h"
#include "callstack/pass.h"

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

static int take_step(struct pass *pass, const struct ptmod_step *step)
{
	struct callstack *cs = &pass->calls->callstack;
	const struct outline *outline;
	size_t first;

	if (!pass->calls->flow_is_outlined) {
		pass->may_have_ptwrite = true;
		return (cs->observer.step ? step_in_parts : callstack_step)(cs, step);
	}
	outline = (const struct outline *)flow_digest(pass->calls->flow, &first);
	pass->may_have_ptwrite |= outline->may_have_ptwrite_bits ||
				  (step->event && step->event->type == PTMOD_EVENT_PTWRITE);
	return callstack_outlined_step(cs, step, outline, first);
}

/* Gets the flow that suits the observer ready, and leaves it halted. */
static int choose_flow(struct pass *pass, enum folding folding)
{
	struct ptmod_calls *calls = pass->calls;
	const struct observer *observer = &calls->callstack.observer;
	bool outlined = !observer->step && !observer->instruction && !calls->block_by_block;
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

/* Takes the steps of the flow that has been started, up to the first at or after @end_tsc. */
static int follow(struct pass *pass, struct window *window, uint64_t end_tsc)
{
	struct ptmod_calls *calls = pass->calls;
	const struct ptmod_step *step;
	int status = 0, more = 0;

	while (!status && (more = ptmod_flow_next(calls->flow, &step, pass->err)) > 0 &&
	       step->tsc < end_tsc) {
		if (window)
			status = window_step(window, &calls->callstack, step);
		status = status ?: take_step(pass, step);
	}
	*pass->explained |= more < 0;
	calls->totals = *ptmod_flow_totals(calls->flow);
	flow_halt(calls->flow);
	return more < 0 ? more : status;
}

/* Builds the stacks as they are when the window begins, and tells nobody. */
static int approach(struct pass *pass)
{
	struct callstack *cs = &pass->calls->callstack;
	struct observer observer = cs->observer;
	int status;

	cs->observer = (struct observer){ .arg = observer.arg, .inferred = observer.inferred };
	status = choose_flow(pass, FOLD_COUNT);
	if (!status) {
		flow_start(pass->calls->flow, 0, pass->from_tsc, NULL);
		status = follow(pass, NULL, pass->from_tsc);
	}
	cs->observer = observer;
	pass->may_have_ptwrite = false;
	pass->window->last_earlier = cs->nr_frames;
	pass->window->lanes.len = 0;
	return status;
}

/* Frees the lanes, and keeps what the stacks have been set up with. */
static void empty_stacks(struct callstack *cs)
{
	struct inferred_callers *learnt = cs->learnt;
	struct routines *routines = cs->routines;
	struct observer observer = cs->observer;
	bool show_stubs = cs->show_stubs;

	callstack_free(cs);
	cs->learnt = learnt;
	cs->routines = routines;
	cs->observer = observer;
	cs->show_stubs = show_stubs;
}

int pass_run(struct pass *pass)
{
	struct ptmod_calls *calls = pass->calls;
	int status = 0;

	empty_stacks(&calls->callstack);
	if (pass->folding != FOLD_NONE)
		status = outliner_keep_unfolded(&calls->outliner, pass->unfolded);
	if (!status && pass->window)
		status = approach(pass);
	status = status ?: choose_flow(pass, pass->folding);
	if (!status) {
		flow_start(calls->flow, pass->from_tsc, pass->to_tsc, NULL);
		status = follow(pass, pass->window, UINT64_MAX);
	}
	status = status ?: callstack_finish(&calls->callstack);
	if (status && !*pass->explained)
		calls_error(status, pass->err);
	*pass->explained |= status;
	return status;
}
