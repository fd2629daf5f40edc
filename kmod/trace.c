// SPDX-License-Identifier: GPL-2.0
/*
 * The state of a trace: its memory, its names for tasks, and which trigger froze it. Nothing here
 * acts on a ring or a CPU; trace_control.c sets those up.
 *
 * Rings, tasks and files each hold a reference, so a trace can outlive its close. Allocation and
 * the last put need process context. The rest takes no lock and is safe in an NMI.
 */
#include <linux/memcontrol.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>

#include "caps.h"
#include "trace.h"

struct workqueue_struct *ptmod_workqueue;

struct ptmod_trace *ptmod_trace_alloc(const struct ptmod_config *config, const struct cpumask *cpus)
{
	struct ptmod_trace *trace;

	trace = kvzalloc(struct_size(trace, rings, nr_cpu_ids), GFP_KERNEL_ACCOUNT);
	if (!trace)
		return NULL;
	if (!zalloc_cpumask_var(&trace->cpus, GFP_KERNEL)) {
		kvfree(trace);
		return NULL;
	}
	cpumask_copy(trace->cpus, cpus);
	trace->config = *config;
	trace->ctl = ptmod_caps_ctl(config);
	trace->pid_ns = get_pid_ns(task_active_pid_ns(current));
	trace->memcg = get_mem_cgroup_from_mm(current->mm);
	if (config->flags & PTMOD_F_NOT_SELF)
		trace->left_out = get_task_pid(current, PIDTYPE_TGID);
	kref_init(&trace->kref);
	INIT_LIST_HEAD(&trace->tasks);
	mutex_init(&trace->places_lock);
	raw_spin_lock_init(&trace->tasks_lock);
	seqcount_raw_spinlock_init(&trace->filter_seq, &trace->tasks_lock);
	seqcount_init(&trace->oops_seq);
	init_waitqueue_head(&trace->pollers);
	init_waitqueue_head(&trace->held_tasks);
	return trace;
}

static void trace_free(struct kref *kref)
{
	struct ptmod_trace *trace = container_of(kref, struct ptmod_trace, kref);

	kvfree(trace->notices);
	mem_cgroup_put(trace->memcg);
	put_pid(trace->pid);
	put_pid(trace->left_out);
	put_pid_ns(trace->pid_ns);
	free_cpumask_var(trace->cpus);
	kvfree(trace);
}

void ptmod_trace_put(struct ptmod_trace *trace)
{
	kref_put(&trace->kref, trace_free);
}

/* The ids of @task in the trace's pid namespace. */
void ptmod_trace_task_ids(const struct ptmod_trace *trace, struct task_struct *task, u32 *pid,
			  u32 *tid)
{
	if (trace->pid_ns == &init_pid_ns || !task->pid) {
		*pid = task->tgid;
		*tid = task->pid;
		return;
	}
	*pid = task_tgid_nr_ns(task, trace->pid_ns) ?: PTMOD_PID_UNKNOWN;
	*tid = task_pid_nr_ns(task, trace->pid_ns) ?: PTMOD_PID_UNKNOWN;
}

void ptmod_trace_note_incident(struct ptmod_incident *incident, struct ptmod_trace *trace,
			       u64 value)
{
	incident->tsc = rdtsc_ordered();
	incident->value = value;
	incident->cpu = smp_processor_id();
	ptmod_trace_task_ids(trace, current, &incident->pid, &incident->tid);
}

/**
 * ptmod_trace_claim_freeze() - freeze a trace, unless it is frozen
 * @trace: the trace
 * @kind: enum ptmod_trigger_kind
 * @index: of the trigger
 * @value: what the trigger saw
 * @registers: of the call that fired it, or NULL
 *
 * Interrupts are off. Whoever moves trace->freezes to PTMOD_FREEZING is the only writer of
 * trace->fired. The caller stops its own CPU; freeze_work stops the others.
 *
 * Return: whether this trigger froze the trace.
 */
bool ptmod_trace_claim_freeze(struct ptmod_trace *trace, u32 kind, u32 index, u64 value,
			      const struct ptmod_call_registers *registers)
{
	int freezes = atomic_read(&trace->freezes) & ~PTMOD_FREEZE_MASK;

	if (!READ_ONCE(trace->started) && kind != PTMOD_TRIGGER_SNAPSHOT)
		return false;
	if (atomic_cmpxchg(&trace->freezes, freezes, freezes | PTMOD_FREEZING) != freezes)
		return false;
	trace->fired.kind = kind;
	trace->fired.index = index;
	trace->fired_registers = registers ? *registers : (struct ptmod_call_registers){};
	ptmod_trace_note_incident(&trace->fired, trace, value);
	/* Pairs with the acquire in freeze_read(): whoever sees PTMOD_FROZEN sees trace->fired. */
	atomic_set_release(&trace->freezes, freezes | PTMOD_FROZEN);
	irq_work_queue(&trace->freeze_work);
	return true;
}
