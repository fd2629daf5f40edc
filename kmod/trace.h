/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The state of a trace, which the layers from the ring upward share. A trace is one configured
 * control file. It owns a ring on each of its CPUs and, unless it is of CPU scope, an entry for each
 * task that it follows.
 *
 * Lock order: the file's lock, trace->places_lock, task->watch_lock, the CPU hotplug lock, the
 * owners' lock in cpu.c. A task's mmap lock nests inside places_lock. Innermost are
 * trace->tasks_lock and then the lock of the task table. Rings have no lock: see span.c.
 */
#ifndef PTMOD_TRACE_H
#define PTMOD_TRACE_H

#include <linux/irq_work.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/path.h>
#include <linux/seqlock.h>
#include <linux/smp.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "uapi/ptmod.h"

struct mem_cgroup;
struct pid_namespace;
struct ptmod_notices;
struct ptmod_go_calls;
struct ptmod_ring;
struct ptmod_vms;

/* Address ranges, as the CPU takes them. It has no padding, and compares with memcmp(). */
struct ptmod_filter {
	u32 count;
	u8 kinds[PTMOD_MAX_RANGES]; /* enum ptmod_range_kind, which equals ADDRn_CFG */
	struct {
		u64 first;
		u64 last;
	} ranges[PTMOD_MAX_RANGES];
};

/* A struct ptmod_place, checked. Without a dentry, start is a virtual address. */
struct ptmod_code {
	struct path file;
	u64 start;
	u64 length;
};

/* A struct ptmod_trigger, checked. It is constant while it is armed. */
struct ptmod_trigger_state {
	struct ptmod_trace *trace;
	struct ptmod_code code;
	u64 min_ns;
	u64 signals;
	u32 kind; /* enum ptmod_trigger_kind */
	u32 index;
};

/* Who did something, when. */
struct ptmod_incident {
	u64 tsc;
	u64 value;
	u32 kind;
	u32 index;
	u32 cpu;
	u32 pid;
	u32 tid;
};

/* The low bits of trace->freezes. The rest counts the freezes that have ended. */
#define PTMOD_FREEZING 1
#define PTMOD_FROZEN 2
#define PTMOD_FREEZE_MASK 3

struct ptmod_trace {
	struct ptmod_config config; /* constant */
	u64 ctl; /* IA32_RTIT_CTL, but for TraceEn and the ranges */
	bool background; /* constant: it is the black box, which yields its CPUs to any other */
	struct pid_namespace *pid_ns;
	struct pid *pid; /* config.pid's process; NULL if there is none */
	struct pid *left_out; /* the process of PTMOD_F_NOT_SELF, or NULL */
	cpumask_var_t cpus;
	struct kref kref;
	struct mem_cgroup *memcg; /* its creator's, which pays for rings that come later */

	/* ring_dev.c finds the opener's own trace by these, under its lock. */
	struct list_head node;
	const struct file *control_file;
	pid_t creator;

	/*
	 * These three are read without a lock, in NMIs too, hence READ_ONCE() and WRITE_ONCE(). A
	 * CPU is sure to have acted on a change only after a call from trace_call.c.
	 */
	bool started;
	bool closed;
	bool has_places; /* ranges or triggers were set at some time */
	atomic_t freezes;
	struct ptmod_incident fired; /* this and the next are written while PTMOD_FREEZING */
	struct ptmod_call_registers fired_registers;
	atomic64_t held_ns; /* for how long freezes that have ended held the tasks */
	struct irq_work freeze_work;
	atomic_t freeze_calls; /* those on their way to other CPUs */
	struct delayed_work flush_work;
	wait_queue_head_t pollers; /* of the control file */
	wait_queue_head_t held_tasks;
	struct ptmod_incident oops; /* the latest; its value is the address */
	seqcount_t oops_seq;
	unsigned long probes; /* those that are attached */
	bool watches_mappings; /* it has places in files; probes read this without a lock */
	struct ptmod_vms *vms;
	bool probes_kvm;
	struct ptmod_notices *notices; /* set once, or NULL */

	struct mutex places_lock; /* for the rest of this group */
	u32 nr_ranges;
	u32 nr_triggers;
	struct ptmod_code ranges[PTMOD_MAX_RANGES];
	struct ptmod_trigger_state triggers[PTMOD_MAX_TRIGGERS];
	unsigned long cpu_triggers; /* those armed on CPUs, not tasks; under the owners' lock */
	unsigned long exit_triggers;
	unsigned long crash_triggers;
	unsigned long signal_triggers;
	pid_t last_killed; /* the process whose threads need fire no signal trigger again */
	bool probes_oopses;
	atomic_t unarmed_tasks;
	struct ptmod_go_calls *go_calls; /* only with a PTMOD_TRIGGER_SLOW_GO_CALL */

	raw_spinlock_t tasks_lock; /* for changes to the rest of this group */
	/* Lets a context switch copy this filter, or a task's, without the lock. */
	seqcount_raw_spinlock_t filter_seq;
	struct ptmod_filter filter; /* the ranges, with those in files unmapped */
	struct ptmod_incident crash;
	u32 nr_tasks;
	u32 lost_tasks;
	struct list_head tasks; /* of struct ptmod_task; readers use RCU */

	struct ptmod_ring *rings[]; /* by CPU number; they may be freed once closed is set */
};

static inline bool ptmod_follows_tasks(const struct ptmod_trace *trace)
{
	return trace->config.scope != PTMOD_SCOPE_CPU;
}

static inline bool ptmod_frozen(const struct ptmod_trace *trace)
{
	return atomic_read(&trace->freezes) & PTMOD_FREEZE_MASK;
}

/*
 * Without tasks_lock. ptmod_scope_exit() publishes a task's last span before it lowers the count.
 */
static inline bool ptmod_finished(const struct ptmod_trace *trace)
{
	return ptmod_follows_tasks(trace) && !READ_ONCE(trace->nr_tasks);
}

/*
 * This CPU's ring, or NULL. Interrupts are off, which makes the caller an RCU reader:
 * ptmod_trace_close() sets closed and waits for a grace period before it drops the rings.
 */
static inline struct ptmod_ring *ptmod_this_ring(const struct ptmod_trace *trace)
{
	return READ_ONCE(trace->closed) ? NULL : trace->rings[smp_processor_id()];
}

extern struct workqueue_struct *ptmod_workqueue;

struct ptmod_trace *ptmod_trace_alloc(const struct ptmod_config *config,
				      const struct cpumask *cpus);
void ptmod_trace_put(struct ptmod_trace *trace);
void ptmod_trace_task_ids(const struct ptmod_trace *trace, struct task_struct *task, u32 *pid,
			  u32 *tid);
void ptmod_trace_note_incident(struct ptmod_incident *incident, struct ptmod_trace *trace,
			       u64 value);
bool ptmod_trace_claim_freeze(struct ptmod_trace *trace, u32 kind, u32 index, u64 value,
			      const struct ptmod_call_registers *registers);

#endif
