// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs the passes over a trace that a listing of its calls needs. There are up to three:
 *
 * - With a least duration, one that only finds the frames that last so long.
 * - One that runs ahead to infer callers. It starts inside another, at that one's first doubt, and
 *   its result serves all later runs.
 * - The last, which alone calls the user's handlers of calls and steps.
 *
 * All decode with the same options, and so see the same flow.
 */
#include "callstack/calls.h"
#include "callstack/idioms.h"

/* The argument of the observer's handlers. */
struct run {
	struct call_filter filter; /* first: it is also the observer's argument */
	struct ptmod_calls *calls;
	struct ptmod_calls_handlers handlers;
	struct ptmod_error *err;
	bool reported; /* @err has been filled */
};

int calls_error(int status, struct ptmod_error *err)
{
	if (status == -ENOMEM)
		return error_nomem(err);
	return error_set(err, status, "the analysis was stopped: %s", strerror(-status));
}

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

static int run_pass(struct run *run, struct callstack *cs)
{
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	int status, failed = 0;

	status = ptmod_flow_open(&flow, run->calls->trace, &run->calls->decode, run->err);
	if (status < 0) {
		run->reported = true;
		return status;
	}
	while (!failed && (status = ptmod_flow_next(flow, &step, run->err)) > 0)
		failed = (cs->observer.step ? step_in_parts : callstack_step)(cs, step);
	if (!status)
		failed = callstack_finish(cs);
	run->calls->totals = *ptmod_flow_totals(flow);
	ptmod_flow_close(flow);
	/* A pass that ran ahead may have left the real cause in @err already. */
	if (failed && !run->reported)
		calls_error(failed, run->err);
	run->reported |= failed || status < 0;
	return failed ?: status;
}

/* Runs ahead through the whole trace, once, and only if a stack is ever in doubt. */
static int infer_callers(void *arg, const struct inferred_callers **inferred)
{
	struct run *run = arg;
	struct ptmod_calls *calls = run->calls;
	struct callstack ahead = { .learnt = &calls->inferred };
	int status = 0;

	if (!calls->has_inferred) {
		/* Its own routines, so that their order does not depend on having looked ahead. */
		ahead.routines = routines_new(calls->trace);
		status = ahead.routines ? run_pass(run, &ahead) : -ENOMEM;
		routines_free(ahead.routines);
		callstack_free(&ahead);
		calls->has_inferred = !status;
	}
	if (status)
		inferred_callers_free(&calls->inferred);
	*inferred = &calls->inferred;
	return status;
}

static int pass_step(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	struct run *run = arg;

	return run->handlers.step(run->handlers.arg, lane, step);
}

static int pass_instruction(void *arg, const struct lane *lane, uint32_t mapping, uint64_t ip,
			    uint64_t tsc)
{
	struct run *run = arg;

	return run->calls->instruction(run->handlers.arg, lane, mapping, ip, tsc);
}

static int run_filtered(struct run *run, bool last)
{
	struct callstack *cs = &run->calls->callstack;
	const struct ptmod_view_opts *opts = &run->filter.opts;
	bool whole = !opts->function && !opts->min_ns && !opts->max_depth && !opts->inlines;

	callstack_free(cs);
	cs->routines = run->calls->routines;
	cs->show_stubs = opts->stubs;
	cs->observer = (struct observer){
		.arg = run,
		.call = whole ? call_filter_every_call : call_filter_call,
		.instruction = opts->inlines ? call_filter_instruction : NULL,
		.step = last && run->handlers.step ? pass_step : NULL,
		.inferred = opts->no_lookahead ? NULL : infer_callers,
	};
	if (run->calls->instruction)
		cs->observer.instruction = pass_instruction;
	call_filter_rewind(&run->filter);
	run->filter.call = last ? run->handlers.call : NULL;
	run->filter.arg = run->handlers.arg;
	return run_pass(run, cs);
}

/* The fewest ticks that, rounded, are @ns. */
static uint64_t least_ticks(const struct ptmod_trace *trace, uint64_t ns)
{
	uint64_t hz = ptmod_trace_info(trace)->tsc_hz ?: 1000000000;
	unsigned __int128 ticks = ((unsigned __int128)ns * hz - hz / 2 + 999999999) / 1000000000;

	return !ns ? 0 : ticks > INT64_MAX ? INT64_MAX : ticks;
}

int ptmod_calls_run(struct ptmod_calls *calls, const struct ptmod_view_opts *view,
		    const struct ptmod_calls_handlers *handlers, struct ptmod_error *err)
{
	struct run run = { .filter.routines = calls->routines, .calls = calls, .err = err };
	int status;

	status = sized_import(&run.filter.opts, sizeof(run.filter.opts), view, err);
	if (!status)
		status = sized_import(&run.handlers, sizeof(run.handlers), handlers, err);
	if (status)
		return status;
	run.filter.matcher =
		(struct matcher){ .trace = calls->trace, .name = run.filter.opts.function };
	run.filter.min_ticks = least_ticks(calls->trace, run.filter.opts.min_ns);
	if (run.filter.min_ticks)
		status = run_filtered(&run, false);
	if (!status)
		status = run_filtered(&run, true);
	calls->reported = run.filter.reported;
	call_filter_free(&run.filter);
	return status;
}

int ptmod_calls_open(struct ptmod_calls **result, struct ptmod_trace *trace,
		     const struct ptmod_decode_opts *opts, struct ptmod_error *err)
{
	struct ptmod_calls *calls = calloc(1, sizeof(*calls));
	int status;

	if (!calls)
		return error_nomem(err);
	calls->trace = trace;
	calls->routines = routines_new(trace);
	status = calls->routines ? sized_import(&calls->decode, sizeof(calls->decode), opts, err) :
				   error_nomem(err);
	if (status) {
		ptmod_calls_close(calls);
		return status;
	}
	calls->decode.size = sizeof(calls->decode);
	*result = calls;
	return 0;
}

const struct ptmod_totals *ptmod_calls_totals(const struct ptmod_calls *calls)
{
	return &calls->totals;
}

uint64_t ptmod_calls_reported(const struct ptmod_calls *calls)
{
	return calls->reported;
}

void ptmod_calls_close(struct ptmod_calls *calls)
{
	if (!calls)
		return;
	callstack_free(&calls->callstack);
	inferred_callers_free(&calls->inferred);
	routines_free(calls->routines);
	free(calls);
}
