/* SPDX-License-Identifier: GPL-2.0 */
/* The entry of a followed task, and the work that can be asked of it. */
#ifndef PTMOD_TASK_H
#define PTMOD_TASK_H

#include <linux/hashtable.h>
#include <linux/refcount.h>

#include "compat.h"
#include "trace.h"

struct perf_event;

/* One task's breakpoints for one trigger. */
struct ptmod_watch {
	struct ptmod_task *task;
	struct perf_event *on_entry;
	struct perf_event *on_return;
	unsigned long address; /* of on_entry; 0 if there is none */
	unsigned long entry_sp; /* of a call that the task work has yet to look at, or 0 */
	unsigned long call_sp; /* of the call being timed, or 0 */
	unsigned long return_sp; /* of a goroutine's return that it has yet to look at, or 0 */
	u64 call_ns; /* by the task's own clock */
	struct ptmod_call_registers call_registers;
	u8 word_size;
};

/* Reasons not to trace a followed task. */
#define PTMOD_PAUSED_OFF BIT(0)
#define PTMOD_PAUSED_EXEC BIT(1)
#define PTMOD_PAUSED_HELD BIT(2)
#define PTMOD_PAUSED_NOTICE BIT(3)

/* The task sees no signal but a fatal one, adds no load, and does not hold up a suspend. */
#define PTMOD_TASK_HELD (TASK_KILLABLE | TASK_NOLOAD | TASK_FREEZABLE)

/* Bit numbers: what a task has to do before it returns to user mode. */
enum ptmod_task_work {
	PTMOD_TASK_WORK_QUEUED,
	PTMOD_TASK_WORK_RING, /* get memory for this CPU's ring */
	PTMOD_TASK_WORK_HOLD, /* wait for the reader, if need be */
	PTMOD_TASK_WORK_LOCATE, /* find the ranges and triggers: the task or its image is new */
	PTMOD_TASK_WORK_REMAP, /* likewise, for all that share its memory: the mappings changed */
	PTMOD_TASK_WORK_CALL, /* begin to time a call, or follow a goroutine's */
	PTMOD_TASK_WORK_CODE, /* see struct ptmod_code_change */
};

/* What the task's present system call does to its code: see mappings.c. */
struct ptmod_code_change {
	unsigned long start;
	unsigned long length; /* 0 for up to the end of the VMA */
	unsigned long number; /* of a call that is put off */
	unsigned long restarted_at; /* its start, while restarted is set */
	struct mm_struct *mm; /* held, as the task may be about to leave it; or NULL */
	u8 kind; /* enum ptmod_notice_kind */
	bool at_result; /* the call's result is the start */
	bool restarted;
};

/* A page fault, as it began. */
struct ptmod_fault {
	const struct task_struct *task;
	unsigned long ip;
	unsigned long count; /* of the task's faults */
};

/* For the records of waits and system calls. Only the task and its context switches write it. */
struct ptmod_task_log {
	bool behind; /* records are queued, or were missed */
	bool slept;
	bool between_calls;
	u8 nr_queued;
	u32 missed; /* PTMOD_MISSED_* */
	u64 off_tsc; /* of its OFF_CPU record, while it is off the CPU; else 0 */
	u64 syscall_tsc; /* of its latest call; 0 if that has no record */
	/* But its waker writes these three: see waits.c. */
	u16 woken_by; /* enum ptmod_cause */
	u64 woken_tsc;
	struct ptmod_other_task waker;
	struct ptmod_fault fault;
	u64 missed_since;
	u64 missed_until;
	struct ptmod_record queue[8];
};

/*
 * A task as one trace follows it. It is in the table from its creation or attachment until it
 * exits. A task has several entries only if their traces have no CPU in common.
 */
struct ptmod_task {
	struct hlist_node node;
	struct task_struct *task;
	struct ptmod_trace *trace;
	u32 pid;
	u32 tid;
	u8 paused; /* PTMOD_PAUSED_*; only the task itself writes it, with interrupts off */
	bool ran_elsewhere; /* on a CPU outside the trace; only its context switches touch this */
	struct ptmod_filter filter; /* under trace->filter_seq */

	struct list_head sibling; /* in trace->tasks */
	refcount_t refs;
	unsigned long pending_work; /* bits of enum ptmod_task_work */
	struct callback_head work;
	struct ptmod_code_change change;
	u64 wait_tsc; /* of a wait that its next BEGIN has to tell of, or 0; written like paused */
	struct list_head batch; /* under trace->places_lock */
	struct mutex watch_lock; /* for the events in watches */
	struct ptmod_watch watches[PTMOD_MAX_TRIGGERS];
	/* Only the task itself uses these four. */
	unsigned long goroutine; /* at its latest breakpoint */
	struct ptmod_call_registers registers; /* likewise */
	u64 stopped_ns; /* when the driver began to hold it up, or 0 */
	u64 lost_ns; /* for how long it has done so before */
	struct ptmod_task_log log;
	struct rcu_work free_work;
};

extern DECLARE_HASHTABLE(ptmod_tasks, 13);

/*
 * Each entry of the task @wanted, in any trace. Under RCU, or with interrupts off. An entry is
 * freed a grace period after its last reference is gone: see ptmod_task_put().
 */
#define ptmod_for_each_entry(entry, wanted)                                                 \
	hash_for_each_possible_rcu(ptmod_tasks, entry, node, (unsigned long)(wanted), true) \
		if ((entry)->task != (wanted)) {                                            \
		} else

/* Likewise. */
static inline struct ptmod_task *ptmod_task_find(struct ptmod_trace *trace,
						 const struct task_struct *wanted)
{
	struct ptmod_task *task;

	ptmod_for_each_entry(task, wanted) {
		if (task->trace == trace)
			return task;
	}
	return NULL;
}

bool ptmod_task_is_taken(const struct ptmod_trace *trace, const struct task_struct *wanted);
int ptmod_task_insert(struct ptmod_task *task);
void ptmod_task_remove(struct ptmod_task *task);
void ptmod_task_put(struct ptmod_task *task);
void ptmod_tasks_collect(struct ptmod_trace *trace, struct mm_struct *mm, struct list_head *batch);
void ptmod_tasks_release(struct ptmod_trace *trace);
void ptmod_task_work_request(struct ptmod_task *task, enum ptmod_task_work kind);
void ptmod_task_work_drain(void);

#endif
