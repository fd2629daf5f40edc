/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The inner loop of a relay: eight sprints as the lanes of AVX2 registers. */
#ifndef PTMOD_DECODE_ENGINE_BATCH_AVX2_H
#define PTMOD_DECODE_ENGINE_BATCH_AVX2_H

#include "decode/cache/runs.h"

#define SQUAD_LANES 8

/* While one squad takes its runs, one reads its packets and one waits for memory. */
#define NR_SQUADS 3

#define RACE_MAX_ROUNDS 64

struct squad {
	/* Where each lane is; see struct sprinter. */
	node_id node[SQUAD_LANES];
	uint32_t bits[SQUAD_LANES];
	int32_t at[SQUAD_LANES]; /* counted from @end, so negative */
	int32_t depth[SQUAD_LANES];
	uint32_t last_low[SQUAD_LANES], last_high[SQUAD_LANES];
	const uint8_t *end[SQUAD_LANES];
	node_id *floor[SQUAD_LANES];

	/* The look-up for its next packet. */
	uint32_t key[SQUAD_LANES];
	uint32_t low[SQUAD_LANES], high[SQUAD_LANES];
	int32_t past_bits[SQUAD_LANES]; /* as @at */
	uint32_t tip_size[SQUAD_LANES];
	uint32_t bucket[SQUAD_LANES]; /* an offset into the table */
	int32_t old_depth[SQUAD_LANES];
} __attribute__((aligned(32)));

struct race {
	struct squad squads[NR_SQUADS];
	unsigned int nr_squads; /* in use; at least 2 */
	bool has_fillers; /* so many that each round should look for them */
	unsigned int turn; /* the squad that ran last */

	/* Each lane's run in each round that has not been counted. */
	struct run_tail taken[RACE_MAX_ROUNDS][SQUAD_LANES];
	unsigned int nr_rounds;
	uint64_t nr_counted;
};

bool race_is_possible(void);

/* Reads each lane's next packet without taking it. Due again if the table has moved. */
void race_aim(struct squad *squad, const struct runs *runs);

/*
 * Aims the squad that ran last. Then the squads take turns, until some lanes meet anything but a
 * known run that suits their stack. Returns a mask of those lanes, which have not moved.
 */
unsigned int race_run(struct race *race, const struct runs *runs);

/* Counts the runs taken. */
void race_count(struct race *race, const struct runs *runs);

#endif
