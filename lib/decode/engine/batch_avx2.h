/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The inner loop of counting: eight fast paths as the lanes of AVX2 registers. */
#ifndef PTMOD_DECODE_ENGINE_BATCH_AVX2_H
#define PTMOD_DECODE_ENGINE_BATCH_AVX2_H

#include "decode/cache/runs.h"
#include "decode/engine/flow_batch.h"

#define GROUP_LANES 8

/* While one lane group takes its runs, one reads its packets and one waits for memory. */
#define NR_GROUPS 3

#define BATCH_MAX_ROUNDS 64

struct lane_group {
	/* Where each lane is; see struct fast_path. */
	node_id node[GROUP_LANES];
	uint32_t bits[GROUP_LANES];
	int32_t at[GROUP_LANES]; /* counted from @end, so negative */
	int32_t depth[GROUP_LANES];
	uint32_t last_low[GROUP_LANES], last_high[GROUP_LANES];
	const uint8_t *end[GROUP_LANES];
	node_id *floor[GROUP_LANES];

	/* If the batch @logs. */
	uint32_t *log[GROUP_LANES];
	uint32_t logged[GROUP_LANES], old_logged[GROUP_LANES];
	int32_t busy[GROUP_LANES]; /* -1, or 0 in an idle lane */

	/* The look-up for its next packet. */
	uint32_t key[GROUP_LANES];
	uint32_t low[GROUP_LANES], high[GROUP_LANES];
	int32_t past_bits[GROUP_LANES]; /* as @at */
	uint32_t tip_size[GROUP_LANES];
	uint32_t bucket[GROUP_LANES]; /* an offset into the table */
	int32_t old_depth[GROUP_LANES];
} __attribute__((aligned(32)));

struct batch_avx2 {
	struct lane_group groups[NR_GROUPS];
	unsigned int nr_groups; /* in use; at least 2 */
	bool has_fillers; /* so many that each round should look for them */
	bool logs; /* each lane's runs also go to its log */
	unsigned int turn; /* the lane group that ran last */

	/* Each lane's run in each round that has not been counted. */
	uint32_t taken[BATCH_MAX_ROUNDS][GROUP_LANES];
	unsigned int nr_rounds;
	uint64_t nr_counted;
};

bool batch_avx2_supported(void);

/* Reads each lane's next packet without taking it. Due again if the table has moved. */
void batch_avx2_peek(struct lane_group *group, const struct runs *runs);

/*
 * Aims the lane group that ran last. Then the lane groups take turns, until some lanes meet anything but a
 * known run that suits their stack. Returns a mask of those lanes, which have not moved.
 */
unsigned int batch_avx2_run(struct batch_avx2 *batch, const struct runs *runs);

/* Counts the runs taken. */
void batch_avx2_count(struct batch_avx2 *batch, const struct runs *runs);

#endif
