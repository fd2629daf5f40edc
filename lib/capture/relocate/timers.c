// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Only timers are delayed. A program may count on any other signal being delivered at once. */
#include <sys/ptrace.h>

#include "capture/relocate/timers.h"
#include "util/system.h"

/* The first signal after a pause has been waiting, and says nothing. */
#define STARVED_AFTER 2
#define PERIODS_OF_PAUSE 8
#define MAX_PAUSE_NS 500000000

static bool is_timer(const siginfo_t *info)
{
	int signal = info->si_signo;

	return info->si_code == SI_TIMER ||
	       (info->si_code == SI_KERNEL &&
		(signal == SIGALRM || signal == SIGVTALRM || signal == SIGPROF));
}

void timers_note_signal(struct timers *timers, const siginfo_t *info, bool progress)
{
	uint64_t now = monotonic_ns();

	if (!is_timer(info))
		return;
	timers->in_a_row = progress ? 0 : timers->in_a_row + 1;
	timers->signals = progress ? 0 : timers->signals | 1ull << (info->si_signo - 1);
	timers->period_ns = now - timers->last_ns;
	timers->last_ns = now;
}

uint64_t timers_block(struct timers *timers, int32_t tid)
{
	uint64_t mask;

	/* While a handler runs, its signal is mostly blocked already. */
	if (timers->in_a_row < STARVED_AFTER || timers->blocked ||
	    ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask) || mask & timers->signals)
		return 0;
	mask |= timers->signals;
	if (ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask))
		return 0;
	timers->blocked = timers->signals;
	timers->signals = 0;
	timers->in_a_row = 0;
	return min_u64(PERIODS_OF_PAUSE * timers->period_ns + 1, MAX_PAUSE_NS);
}

void timers_unblock(struct timers *timers, int32_t tid)
{
	uint64_t mask;

	if (timers->blocked && !ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask)) {
		mask &= ~timers->blocked;
		ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask);
	}
	timers->blocked = 0;
}
