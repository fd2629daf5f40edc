// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Only this thread's own tracees and children are waited for, so the library's user loses none of
 * theirs. A thread is let go as it exits: a leader that stayed would not be reported until all
 * of its threads had been, and could not be detached.
 */
#include <sys/wait.h>

#include "capture/relocate/tracee.h"

#define ANY_CHANGE (WEXITED | WSTOPPED | __WALL | __WNOTHREAD)

static bool take(struct waiter *waiter, struct stop *stop)
{
	siginfo_t info;

	do {
		while (waitid(P_ALL, 0, &info, ANY_CHANGE | WNOWAIT)) {
			if (errno != EINTR)
				return false;
		}
		/* The monitor may find the command gone as soon as it has been reaped. */
		if (info.si_pid == waiter->command->pid && info.si_code != CLD_TRAPPED)
			waiter->command->status =
				info.si_code == CLD_EXITED ?
					W_EXITCODE(info.si_status, 0) :
					info.si_status |
						(info.si_code == CLD_DUMPED ? WCOREFLAG : 0);
		*stop = (struct stop){ info.si_pid, info.si_status & 0xff, info.si_status >> 8,
				       info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED };
		/* A stop that SIGKILL has ended meanwhile is no longer there. */
		waitid(P_PID, stop->tid, &info,
		       (ANY_CHANGE & ~(stop->gone ? WSTOPPED : WEXITED)) | WNOHANG);
	} while (!stop->gone && (info.si_pid != stop->tid || info.si_code == CLD_STOPPED));
	if (!stop->gone) {
		stop->signal = info.si_status & 0xff;
		stop->event = info.si_status >> 8;
	}
	if (!stop->gone && stop->event == PTRACE_EVENT_EXIT) {
		ptrace(PTRACE_DETACH, stop->tid, 0, 0);
		stop->gone = true;
	}
	return true;
}

bool waiter_next(struct waiter *waiter, struct stop *stop)
{
	if (!waiter->deferred.len)
		return take(waiter, stop);
	*stop = waiter->deferred.at[0];
	vec_remove(&waiter->deferred, 0);
	return true;
}

static bool is_tracee(int32_t tid)
{
	siginfo_t info;

	return !waitid(P_PID, tid, &info, ANY_CHANGE | WNOHANG | WNOWAIT);
}

/* False if the thread has ended, or another thread's exec has taken its place. */
static bool await(const struct tracee *tracee, struct stop *stop)
{
	struct waiter *waiter = tracee->waiter;

	while (!vec_reserve(&waiter->deferred, 1) && take(waiter, stop)) {
		if (stop->tid == tracee->tid && !stop->gone && stop->event != PTRACE_EVENT_EXEC)
			return true;
		waiter->deferred.at[waiter->deferred.len++] = *stop;
		if (stop->tid == tracee->tid || !is_tracee(tracee->tid))
			break;
	}
	return false;
}

/* With all else blocked, only job control can come between. It is taken up again afterwards. */
static bool run_syscall(const struct tracee *tracee)
{
	bool interrupted = false;
	struct stop stop;
	long signal = 0;

	for (int left = 2; left; left -= stop.signal == SYSCALL_STOP) {
		if (ptrace(PTRACE_SYSCALL, tracee->tid, 0, signal) || !await(tracee, &stop))
			return false;
		interrupted |= stop.event == PTRACE_EVENT_STOP;
		signal = stop.event || stop.signal == SYSCALL_STOP ? 0 : stop.signal;
		if (signal && signal != SIGSTOP)
			return false;
	}
	if (interrupted)
		ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	return true;
}

long tracee_run(const struct tracee *tracee, uint64_t ip, const struct user_regs_struct *call)
{
	uint64_t mask, all = UINT64_MAX;
	struct user_regs_struct before, regs;
	int32_t tid = tracee->tid;
	bool done;

	if (ptrace(PTRACE_GETREGS, tid, 0, &before) ||
	    ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask))
		return -ESRCH;
	regs = before;
	regs.rip = ip;
	regs.orig_rax = -1;
	regs.rax = call->rax;
	regs.rcx = call->rcx;
	regs.rdi = call->rdi;
	regs.rsi = call->rsi;
	regs.rdx = call->rdx;
	regs.r10 = call->r10;
	regs.r8 = call->r8;
	regs.r9 = call->r9;
	done = !ptrace(PTRACE_SETSIGMASK, tid, sizeof(all), &all) &&
	       !ptrace(PTRACE_SETREGS, tid, 0, &regs) && run_syscall(tracee) &&
	       !ptrace(PTRACE_GETREGS, tid, 0, &regs);
	if (!done)
		return -ESRCH;
	ptrace(PTRACE_SETREGS, tid, 0, &before);
	ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask);
	return (long)regs.rax;
}
