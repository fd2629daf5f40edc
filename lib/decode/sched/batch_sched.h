/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Counting several work units in step on one thread.
 *
 * One fast path is slow for two reasons: each look-up needs the result of the one before, and the CPU
 * cannot predict whether a TNT or a TIP comes next. Here all lanes take a run at once, with no
 * branch on the kind of packet. Only what is not routine is done for one lane at a time.
 */
#ifndef PTMOD_DECODE_SCHED_BATCH_SCHED_H
#define PTMOD_DECODE_SCHED_BATCH_SCHED_H

#include "decode/engine/batch_avx2.h"
#include "decode/engine/slow_path.h"

#define BATCH_LANES (NR_GROUPS * GROUP_LANES)

/*
 * Lets lane @index's slow path go on until it wants the fast path. Returns it then, or NULL if the lane
 * has no more work or must pause.
 */
typedef struct slow_path *lane_feed(void *arg, unsigned int index);

/* Needs batch_avx2_supported(). Returns when few lanes are left; those have stopped as fast paths do. */
void batch_sched_run(struct code_cache *code, bool logs, lane_feed *feed, void *arg);

#endif
