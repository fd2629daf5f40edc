// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/cache/lookahead.h"
#include "decode/sched/batch_sched.h"
#include "decode/engine/fast_path.h"

/* With fewer, one sprint after another is faster. */
#define MIN_BUSY_LANES 6

/* A stop for a filler costs as much as this many looks for one. */
#define RUNS_PER_FILLER 40

struct relay {
	struct race race;
	struct sprinter sprinters[RELAY_LANES]; /* with no walker in an idle lane */
	unsigned int feeds[RELAY_LANES]; /* what each lane is called by the feed */
	unsigned int nr_busy;
	node_id idle_stack[1 + RUN_MAX_PUSHES + 1];
	struct worker *worker;
	uint32_t narrowings;
	uint64_t fillers_met, runs_taken;
	relay_feed *feed;
	void *arg;
};

static struct squad *squad_of(struct relay *relay, unsigned int index)
{
	return &relay->race.squads[index / SQUAD_LANES];
}

static void put_in_race(struct relay *relay, unsigned int index, const struct sprinter *s)
{
	struct squad *squad = squad_of(relay, index);
	unsigned int lane = index % SQUAD_LANES;

	squad->node[lane] = s->node;
	squad->bits[lane] = s->bits;
	squad->at[lane] = s->at - s->end;
	squad->depth[lane] = s->depth;
	squad->last_low[lane] = s->last_tag;
	squad->last_high[lane] = s->last_tag >> 32;
	squad->end[lane] = s->end;
	squad->floor[lane] = s->floor;
}

static struct sprinter *take_from_race(struct relay *relay, unsigned int index)
{
	const struct squad *squad = squad_of(relay, index);
	struct sprinter *s = &relay->sprinters[index];
	unsigned int lane = index % SQUAD_LANES;

	s->node = squad->node[lane];
	s->bits = squad->bits[lane];
	s->at = s->end + squad->at[lane];
	s->depth = squad->depth[lane];
	s->last_tag = (uint64_t)squad->last_high[lane] << 32 | squad->last_low[lane];
	return s;
}

static void let_idle(struct relay *relay, unsigned int index)
{
	static const uint8_t no_packet[8];

	relay->sprinters[index] = (struct sprinter){ .at = no_packet,
						     .end = no_packet,
						     .bits = IDLE_RUN_KEY,
						     .floor = relay->idle_stack + 1 };
	put_in_race(relay, index, &relay->sprinters[index]);
}

static void start_lane(struct relay *relay, unsigned int index)
{
	struct walker *walker;

	while ((walker = relay->feed(relay->arg, relay->feeds[index]))) {
		if (sprinter_start(&relay->sprinters[index], walker)) {
			put_in_race(relay, index, &relay->sprinters[index]);
			relay->nr_busy++;
			return;
		}
	}
	let_idle(relay, index);
}

static void stop_all(struct relay *relay)
{
	for (unsigned int i = 0; i < RELAY_LANES; i++) {
		if (relay->sprinters[i].walker)
			sprinter_stop(take_from_race(relay, i));
		let_idle(relay, i);
	}
	relay->nr_busy = 0;
}

/* Code that one lane has read can narrow a view that others use, at other times. */
static bool views_hold(const struct relay *relay)
{
	return relay->narrowings == relay->worker->cache.narrowings;
}

static void aim_all(struct relay *relay)
{
	for (unsigned int i = 0; i < NR_SQUADS; i++)
		race_aim(&relay->race.squads[i], &relay->worker->runs);
}

static void start_all(struct relay *relay)
{
	do {
		stop_all(relay);
		relay->narrowings = relay->worker->cache.narrowings;
		for (unsigned int i = 0; i < RELAY_LANES && views_hold(relay); i++)
			start_lane(relay, i);
	} while (!views_hold(relay));
	relay->race.nr_squads = NR_SQUADS;
	aim_all(relay);
}

/* Moves the busy lanes of the last squad into idle ones, so that it need not run. */
static void disband_last_squad(struct relay *relay)
{
	unsigned int first = --relay->race.nr_squads * SQUAD_LANES, to = 0;

	for (unsigned int from = first; from < first + SQUAD_LANES; from++) {
		unsigned int feed = relay->feeds[from];

		if (!relay->sprinters[from].walker)
			continue;
		while (relay->sprinters[to].walker)
			to++;
		relay->sprinters[to] = *take_from_race(relay, from);
		put_in_race(relay, to, &relay->sprinters[to]);
		let_idle(relay, from);
		relay->feeds[from] = relay->feeds[to];
		relay->feeds[to] = feed;
	}
	relay->race.turn = 0;
	aim_all(relay);
}

static bool has_spare_squad(const struct relay *relay)
{
	unsigned int fewer = relay->race.nr_squads - 1;

	return fewer >= 2 && relay->nr_busy <= fewer * SQUAD_LANES;
}

static void attend(struct relay *relay, unsigned int index)
{
	struct sprinter *s = take_from_race(relay, index);

	relay->fillers_met += s->walker && s->bits == NO_BITS && filler_size(s->at);
	if (unlikely(!s->walker)) {
		runs_find(&relay->worker->runs, IDLE_RUN_KEY, 0);
	} else if (likely(sprinter_count_one(s))) {
		put_in_race(relay, index, s);
	} else {
		sprinter_stop(s);
		relay->nr_busy--;
		start_lane(relay, index);
	}
}

static void adapt(struct relay *relay)
{
	struct runs *runs = &relay->worker->runs;

	relay->runs_taken += relay->race.nr_counted;
	runs->nr_taken += relay->race.nr_counted;
	relay->race.nr_counted = 0;
	relay->race.has_fillers |=
		relay->fillers_met > RUNS_PER_FILLER + relay->runs_taken / RUNS_PER_FILLER;
	if (reaches_are_due(runs))
		reaches_review(runs);
}

void relay_run(struct worker *worker, relay_feed *feed, void *arg)
{
	struct relay relay = { .worker = worker, .feed = feed, .arg = arg };
	struct runs *runs = &worker->runs;

	for (unsigned int i = 0; i < RELAY_LANES; i++)
		relay.feeds[i] = i;
	start_all(&relay);
	while (relay.nr_busy >= MIN_BUSY_LANES) {
		unsigned int stopped = race_run(&relay.race, runs);
		unsigned int shift = runs->shift;

		for (; stopped && views_hold(&relay); stopped &= stopped - 1)
			attend(&relay, relay.race.turn * SQUAD_LANES + __builtin_ctz(stopped));
		if (unlikely(!views_hold(&relay)))
			start_all(&relay);
		else if (unlikely(has_spare_squad(&relay)))
			disband_last_squad(&relay);
		else if (unlikely(shift != runs->shift))
			aim_all(&relay);
		if (relay.race.nr_counted)
			adapt(&relay);
	}
	race_count(&relay.race, runs);
	stop_all(&relay);
}
