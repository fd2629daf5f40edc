/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A trace is one configured control file. It owns a ring on each of its CPUs and, unless it is
 * of CPU scope, a table of the tasks that it follows.
 *
 * Lock order: the file's lock, trace->places_lock, task->watch_lock, the CPU hotplug lock, the
 * owners' lock in cpu.c. trace->tasks_lock is innermost. Rings have no lock: see span.c.
 */
#ifndef PTMOD_PTMOD_H
#define PTMOD_PTMOD_H

#include <linux/hashtable.h>
#include <linux/irq_work.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/path.h>
#include <linux/seqlock.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "uapi/ptmod.h"
#include "compat.h"
#include "ring.h"

struct perf_event;
struct pt_regs;
struct ptmod_vms;

/* A struct ptmod_place, checked. Without a dentry, start is a virtual address. */
struct ptmod_code {
	struct path file;
	u64 start;
	u64 length;
};

struct ptmod_tripwire {
	struct ptmod_trace *trace;
	struct ptmod_code code;
	u64 min_ns;
	u32 kind; /* enum ptmod_trigger_kind */
	u32 index;
};

/* One task's breakpoints for one trigger. */
struct ptmod_watch {
	struct ptmod_task *task;
	struct perf_event *on_entry;
	struct perf_event *on_return;
	unsigned long address; /* of on_entry; 0 if there is none */
	unsigned long entry_sp; /* of a call that the task work has yet to look at, or 0 */
	unsigned long call_sp; /* of the call being timed, or 0 */
	u64 call_ns;
	u8 word_size;
};

/* Reasons not to trace a followed task. */
#define PTMOD_PAUSED_OFF BIT(0)
#define PTMOD_PAUSED_EXEC BIT(1)
#define PTMOD_PAUSED_HELD BIT(2)

/* Bit numbers: what a task has to do before it returns to user mode. */
enum ptmod_chore {
	PTMOD_CHORE_QUEUED,
	PTMOD_CHORE_HOLD, /* wait for the reader, if need be */
	PTMOD_CHORE_PLACE, /* find the ranges and triggers: the task or its image is new */
	PTMOD_CHORE_REMAP, /* likewise, for all that share its memory: the mappings changed */
	PTMOD_CHORE_CALL, /* begin to time a call */
};

/* A followed task. It is in the table from its creation or attachment until it exits. */
struct ptmod_task {
	struct hlist_node node;
	struct task_struct *task;
	u32 pid;
	u32 tid;
	u8 paused; /* PTMOD_PAUSED_*; only the task itself writes it, with interrupts off */
	struct ptmod_filter filter; /* under trace->filter_seq */

	struct ptmod_trace *trace;
	refcount_t refs;
	unsigned long chores;
	struct callback_head work;
	struct list_head batch; /* under trace->places_lock */
	struct mutex watch_lock; /* for the events in watches */
	struct ptmod_watch watches[PTMOD_MAX_TRIGGERS];
	struct rcu_work free_work;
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
	struct pid_namespace *pid_ns;
	struct pid *pid; /* config.pid's process; NULL if there is none */
	cpumask_var_t cpus;
	struct kref kref;

	bool started;
	bool closed;
	bool has_places; /* ranges or triggers were set at some time */
	atomic_t freezes;
	struct ptmod_incident trigger; /* written while PTMOD_FREEZING */
	struct irq_work freeze_work;
	atomic_t freeze_calls; /* those on their way to other CPUs */
	struct delayed_work flush_work;
	wait_queue_head_t pollers; /* of the control file */
	wait_queue_head_t held_tasks;
	unsigned long probes; /* those that are attached */
	struct ptmod_vms *vms;

	struct mutex places_lock; /* for the rest of this group */
	u32 nr_ranges;
	u32 nr_tripwires;
	struct ptmod_code ranges[PTMOD_MAX_RANGES];
	struct ptmod_tripwire tripwires[PTMOD_MAX_TRIGGERS];
	unsigned long cpu_tripwires; /* those armed on CPUs, not tasks; under the owners' lock */
	unsigned long exit_tripwires;
	unsigned long crash_tripwires;
	atomic_t unarmed_tasks;

	raw_spinlock_t tasks_lock; /* for changes to the rest of this group */
	seqcount_raw_spinlock_t filter_seq;
	struct ptmod_filter filter; /* the ranges, with those in files unmapped */
	struct ptmod_incident crash;
	u32 nr_tasks;
	u32 lost_tasks;
	DECLARE_HASHTABLE(tasks, 10);

	struct ptmod_ring *rings[]; /* by CPU number; they may be freed once closed is set */
};

static inline int ptmod_refuse(struct ptmod_refusal *refusal, int error, enum ptmod_reason reason,
			       int cpu, u64 detail)
{
	*refusal = (struct ptmod_refusal){ .reason = reason, .cpu = cpu, .detail = detail };
	return error;
}

static inline bool ptmod_follows_tasks(const struct ptmod_trace *trace)
{
	return trace->config.scope != PTMOD_SCOPE_CPU;
}

static inline bool ptmod_frozen(const struct ptmod_trace *trace)
{
	return atomic_read(&trace->freezes) & PTMOD_FREEZE_MASK;
}

static inline bool ptmod_finished(const struct ptmod_trace *trace)
{
	return ptmod_follows_tasks(trace) && !READ_ONCE(trace->nr_tasks);
}

static inline bool ptmod_ring_overwrites(const struct ptmod_ring *ring)
{
	return ring->trace->config.mode == PTMOD_MODE_FLIGHT;
}

/* This CPU's ring, or NULL. Interrupts are off. */
static inline struct ptmod_ring *ptmod_this_ring(const struct ptmod_trace *trace)
{
	return READ_ONCE(trace->closed) ? NULL : trace->rings[smp_processor_id()];
}

/* Under RCU, with interrupts off, or under tasks_lock. */
static inline struct ptmod_task *ptmod_task_find(struct ptmod_trace *trace,
						 const struct task_struct *wanted)
{
	struct ptmod_task *task;

	hash_for_each_possible_rcu(trace->tasks, task, node, (unsigned long)wanted, true) {
		if (task->task == wanted)
			return task;
	}
	return NULL;
}

/* main.c */
extern struct workqueue_struct *ptmod_workqueue;

/* caps.c */
int ptmod_caps_check_machine(void);
bool ptmod_caps_multi_topa(void);
void ptmod_caps_read(struct ptmod_caps *caps);
int ptmod_caps_allow(const struct ptmod_caps *caps, const struct ptmod_config *config,
		     struct ptmod_refusal *refusal);
u64 ptmod_caps_ctl(const struct ptmod_config *config);
bool ptmod_vmx_is_on(void);

/* cpu.c */
DECLARE_PER_CPU(struct ptmod_ring *, ptmod_cpu_ring);
int ptmod_cpus_init(void);
void ptmod_cpus_exit(void);
void ptmod_cpus_lock(void);
void ptmod_cpus_unlock(void);
void ptmod_cpu_get_caps(unsigned int cpu, struct ptmod_caps *caps);
struct ptmod_ring *ptmod_cpu_get_ring(unsigned int cpu);
int ptmod_cpus_claim(struct ptmod_trace *trace, struct ptmod_refusal *refusal);
void ptmod_cpus_release(struct ptmod_trace *trace);
void ptmod_cpu_suspend(enum ptmod_cause cause);
void ptmod_cpu_resume(void);
void ptmod_cpus_shut_down(void);

/* power.c */
void ptmod_power_init(void);
void ptmod_power_exit(void);

/* pmi.c */
int ptmod_pmi_init(void);
void ptmod_pmi_exit(void);
void ptmod_pmi_acknowledge(void);
void ptmod_pmi_expect(void);

/* span.c: on the ring's CPU, with interrupts off */
void ptmod_span_switch(struct ptmod_ring *ring, struct task_struct *next);
void ptmod_span_update(struct ptmod_ring *ring, enum ptmod_cause cause);
void ptmod_span_split(struct ptmod_ring *ring, enum ptmod_cause cause);
void ptmod_span_flush(struct ptmod_ring *ring, enum ptmod_cause cause);
void ptmod_span_interrupt(struct ptmod_ring *ring);
bool ptmod_span_hold(struct ptmod_ring *ring, struct ptmod_task *task);
void ptmod_span_enter_vm(struct ptmod_ring *ring, const struct ptmod_vcpu *vcpu);
void ptmod_span_block(struct ptmod_ring *ring, enum ptmod_cause cause);
void ptmod_span_unblock(struct ptmod_ring *ring);

/* config.c */
int ptmod_config_check(struct ptmod_config *config, const struct cpumask *cpus);

/* trace.c */
struct ptmod_trace *ptmod_trace_create(struct ptmod_config *config, const struct cpumask *cpus);
void ptmod_trace_close(struct ptmod_trace *trace);
void ptmod_trace_put(struct ptmod_trace *trace);
void ptmod_trace_update_here(struct ptmod_trace *trace, enum ptmod_cause cause);
void ptmod_trace_update(struct ptmod_trace *trace, enum ptmod_cause cause);
void ptmod_trace_flush(struct ptmod_trace *trace, enum ptmod_cause cause);
int ptmod_trace_start(struct ptmod_trace *trace);
void ptmod_trace_stop(struct ptmod_trace *trace);
void ptmod_trace_wake_all(struct ptmod_trace *trace);
void ptmod_trace_status(struct ptmod_trace *trace, struct ptmod_status *status);

/* task.c */
void ptmod_task_ids(const struct ptmod_trace *trace, struct task_struct *task, u32 *pid, u32 *tid);
int ptmod_tasks_attach(struct ptmod_trace *trace, struct pid *pid);
void ptmod_tasks_fork(struct ptmod_trace *trace, struct task_struct *child);
void ptmod_tasks_exec(struct ptmod_trace *trace);
void ptmod_tasks_exit(struct ptmod_trace *trace);
int ptmod_tasks_switch_current(struct ptmod_trace *trace, bool on);
void ptmod_tasks_collect(struct ptmod_trace *trace, struct mm_struct *mm, struct list_head *batch);
void ptmod_tasks_release(struct ptmod_trace *trace);
void ptmod_task_put(struct ptmod_task *task);

/* task_work.c */
void ptmod_work_request(struct ptmod_task *task, enum ptmod_chore chore);
void ptmod_work_drain(void);

/* probes.c */
int ptmod_probes_init(void);
int ptmod_probes_attach(struct ptmod_trace *trace);
int ptmod_probes_watch_mappings(struct ptmod_trace *trace);
void ptmod_probes_detach(struct ptmod_trace *trace);

/* filter.c */
int ptmod_places_set_ranges(struct ptmod_trace *trace, struct ptmod_ranges *request);
int ptmod_places_set_triggers(struct ptmod_trace *trace, struct ptmod_triggers *request);
void ptmod_places_release(struct ptmod_trace *trace);

/* locate.c */
int ptmod_locate_all(struct ptmod_trace *trace);
void ptmod_locate_disarm_all(struct ptmod_trace *trace);
void ptmod_locate_current(struct ptmod_task *task, bool share);
bool ptmod_locate_is_stale(const struct ptmod_task *task, struct pt_regs *regs, long result);

/* freeze.c */
void ptmod_freeze_init(struct ptmod_trace *trace);
void ptmod_freeze_sync(struct ptmod_trace *trace);
bool ptmod_freeze_claim(struct ptmod_trace *trace, u32 kind, u32 index, u64 value);
void ptmod_freeze(struct ptmod_trace *trace, u32 kind, u32 index, u64 value);
void ptmod_freeze_settle(struct ptmod_trace *trace);
void ptmod_freeze_resume(struct ptmod_trace *trace);
void ptmod_freeze_on_crash(struct ptmod_trace *trace, int signal);
void ptmod_freeze_on_exit(struct ptmod_trace *trace);
void ptmod_freeze_status(struct ptmod_trace *trace, struct ptmod_status *status);

/* breakpoint.c */
int ptmod_watch_move(struct ptmod_watch *watch, unsigned long address, bool renew);
void ptmod_watch_time_calls(struct ptmod_task *task);
int ptmod_breakpoints_arm_cpu(struct ptmod_ring *ring);
void ptmod_breakpoints_disarm_cpu(struct ptmod_ring *ring);

/* kvm.c */
int ptmod_kvm_init(void);
void ptmod_kvm_exit(void);
int ptmod_kvm_attach(struct ptmod_trace *trace);
void ptmod_kvm_detach(struct ptmod_trace *trace);
void ptmod_kvm_process_left(struct ptmod_trace *trace);
void ptmod_kvm_free(struct ptmod_trace *trace);
int ptmod_kvm_get_vm(struct ptmod_trace *trace, struct ptmod_vm *request);

/* control_dev.c, ring_dev.c */
extern const struct file_operations ptmod_control_fops;
extern const struct file_operations ptmod_ring_fops;

#endif
