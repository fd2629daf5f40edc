// SPDX-License-Identifier: GPL-2.0
/*
 * The life of a trace: it puts the layers below together, starts and stops them, and takes them
 * apart.
 *
 * Process context. The file that owns the trace runs one request at a time. The close copes with a
 * set-up that failed at any step.
 */
#include <linux/pid_namespace.h>
#include <linux/tracepoint.h>

#include "config.h"
#include "cpu.h"
#include "filter.h"
#include "freeze.h"
#include "kvm.h"
#include "oops.h"
#include "pages.h"
#include "probes.h"
#include "refusal.h"
#include "ring.h"
#include "scope.h"
#include "task.h"
#include "trace.h"
#include "trace_call.h"
#include "trace_control.h"
#include "trigger.h"

/* VMX may have come on since the CPUs were claimed. */
static bool trace_is_barred_by_vmx(struct ptmod_trace *trace)
{
	const u32 barred = PTMOD_CPU_NO_TRACE_IN_VMX | PTMOD_CPU_VMX_ON;
	struct ptmod_caps caps;
	unsigned int cpu;

	for_each_cpu(cpu, trace->cpus) {
		if (!READ_ONCE(trace->rings[cpu]->vmx_stops_trace))
			continue;
		ptmod_cpu_get_caps(cpu, &caps);
		if ((caps.flags & barred) == barred)
			return true;
	}
	return false;
}

int ptmod_trace_start(struct ptmod_trace *trace)
{
	if (trace_is_barred_by_vmx(trace))
		return -EBUSY;
	/* Each CPU reads it in span_wanted(), at the latest in the update. */
	WRITE_ONCE(trace->started, true);
	ptmod_trace_update(trace, PTMOD_CAUSE_REQUEST);
	ptmod_trace_schedule_flush(trace);
	return 0;
}

void ptmod_trace_stop(struct ptmod_trace *trace)
{
	/* A TraceStop that nobody has noticed yet still counts as a trigger. */
	if (READ_ONCE(trace->nr_ranges))
		ptmod_trace_update(trace, PTMOD_CAUSE_REQUEST);
	WRITE_ONCE(trace->started, false);
	ptmod_trace_flush(trace, PTMOD_CAUSE_REQUEST);
	cancel_delayed_work_sync(&trace->flush_work);
	wake_up_all(&trace->held_tasks);
}

void ptmod_trace_status(struct ptmod_trace *trace, struct ptmod_status *status)
{
	unsigned int cpu;

	ptmod_freeze_status(trace, status);
	ptmod_oops_status(trace, status);
	status->state |= PTMOD_STATE_CONFIGURED;
	if (READ_ONCE(trace->started))
		status->state |= PTMOD_STATE_STARTED;
	if (ptmod_finished(trace))
		status->state |= PTMOD_STATE_FINISHED;
	status->nr_tasks = READ_ONCE(trace->nr_tasks);
	status->lost_tasks = READ_ONCE(trace->lost_tasks);
	status->unarmed_tasks = atomic_read(&trace->unarmed_tasks);

	for_each_cpu(cpu, trace->cpus) {
		const struct ptmod_ring *ring = trace->rings[cpu];

		/*
		 * The CPUs may be running, so each figure is whole but they are not of one moment.
		 */
		status->bytes += READ_ONCE(ring->topa.head);
		status->gaps += READ_ONCE(ring->gaps);
		status->lost_records += READ_ONCE(ring->lost_records);
		status->holds += READ_ONCE(ring->holds);
	}
}

static int trace_add_ring(struct ptmod_trace *trace, unsigned int cpu,
			  struct ptmod_refusal *refusal)
{
	struct ptmod_ring *ring;
	struct ptmod_caps caps;

	ptmod_cpu_get_caps(cpu, &caps);
	if (!caps.family) {
		/* It has never been online. Assume that it is like this one; cpu.c checks. */
		ptmod_cpu_get_caps(raw_smp_processor_id(), &caps);
		caps.cpu = cpu;
	}
	ring = ptmod_ring_create(trace, &caps, refusal);
	if (IS_ERR(ring))
		return PTR_ERR(ring);
	trace->rings[cpu] = ring;
	/* cpu.c would do this too, but under a lock that all traces need. */
	if (caps.flags & PTMOD_CPU_ONLINE && !ptmod_ring_can_wait(ring))
		return ptmod_ring_populate(ring, refusal);
	return 0;
}

/*
 * Return: a reference to the task that the configuration names, whose CPU is put in @cpu. Its
 * process is noted too.
 */
static struct pid *trace_find_target(struct ptmod_trace *trace, unsigned int *cpu)
{
	struct task_struct *task;
	struct pid *pid = NULL;

	/* Keeps the task until its pids are held. */
	rcu_read_lock();
	task = trace->config.pid ? pid_task(find_vpid(trace->config.pid), PIDTYPE_PID) : current;
	if (task) {
		pid = get_task_pid(task, PIDTYPE_PID);
		trace->pid = get_task_pid(task, PIDTYPE_TGID);
		*cpu = task_cpu(task);
	}
	rcu_read_unlock();
	return pid;
}

static int trace_follow_target(struct ptmod_trace *trace, struct ptmod_refusal *refusal)
{
	unsigned int cpu = 0;
	struct pid *pid;
	int err = 0;

	if (!ptmod_follows_tasks(trace) && !trace->config.pid)
		return 0;
	pid = trace_find_target(trace, &cpu);
	if (!pid)
		err = -ESRCH;
	else if (ptmod_follows_tasks(trace))
		err = ptmod_scope_attach(trace, pid);
	put_pid(pid);
	if (err == -EPERM)
		return ptmod_refuse(refusal, err, PTMOD_REASON_MAY_NOT_HOLD, -1, 0);
	if (err == -EBUSY)
		return ptmod_refuse(refusal, err, PTMOD_REASON_BUSY_TASK, -1, 0);
	if (err == -ESRCH)
		return ptmod_refuse(refusal, err, PTMOD_REASON_NO_TASK, -1, 0);
	/* The ring that is likely to be needed first. A lack of memory is then a refusal. */
	if (!err && trace->rings[cpu] && cpu_online(cpu))
		err = ptmod_ring_populate(trace->rings[cpu], refusal);
	return err;
}

/* Rings on demand are not reserved, but a trace that could never have them all is refused. */
static bool trace_could_fit(const struct ptmod_trace *trace)
{
	unsigned int cpu, online = 0;

	for_each_cpu_and(cpu, trace->cpus, cpu_online_mask)
		online++;
	return ptmod_pages_would_fit(online * ptmod_ring_footprint(&trace->config));
}

static int trace_set_up(struct ptmod_trace *trace, struct ptmod_refusal *refusal)
{
	unsigned int cpu;
	int err = ptmod_cpus_check_free(trace, refusal);

	if (err)
		return err;
	if (!trace_could_fit(trace))
		return ptmod_refuse(refusal, -ENOMEM, PTMOD_REASON_MEMORY_LIMIT, -1, 0);
	for_each_cpu(cpu, trace->cpus) {
		err = trace_add_ring(trace, cpu, refusal);
		if (err)
			return err;
	}
	ptmod_freeze_init(trace);
	/* The probes come first: a ring or the table must never miss a switch or an exit. */
	err = ptmod_probes_attach(trace);
	if (!err)
		err = ptmod_kvm_attach(trace);
	/* The tasks come last: a switch to one takes the CPU for its ring. */
	if (!err)
		err = ptmod_cpus_claim(trace, refusal);
	return err ?: trace_follow_target(trace, refusal);
}

static struct ptmod_trace *trace_create(struct ptmod_config *config, const struct cpumask *cpus,
					bool background)
{
	struct ptmod_trace *trace;
	int err = ptmod_config_check(config, cpus);

	if (err)
		return ERR_PTR(err);
	trace = ptmod_trace_alloc(config, cpus);
	if (!trace)
		return ERR_PTR(-ENOMEM);
	trace->background = background;
	ptmod_trace_init_flush(trace);
	err = trace_set_up(trace, &config->refusal);
	if (err) {
		ptmod_trace_close(trace);
		return ERR_PTR(err);
	}
	return trace;
}

/**
 * ptmod_trace_create() - set up a trace, and claim its CPUs
 * @config: the request; it gets its defaults, or the refusal
 * @cpus: where to trace
 *
 * Return: a stopped trace, for ptmod_trace_close(), or an ERR_PTR().
 */
struct ptmod_trace *ptmod_trace_create(struct ptmod_config *config, const struct cpumask *cpus)
{
	return trace_create(config, cpus, false);
}

/* Likewise for the black box, of which there is one. It has each CPU that no other trace wants. */
struct ptmod_trace *ptmod_trace_create_background(struct ptmod_config *config)
{
	return trace_create(config, cpu_present_mask, true);
}

static void trace_detach(struct ptmod_trace *trace)
{
	unsigned long grace_period = get_state_synchronize_rcu();

	ptmod_kvm_detach(trace);
	ptmod_probes_detach(trace);
	tracepoint_synchronize_unregister();
	/* Wait too for all others who saw the trace open with interrupts off. */
	cond_synchronize_rcu(grace_period);

	ptmod_freeze_sync(trace);
	ptmod_cpus_release(trace);
}

/**
 * ptmod_trace_close() - give back the hardware and the creator's reference
 * @trace: set up wholly or in part
 *
 * The order matters: first stop, then remove all that can fire or reach a ring, and only then drop
 * the rings. Open ring files keep theirs.
 */
void ptmod_trace_close(struct ptmod_trace *trace)
{
	unsigned int cpu;

	ptmod_trace_stop(trace);
	/* Pairs with the barrier in ring_has_ended(): whoever sees this sees the final heads. */
	smp_store_release(&trace->closed, true);
	ptmod_triggers_release(trace);
	ptmod_filter_release(trace);
	if (trace->probes)
		trace_detach(trace);
	ptmod_tasks_release(trace);
	ptmod_kvm_free(trace);
	ptmod_trace_wake_all(trace);
	for_each_cpu(cpu, trace->cpus) {
		if (trace->rings[cpu])
			ptmod_ring_put(trace->rings[cpu]);
	}
	ptmod_trace_put(trace);
}
