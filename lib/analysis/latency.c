// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * One pass times every call. A second breaks the slowest and the median one down by call path.
 *
 * - The second finds those calls by frame id, which is the same in each run with the same view.
 * - Calls of equal duration share an entry, so quantiles are exact without a record of each call.
 * - A call whose start or end is not in the trace, or is ambiguous, has no duration, and is counted
 *   apart.
 * - Waiting for the recorder is no part of any duration.
 * - The total counts no time twice: a call adds only what the calls inside it have not.
 */
#include <ptmod/latency.h>

#include "callstack/calls.h"
#include "analysis/call_tree.h"
#include "analysis/wait_sums.h"

#define MEDIAN 500000
/* A path is a cause if it explains one part in this many of the extra time. */
#define NOTABLE 20
/* Deeper paths count as their ancestor. */
#define MAX_PATH 64

static const char off_cpu[] = "[off CPU]", untraced[] = "[kernel or untraced]";
static const char other_side[] = "[guest or host]", other_stack[] = "[other stack]";
static const char recorder[] = "[ptmod]";

/* Where one call's time went. @public comes first, as ptmod_slow_call_cause() casts from it. */
struct breakdown {
	struct ptmod_slow_call public;
	struct ptmod_context context;
	uint64_t id;
	VEC(struct ptmod_cause) causes;
	struct wait_sums waits;

	struct tree tree;
	const struct ptmod_lane *lane; /* while it runs */
	struct ptmod_lane before; /* the lane's counts at @tsc */
	uint64_t tsc;
	uint32_t node, too_deep;
};

struct open_call {
	uint64_t inside; /* what the calls inside it have added */
	uint64_t waited; /* for the recorder, less its lane's count as of when it was entered */
};

/* A lane's open calls of the function. */
struct open_calls {
	VEC(struct open_call) calls;
};

struct last_call {
	uint64_t id, start_tsc;
};

struct ptmod_latency {
	struct ptmod_latency_summary summary;
	struct ptmod_latency_opts opts;
	struct matcher matcher;
	VEC(struct ptmod_duration) durations;
	VEC(struct last_call) last_calls; /* of each duration, in the order first seen */
	struct map by_ticks; /* to that place, plus one */
	VEC(struct open_calls) lanes;
	struct map suspended; /* by a frame's id, and 0 or 1: each half of its open_call */
	uint64_t nr_suspended;
	size_t nr_slowest;
	/* The slowest first, and then the median. */
	struct breakdown breakdowns[PTMOD_LATENCY_MAX_SLOWEST + 1];
};

/* Keeps the slowest in order. Of equal ones, the earlier stays ahead. */
static void rank(struct ptmod_latency *latency, const struct ptmod_call *call)
{
	struct breakdown *slowest = latency->breakdowns;
	size_t place = latency->nr_slowest;

	while (place && slowest[place - 1].public.ticks < call->ticks)
		place--;
	if (place >= latency->opts.nr_slowest)
		return;
	latency->nr_slowest = min_u64(latency->nr_slowest + 1, latency->opts.nr_slowest);
	memmove(&slowest[place + 1], &slowest[place],
		(latency->nr_slowest - 1 - place) * sizeof(*slowest));
	slowest[place] = (struct breakdown){
		.public = { NULL, latency->summary.calls, call->frame->start_tsc, call->ticks,
			    call->tsc },
		.context = *call->lane->context,
		.id = call->frame->id,
	};
}

static int open_call(struct ptmod_latency *latency, struct open_calls *open,
		     const struct ptmod_call *call)
{
	const uint64_t *inside = NULL, *waited = NULL;

	if (call->frame->flags & PTMOD_CALL_RESUMED) {
		latency->nr_suspended -= !!latency->nr_suspended;
		inside = map_find(&latency->suspended, call->frame->id, 0);
		waited = map_find(&latency->suspended, call->frame->id, 1);
	}
	return vec_push(&open->calls,
			(struct open_call){ inside ? *inside : 0,
					    (waited ? *waited : 0) - call->lane->wait_ticks });
}

static int suspend_call(struct ptmod_latency *latency, const struct ptmod_frame *frame,
			struct open_call so_far)
{
	const uint64_t halves[] = { so_far.inside, so_far.waited };

	for (size_t i = 0; i < ARRAY_SIZE(halves); i++) {
		uint64_t *slot = halves[i] ? map_insert(&latency->suspended, frame->id, i) : NULL;

		if (slot)
			*slot = halves[i];
		else if (halves[i])
			return -ENOMEM;
	}
	latency->nr_suspended++;
	return 0;
}

static int time_call(void *arg, const struct ptmod_call *call)
{
	struct ptmod_latency *latency = arg;
	struct open_calls *open;
	struct open_call so_far = { 0 };
	struct ptmod_call own;
	uint64_t *slot;
	bool whole;
	int matches;

	if (!call->frame)
		return 0;
	matches = matcher_test(&latency->matcher, call->frame->routine);
	if (matches <= 0)
		return matches;
	open = vec_slot(&latency->lanes, call->lane->index);
	if (!open)
		return -ENOMEM;
	if (call->type == PTMOD_CALL_ENTER)
		return open_call(latency, open, call);
	if (open->calls.len) {
		so_far = open->calls.at[--open->calls.len];
		so_far.waited += call->lane->wait_ticks;
	}
	if (call->frame->flags & PTMOD_CALL_SUSPENDED)
		return suspend_call(latency, call->frame, so_far);
	own = *call;
	own.ticks -= min_u64(own.ticks, so_far.waited);
	call = &own;
	whole = !(call->frame->flags &
		  (PTMOD_CALL_INFERRED | PTMOD_CALL_CUT | PTMOD_CALL_AMBIGUOUS));
	if (open->calls.len)
		open->calls.at[open->calls.len - 1].inside += whole ? call->ticks : so_far.inside;
	if (!whole) {
		if (call->frame->flags & (PTMOD_CALL_INFERRED | PTMOD_CALL_CUT))
			latency->summary.partial++;
		else
			latency->summary.ambiguous++;
		return 0;
	}
	slot = map_insert(&latency->by_ticks, call->ticks, 0);
	if (slot && !*slot && !vec_push(&latency->last_calls, (struct last_call){ 0 }) &&
	    !vec_push(&latency->durations, (struct ptmod_duration){ call->ticks, 0 }))
		*slot = latency->durations.len;
	if (!slot || !*slot)
		return -ENOMEM;
	latency->durations.at[*slot - 1].calls++;
	/* The last is more typical than the first, which warms caches and binds symbols. */
	latency->last_calls.at[*slot - 1] =
		(struct last_call){ call->frame->id, call->frame->start_tsc };
	latency->summary.calls++;
	latency->summary.sum_ticks += call->ticks;
	latency->summary.total_ticks += call->ticks - min_u64(so_far.inside, call->ticks);
	latency->summary.wait_ticks += so_far.waited;
	rank(latency, call);
	return latency->opts.each ? latency->opts.each(latency->opts.each_arg, call) : 0;
}

/* Moves up to @ticks of *@left to the current node's child @name. */
static int spend_on(struct breakdown *breakdown, const char *name, uint64_t ticks, uint64_t *left)
{
	int node;

	ticks = min_u64(ticks, *left);
	node = ticks ? tree_child(&breakdown->tree, breakdown->node, name) : 0;
	if (node <= 0)
		return node == -ENOMEM ? node : 0;
	breakdown->tree.nodes.at[node].ticks += ticks;
	*left -= ticks;
	return 0;
}

/* Charges the time since the last event. The current path gets what no waiting explains. */
static int spend(struct breakdown *breakdown, uint64_t tsc)
{
	const struct ptmod_lane *now = breakdown->lane, *before = &breakdown->before;
	uint64_t waited = now->wait_ticks - before->wait_ticks;
	uint64_t left = tsc - min_u64(tsc, breakdown->tsc + waited);
	struct tree_node *node;

	if (spend_on(breakdown, off_cpu, now->off_cpu_ticks - before->off_cpu_ticks, &left) ||
	    spend_on(breakdown, untraced, now->untraced_ticks - before->untraced_ticks, &left) ||
	    spend_on(breakdown, recorder, now->recorder_ticks - before->recorder_ticks - waited,
		     &left) ||
	    spend_on(breakdown, other_side, now->other_side_ticks - before->other_side_ticks,
		     &left))
		return -ENOMEM;
	node = &breakdown->tree.nodes.at[breakdown->node];
	node->ticks += left;
	node->instructions += now->instructions - before->instructions;
	breakdown->before = *now;
	breakdown->tsc = tsc;
	return 0;
}

/* A call is entered again each time that its stack is switched back in. */
static int start_breakdown(struct breakdown *breakdown, const struct ptmod_call *call)
{
	uint64_t away = call->tsc - breakdown->tsc;
	bool resumed = breakdown->tree.nodes.len;

	breakdown->lane = call->lane;
	breakdown->before = *call->lane;
	breakdown->tsc = call->tsc;
	if (resumed)
		return spend_on(breakdown, other_stack, away, &away);
	if (tree_init(&breakdown->tree, call->frame->routine->name))
		return -ENOMEM;
	breakdown->tree.nodes.at[0].calls = 1;
	return 0;
}

static int follow(struct breakdown *breakdown, const struct ptmod_call *call)
{
	int node = -E2BIG;

	if (spend(breakdown, call_tsc(call)))
		return -ENOMEM;
	if (call->type == PTMOD_CALL_LEAVE) {
		if (breakdown->too_deep)
			breakdown->too_deep--;
		else if (breakdown->node)
			breakdown->node = breakdown->tree.nodes.at[breakdown->node].parent;
		else
			breakdown->lane = NULL;
		return 0;
	}
	if (!breakdown->too_deep && breakdown->tree.nodes.at[breakdown->node].depth < MAX_PATH &&
	    breakdown->tree.nodes.len < TREE_MAX_NODES / PTMOD_LATENCY_MAX_SLOWEST)
		node = tree_child(&breakdown->tree, breakdown->node, call->frame->routine->name);
	if (node < 0) {
		breakdown->too_deep++;
		return node == -E2BIG ? 0 : node;
	}
	breakdown->node = node;
	breakdown->tree.nodes.at[node].calls += !(call->frame->flags & PTMOD_CALL_RESUMED);
	return 0;
}

static int break_down_call(void *arg, const struct ptmod_call *call)
{
	struct ptmod_latency *latency = arg;
	int status = 0;

	for (size_t i = 0; i <= latency->nr_slowest && !status; i++) {
		struct breakdown *breakdown = &latency->breakdowns[i];

		if (breakdown->lane == call->lane)
			status = call->frame ? follow(breakdown, call) :
					       wait_sums_add(&breakdown->waits, call);
		else if (call->frame && call->type == PTMOD_CALL_ENTER &&
			 breakdown->id == call->frame->id)
			status = start_breakdown(breakdown, call);
	}
	return status;
}

/* A node of a slow call's tree, and the same path in the median's. */
struct pair {
	uint32_t slow;
	int64_t median; /* -1 if that never went there */
	struct ptmod_cause cause;
};

static struct pair make_pair(const struct tree *slow, uint32_t node, const struct tree *median,
			     int64_t same_path)
{
	const struct tree_node *a = &slow->nodes.at[node];
	const struct tree_node *b =
		same_path < 0 ? &(struct tree_node){ 0 } : &median->nodes.at[same_path];

	return (struct pair){ node,
			      same_path,
			      { .name = a->name,
				.depth = a->depth,
				.slow = { a->ticks, a->calls, a->instructions },
				.median = { b->ticks, b->calls, b->instructions } } };
}

static uint64_t extra_of(const struct pair *pair)
{
	return pair->cause.slow.ticks - min_u64(pair->cause.slow.ticks, pair->cause.median.ticks);
}

/* The greatest last, as explain() takes them from the end. */
static int by_extra(const void *left, const void *right)
{
	const struct pair *a = left, *b = right;

	return compare_u64(extra_of(a), extra_of(b)) ?: compare_u64(b->slow, a->slow);
}

/*
 * Lists, depth first, the paths on which the call took notably longer than the median. The main
 * path follows the greatest child for as long as that explains over half of its parent's extra
 * time.
 */
static int explain(struct breakdown *breakdown, struct tree *median)
{
	struct pair root = make_pair(&breakdown->tree, 0, median, 0);
	const struct tree_node *nodes = breakdown->tree.nodes.at;
	VEC(struct pair) to_do = { 0 };
	int status;

	root.cause.main = true;
	for (status = vec_push(&to_do, root); !status && to_do.len;) {
		struct pair pair = to_do.at[--to_do.len];
		size_t first = to_do.len;

		status = vec_push(&breakdown->causes, pair.cause);
		for (uint32_t i = nodes[pair.slow].first_child; i && !status; i = nodes[i].next) {
			uint32_t same_path =
				pair.median < 0 ? 0 : tree_find(median, pair.median, nodes[i].name);
			struct pair child =
				make_pair(&breakdown->tree, i, median, same_path ?: (int64_t)-1);

			if (extra_of(&child) > extra_of(&root) / NOTABLE)
				status = vec_push(&to_do, child);
		}
		if (to_do.len == first)
			continue;
		qsort(to_do.at + first, to_do.len - first, sizeof(pair), by_extra);
		to_do.at[to_do.len - 1].cause.main =
			pair.cause.main && extra_of(&to_do.at[to_do.len - 1]) > extra_of(&pair) / 2;
	}
	vec_free(&to_do);
	return status;
}

static int by_ticks(const void *left, const void *right)
{
	const struct ptmod_duration *a = left, *b = right;

	return compare_u64(a->ticks, b->ticks);
}

/* The first pass has left checkpoints, so only the trace around those calls is decoded again. */
static int break_down_calls(struct ptmod_latency *latency, struct ptmod_calls *calls,
			    const struct ptmod_view_opts *view, struct ptmod_error *err)
{
	interval_set intervals = { 0 };
	struct calls_request request = { .view = *view,
					 .handlers = { .arg = latency, .call = break_down_call },
					 .intervals = &intervals };
	int status = 0;

	for (size_t i = 0; i <= latency->nr_slowest && calls_can_skip(calls, view) && !status;
	     i++) {
		const struct breakdown *call = &latency->breakdowns[i];

		status = checkpoints_select_range(
			&calls->checkpoints,
			checkpoints_before_frame(&calls->checkpoints, call->id),
			call->public.start_tsc + call->public.ticks, &intervals);
	}
	status = status ? error_nomem(err) : calls_run(calls, &request, err);
	vec_free(&intervals);
	return status;
}

static int explain_slowest(struct ptmod_latency *latency, struct ptmod_calls *calls,
			   const struct ptmod_view_opts *view, struct ptmod_error *err)
{
	uint64_t ticks = ptmod_latency_quantile(latency, MEDIAN);
	const struct last_call *last;
	struct breakdown *median;
	int status;

	/* A call that is no slower than the median has nothing to explain. */
	while (latency->nr_slowest &&
	       latency->breakdowns[latency->nr_slowest - 1].public.ticks <= ticks)
		latency->nr_slowest--;
	if (!latency->nr_slowest)
		return 0;
	median = &latency->breakdowns[latency->nr_slowest];
	last = &latency->last_calls.at[*map_find(&latency->by_ticks, ticks, 0) - 1];
	*median = (struct breakdown){ .public = { .start_tsc = last->start_tsc, .ticks = ticks },
				      .id = last->id };
	status = break_down_calls(latency, calls, view, err);
	/* Backwards, so that the median's tree is summed before the others are held against it. */
	for (size_t i = latency->nr_slowest + 1; !status && i--;) {
		struct breakdown *breakdown = &latency->breakdowns[i];

		if (!breakdown->tree.nodes.len)
			return error_set(
				err, -ESTALE,
				"the trace or its code changed while being read; try again");
		tree_sum(&breakdown->tree);
		breakdown->public.context = &breakdown->context;
		wait_sums_finish(&breakdown->waits, (breakdown->public.ticks - ticks) / NOTABLE);
		if (breakdown != median && explain(breakdown, &median->tree))
			status = error_nomem(err);
	}
	return status;
}

static void forget_calls(void *arg)
{
	struct ptmod_latency *latency = arg;

	latency->summary = (struct ptmod_latency_summary){ 0 };
	latency->nr_slowest = 0;
	latency->nr_suspended = 0;
	vec_for_each(open, &latency->lanes)
		vec_free(&open->calls);
	vec_free(&latency->lanes);
	map_free(&latency->suspended);
	vec_free(&latency->durations);
	vec_free(&latency->last_calls);
	map_free(&latency->by_ticks);
}

static int measure(struct ptmod_latency *latency, struct ptmod_calls *calls,
		   struct ptmod_error *err)
{
	struct ptmod_view_opts view = { .size = sizeof(view),
					.function = latency->opts.function,
					.inlines = latency->opts.inlines };
	struct calls_request request = { .view = view,
					 .handlers = { .arg = latency, .call = time_call },
					 .folding = FOLD_COUNT,
					 .unfolded = view.function,
					 .takes_checkpoints = latency->opts.nr_slowest,
					 .ignores_gaps = true,
					 .start_over = latency->opts.each ? NULL : forget_calls };
	int status;

	if (!view.function || latency->opts.nr_slowest > PTMOD_LATENCY_MAX_SLOWEST)
		return error_set(err, -EINVAL, "name a function, and at most %d calls to explain",
				 PTMOD_LATENCY_MAX_SLOWEST);
	latency->matcher = (struct matcher){ .trace = calls->trace, .name = view.function };
	status = calls_run(calls, &request, err);
	if (status)
		return status;
	latency->summary.partial += latency->nr_suspended;
	vec_sort(&latency->durations, by_ticks);
	latency->summary.durations = latency->durations.at;
	latency->summary.nr_durations = latency->durations.len;
	return explain_slowest(latency, calls, &view, err);
}

int ptmod_latency_measure(struct ptmod_latency **result, struct ptmod_calls *calls,
			  const struct ptmod_latency_opts *opts, struct ptmod_error *err)
{
	struct ptmod_latency *latency = calloc(1, sizeof(*latency));
	int status;

	if (!latency)
		return error_nomem(err);
	status = sized_import(&latency->opts, sizeof(latency->opts), opts, err);
	if (!status)
		status = measure(latency, calls, err);
	if (status) {
		ptmod_latency_free(latency);
		return status;
	}
	*result = latency;
	return 0;
}

const struct ptmod_latency_summary *ptmod_latency_summary(const struct ptmod_latency *latency)
{
	return &latency->summary;
}

uint64_t ptmod_latency_quantile(const struct ptmod_latency *latency, uint32_t per_million)
{
	unsigned __int128 wanted = (unsigned __int128)latency->summary.calls * per_million;
	uint64_t seen = 0, ticks = 0;

	vec_for_each(duration, &latency->durations) {
		ticks = duration->ticks;
		seen += duration->calls;
		if ((unsigned __int128)seen * 1000000 >= wanted)
			break;
	}
	return ticks;
}

const struct ptmod_slow_call *ptmod_latency_slow_call(const struct ptmod_latency *latency,
						      size_t index)
{
	return index < latency->nr_slowest ? &latency->breakdowns[index].public : NULL;
}

const struct ptmod_cause *ptmod_slow_call_cause(const struct ptmod_slow_call *call, size_t index)
{
	const struct breakdown *breakdown = (const struct breakdown *)call;

	return index < breakdown->causes.len ? &breakdown->causes.at[index] : NULL;
}

const struct ptmod_slow_wait *ptmod_slow_call_wait(const struct ptmod_slow_call *call, size_t index)
{
	const struct wait_sums *waits = &((const struct breakdown *)call)->waits;

	return index < waits->all.len ? &waits->all.at[index].public : NULL;
}

void ptmod_latency_free(struct ptmod_latency *latency)
{
	if (!latency)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(latency->breakdowns); i++) {
		tree_free(&latency->breakdowns[i].tree);
		vec_free(&latency->breakdowns[i].causes);
		wait_sums_free(&latency->breakdowns[i].waits);
	}
	matcher_free(&latency->matcher);
	forget_calls(latency);
	free(latency);
}
