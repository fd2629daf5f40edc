/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Each thread's waits and system calls. All is in order of time once the trace is committed. */
#ifndef PTMOD_RECORDING_TASK_LOG_H
#define PTMOD_RECORDING_TASK_LOG_H

#include "recording/trace.h"
#include "sideband/task_events.h"
#include "util/pool.h"

/* A flag of a struct ptmod_syscall that is never shown: the driver had it made again. */
#define SYSCALL_PUT_OFF 0x80

/* A TASK_OFF_CPU or a TASK_WAKEUP. */
struct sched_event {
	uint64_t tsc, on_cpu_tsc;
	struct other_task other;
	uint8_t kind, cause;
};

struct missed_events {
	uint64_t until, since;
};

struct late_result {
	uint64_t syscall_tsc, tsc, value;
	bool put_off;
};

typedef VEC(struct missed_events) missed_list;

struct thread_log {
	VEC(struct sched_event) sched;
	VEC(struct ptmod_syscall) syscalls;
	missed_list missed_waits, missed_syscalls;
	VEC(struct late_result) results; /* that came through another CPU than their calls */
};

struct task_log {
	VEC(struct thread_log) threads;
	struct map by_tid; /* to an index, plus one */
	struct pool args;
	size_t nr_events;
	uint16_t complete; /* TASK_EVENTS_* */
	uint64_t known_until; /* past the limit, the time of the earliest event left out; or 0 */
	bool damaged; /* events of any thread and time are missing */
	bool has_i386; /* system calls */
	bool may_lack_preemptions; /* a perf.data file that has shown none */
};

int task_log_add(struct ptmod_trace *trace, const struct sideband *record, struct ptmod_error *err);
int task_log_add_event(struct ptmod_trace *trace, const struct task_event *event,
		       struct ptmod_error *err);
void task_log_commit(struct task_log *log);
void task_log_free(struct task_log *log);

struct task_log *trace_task_log(const struct ptmod_trace *trace);

/* Never NULL. */
const struct thread_log *task_log_thread(const struct task_log *log, int32_t tid);

/* The first time from @from on at which events of @missed may be missing, or UINT64_MAX. */
uint64_t task_log_next_missed(const struct task_log *log, const missed_list *missed, uint64_t from);

#endif
