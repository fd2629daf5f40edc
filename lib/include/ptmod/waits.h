/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What a thread did in the kernel: its system calls, and why it was off the CPU. */
#ifndef PTMOD_WAITS_H
#define PTMOD_WAITS_H

#include <ptmod/base.h>

enum ptmod_wait_reason {
	PTMOD_WAIT_UNKNOWN,
	PTMOD_WAIT_PREEMPTED,
	PTMOD_WAIT_YIELDED,
	PTMOD_WAIT_ASLEEP, /* for none of the next three reasons */
	PTMOD_WAIT_IO,
	PTMOD_WAIT_PAGE_FAULT, /* of user code */
	PTMOD_WAIT_STOPPED, /* by a signal, a debugger or a freezer */
	PTMOD_WAIT_BLOCKED, /* one of the last four; perf.data does not say which */
};

enum ptmod_waker {
	PTMOD_WAKER_UNKNOWN,
	PTMOD_WAKER_TASK,
	PTMOD_WAKER_TIMER,
	PTMOD_WAKER_INTERRUPT,
	PTMOD_WAKER_SOFTIRQ, /* while the other task had the CPU, if there is one */
};

/* One stretch off the CPU. */
struct ptmod_wait {
	uint64_t woken_tsc; /* if the waker is known */
	uint64_t ready_ticks; /* its end, in which the thread is known to have wanted only a CPU */
	/* The other task: the waker, or who got the CPU. 0 is none, and -1 one that is not told. */
	int32_t pid, tid;
	char name[16]; /* from the trace: escape it when printing */
	uint8_t reason; /* enum ptmod_wait_reason */
	uint8_t waker; /* enum ptmod_waker */
};

#define PTMOD_SYSCALL_I386 0x01 /* its number is from that table, and its words have 32 bits */
#define PTMOD_SYSCALL_RETURNED 0x02 /* without it, the trace holds no return */

struct ptmod_syscall {
	uint64_t tsc, end_tsc; /* equal unless it has returned */
	int64_t result; /* a negative errno may be one by which the kernel restarts the call */
	const uint64_t *args; /* as many as it takes, or six if that is not known */
	uint32_t number;
	uint32_t ip; /* the low half of the address to which it returns */
	uint8_t nr_args;
	uint8_t flags; /* PTMOD_SYSCALL_* */
};

/* The most that the functions below write, with the NUL. */
#define PTMOD_WAIT_TEXT_MAX 256

/* "read"; NULL for a number that is not known. */
PTMOD_API const char *ptmod_syscall_name(const struct ptmod_syscall *syscall);

/* "ENOENT" or "ERESTARTSYS"; NULL unless it has returned an error that has a name. */
PTMOD_API const char *ptmod_syscall_error(const struct ptmod_syscall *syscall);

/* "read(3, 0x7ffd2c40, 1) = 1". For NULL, which is a call without a record, "syscall(?) = ?". */
PTMOD_API void ptmod_syscall_text(const struct ptmod_syscall *syscall, char *text);

/* "read(3)": with its descriptor or futex alone. */
PTMOD_API void ptmod_syscall_brief(const struct ptmod_syscall *syscall, char *text);

/* "preempted", "page fault" and so on; "task", "timer" and so on. */
PTMOD_API const char *ptmod_wait_reason_name(enum ptmod_wait_reason reason);
PTMOD_API const char *ptmod_waker_name(enum ptmod_waker waker);

/* "asleep, woken by supplier 812" or "preempted by make 90". Escape it when printing. */
PTMOD_API void ptmod_wait_text(const struct ptmod_wait *wait, char *text);

/* "supplier 812" or "a timer"; "" if unknown. Likewise. */
PTMOD_API void ptmod_waker_text(const struct ptmod_wait *wait, char *text);

#endif
