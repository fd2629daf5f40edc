// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Keeping the lanes of batch_avx2.c busy.
 *
 * A busy lane's place is in its lane group; its struct fast_path is current only after
 * unload_lane(). An idle lane takes the idle run for ever, so the vector loop needs no mask for it.
 * All lanes share one cache, each at its own time.
 */
#include "decode/cache/lookahead.h"
#include "decode/sched/batch_sched.h"
#include "decode/engine/fast_path.h"

/* With fewer, one fast path after another is faster. */
#define MIN_BUSY_LANES 6

/* A stop for a filler costs as much as this many looks for one. */
#define RUNS_PER_FILLER 40

struct batch_sched {
	struct batch_avx2 avx2;
	struct fast_path fast[BATCH_LANES]; /* with no slow path in an idle lane */
	unsigned int feeds[BATCH_LANES]; /* what each lane is called by the feed */
	unsigned int nr_busy;
	node_id idle_stack[1 + RUN_MAX_PUSHES + 1];
	uint32_t idle_entry;
	struct code_cache *code;
	uint32_t narrowings;
	uint64_t fillers_met, runs_taken;
	lane_feed *feed;
	void *arg;
};

static struct lane_group *group_of(struct batch_sched *sched, unsigned int index)
{
	return &sched->avx2.groups[index / GROUP_LANES];
}

static void load_lane(struct batch_sched *sched, unsigned int index, const struct fast_path *s)
{
	struct lane_group *group = group_of(sched, index);
	unsigned int lane = index % GROUP_LANES;

	group->node[lane] = s->node;
	group->bits[lane] = s->bits;
	group->at[lane] = s->at - s->end;
	group->depth[lane] = s->depth;
	group->last_low[lane] = s->last_tag;
	group->last_high[lane] = s->last_tag >> 32;
	group->end[lane] = s->end;
	group->floor[lane] = s->floor;
	if (!sched->avx2.logs)
		return;
	group->log[lane] = s->slow ? s->slow->exec.emitter.batch->log.at : &sched->idle_entry;
	group->logged[lane] = s->slow ? s->slow->exec.emitter.batch->log.len : 0;
	group->busy[lane] = s->slow ? -1 : 0;
}

static struct fast_path *unload_lane(struct batch_sched *sched, unsigned int index)
{
	const struct lane_group *group = group_of(sched, index);
	struct fast_path *s = &sched->fast[index];
	unsigned int lane = index % GROUP_LANES;

	s->node = group->node[lane];
	s->bits = group->bits[lane];
	s->at = s->end + group->at[lane];
	s->depth = group->depth[lane];
	s->last_tag = (uint64_t)group->last_high[lane] << 32 | group->last_low[lane];
	if (sched->avx2.logs && s->slow)
		s->slow->exec.emitter.batch->log.len = group->logged[lane];
	return s;
}

static void let_idle(struct batch_sched *sched, unsigned int index)
{
	static const uint8_t no_packet[8];

	sched->fast[index] = (struct fast_path){ .at = no_packet,
						 .end = no_packet,
						 .bits = IDLE_RUN_KEY,
						 .floor = sched->idle_stack + 1 };
	load_lane(sched, index, &sched->fast[index]);
}

static void start_lane(struct batch_sched *sched, unsigned int index)
{
	struct slow_path *slow;

	while ((slow = sched->feed(sched->arg, sched->feeds[index]))) {
		struct fast_path *s = &sched->fast[index];

		if (!fast_path_start(s, slow))
			continue;
		if (!sched->avx2.logs || s->time.next == s->time.used || fast_path_log_one(s)) {
			load_lane(sched, index, s);
			sched->nr_busy++;
			return;
		}
		fast_path_stop(s);
	}
	let_idle(sched, index);
}

static void stop_all(struct batch_sched *sched)
{
	for (unsigned int i = 0; i < BATCH_LANES; i++) {
		if (sched->fast[i].slow)
			fast_path_stop(unload_lane(sched, i));
		let_idle(sched, i);
	}
	sched->nr_busy = 0;
}

/* Code that one lane has read can narrow a view that others use, at other times. */
static bool views_hold(const struct batch_sched *sched)
{
	return sched->narrowings == sched->code->cache.narrowings;
}

static void peek_all(struct batch_sched *sched)
{
	for (unsigned int i = 0; i < NR_GROUPS; i++)
		batch_avx2_peek(&sched->avx2.groups[i], &sched->code->runs);
}

/* Starting a lane can read code, and so void the deadlines of those started before it. */
static void start_all(struct batch_sched *sched)
{
	do {
		stop_all(sched);
		sched->narrowings = sched->code->cache.narrowings;
		for (unsigned int i = 0; i < BATCH_LANES && views_hold(sched); i++)
			start_lane(sched, i);
	} while (!views_hold(sched));
	sched->avx2.nr_groups = NR_GROUPS;
	peek_all(sched);
}

/* Moves the busy lanes of the last lane group into idle ones, so that it need not run. */
static void drop_last_group(struct batch_sched *sched)
{
	unsigned int first = --sched->avx2.nr_groups * GROUP_LANES, to = 0;

	for (unsigned int from = first; from < first + GROUP_LANES; from++) {
		unsigned int feed = sched->feeds[from];

		if (!sched->fast[from].slow)
			continue;
		while (sched->fast[to].slow)
			to++;
		sched->fast[to] = *unload_lane(sched, from);
		load_lane(sched, to, &sched->fast[to]);
		let_idle(sched, from);
		sched->feeds[from] = sched->feeds[to];
		sched->feeds[to] = feed;
	}
	sched->avx2.turn = 0;
	peek_all(sched);
}

static bool has_spare_group(const struct batch_sched *sched)
{
	unsigned int fewer = sched->avx2.nr_groups - 1;

	return fewer >= 2 && sched->nr_busy <= fewer * GROUP_LANES;
}

static void serve_lane(struct batch_sched *sched, unsigned int index)
{
	struct fast_path *s = unload_lane(sched, index);

	sched->fillers_met += s->slow && s->bits == NO_BITS && filler_size(s->at);
	/* An idle lane stops only if its run was pushed out of its bucket: bring it back. */
	if (unlikely(!s->slow)) {
		runs_find(&sched->code->runs, IDLE_RUN_KEY, 0);
	} else if (likely(sched->avx2.logs ? fast_path_log_one(s) : fast_path_count_one(s))) {
		load_lane(sched, index, s);
	} else {
		fast_path_stop(s);
		sched->nr_busy--;
		start_lane(sched, index);
	}
}

static void adapt(struct batch_sched *sched)
{
	struct runs *runs = &sched->code->runs;

	sched->runs_taken += sched->avx2.nr_counted;
	runs->nr_taken += sched->avx2.nr_counted;
	sched->avx2.nr_counted = 0;
	sched->avx2.has_fillers |=
		!sched->avx2.logs &&
		sched->fillers_met > RUNS_PER_FILLER + sched->runs_taken / RUNS_PER_FILLER;
	if (lookahead_review_is_due(runs))
		lookahead_review(runs);
}

void batch_sched_run(struct code_cache *code, bool logs, lane_feed *feed, void *arg)
{
	struct batch_sched sched = { .avx2.logs = logs, .code = code, .feed = feed, .arg = arg };
	struct runs *runs = &code->runs;

	for (unsigned int i = 0; i < BATCH_LANES; i++)
		sched.feeds[i] = i;
	start_all(&sched);
	while (sched.nr_busy >= MIN_BUSY_LANES) {
		unsigned int stopped = batch_avx2_run(&sched.avx2, runs);
		unsigned int shift = runs->shift;

		/* If the table grows meanwhile, the buckets that the lanes have found are stale. */
		for (; stopped && views_hold(&sched); stopped &= stopped - 1)
			serve_lane(&sched, sched.avx2.turn * GROUP_LANES + __builtin_ctz(stopped));
		if (unlikely(!views_hold(&sched)))
			start_all(&sched);
		else if (unlikely(has_spare_group(&sched)))
			drop_last_group(&sched);
		else if (unlikely(shift != runs->shift))
			peek_all(&sched);
		if (sched.avx2.nr_counted)
			adapt(&sched);
	}
	batch_avx2_count(&sched.avx2, runs);
	stop_all(&sched);
}
