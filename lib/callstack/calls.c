// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs the passes over a trace that a listing of its calls needs. There are up to three:
 *
 * - With a least duration, one that only finds the frames that last so long.
 * - One that runs ahead to infer callers, always through the whole trace. It starts inside another,
 *   at that one's first doubt, and its result serves all later runs. A pass that can start over
 *   does that job itself, as most learn nothing.
 * - The last, which alone calls the user's handlers of calls and steps.
 *
 * All decode with the same options, and so see the same flow.
 */
#include "callstack/long_calls.h"
#include "callstack/pass.h"
#include "callstack/slice_start.h"
#include "image/relocated.h"
#include "recording/trace.h"

/* The argument of the observer's handlers. */
struct run {
	struct call_filter filter; /* first: it is also the observer's argument */
	struct ptmod_calls *calls;
	const struct calls_request *request; /* of the pass under way */
	struct window window;
	const interval_set *intervals; /* or NULL for all */
	bool may_have_ptwrite;
	struct ptmod_error *err;
	bool explained; /* @err has been filled */
};

int calls_error(int status, struct ptmod_error *err)
{
	if (status == -ENOMEM)
		return error_nomem(err);
	return error_set(err, status, "the analysis was stopped: %s", strerror(-status));
}

/* It has its own flow and routines, as the pass that asks is in the middle of its own. */
static int run_ahead(struct run *run)
{
	struct pass pass = { .folding = FOLD_COUNT, .err = run->err, .explained = &run->explained };
	struct ptmod_decode_opts opts = run->calls->decode;
	int status;

	opts.from_tsc = 0;
	opts.to_tsc = 0;
	status = ptmod_calls_open(&pass.calls, run->calls->trace, &opts, NULL);
	if (status)
		return status;
	pass.calls->block_by_block = run->calls->block_by_block;
	pass.calls->callstack.routines = pass.calls->routines;
	pass.calls->callstack.learnt = &run->calls->inferred;
	status = pass_run(&pass);
	ptmod_calls_close(pass.calls);
	return status;
}

/* Runs ahead once, and only if a stack is ever in doubt. */
static int infer_callers(void *arg, const struct inferred_callers **inferred)
{
	struct run *run = arg;
	struct ptmod_calls *calls = run->calls;
	int status = calls->has_inferred ? 0 : run_ahead(run);

	calls->has_inferred = !status;
	if (status)
		inferred_callers_free(&calls->inferred);
	*inferred = &calls->inferred;
	return status;
}

static int pass_call_in_window(void *arg, struct ptmod_call *call)
{
	return window_call(&((struct run *)arg)->window, call);
}

static int pass_step(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	const struct calls_request *request = ((struct run *)arg)->request;

	return request->handlers.step(request->handlers.arg, lane, step);
}

static int pass_instruction(void *arg, const struct lane *lane, uint32_t mapping, uint64_t ip,
			    uint64_t tsc)
{
	const struct calls_request *request = ((struct run *)arg)->request;

	return request->instruction(request->handlers.arg, lane, mapping, ip, tsc);
}

static int pass_runs(void *arg, const struct lane *lane, const struct ptmod_block *block)
{
	const struct calls_request *request = ((struct run *)arg)->request;

	return request->runs(request->handlers.arg, lane, block);
}

static int pass_folded(void *arg, const struct lane *lane, const struct stretch *stretch,
		       const struct call_sum *sums)
{
	const struct calls_request *request = ((struct run *)arg)->request;

	return request->folded(request->handlers.arg, lane, stretch, sums);
}

static struct observer observer_for(struct run *run)
{
	const struct calls_request *request = run->request;
	const struct ptmod_view_opts *view = &run->filter.opts;
	bool whole = !view->function && !view->max_depth && !view->inlines && !view->min_ns;

	return (struct observer){
		.arg = run,
		.call = whole ? call_filter_every_call : call_filter_call,
		.instruction = request->instruction ? pass_instruction :
			       view->inlines	    ? call_filter_instruction :
						      NULL,
		.step = request->handlers.step ? pass_step : NULL,
		.runs = request->runs ? pass_runs : NULL,
		.folded = request->folded ? pass_folded : NULL,
		.inferred = view->no_lookahead ? NULL : infer_callers,
	};
}

static void forget_stacks(void *filter)
{
	call_filter_rewind(filter);
}

/* With @learns it is also the pass ahead. */
static int run_once(struct run *run, bool learns)
{
	const struct calls_request *request = run->request;
	struct ptmod_calls *calls = run->calls;
	struct callstack *cs = &calls->callstack;
	struct pass pass = { .calls = calls,
			     .from_tsc = calls->decode.from_tsc,
			     .to_tsc = calls->decode.to_tsc,
			     .folding = request->folding,
			     .unfolded = request->unfolded,
			     .intervals = run->intervals,
			     .forget_stacks = forget_stacks,
			     .takes_checkpoints = request->takes_checkpoints &&
						  !calls->checkpoints.complete &&
						  calls_suit_checkpoints(calls, &run->filter.opts),
			     .notes_routines = request->notes_routines,
			     .err = run->err,
			     .explained = &run->explained };
	int status;

	cs->routines = calls->routines;
	cs->show_stubs = run->filter.opts.stubs;
	cs->observer = observer_for(run);
	cs->learnt = learns ? &calls->inferred : NULL;
	if (learns)
		cs->observer.inferred = NULL;
	if (pass.from_tsc && !run->filter.opts.no_lookahead) {
		run->window.call = cs->observer.call;
		run->window.arg = run;
		cs->observer.call = pass_call_in_window;
		pass.window = &run->window;
	}
	call_filter_rewind(&run->filter);
	run->filter.reported = 0;
	run->filter.call = request->handlers.call;
	run->filter.arg = request->handlers.arg;
	status = pass_run(&pass);
	run->may_have_ptwrite = pass.may_have_ptwrite;
	return status;
}

static int run_request(struct run *run, const struct calls_request *request)
{
	struct ptmod_calls *calls = run->calls;
	int status;

	run->request = request;
	if (!request->start_over || calls->has_inferred || run->filter.opts.no_lookahead ||
	    calls->decode.from_tsc || calls->decode.to_tsc)
		return run_once(run, false);
	status = run_once(run, true);
	calls->has_inferred = !status;
	if (status)
		inferred_callers_free(&calls->inferred);
	if (status || inferred_callers_are_empty(&calls->inferred))
		return status;
	checkpoints_free(&calls->checkpoints);
	request->start_over(request->handlers.arg);
	return run_once(run, false);
}

/* The fewest ticks that, rounded, are @ns. */
static uint64_t least_ticks(const struct ptmod_trace *trace, uint64_t ns)
{
	uint64_t hz = ptmod_trace_info(trace)->tsc_hz ?: 1000000000;
	unsigned __int128 ticks = ((unsigned __int128)ns * hz - hz / 2 + 999999999) / 1000000000;

	return !ns ? 0 : ticks > INT64_MAX ? INT64_MAX : ticks;
}

/* The argument of the handlers of both passes with a least duration. */
struct long_run {
	struct long_calls longs; /* first: it is also the argument of its own handlers */
	const struct ptmod_calls_handlers *handlers;
};

static void forget_long_calls(void *longs)
{
	long_calls_free(longs);
}

static int pass_step_beside_long_calls(void *arg, const struct ptmod_lane *lane,
				       const struct ptmod_step *step)
{
	const struct ptmod_calls_handlers *handlers = ((struct long_run *)arg)->handlers;

	return handlers->step(handlers->arg, lane, step);
}

/* A folded call takes no time, so none is long. */
static int run_long_calls(struct run *run, const struct calls_request *theirs, uint64_t min_ticks)
{
	struct long_run both = { .longs = { .min_ticks = min_ticks,
					    .call = theirs->handlers.call,
					    .arg = theirs->handlers.arg },
				 .handlers = &theirs->handlers };
	struct calls_request request = { .handlers = { .arg = &both, .call = long_calls_note },
					 .folding = FOLD_COUNT,
					 .start_over = forget_long_calls };
	int status = run_request(run, &request);

	if (theirs->handlers.step && (run->may_have_ptwrite || !theirs->steps_are_for_ptwrite))
		request.handlers.step = pass_step_beside_long_calls;
	if (!status && (request.handlers.step || both.longs.too_many)) {
		request.handlers.call = long_calls_sift;
		status = run_once(run, false);
	} else if (!status) {
		status = long_calls_replay(&both.longs, &run->calls->callstack);
		if (status)
			calls_error(status, run->err);
	}
	run->request = theirs;
	run->filter.reported = both.longs.nr_long;
	long_calls_free(&both.longs);
	return status;
}

/* The end of a gap may lie in any interval, and a handler of steps wants them all. */
static int choose_intervals(struct run *run, const struct calls_request *request,
			    interval_set *chosen)
{
	const struct ptmod_calls *calls = run->calls;

	if (!calls_can_skip(calls, &request->view))
		return 0;
	run->intervals = request->intervals;
	if (run->intervals || !request->view.function || !calls->checkpoints.knows_routines ||
	    request->handlers.step ||
	    (request->wants_gap_ends && checkpoints_have_gaps(&calls->checkpoints)))
		return 0;
	run->intervals = chosen;
	return checkpoints_select(&calls->checkpoints, calls->routines, &run->filter.matcher,
				  !request->ignores_gaps, chosen);
}

int calls_run(struct ptmod_calls *calls, const struct calls_request *request,
	      struct ptmod_error *err)
{
	struct run run = { .filter = { .opts = request->view,
				       .routines = calls->routines,
				       .reports_gap_ends = request->wants_gap_ends,
				       .matcher = { .trace = calls->trace,
						    .name = request->view.function } },
			   .calls = calls,
			   .err = err };
	uint64_t min_ticks = least_ticks(calls->trace, request->view.min_ns);
	interval_set intervals = { 0 };
	int status = choose_intervals(&run, request, &intervals);

	if (status)
		calls_error(status, err);
	else if (min_ticks)
		status = run_long_calls(&run, request, min_ticks);
	else
		status = run_request(&run, request);
	vec_free(&intervals);
	calls->reported = run.filter.reported;
	call_filter_free(&run.filter);
	vec_free(&run.window.lanes);
	return status;
}

int ptmod_calls_run(struct ptmod_calls *calls, const struct ptmod_view_opts *view,
		    const struct ptmod_calls_handlers *handlers, struct ptmod_error *err)
{
	struct calls_request request = { 0 };

	return sized_import(&request.view, sizeof(request.view), view, err)			?:
		       sized_import(&request.handlers, sizeof(request.handlers), handlers, err) ?:
		       calls_run(calls, &request, err);
}

static bool has_siblings(const struct ptmod_trace *trace, int32_t tid)
{
	const struct ptmod_thread *thread;
	int32_t pid = 0;

	for (uint32_t i = 0; tid > 0 && (thread = ptmod_trace_thread(trace, i)); i++)
		pid = thread->tid == tid && thread->pid > 0 ? thread->pid : pid;
	for (uint32_t i = 0; pid && (thread = ptmod_trace_thread(trace, i)); i++) {
		if (thread->pid == pid && thread->tid != tid)
			return true;
	}
	return false;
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
	calls->block_by_block = image_is_relocated(trace->image);
	calls->outlines_pay = pass_outlines_pay(trace);
	outliner_init(&calls->outliner, trace);
	status = calls->routines ? sized_import(&calls->decode, sizeof(calls->decode), opts, err) :
				   error_nomem(err);
	if (!status && (pass_find_fresh_starts(calls) || slice_start_read(calls)))
		status = error_nomem(err);
	if (status) {
		ptmod_calls_close(calls);
		return status;
	}
	calls->decode.size = sizeof(calls->decode);
	calls->misses_threads =
		has_siblings(trace, calls->decode.tid) || ptmod_trace_info(trace)->slice_tid;
	ptmod_calls_set_time(calls, calls->decode.from_tsc, calls->decode.to_tsc);
	*result = calls;
	return 0;
}

void ptmod_calls_set_time(struct ptmod_calls *calls, uint64_t from_tsc, uint64_t to_tsc)
{
	trace_narrow_time(calls->trace, &from_tsc, &to_tsc);
	calls->decode.from_tsc = from_tsc;
	calls->decode.to_tsc = to_tsc;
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
	ptmod_flow_close(calls->flow);
	checkpoints_free(&calls->checkpoints);
	vec_free(&calls->fresh_starts);
	vec_free(&calls->stacks_at_start.bytes);
	outliner_fini(&calls->outliner);
	callstack_free(&calls->callstack);
	inferred_callers_free(&calls->inferred);
	routines_free(calls->routines);
	free(calls);
}
