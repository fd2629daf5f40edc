/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Waiting for tracees, and making one run a system call. All of it is for the tracer's thread. */
#ifndef PTMOD_CAPTURE_RELOCATE_TRACEE_H
#define PTMOD_CAPTURE_RELOCATE_TRACEE_H

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "capture/command.h"
#include "util/vec.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)

struct stop {
	int32_t tid;
	int signal, event; /* PTRACE_EVENT_*, or 0 */
	bool gone; /* it is a tracee no longer */
};

struct waiter {
	struct command *command; /* gets its status, if it is we who reap it */
	VEC(struct stop) deferred; /* those that came while another tracee ran for us */
};

/* A thread that is stopped outside of any system call, or at the end of one that is over. */
struct tracee {
	struct waiter *waiter;
	int32_t pid, tid;
};

/* False once there is nothing left to wait for. */
bool waiter_next(struct waiter *waiter, struct stop *stop);

/*
 * Runs from @ip with @call's registers until one system call has ended, and returns its result, or
 * -ESRCH. The thread's registers and signals stay as they were.
 */
long tracee_run(const struct tracee *tracee, uint64_t ip, const struct user_regs_struct *call);

#endif
