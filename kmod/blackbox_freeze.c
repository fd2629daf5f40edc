// SPDX-License-Identifier: GPL-2.0
/*
 * Stops the black box on every CPU at an oops or a panic, and says in memory where its rings are.
 *
 * That happens in any context and in a kernel that is broken, so it takes no lock, and no wait is
 * without an end. The other CPUs are stopped by NMI, as they may spin with interrupts off. Whoever
 * moves the state to FREEZING describes them. Interrupts are off, which makes it an RCU reader.
 */
#include <linux/delay.h>
#include <linux/sched/clock.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>
#include <asm/apic.h>
#include <asm/nmi.h>

#include "blackbox_changes.h"
#include "blackbox_freeze.h"
#include "freeze.h"
#include "ring.h"
#include "span.h"
#include "trace.h"

/* This much later, at worst, does kdump begin. */
#define FREEZE_TIMEOUT_US (2 * USEC_PER_SEC)
#define FREEZE_POLL_US 10

struct ptmod_blackbox ptmod_blackbox __aligned(PAGE_SIZE);

static struct ptmod_trace __rcu *published;
static struct ptmod_blackbox_cpu *cpus;
static struct cpumask awaited; /* those that have not yet taken their NMI */
static struct task_struct *culprit; /* only for comparing */

static void note_this_cpu(void)
{
	struct ptmod_blackbox_cpu *cpu = &cpus[smp_processor_id()];

	cpu->tsc = rdtsc_ordered();
	cpu->pid = current->tgid;
	cpu->tid = current->pid;
	memcpy(cpu->name, current->comm, sizeof(cpu->name));
}

static void note_ip(unsigned int number, unsigned long ip)
{
	cpus[number].ip = ip;
	cpus[number].has_ip = true;
}

/*
 * Each CPU stops its own ring. If all were frozen at once, one could end its trace at a context
 * switch, ahead of its NMI. But that is the only way for a CPU that is inside span.c.
 */
static void stop_this_ring(struct ptmod_trace *trace)
{
	struct ptmod_ring *ring = trace->rings[smp_processor_id()];

	if (ring && READ_ONCE(ring->busy)) {
		ptmod_freeze(trace, PTMOD_TRIGGER_SNAPSHOT, 0, 0);
		ptmod_span_interrupt(ring);
	} else if (ring) {
		ptmod_span_block(ring, PTMOD_CAUSE_FREEZE);
	}
	note_this_cpu();
}

static int answer_nmi(unsigned int type, struct pt_regs *regs)
{
	struct ptmod_trace *trace = rcu_dereference_raw(published);

	if (!cpumask_test_cpu(smp_processor_id(), &awaited))
		return NMI_DONE;
	if (trace)
		stop_this_ring(trace);
	note_ip(smp_processor_id(), regs->ip);
	/* Pairs with the barrier in describe_cpu(). */
	smp_mb__before_atomic();
	cpumask_clear_cpu(smp_processor_id(), &awaited);
	return NMI_HANDLED;
}

static void note_time(void)
{
	ptmod_blackbox.tsc = rdtsc_ordered();
	ptmod_blackbox.log_ns = local_clock();
	ptmod_blackbox.wall_ns = ktime_get_real_fast_ns();
}

static void describe_cpu(const struct ptmod_ring *ring, bool stopped)
{
	struct ptmod_blackbox_cpu *cpu = &cpus[ring->cpu];

	if (!ptmod_ring_has_memory(ring))
		return;
	/* The heads are final only once the CPU has been seen to stop. */
	smp_rmb();
	cpu->data = (unsigned long)ring->topa.data.address;
	cpu->records = (unsigned long)ring->records;
	cpu->data_head = READ_ONCE(ring->topa.head);
	cpu->record_head = READ_ONCE(ring->record_head);
	cpu->state = stopped ? PTMOD_BLACKBOX_CPU_STOPPED : PTMOD_BLACKBOX_CPU_STUCK;
}

/* Return: false once all the time for a freeze is used up. */
static bool wait_a_little(unsigned int *waited)
{
	if (*waited >= FREEZE_TIMEOUT_US)
		return false;
	udelay(FREEZE_POLL_US);
	*waited += FREEZE_POLL_US;
	return true;
}

static void send_nmis(struct ptmod_trace *trace)
{
	static struct cpumask others;

	cpumask_and(&others, trace->cpus, cpu_online_mask);
	cpumask_clear_cpu(smp_processor_id(), &others);
	cpumask_copy(&awaited, &others);
	/* The NMIs must find their bits. */
	mb();
	if (!cpumask_empty(&others))
		apic->send_IPI_mask(&others, NMI_VECTOR);
}

/* An NMI that found its CPU in span.c has left the rest to that. */
static bool has_stopped(const struct ptmod_ring *ring)
{
	return !cpumask_test_cpu(ring->cpu, &awaited) && !READ_ONCE(ring->open) &&
	       !READ_ONCE(ring->busy);
}

static void describe_stopped(struct ptmod_trace *trace, unsigned int *waited)
{
	unsigned int cpu;

	for_each_cpu(cpu, trace->cpus) {
		bool stopped;

		do
			stopped = has_stopped(trace->rings[cpu]);
		while (!stopped && cpu != smp_processor_id() && wait_a_little(waited));
		describe_cpu(trace->rings[cpu], stopped);
	}
}

static bool claim_freeze(void)
{
	u32 state = READ_ONCE(ptmod_blackbox.state);

	while (state == PTMOD_BLACKBOX_RUNNING || state == PTMOD_BLACKBOX_PAUSED) {
		if (try_cmpxchg(&ptmod_blackbox.state, &state, PTMOD_BLACKBOX_FREEZING))
			return true;
	}
	return false;
}

/* If this CPU went on to kdump, it would halt the one that is describing the rings. */
static void await_freeze(void)
{
	unsigned int waited = 0;

	while (READ_ONCE(ptmod_blackbox.state) == PTMOD_BLACKBOX_FREEZING &&
	       READ_ONCE(culprit) != current && wait_a_little(&waited))
		cpu_relax();
}

/**
 * ptmod_blackbox_freeze() - stop the black box for good, unless it is off or that is done
 * @state: PTMOD_BLACKBOX_OOPS or PTMOD_BLACKBOX_PANIC
 *
 * Interrupts are off.
 */
void ptmod_blackbox_freeze(enum ptmod_blackbox_state state)
{
	struct ptmod_trace *trace = rcu_dereference_raw(published);
	unsigned int waited = 0;

	if (!trace)
		return;
	if (!claim_freeze()) {
		await_freeze();
		return;
	}
	WRITE_ONCE(culprit, current);
	stop_this_ring(trace);
	ptmod_blackbox.cpu = smp_processor_id();
	send_nmis(trace);
	while (!cpumask_empty(&awaited) && wait_a_little(&waited))
		cpu_relax();
	/* A CPU that comes online or is given back must neither trace nor add the record of a gap. */
	ptmod_freeze(trace, PTMOD_TRIGGER_SNAPSHOT, 0, 0);
	WRITE_ONCE(trace->started, false);
	describe_stopped(trace, &waited);
	note_time();
	ptmod_changes_check();
	/* A reader of /proc/kcore looks at the state first. */
	smp_store_release(&ptmod_blackbox.state, state);
}

/* If it was the caller that froze the black box, @ip is where. Interrupts are off. */
void ptmod_blackbox_blame(unsigned long ip)
{
	if (rcu_access_pointer(published) && READ_ONCE(culprit) == current &&
	    !cpus[ptmod_blackbox.cpu].has_ip)
		note_ip(ptmod_blackbox.cpu, ip);
}

/* The caller has stopped @trace. An oops may have come first, or come at any time. */
void ptmod_blackbox_describe_pause(struct ptmod_trace *trace)
{
	unsigned int cpu;

	ptmod_changes_check();
	if (READ_ONCE(ptmod_blackbox.state) != PTMOD_BLACKBOX_RUNNING)
		return;
	for_each_cpu(cpu, trace->cpus)
		describe_cpu(trace->rings[cpu], true);
	preempt_disable();
	note_time();
	preempt_enable();
	cmpxchg(&ptmod_blackbox.state, PTMOD_BLACKBOX_RUNNING, PTMOD_BLACKBOX_PAUSED);
}

/*
 * A suspend may have reset the TSC, so what is older cannot be put in order with what follows.
 * Only this CPU runs, and it does not trace yet.
 */
void ptmod_blackbox_forget(void)
{
	struct ptmod_trace *trace = rcu_dereference_raw(published);
	unsigned int cpu;

	if (!trace || ptmod_blackbox.state > PTMOD_BLACKBOX_PAUSED)
		return;
	for_each_cpu(cpu, trace->cpus)
		cpus[cpu].first_record = trace->rings[cpu]->record_head;
	ptmod_changes_forget();
}

/* From now on, an oops or a panic freezes @trace. Process context, as is the next. */
int ptmod_blackbox_publish(struct ptmod_trace *trace)
{
	int err;

	cpus = vzalloc(array_size(nr_cpu_ids, sizeof(*cpus)));
	if (!cpus)
		return -ENOMEM;
	cpumask_clear(&awaited);
	culprit = NULL;
	err = register_nmi_handler(NMI_LOCAL, answer_nmi, 0, "ptmod-blackbox");
	if (err) {
		vfree(cpus);
		return err;
	}
	ptmod_blackbox.cpus = (unsigned long)cpus;
	ptmod_blackbox.nr_cpus = nr_cpu_ids;
	ptmod_blackbox.nr_records = trace->config.nr_records;
	ptmod_blackbox.ring_size = trace->config.ring_size;
	ptmod_blackbox.options = trace->config.options;
	ptmod_blackbox.mtc_period = trace->config.mtc_period;
	ptmod_blackbox.state = PTMOD_BLACKBOX_RUNNING;
	rcu_assign_pointer(published, trace);
	return 0;
}

void ptmod_blackbox_withdraw(void)
{
	RCU_INIT_POINTER(published, NULL);
	synchronize_rcu();
	WRITE_ONCE(ptmod_blackbox.state, PTMOD_BLACKBOX_OFF);
	unregister_nmi_handler(NMI_LOCAL, "ptmod-blackbox");
	vfree(cpus);
}
