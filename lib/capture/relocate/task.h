/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A recorded thread. Either it runs copies, unwatched but for traps and signals; or it runs the
 * program's own code, with the program's own registers, and stops at each system call.
 */
#ifndef PTMOD_CAPTURE_RELOCATE_TASK_H
#define PTMOD_CAPTURE_RELOCATE_TASK_H

#include "capture/relocate/address_space.h"
#include "capture/relocate/timers.h"

#define USER_CS 0x33 /* of 64-bit code */

struct task {
	struct tracee tracee;
	struct address_space *space; /* or NULL */
	uint64_t area;
	bool in_copies;
	uint64_t left_at; /* where the program was at its last signal */

	struct timers timers;
	bool strayed; /* from the copies, to code that has none; it may be back by the next tick */
	bool owes_stop; /* the SIGSTOP of a trap is still to come, though the trap is over */
	bool after_exec;
	bool releasing; /* it is detached at its next stop */
	bool unclaimed; /* it has stopped before its parent told of it */
	bool held; /* until those that are being released have left the copies, */
	int32_t awaited; /* and this one has been detached */

	/* Of a fork or clone that it is in. */
	bool cloning;
	uint64_t clone_flags, clone_generation;
};

enum trap {
	TRAP_NONE,
	TRAP_LEAVE,
	TRAP_MISS,
};

/*
 * Turns @regs into the program's own. Returns the trap whose SIGSTOP the thread has sent. Neither
 * of these two sets the thread's registers.
 */
enum trap task_leave_copies(struct task *task, struct user_regs_struct *regs);

/* Whether the kernel has yet to restart or fail a system call for a signal. */
bool is_interrupted_call(const struct user_regs_struct *regs);

/* The reverse, where it can be done. @after_trap tells that the program is where it was. */
void task_enter_copies(struct task *task, struct user_regs_struct *regs, bool after_trap);

#endif
