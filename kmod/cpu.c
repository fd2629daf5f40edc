// SPDX-License-Identifier: GPL-2.0
/*
 * Who uses each CPU's trace unit: claiming it, sharing it with perf, and CPU hotplug.
 *
 * A CPU's owners are any number of traces of tasks, or one trace of CPUs. It keeps them while it is
 * offline. The first ring to be attached takes the hardware and the last gives it back, with the
 * MSRs as they were found. The black box owns a CPU only while no other trace does.
 *
 * Owners change in process context, under the hotplug lock and then owners_lock. The hardware
 * changes hands on the CPU itself, with interrupts off.
 */
#include <linux/cpu.h>
#include <linux/cpuhotplug.h>
#include <linux/fs.h>
#include <linux/perf_event.h>

#include "caps.h"
#include "compat.h"
#include "cpu.h"
#include "msr.h"
#include "pages.h"
#include "pmi.h"
#include "refusal.h"
#include "ring.h"
#include "span.h"
#include "sysfs.h"
#include "trace.h"

#define PERF_PMUS "/sys/bus/event_source/devices"

struct ptmod_cpu {
	struct ptmod_caps caps; /* as last seen; zero if never */
	struct list_head rings; /* of its owners; the RCU calls keep it whole for a suspend */
	struct ptmod_ring *lender; /* the black box's, while the CPU has other owners */
	unsigned int nr_attached;
	struct perf_event *guard; /* while any is attached */
	bool held; /* the hardware is the driver's; only the CPU itself writes this */
	struct ptmod_msrs msrs; /* as found, while it is */
};

static DEFINE_PER_CPU(struct ptmod_cpu, cpus);

static DEFINE_MUTEX(owners_lock); /* for cpus and the next two */
static bool shutting_down;
static bool kvm_has_hardware;
static const struct ptmod_cpu_ops *cpu_ops __ro_after_init;
static int hotplug_state;
static int perf_pt_type = -1;

/* Holds the owners and the online CPUs still. The hotplug callbacks nest in the same order. */
void ptmod_cpus_lock(void)
{
	cpus_read_lock();
	mutex_lock(&owners_lock);
}

void ptmod_cpus_unlock(void)
{
	mutex_unlock(&owners_lock);
	cpus_read_unlock();
}

/* The kernel offers no way to find a PMU by name. */
static int __init guard_find_pmu(void)
{
	int err = ptmod_sysfs_read_int(PERF_PMUS "/intel_pt/type", &perf_pt_type);
	struct file *folder;

	if (err != -ENOENT)
		return err;
	folder = filp_open(PERF_PMUS, O_RDONLY | O_DIRECTORY, 0);
	if (IS_ERR(folder)) {
		pr_err("cannot tell whether perf uses the hardware: mount /sys first\n");
		return PTR_ERR(folder);
	}
	return filp_close(folder, NULL);
}

/* An intel_pt event that is never enabled keeps perf out, by perf's own rules of exclusion. */
static int guard_take(struct ptmod_cpu *cpu, struct ptmod_refusal *refusal)
{
	struct perf_event_attr attr = {
		.type = perf_pt_type,
		.size = sizeof(attr),
		.disabled = 1,
		.exclude_kernel = 1,
	};
	struct perf_event *event;

	if (perf_pt_type < 0 || cpu->guard)
		return 0;
	event = perf_event_create_kernel_counter(&attr, cpu->caps.cpu, NULL, NULL, NULL);
	if (event == ERR_PTR(-EBUSY))
		return ptmod_refuse(refusal, -EBUSY, PTMOD_REASON_BUSY_PERF, cpu->caps.cpu, 0);
	if (IS_ERR(event))
		return PTR_ERR(event);
	cpu->guard = event;
	return 0;
}

static void guard_drop(struct ptmod_cpu *cpu)
{
	if (cpu->guard)
		perf_event_release_kernel(cpu->guard);
	cpu->guard = NULL;
}

struct attach_call {
	struct ptmod_ring *ring;
	bool new;
	enum ptmod_reason refused;
};

struct detach_call {
	struct ptmod_ring *ring;
	enum ptmod_cause cause;
};

static void cpu_hold(struct ptmod_cpu *cpu)
{
	cpu->held = true;
	ptmod_pmi_take();
}

/* Every ring is blocked. */
static void cpu_give_back(struct ptmod_cpu *cpu)
{
	if (!cpu->held)
		return;
	cpu->held = false;
	ptmod_pmi_leave();
	ptmod_msrs_restore(&cpu->msrs);
}

/* TraceEn that is set already belongs to an agent outside perf, such as a debugger. */
static void cpu_attach_here(void *data)
{
	struct ptmod_cpu *cpu = this_cpu_ptr(&cpus);
	struct attach_call *call = data;
	struct ptmod_ring *ring = call->ring;

	ring->max_ranges = cpu->caps.nr_ranges;
	if (ptmod_switches_wait_for_mtc(&ring->trace->config))
		ring->switch_ticks =
			ptmod_caps_mtc_ticks(&cpu->caps, ring->trace->config.mtc_period);
	ring->vmx_stops_trace = cpu->caps.flags & PTMOD_CPU_NO_TRACE_IN_VMX;
	if (!cpu->held && ptmod_rdmsr(MSR_IA32_RTIT_CTL) & RTIT_CTL_TRACEEN)
		call->refused = PTMOD_REASON_BUSY_OTHER;
	else if (call->new && ring->vmx_stops_trace && ptmod_vmx_is_on())
		call->refused = PTMOD_REASON_VMX;
	if (call->refused)
		return;
	if (!cpu->held) {
		ptmod_msrs_save(&cpu->msrs, &cpu->caps);
		cpu_hold(cpu);
	}
	ptmod_span_unblock(ring);
}

static void cpu_detach_here(void *data)
{
	struct ptmod_cpu *cpu = this_cpu_ptr(&cpus);
	struct detach_call *call = data;

	ptmod_span_block(call->ring, call->cause);
	if (!cpu->nr_attached)
		cpu_give_back(cpu);
}

/* Stop this CPU and put its MSRs back as they were found. Interrupts are off. */
void ptmod_cpu_suspend(enum ptmod_cause cause)
{
	struct ptmod_cpu *cpu = this_cpu_ptr(&cpus);
	struct ptmod_ring *ring;

	list_for_each_entry_lockless(ring, &cpu->rings, node) {
		if (!ring->blocked)
			ptmod_span_block(ring, cause);
	}
	cpu_give_back(cpu);
}

/* Takes no lock: syscore callbacks run on the one CPU that is left, with interrupts off. */
void ptmod_cpu_resume(void)
{
	struct ptmod_cpu *cpu = this_cpu_ptr(&cpus);
	struct ptmod_ring *ring;

	list_for_each_entry_lockless(ring, &cpu->rings, node) {
		if (ring->blocked != PTMOD_CAUSE_SUSPEND)
			continue;
		if (!cpu->held)
			cpu_hold(cpu);
		ptmod_span_unblock(ring);
	}
}

/*
 * A CPU can stop without an interrupt: at a TraceStop, or when a PMI is lost. A flight recorder
 * looks for that on the CPU's own tick, which costs no IPI and does not wake an idle CPU.
 */
static void cpu_check_for_stall(struct timer_list *timer)
{
	struct ptmod_ring *ring = container_of(timer, struct ptmod_ring, stall_timer);
	unsigned long flags;

	local_irq_save(flags);
	if (ring->selected && (ring->open || ring->in_gap) && !READ_ONCE(ring->trace->closed))
		ptmod_span_update(ring, PTMOD_CAUSE_REQUEST);
	local_irq_restore(flags);
	mod_timer(timer, jiffies + msecs_to_jiffies(ring->trace->config.flush_ms));
}

static void cpu_detach(struct ptmod_cpu *cpu, struct ptmod_ring *ring, enum ptmod_cause cause)
{
	struct detach_call call = { ring, cause };

	cpu_ops->detach(ring);
	timer_delete_sync(&ring->stall_timer);
	cpu->nr_attached -= ring->attached;
	ring->attached = false;
	smp_call_function_single(ring->cpu, cpu_detach_here, &call, true);
	if (!cpu->nr_attached)
		guard_drop(cpu);
}

static int cpu_allow(struct ptmod_cpu *cpu, struct ptmod_ring *ring, struct ptmod_refusal *refusal)
{
	/* A table of many regions is an operational error on a single-entry CPU. */
	if (shutting_down || (!ring->topa.single && !(cpu->caps.flags & PTMOD_CPU_MULTI_TOPA)))
		return ptmod_refuse(refusal, -ENODEV, PTMOD_REASON_NO_CPU, ring->cpu, 0);
	if (kvm_has_hardware)
		return ptmod_refuse(refusal, -EBUSY, PTMOD_REASON_KVM_PT_MODE, -1, 0);
	return ptmod_caps_allow(&cpu->caps, &ring->trace->config, refusal);
}

/*
 * Let a ring use an online CPU's hardware. A @new trace is refused while VMX keeps it from tracing;
 * one that is under way has gaps until VMX goes off.
 */
static int cpu_attach(struct ptmod_cpu *cpu, struct ptmod_ring *ring, bool new,
		      struct ptmod_refusal *refusal)
{
	struct attach_call call = { ring, new };
	int err = cpu_allow(cpu, ring, refusal);

	if (!err && !ptmod_ring_can_wait(ring))
		err = ptmod_ring_populate(ring, refusal);
	if (!err)
		err = guard_take(cpu, refusal);
	if (!err)
		err = cpu_ops->attach(ring);
	if (!err)
		err = smp_call_function_single(ring->cpu, cpu_attach_here, &call, true);
	if (!err && call.refused)
		err = ptmod_refuse(refusal, -EBUSY, call.refused, ring->cpu, 0);
	if (err) {
		cpu_detach(cpu, ring, kvm_has_hardware ? PTMOD_CAUSE_VMX : PTMOD_CAUSE_UNAVAILABLE);
		return err;
	}
	ring->attached = true;
	cpu->nr_attached++;
	if (ptmod_ring_overwrites(ring)) {
		ring->stall_timer.expires =
			jiffies + msecs_to_jiffies(ring->trace->config.flush_ms);
		add_timer_on(&ring->stall_timer, ring->cpu);
	}
	return 0;
}

/* A ring for which this fails reports gaps. */
static void cpu_attach_all(struct ptmod_cpu *cpu)
{
	struct ptmod_refusal unused;
	struct ptmod_ring *ring;

	list_for_each_entry(ring, &cpu->rings, node) {
		if (!ring->attached)
			cpu_attach(cpu, ring, false, &unused);
	}
}

static void cpu_detach_all(struct ptmod_cpu *cpu, enum ptmod_cause cause)
{
	struct ptmod_ring *ring;

	list_for_each_entry(ring, &cpu->rings, node)
		cpu_detach(cpu, ring, cause);
}

static int cpus_check_free(const struct ptmod_trace *trace, struct ptmod_refusal *refusal)
{
	unsigned int number;

	for_each_cpu(number, trace->cpus) {
		const struct ptmod_ring *other = list_first_entry_or_null(
			&per_cpu_ptr(&cpus, number)->rings, struct ptmod_ring, node);

		if (!other || other->trace->background || trace->background)
			continue;
		if (!(ptmod_follows_tasks(trace) && ptmod_follows_tasks(other->trace)))
			return ptmod_refuse(refusal, -EBUSY, PTMOD_REASON_BUSY_PTMOD, number, 0);
	}
	return 0;
}

/* Return: 0 if no other trace is in the way just now. It spares a doomed trace its allocations. */
int ptmod_cpus_check_free(const struct ptmod_trace *trace, struct ptmod_refusal *refusal)
{
	int err;

	mutex_lock(&owners_lock);
	err = cpus_check_free(trace, refusal);
	mutex_unlock(&owners_lock);
	return err;
}

static int cpu_add_owner(struct ptmod_cpu *cpu, struct ptmod_ring *ring, bool new,
			 struct ptmod_refusal *refusal)
{
	list_add_tail_rcu(&ring->node, &cpu->rings);
	if (!ptmod_follows_tasks(ring->trace)) {
		/* The CPU has no other ring, so it only reads this: a whole ring. */
		smp_store_release(per_cpu_ptr(&ptmod_cpu_ring, ring->cpu), ring);
	}
	return cpu_online(ring->cpu) ? cpu_attach(cpu, ring, new, refusal) : 0;
}

static void cpu_forget_ring(void *data)
{
	struct ptmod_ring *ring = data;

	if (per_cpu(ptmod_cpu_ring, ring->cpu) == ring)
		per_cpu(ptmod_cpu_ring, ring->cpu) = NULL;
}

static void cpu_remove_owner(struct ptmod_cpu *cpu, struct ptmod_ring *ring, enum ptmod_cause cause)
{
	cpu_detach(cpu, ring, cause);
	if (smp_call_function_single(ring->cpu, cpu_forget_ring, ring, true))
		cpu_forget_ring(ring);
	list_del_rcu(&ring->node);
}

/* Another trace comes. If the black box has the CPU, it steps aside. */
static void cpu_borrow(struct ptmod_cpu *cpu)
{
	struct ptmod_ring *owner = list_first_entry_or_null(&cpu->rings, struct ptmod_ring, node);

	if (!owner || !owner->trace->background)
		return;
	cpu_remove_owner(cpu, owner, PTMOD_CAUSE_LENT);
	cpu->lender = owner;
}

/* If the black box cannot have the hardware back, it reports gaps. */
static void cpu_return_to_lender(struct ptmod_cpu *cpu)
{
	struct ptmod_refusal unused;

	if (!cpu->lender || !list_empty(&cpu->rings))
		return;
	cpu_add_owner(cpu, cpu->lender, false, &unused);
	cpu->lender = NULL;
}

/**
 * ptmod_cpus_claim() - make a trace an owner of its CPUs
 * @trace: with a ring for each of them
 * @refusal: set to the CPU that cannot be had, and why
 *
 * An offline CPU is owned too, and is attached when it comes online. After a failure too, the
 * caller calls ptmod_cpus_release().
 *
 * Return: 0 or a negative errno.
 */
int ptmod_cpus_claim(struct ptmod_trace *trace, struct ptmod_refusal *refusal)
{
	unsigned int number;
	int err;

	ptmod_cpus_lock();
	err = cpus_check_free(trace, refusal);
	for_each_cpu(number, trace->cpus) {
		struct ptmod_cpu *cpu = per_cpu_ptr(&cpus, number);
		struct ptmod_ring *ring = trace->rings[number];

		if (err)
			break;
		timer_setup(&ring->stall_timer, cpu_check_for_stall,
			    TIMER_PINNED | TIMER_DEFERRABLE);
		cpu_borrow(cpu);
		if (trace->background && !list_empty(&cpu->rings))
			cpu->lender = ring;
		else
			err = cpu_add_owner(cpu, ring, true, refusal);
	}
	ptmod_cpus_unlock();
	return err;
}

/* The trace has been closed for a grace period, so no context switch picks its rings any more. */
void ptmod_cpus_release(struct ptmod_trace *trace)
{
	unsigned int number;

	ptmod_cpus_lock();
	for_each_cpu(number, trace->cpus) {
		struct ptmod_cpu *cpu = per_cpu_ptr(&cpus, number);
		struct ptmod_ring *ring = trace->rings[number];

		if (cpu->lender == ring)
			cpu->lender = NULL;
		else if (!list_empty(&ring->node))
			cpu_remove_owner(cpu, ring, PTMOD_CAUSE_REQUEST);
		cpu_return_to_lender(cpu);
	}
	ptmod_cpus_unlock();
}

/* INIT leaves TraceEn set, so a trace left running would write into the next kernel. */
void ptmod_cpus_shut_down(void)
{
	unsigned int number;

	ptmod_cpus_lock();
	shutting_down = true;
	for_each_online_cpu(number)
		cpu_detach_all(per_cpu_ptr(&cpus, number), PTMOD_CAUSE_SHUTDOWN);
	ptmod_cpus_unlock();
}

/* Leave the hardware to KVM's guests, or take it back. Traces have gaps meanwhile. */
void ptmod_cpus_yield_to_kvm(bool yield)
{
	unsigned int number;

	ptmod_cpus_lock();
	if (yield != kvm_has_hardware) {
		kvm_has_hardware = yield;
		for_each_online_cpu(number) {
			if (yield)
				cpu_detach_all(per_cpu_ptr(&cpus, number), PTMOD_CAUSE_VMX);
			else
				cpu_attach_all(per_cpu_ptr(&cpus, number));
		}
	}
	ptmod_cpus_unlock();
}

static void cpu_read_live_flags(void *flags)
{
	*(u32 *)flags |= PTMOD_CPU_ONLINE | (ptmod_vmx_is_on() ? PTMOD_CPU_VMX_ON : 0);
}

/* The flags that can change are asked of the CPU itself, and stay clear if it is offline. */
void ptmod_cpu_get_caps(unsigned int number, struct ptmod_caps *caps)
{
	struct ptmod_cpu *cpu = per_cpu_ptr(&cpus, number);
	const struct ptmod_ring *owner;

	ptmod_cpus_lock();
	*caps = cpu->caps;
	owner = list_first_entry_or_null(&cpu->rings, struct ptmod_ring, node);
	if (owner && !owner->trace->background)
		caps->flags |= PTMOD_CPU_BUSY;
	smp_call_function_single(number, cpu_read_live_flags, &caps->flags, true);
	ptmod_cpus_unlock();

	caps->cpu = number;
	caps->abi_version = PTMOD_ABI_VERSION;
	caps->nr_cpus = nr_cpu_ids;
	caps->tsc_khz = tsc_khz;
	ptmod_pages_usage(caps);
}

/* Both callbacks run on the CPU itself, while it takes no user tasks. */
static int cpu_came_online(unsigned int number)
{
	struct ptmod_cpu *cpu = per_cpu_ptr(&cpus, number);

	mutex_lock(&owners_lock);
	ptmod_caps_read(&cpu->caps);
	cpu_attach_all(cpu);
	mutex_unlock(&owners_lock);
	return 0;
}

static int cpu_going_offline(unsigned int number)
{
	struct ptmod_cpu *cpu = per_cpu_ptr(&cpus, number);

	mutex_lock(&owners_lock);
	cpu_detach_all(cpu, PTMOD_CAUSE_HOTPLUG);
	mutex_unlock(&owners_lock);
	return 0;
}

int __init ptmod_cpus_init(const struct ptmod_cpu_ops *ops)
{
	int err = guard_find_pmu();
	unsigned int number;

	if (err)
		return err;
	for_each_possible_cpu(number)
		INIT_LIST_HEAD(&per_cpu_ptr(&cpus, number)->rings);
	cpu_ops = ops;
	hotplug_state = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "ptmod:online", cpu_came_online,
					  cpu_going_offline);
	return min(hotplug_state, 0);
}

void ptmod_cpus_exit(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
}
