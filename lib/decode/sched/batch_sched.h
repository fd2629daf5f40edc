/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Counting several pieces in step on one thread.
 *
 * One sprint is slow for two reasons: each look-up needs the result of the one before, and the CPU
 * cannot predict whether a TNT or a TIP comes next. Here all lanes take a run at once, with no
 * branch on the kind of packet. Only what is not routine is done for one lane at a time.
 */
#ifndef PTMOD_DECODE_SCHED_BATCH_SCHED_H
#define PTMOD_DECODE_SCHED_BATCH_SCHED_H

#include "decode/engine/batch_avx2.h"
#include "decode/engine/slow_path.h"

#define RELAY_LANES (NR_SQUADS * SQUAD_LANES)

/*
 * Lets lane @index's walker go on until it wants to sprint. Returns it then, or NULL if the lane
 * has no more work or must pause.
 */
typedef struct walker *relay_feed(void *arg, unsigned int index);

/* Needs race_is_possible(). Returns when few lanes are left; those have stopped as sprints do. */
void relay_run(struct worker *worker, relay_feed *feed, void *arg);

#endif
