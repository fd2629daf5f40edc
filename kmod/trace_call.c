// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the CPUs of a trace act on a change of its state. Only a ring's own CPU may touch the
 * ring, so the others ask it by IPI.
 *
 * The calls to all CPUs wait until each has acted, and need interrupts on. The IPI orders the
 * caller's earlier stores before the work. Nothing here is for an NMI.
 */
#include <linux/smp.h>

#include "ring.h"
#include "span.h"
#include "trace.h"
#include "trace_call.h"

struct trace_call {
	struct ptmod_trace *trace;
	enum ptmod_cause cause;
	void (*function)(struct ptmod_ring *ring, enum ptmod_cause cause);
};

static void trace_call_here(void *data)
{
	struct trace_call *call = data;
	struct ptmod_ring *ring = ptmod_this_ring(call->trace);

	if (ring)
		call->function(ring, call->cause);
}

void ptmod_trace_update_here(struct ptmod_trace *trace, enum ptmod_cause cause)
{
	struct trace_call call = { trace, cause, ptmod_span_update };
	unsigned long flags;

	local_irq_save(flags);
	trace_call_here(&call);
	local_irq_restore(flags);
}

void ptmod_trace_update(struct ptmod_trace *trace, enum ptmod_cause cause)
{
	struct trace_call call = { trace, cause, ptmod_span_update };

	on_each_cpu_mask(trace->cpus, trace_call_here, &call, true);
}

void ptmod_trace_flush(struct ptmod_trace *trace, enum ptmod_cause cause)
{
	struct trace_call call = { trace, cause, ptmod_span_flush };

	on_each_cpu_mask(trace->cpus, trace_call_here, &call, true);
}

/* A running CPU may hold bytes back, or may have stopped without an interrupt. */
static bool trace_cpu_needs_flush(int cpu, void *data)
{
	struct trace_call *call = data;
	struct ptmod_ring *ring = call->trace->rings[cpu];

	/* Read from another CPU. A stale answer only puts the flush off by one period. */
	return READ_ONCE(ring->open) || READ_ONCE(ring->in_gap) || READ_ONCE(ring->low) ||
	       READ_ONCE(ring->record_head) != READ_ONCE(ring->record_woken);
}

/*
 * Flush every config.flush_ms from now on, until flush_work is cancelled. A flight recorder has
 * nobody to publish to, and must not disturb its CPUs: each looks after itself, by a timer.
 */
void ptmod_trace_schedule_flush(struct ptmod_trace *trace)
{
	if (trace->config.mode == PTMOD_MODE_FLIGHT)
		return;
	queue_delayed_work(ptmod_workqueue, &trace->flush_work,
			   msecs_to_jiffies(trace->config.flush_ms));
}

static void trace_flush_periodically(struct work_struct *work)
{
	struct ptmod_trace *trace = container_of(work, struct ptmod_trace, flush_work.work);
	struct trace_call call = { trace, PTMOD_CAUSE_REQUEST, ptmod_span_flush };

	on_each_cpu_cond_mask(trace_cpu_needs_flush, trace_call_here, &call, true, trace->cpus);
	ptmod_trace_schedule_flush(trace);
}

void ptmod_trace_init_flush(struct ptmod_trace *trace)
{
	INIT_DELAYED_WORK(&trace->flush_work, trace_flush_periodically);
}

void ptmod_trace_wake_all(struct ptmod_trace *trace)
{
	unsigned int cpu;

	for_each_cpu(cpu, trace->cpus) {
		if (trace->rings[cpu])
			ptmod_ring_wake(trace->rings[cpu]);
	}
	wake_up_interruptible(&trace->pollers);
}
