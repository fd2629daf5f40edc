/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The waits and system calls of threads, and how they are packed into the bytes of a
 * SIDEBAND_TASK_EVENTS. The numbers are part of the file format.
 */
#ifndef PTMOD_SIDEBAND_TASK_EVENTS_H
#define PTMOD_SIDEBAND_TASK_EVENTS_H

#include <ptmod/waits.h>

#include "util/bytes.h"

/* The record's flags: which kinds are all there, but for those that a TASK_MISSED covers. */
#define TASK_EVENTS_WAITS 0x1
#define TASK_EVENTS_SYSCALLS 0x2

#define TASK_EVENT_MAX_BYTES 128
#define SYSCALL_MAX_ARGS 6

enum task_event_kind {
	TASK_OFF_CPU,
	TASK_WAKEUP,
	TASK_SYSCALL,
	TASK_SYSCALL_I386,
	TASK_RESULT,
	TASK_PUT_OFF, /* a result by which the driver has the call made again */
	TASK_MISSED,
	NR_TASK_EVENT_KINDS
};

struct other_task {
	int32_t pid, tid; /* as in struct ptmod_wait */
	char name[16];
};

struct task_event {
	uint32_t kind; /* enum task_event_kind */
	int32_t tid;
	uint64_t tsc;
	union {
		struct {
			uint8_t cause; /* enum ptmod_wait_reason, or enum ptmod_waker */
			struct other_task other;
			uint64_t on_cpu_tsc; /* of a wake-up, or 0 */
		} wait;
		struct {
			uint32_t number, ip, nr_args;
			uint64_t args[SYSCALL_MAX_ARGS];
		} syscall;
		struct {
			uint64_t value, syscall_tsc;
		} result;
		struct {
			uint64_t since;
			uint32_t what; /* TASK_EVENTS_* */
		} missed;
	};
};

/* Each event is packed relative to the one before. A record starts with a zeroed base. */
struct task_event_base {
	int32_t tid;
	uint64_t tsc;
};

/* Needs room for TASK_EVENT_MAX_BYTES, and returns the end. */
uint8_t *task_event_pack(uint8_t *to, struct task_event_base *base, const struct task_event *event);

/* Returns false at the end, and at nonsense, which sets @in->failed. */
bool task_event_unpack(struct byte_reader *in, struct task_event_base *base,
		       struct task_event *event);

/* For what may hold nothing of other processes: only that there was one is left. */
static inline void task_event_hide_other(struct task_event *event)
{
	if (event->kind <= TASK_WAKEUP && event->wait.other.tid)
		event->wait.other = (struct other_task){ .pid = -1, .tid = -1 };
}

#endif
