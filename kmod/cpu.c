// SPDX-License-Identifier: GPL-2.0
/*
 * Who owns each CPU's trace unit: claiming it, sharing it with perf, and CPU hotplug.
 *
 * A CPU has one owner at most, and keeps it while it is offline. The owner has the hardware only
 * while ptmod_cpu_ring is set. The MSRs are left as they were found.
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
#include "trace.h"

#define PERF_PMUS "/sys/bus/event_source/devices"

struct ptmod_cpu {
	struct ptmod_caps caps; /* as last seen; zero if never */
	struct ptmod_ring *owner;
	struct perf_event *guard;
	struct ptmod_msrs msrs; /* as found, while the owner has the hardware */
};

static DEFINE_PER_CPU(struct ptmod_cpu, cpus);

/* The owner, while it has the hardware. Only the CPU itself writes this. */
DEFINE_PER_CPU(struct ptmod_ring *, ptmod_cpu_ring);

static DEFINE_MUTEX(owners_lock); /* for cpus and shutting_down */
static bool shutting_down;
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
	struct file *file = filp_open(PERF_PMUS "/intel_pt/type", O_RDONLY, 0);
	char text[16] = {};
	loff_t position = 0;
	ssize_t length;

	if (IS_ERR(file)) {
		file = filp_open(PERF_PMUS, O_RDONLY | O_DIRECTORY, 0);
		if (IS_ERR(file)) {
			pr_err("cannot tell whether perf uses the hardware: mount /sys first\n");
			return PTR_ERR(file);
		}
		return filp_close(file, NULL);
	}
	length = kernel_read(file, text, sizeof(text) - 1, &position);
	filp_close(file, NULL);
	return length < 0 ? length : kstrtoint(text, 10, &perf_pt_type);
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

	if (perf_pt_type < 0)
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

static void cpu_hand_over(struct ptmod_cpu *cpu)
{
	struct ptmod_ring *ring = cpu->owner;

	ring->max_ranges = cpu->caps.nr_ranges;
	ring->vmx_stops_trace = cpu->caps.flags & PTMOD_CPU_NO_TRACE_IN_VMX;
	/* Before TraceEn can be set: the NMI handlers find the ring through it. */
	__this_cpu_write(ptmod_cpu_ring, ring);
	ptmod_pmi_acknowledge();
	ptmod_span_unblock(ring);
}

/* TraceEn that is set already belongs to an agent outside perf, such as a debugger. */
static void cpu_take_hardware(void *reason)
{
	struct ptmod_cpu *cpu = this_cpu_ptr(&cpus);

	if (ptmod_rdmsr(MSR_IA32_RTIT_CTL) & RTIT_CTL_TRACEEN) {
		*(u32 *)reason = PTMOD_REASON_BUSY_OTHER;
	} else if (cpu->caps.flags & PTMOD_CPU_NO_TRACE_IN_VMX && ptmod_vmx_is_on()) {
		*(u32 *)reason = PTMOD_REASON_VMX;
	} else {
		ptmod_msrs_save(&cpu->msrs, &cpu->caps);
		cpu_hand_over(cpu);
	}
}

/* Stop this CPU and put its MSRs back as they were found. Interrupts are off. */
void ptmod_cpu_suspend(enum ptmod_cause cause)
{
	struct ptmod_cpu *cpu = this_cpu_ptr(&cpus);
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);

	if (!ring)
		return;
	ptmod_span_block(ring, cause);
	__this_cpu_write(ptmod_cpu_ring, NULL);
	ptmod_pmi_acknowledge();
	ptmod_msrs_restore(&cpu->msrs);
}

/* Takes no lock: syscore callbacks run on the one CPU that is left, with interrupts off. */
void ptmod_cpu_resume(void)
{
	struct ptmod_cpu *cpu = this_cpu_ptr(&cpus);

	if (cpu->owner && cpu->owner->blocked == PTMOD_CAUSE_SUSPEND)
		cpu_hand_over(cpu);
}

static void cpu_give_up_hardware(void *cause)
{
	struct ptmod_ring *ring = this_cpu_ptr(&cpus)->owner;

	if (__this_cpu_read(ptmod_cpu_ring))
		ptmod_cpu_suspend((unsigned long)cause);
	else if (ring)
		ptmod_span_block(ring, (unsigned long)cause);
}

static void cpu_detach(struct ptmod_cpu *cpu, enum ptmod_cause cause)
{
	cpu_ops->detach(cpu->owner);
	smp_call_function_single(cpu->owner->cpu, cpu_give_up_hardware,
				 (void *)(unsigned long)cause, true);
	guard_drop(cpu);
}

/* Give an online CPU's hardware to its owner. */
static int cpu_attach(struct ptmod_cpu *cpu, struct ptmod_refusal *refusal)
{
	struct ptmod_ring *ring = cpu->owner;
	u32 reason = PTMOD_REASON_NONE;
	int err;

	/* A table of many regions is an operational error on a single-entry CPU. */
	if (shutting_down || (!ring->topa.single && !(cpu->caps.flags & PTMOD_CPU_MULTI_TOPA)))
		return ptmod_refuse(refusal, -ENODEV, PTMOD_REASON_NO_CPU, ring->cpu, 0);
	err = ptmod_caps_allow(&cpu->caps, &ring->trace->config, refusal);
	if (!err)
		err = guard_take(cpu, refusal);
	if (!err)
		err = cpu_ops->attach(ring);
	if (!err)
		err = smp_call_function_single(ring->cpu, cpu_take_hardware, &reason, true);
	if (!err && reason)
		err = ptmod_refuse(refusal, -EBUSY, reason, ring->cpu, 0);
	if (err)
		cpu_detach(cpu, PTMOD_CAUSE_UNAVAILABLE);
	return err;
}

/**
 * ptmod_cpus_claim() - make a trace the owner of its CPUs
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
	int err = 0;

	ptmod_cpus_lock();
	for_each_cpu(number, trace->cpus) {
		struct ptmod_cpu *cpu = per_cpu_ptr(&cpus, number);

		if (cpu->owner) {
			err = ptmod_refuse(refusal, -EBUSY, PTMOD_REASON_BUSY_PTMOD, number, 0);
			break;
		}
		cpu->owner = trace->rings[number];
		err = cpu_online(number) ? cpu_attach(cpu, refusal) : 0;
		if (err)
			break;
	}
	ptmod_cpus_unlock();
	return err;
}

void ptmod_cpus_release(struct ptmod_trace *trace)
{
	unsigned int number;

	ptmod_cpus_lock();
	for_each_cpu(number, trace->cpus) {
		struct ptmod_cpu *cpu = per_cpu_ptr(&cpus, number);

		if (cpu->owner && cpu->owner->trace == trace) {
			cpu_detach(cpu, PTMOD_CAUSE_REQUEST);
			cpu->owner = NULL;
		}
	}
	ptmod_cpus_unlock();
}

/* INIT leaves TraceEn set, so a trace left running would write into the next kernel. */
void ptmod_cpus_shut_down(void)
{
	ptmod_cpus_lock();
	shutting_down = true;
	on_each_cpu(cpu_give_up_hardware, (void *)PTMOD_CAUSE_SHUTDOWN, true);
	ptmod_cpus_unlock();
}

/* Return: a reference to the ring of the trace that owns @cpu, or NULL. */
struct ptmod_ring *ptmod_cpu_get_ring(unsigned int cpu)
{
	struct ptmod_ring *ring;

	mutex_lock(&owners_lock);
	ring = per_cpu_ptr(&cpus, cpu)->owner;
	if (ring)
		kref_get(&ring->kref);
	mutex_unlock(&owners_lock);
	return ring;
}

static void cpu_read_live_flags(void *flags)
{
	*(u32 *)flags |= PTMOD_CPU_ONLINE | (ptmod_vmx_is_on() ? PTMOD_CPU_VMX_ON : 0);
}

/* The flags that can change are asked of the CPU itself, and stay clear if it is offline. */
void ptmod_cpu_get_caps(unsigned int number, struct ptmod_caps *caps)
{
	struct ptmod_cpu *cpu = per_cpu_ptr(&cpus, number);

	ptmod_cpus_lock();
	*caps = cpu->caps;
	if (cpu->owner)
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
	struct ptmod_refusal refusal;

	mutex_lock(&owners_lock);
	ptmod_caps_read(&cpu->caps);
	/* If this fails, the ring reports gaps. That is no reason to keep the CPU offline. */
	if (cpu->owner)
		cpu_attach(cpu, &refusal);
	mutex_unlock(&owners_lock);
	return 0;
}

static int cpu_going_offline(unsigned int number)
{
	struct ptmod_cpu *cpu = per_cpu_ptr(&cpus, number);

	mutex_lock(&owners_lock);
	if (cpu->owner)
		cpu_detach(cpu, PTMOD_CAUSE_HOTPLUG);
	mutex_unlock(&owners_lock);
	return 0;
}

int __init ptmod_cpus_init(const struct ptmod_cpu_ops *ops)
{
	int err = guard_find_pmu();

	if (err)
		return err;
	cpu_ops = ops;
	hotplug_state = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "ptmod:online", cpu_came_online,
					  cpu_going_offline);
	return min(hotplug_state, 0);
}

void ptmod_cpus_exit(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
}
