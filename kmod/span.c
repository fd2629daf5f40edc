// SPDX-License-Identifier: GPL-2.0
/*
 * Turns tracing on and off, and writes the records that say so. No other file sets TraceEn.
 *
 * Everything here runs on the ring's own CPU with interrupts off, so only an NMI can intrude. One
 * that finds the ring busy sets a flag, and span_leave() does its work.
 *
 * Each entry point has the same shape: pause the hardware, end the span if it is no longer wanted,
 * and run again if that is wanted.
 *
 * A span is a stretch of trace with one set of ranges, one vCPU and, unless switches are timed, one
 * task. It begins with a PSB, so that it decodes alone. Clearing TraceEn flushes the CPU's output;
 * only then are the output MSRs exact, and may the other MSRs and the tables be written.
 *
 * Traces of tasks share a CPU. Only the ring of the running task is selected, and only a selected
 * ring touches the MSRs, so the others can be updated at any time.
 *
 * Other CPUs change trace->started and trace->has_places, hence READ_ONCE(), and then make this
 * one look again through trace_call.c.
 */
#include <linux/hardirq.h>
#include <linux/sched/signal.h>

#include "caps.h"
#include "compat.h"
#include "pmi.h"
#include "ring.h"
#include "span.h"
#include "task.h"
#include "topa.h"
#include "trace.h"
#include "wait_notes.h"

#define RTIT_CTL_ADDR_BITS 4

DEFINE_PER_CPU(struct ptmod_ring *, ptmod_cpu_ring);

static __always_inline bool span_wanted(const struct ptmod_ring *ring)
{
	return ring->selected && READ_ONCE(ring->trace->started) && !ptmod_frozen(ring->trace);
}

static __always_inline struct ptmod_record *span_end(struct ptmod_ring *ring,
						     enum ptmod_cause cause)
{
	ring->open = false;
	return ptmod_ring_add(ring, PTMOD_RECORD_END, cause);
}

/* One GAP record stands for all that is lost until the next span or task. */
static void span_lose(struct ptmod_ring *ring, enum ptmod_cause cause)
{
	if (!ring->in_gap)
		ptmod_ring_add_gap(ring, cause);
	ring->in_gap = true;
	ring->open = false;
}

static void span_report_trigger(struct ptmod_ring *ring)
{
	const struct ptmod_incident *trigger = &ring->trace->fired;
	struct ptmod_record *record;

	ring->trigger_due = false;
	if (!ptmod_ring_has_records(ring, 2))
		return;
	record = ptmod_ring_add(ring, PTMOD_RECORD_TRIGGER, PTMOD_CAUSE_NONE);
	record->pid = trigger->pid;
	record->tid = trigger->tid;
	record->trigger.value = trigger->value;
	record->trigger.kind = trigger->kind;
	record->trigger.index = trigger->index;
}

static void span_hit_trace_stop(struct ptmod_ring *ring)
{
	/* Stopped is set short of a STOP entry, and only a TraceStop range can explain that. */
	if (!memchr(ring->filter.kinds, PTMOD_RANGE_STOP, ring->filter.count)) {
		span_lose(ring, PTMOD_CAUSE_HW_ERROR);
		return;
	}
	span_end(ring, PTMOD_CAUSE_FREEZE);
	if (ptmod_trace_claim_freeze(ring->trace, PTMOD_TRIGGER_TRACE_STOP, 0, 0, NULL))
		span_report_trigger(ring);
}

static void span_hit_stop_entry(struct ptmod_ring *ring)
{
	/* With room to spare when the marks were set, a PMI should have come first. */
	bool full = ring->low && ring->topa.head == ring->topa.limit;

	span_lose(ring, full ? PTMOD_CAUSE_RING_FULL : PTMOD_CAUSE_LATE_PMI);
}

static noinline void span_handle_outcome(struct ptmod_ring *ring, enum ptmod_topa_outcome outcome)
{
	ptmod_pmi_settle();
	if (outcome == PTMOD_TOPA_CUT)
		span_hit_stop_entry(ring);
	else if (outcome == PTMOD_TOPA_TRACE_STOP)
		span_hit_trace_stop(ring);
	else if (outcome == PTMOD_TOPA_ERROR)
		span_lose(ring, PTMOD_CAUSE_HW_ERROR);
}

/* Clear TraceEn and find out what was written. The span stays open unless it was cut short. */
static __always_inline void span_pause(struct ptmod_ring *ring)
{
	enum ptmod_topa_outcome outcome;
	bool taken;

	if (!ring->open)
		return;
	/* On such a CPU, VMXON clears TraceEn and tells nobody. Any write to CTL then faults. */
	taken = unlikely(ring->vmx_stops_trace) &&
		!(ptmod_rdmsr(MSR_IA32_RTIT_CTL) & RTIT_CTL_TRACEEN);
	if (likely(!taken))
		ptmod_wrmsr(MSR_IA32_RTIT_CTL, ring->ctl);
	outcome = ptmod_topa_collect(&ring->topa);
	if (unlikely(outcome != PTMOD_TOPA_WHOLE))
		span_handle_outcome(ring, outcome);
	if (unlikely(taken) && ring->open)
		span_lose(ring, PTMOD_CAUSE_VMX);
}

/* These MSRs keep their values, so they are written only when the ring or its ranges change. */
static void span_load_filter(struct ptmod_ring *ring)
{
	const struct ptmod_filter *filter = &ring->filter;

	ring->ctl = ring->trace->ctl & ~(ring->in_guest ? RTIT_CTL_USR : 0);
	if (ring->ctl & RTIT_CTL_CR3EN)
		ptmod_wrmsr(MSR_IA32_RTIT_CR3_MATCH, ring->trace->config.cr3);
	for (u32 i = 0; i < filter->count; i++) {
		ptmod_wrmsr(MSR_IA32_RTIT_ADDR0_A + 2 * i, filter->ranges[i].first);
		ptmod_wrmsr(MSR_IA32_RTIT_ADDR0_B + 2 * i, filter->ranges[i].last);
		ring->ctl |= (u64)filter->kinds[i]
			     << (RTIT_CTL_ADDR0_OFFSET + RTIT_CTL_ADDR_BITS * i);
	}
	ring->filter_changed = false;
}

/* Each span repeats its ranges and its vCPU: a flight recorder overwrites the earlier ones. */
static noinline void span_describe(struct ptmod_ring *ring)
{
	struct ptmod_record *record;

	if (ring->filter_changed)
		span_load_filter(ring);
	for (u32 i = 0; i < ring->filter.count; i++) {
		record = ptmod_ring_add(ring, PTMOD_RECORD_RANGE, PTMOD_CAUSE_NONE);
		record->range.first = ring->filter.ranges[i].first;
		record->range.last = ring->filter.ranges[i].last;
		record->range.index = i;
		record->range.kind = ring->filter.kinds[i];
	}
	if (ring->vcpu.identity)
		ptmod_ring_add(ring, PTMOD_RECORD_VM, PTMOD_CAUSE_NONE)->vm = ring->vcpu.record;
	if (ring->vcpu.identity && ring->vcpu.has_task)
		ptmod_ring_add(ring, PTMOD_RECORD_GUEST_TASK, PTMOD_CAUSE_NONE)->guest_task =
			ring->vcpu.task;
}

static __always_inline void span_begin(struct ptmod_ring *ring, enum ptmod_cause cause)
{
	struct ptmod_record *record;

	ring->span_record = ring->record_head;
	record = ptmod_ring_add(ring, PTMOD_RECORD_BEGIN,
				ring->in_gap ? PTMOD_CAUSE_RECOVERED : cause);
	if (!ring->task) {
		record->begin.turn = ring->turn;
		memcpy(record->begin.name, ring->name, sizeof(record->begin.name));
	} else if (unlikely(ring->task->wait_tsc)) {
		record->begin.wait_tsc = ring->task->wait_tsc;
		ring->task->wait_tsc = 0;
	}
	if (ring->filter_changed || ring->filter.count || ring->vcpu.identity)
		span_describe(ring);
	ring->in_gap = false;
	ring->open = true;
	/* This clears Stopped and Error, and zeroes the byte count, which forces a PSB. */
	ptmod_wrmsr(MSR_IA32_RTIT_STATUS, 0);
}

static bool span_must_wait(const struct ptmod_ring *ring)
{
	const struct ptmod_trace *trace = ring->trace;

	if (!READ_ONCE(trace->started))
		return false;
	if (ptmod_frozen(trace))
		return trace->config.flags & PTMOD_F_HOLD_FROZEN;
	return ring->low && trace->config.mode == PTMOD_MODE_LOSSLESS;
}

/* Return: whether the task is sure to wait before it runs any more user code. */
static bool span_request_hold(struct ptmod_ring *ring)
{
	if (!ring->selected || !ring->task || !span_must_wait(ring))
		return false;
	/* Task work cannot be queued from an NMI, so ring_wake() does it. */
	if (in_nmi()) {
		WRITE_ONCE(ring->hold_due, true);
		irq_work_queue(&ring->wake_work);
		return false;
	}
	ptmod_task_work_request(ring->task, PTMOD_TASK_WORK_HOLD);
	return true;
}

/* Return: whether the task is sure to try for the ring's memory before it runs any user code. */
static bool span_ask_for_memory(struct ptmod_ring *ring)
{
	unsigned long retry_at = READ_ONCE(ring->retry_at);

	if (!ptmod_ring_can_wait(ring) || (retry_at && time_before(jiffies, retry_at)))
		return false;
	ptmod_task_work_request(ring->task, PTMOD_TASK_WORK_RING);
	return true;
}

/* Tasks go on running on a CPU that is blocked for these causes, so their trace is lost. */
static bool span_is_barred(const struct ptmod_ring *ring)
{
	return ring->blocked == PTMOD_CAUSE_UNAVAILABLE || ring->blocked == PTMOD_CAUSE_VMX;
}

/* A new span needs room for all its records at once, so that its last one always fits. */
static enum ptmod_cause span_obstacle(const struct ptmod_ring *ring)
{
	if (span_is_barred(ring))
		return ring->blocked;
	if (ring->filter.count > ring->max_ranges)
		return PTMOD_CAUSE_UNAVAILABLE;
	if (ring->vmx_stops_trace && ptmod_vmx_is_on())
		return PTMOD_CAUSE_VMX;
	if (ring->topa.head >= ring->topa.limit ||
	    (!ring->open && !ptmod_ring_has_records(ring, PTMOD_SPAN_RECORDS)))
		return PTMOD_CAUSE_RING_FULL;
	return PTMOD_CAUSE_NONE;
}

/* Return: whether tracing can go on. If it cannot, and that loses anything, report a gap. */
static noinline bool span_prepare(struct ptmod_ring *ring)
{
	enum ptmod_cause obstacle;

	if (ring->blocked && !span_is_barred(ring))
		return false;
	if (!ptmod_ring_has_memory(ring)) {
		if (!span_ask_for_memory(ring))
			span_lose(ring, PTMOD_CAUSE_NO_MEMORY);
		return false;
	}
	if (ptmod_ring_needs_refill(ring))
		ptmod_ring_refill(ring, false);
	/* Many tasks on their way to wait could use up the last room with empty spans. */
	if (span_request_hold(ring) && !ring->open && !(ring->trace->ctl & RTIT_CTL_OS))
		return false;
	obstacle = span_obstacle(ring);
	if (obstacle)
		span_lose(ring, obstacle);
	return !obstacle;
}

/* Keeps what is rare out of the context switch. A ring without memory always needs a refill. */
static __always_inline bool span_needs_slow_path(const struct ptmod_ring *ring)
{
	return ring->blocked || ring->vmx_stops_trace || ring->filter_changed ||
	       ptmod_ring_needs_refill(ring);
}

/* Set TraceEn again if that is wanted, in a new span if none is open. */
static __always_inline void span_run(struct ptmod_ring *ring, enum ptmod_cause cause)
{
	if (!span_wanted(ring)) {
		if (ring->open)
			span_end(ring, ptmod_frozen(ring->trace) ? PTMOD_CAUSE_FREEZE : cause);
		ring->in_gap = false;
		if (ring->selected)
			span_request_hold(ring);
		return;
	}
	if (unlikely(span_needs_slow_path(ring)) && !span_prepare(ring))
		return;
	if (ring->topa.moved)
		ptmod_topa_seek(&ring->topa);
	if (!ring->open)
		span_begin(ring, cause);
	ptmod_wrmsr(MSR_IA32_RTIT_CTL, ring->ctl | RTIT_CTL_TRACEEN);
}

/* A span has one set of ranges. */
static noinline void span_choose_filter(struct ptmod_ring *ring)
{
	struct ptmod_trace *trace = ring->trace;
	struct ptmod_filter filter;
	unsigned int seq;

	do {
		/* Writers hold tasks_lock with interrupts off. An NMI never gets here. */
		seq = read_seqcount_begin(&trace->filter_seq);
		filter = ring->task ? ring->task->filter : trace->filter;
	} while (read_seqcount_retry(&trace->filter_seq, seq));

	if (!memcmp(&filter, &ring->filter, sizeof(filter)))
		return;
	if (ring->open)
		span_end(ring, PTMOD_CAUSE_RANGES);
	ring->filter = filter;
	ring->filter_changed = true;
}

/* Another ring has used the MSRs. Its span is over, because its task has left the CPU. */
static __always_inline void span_take_cpu(struct ptmod_ring *ring)
{
	__this_cpu_write(ptmod_cpu_ring, ring);
	ring->topa.moved = true;
	if (ring->filter.count || ring->ctl & RTIT_CTL_CR3EN)
		ring->filter_changed = true;
}

static void span_set_in_guest(struct ptmod_ring *ring, bool in_guest)
{
	ring->in_guest = in_guest;
	ring->ctl = in_guest ? ring->ctl & ~RTIT_CTL_USR : ring->ctl | RTIT_CTL_USR;
}

/* A kernel thread runs no user code, so between timed switches it counts as idle. */
static void span_name_task(struct ptmod_ring *ring, struct task_struct *task)
{
	ring->turn = task->nvcsw + task->nivcsw + 1;
	if (ring->trace->background)
		memcpy(ring->name, task->comm, sizeof(ring->name));
	if (ring->switch_ticks && task->flags & PF_KTHREAD) {
		ring->pid = 0;
		ring->tid = 0;
	} else {
		ptmod_trace_task_ids(ring->trace, task, &ring->pid, &ring->tid);
	}
}

static bool span_leaves_out(const struct ptmod_ring *ring, struct task_struct *task)
{
	return ring->trace->left_out && task_tgid(task) == ring->trace->left_out;
}

/* Take note that @running is on the CPU, and that @task is its entry, if it has one. */
static __always_inline void span_select(struct ptmod_ring *ring, struct task_struct *running,
					struct ptmod_task *task)
{
	struct ptmod_trace *trace = ring->trace;

	/* If that is still a vCPU's thread, its next entry mutes the ring again. */
	if (unlikely(ring->in_guest))
		span_set_in_guest(ring, false);
	ring->task = task;
	if (task) {
		if (__this_cpu_read(ptmod_cpu_ring) != ring)
			span_take_cpu(ring);
		ring->selected = !task->paused;
		ring->pid = task->pid;
		ring->tid = task->tid;
	} else if (ptmod_follows_tasks(trace) || span_leaves_out(ring, running)) {
		ring->selected = false;
	} else {
		/* A kernel thread has no user code, but the idle task has power events. */
		ring->selected = !(running->flags & PF_KTHREAD) || ring->switch_ticks ||
				 trace->ctl & (RTIT_CTL_OS | RTIT_CTL_PWR_EVT_EN);
		if (!ring->open)
			span_name_task(ring, running);
	}
	if (unlikely(READ_ONCE(trace->has_places)) && ring->selected)
		span_choose_filter(ring);
}

/* Return: the END record, if a span was open. */
static __always_inline struct ptmod_record *span_switch_out(struct ptmod_ring *ring)
{
	span_pause(ring);
	ring->in_gap = false;
	ring->vcpu.identity = NULL;
	return ring->open ? span_end(ring, PTMOD_CAUSE_SWITCH) : NULL;
}

static __always_inline void span_switch_in(struct ptmod_ring *ring, struct task_struct *next,
					   struct ptmod_task *task)
{
	span_select(ring, next, task);
	if (task && unlikely(task->ran_elsewhere)) {
		task->ran_elsewhere = false;
		if (span_wanted(ring))
			span_lose(ring, PTMOD_CAUSE_OTHER_CPU);
	}
	if (ring->selected)
		span_run(ring, PTMOD_CAUSE_SWITCH);
	else if (unlikely(ptmod_ring_needs_refill(ring)))
		ptmod_ring_refill(ring, false);
	if (task && task->log.off_tsc && likely(ring->open && ring->record_head < ring->record_due))
		ptmod_note_arrival(ring, task);
	ptmod_ring_publish(ring);
}

static struct ptmod_record *span_add_switch(struct ptmod_ring *ring)
{
	struct ptmod_record *record = ptmod_ring_add(ring, PTMOD_RECORD_SWITCH, PTMOD_CAUSE_SWITCH);

	record->begin.turn = ring->turn;
	return record;
}

/*
 * The span goes on. The wait puts an MTC between the record's time and the task's first packet,
 * so that a decoder can tell on which side of the switch each packet lies.
 */
static void span_time_switch(struct ptmod_ring *ring, struct task_struct *next)
{
	bool was_idle = !ring->tid;
	u64 tsc;

	span_name_task(ring, next);
	if (was_idle && !ring->tid)
		return;
	span_add_switch(ring);
	tsc = rdtsc_ordered();
	/* As in ptmod_ring_publish(), but there are no new bytes. */
	smp_store_release(&ring->control->record_head, ring->record_head);
	while (ring->tid && rdtsc_ordered() - tsc < ring->switch_ticks)
		cpu_relax();
}

static bool span_can_go_on(const struct ptmod_ring *ring, struct task_struct *next)
{
	/* A refill moves the ToPA marks, which needs a pause. Short of one, there is room. */
	if (!ring->open || ptmod_ring_needs_refill(ring) || ptmod_span_is_too_long(ring))
		return false;
	/* A vCPU's span is its own, and a filter would hide the jump that marks the switch. */
	return ring->trace->config.flags & PTMOD_F_TIMED_SWITCHES && !ring->in_guest &&
	       !ring->vcpu.identity && (ring->switch_ticks || !ring->filter.count) &&
	       !span_leaves_out(ring, next);
}

/*
 * With the kernel traced, an indirect jump puts a timed switch into the flow. It stays within this
 * function, so that a thread's call stack is the same however it leaves and gets the CPU.
 */
static noinline void span_switch_cpu_scope(struct ptmod_ring *ring, struct task_struct *next)
{
	static const void *const marks[] __annotate_jump_table = { &&mark0, &&mark1, &&mark2,
								   &&mark3 };
	unsigned int n;

	span_enter(ring);
	if (!span_can_go_on(ring, next)) {
		span_switch_out(ring);
		span_switch_in(ring, next, NULL);
		goto out;
	}
	if (ring->switch_ticks) {
		span_time_switch(ring, next);
		goto out;
	}
	n = ring->marks++ % ARRAY_SIZE(marks);
	span_name_task(ring, next);
	span_add_switch(ring)->begin.mark = (unsigned long)marks[n];
	goto *marks[n];
	/* Each has an instruction, and so an address, of its own. */
mark0:
	asm volatile("nop # 0");
mark1:
	asm volatile("nop # 1");
mark2:
	asm volatile("nop # 2");
mark3:
	/* As in ptmod_ring_publish(), but there are no new bytes. */
	smp_store_release(&ring->control->record_head, ring->record_head);
out:
	span_leave(ring);
}

/**
 * ptmod_span_switch() - end the outgoing task's span, and begin the incoming one's
 * @next: the incoming task; current is still the outgoing one
 * @state: TASK_RUNNING if that could go on, and else the state in which it sleeps
 *
 * Between two tasks that no trace follows, this touches no MSR. Its cost does not grow with the
 * number of traces.
 *
 * Return: its arguments if waits had no place in those spans; else next is NULL. The probe
 * then need not save them.
 */
struct ptmod_switch ptmod_span_switch(struct task_struct *next, unsigned int state)
{
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);
	struct ptmod_record *end;
	struct ptmod_task *task;
	bool left = false;

	if (ring && ring->task) {
		span_enter(ring);
		end = span_switch_out(ring);
		if (unlikely(!end))
			left = ptmod_wants_waits(ring->trace);
		else if (ptmod_wants_waits(ring->trace))
			ptmod_note_departure(ring->task, end, state, next);
		ring->task = NULL;
		ring->selected = false;
		if (unlikely(ptmod_ring_needs_refill(ring)))
			ptmod_ring_refill(ring, false);
		ptmod_ring_publish(ring);
		span_leave(ring);
	} else if (ring && !ptmod_follows_tasks(ring->trace)) {
		span_switch_cpu_scope(ring, next);
		return (struct ptmod_switch){ ptmod_wants_waits(ring->trace) ? next : NULL, state };
	}
	ptmod_for_each_entry(task, next) {
		ring = ptmod_this_ring(task->trace);
		if (ring) {
			span_enter(ring);
			span_switch_in(ring, next, task);
			span_leave(ring);
			left |= task->log.off_tsc || task->log.behind;
		} else if (!task->paused && READ_ONCE(task->trace->started)) {
			task->ran_elsewhere = true;
		}
	}
	return (struct ptmod_switch){ left ? next : NULL, state };
}

/* The second half of every entry point but the context switch. */
static void span_continue(struct ptmod_ring *ring, enum ptmod_cause cause, bool wake)
{
	if (ring->open && !span_wanted(ring))
		span_end(ring, ptmod_frozen(ring->trace) ? PTMOD_CAUSE_FREEZE : cause);
	if (ring->trigger_due && !ring->open)
		span_report_trigger(ring);
	ptmod_ring_refill(ring, wake);
	span_run(ring, cause);
	ptmod_ring_publish(ring);
}

static void span_stop(struct ptmod_ring *ring)
{
	span_enter(ring);
	span_pause(ring);
}

static void span_review(struct ptmod_ring *ring, enum ptmod_cause cause, bool wake)
{
	span_select(ring, current, ptmod_task_find(ring->trace, current));
	if (!ring->task && ptmod_follows_tasks(ring->trace))
		ring->vcpu.identity = NULL;
	span_continue(ring, cause, wake);
	span_leave(ring);
}

/* Something changed that may begin or end a span. */
void ptmod_span_update(struct ptmod_ring *ring, enum ptmod_cause cause)
{
	span_stop(ring);
	span_review(ring, cause, false);
}

/* Likewise, and wake the reader. */
void ptmod_span_flush(struct ptmod_ring *ring, enum ptmod_cause cause)
{
	span_stop(ring);
	/* A reader that decodes needs a span's end, or else a PSB, which an idle CPU never sends. */
	if (ring->open && ring->switch_ticks && !ring->tid)
		span_end(ring, cause);
	span_review(ring, cause, true);
}

/* What follows does not belong in the open span. */
void ptmod_span_split(struct ptmod_ring *ring, enum ptmod_cause cause)
{
	span_stop(ring);
	if (ring->open)
		span_end(ring, cause);
	ring->in_gap = false;
	span_review(ring, cause, false);
}

/* A span has one vCPU, so that the decoder knows whose memory and clock to use. */
void ptmod_span_enter_vm(struct ptmod_ring *ring, const struct ptmod_vcpu *vcpu)
{
	span_stop(ring);
	if (ring->open)
		span_end(ring, PTMOD_CAUSE_VM);
	ring->vcpu = *vcpu;
	span_review(ring, PTMOD_CAUSE_VM, false);
}

/**
 * ptmod_span_note() - add a record about the running task to its span, if one is open
 * @ring: this CPU's ring
 * @type: of the record
 * @payload: its payload
 * @size: of that
 *
 * This touches the MSRs only when the records run low. A note is never dropped without a gap.
 */
void ptmod_span_note(struct ptmod_ring *ring, enum ptmod_record_type type, const void *payload,
		     size_t size)
{
	if (ptmod_span_is_too_long(ring))
		ptmod_span_split(ring, PTMOD_CAUSE_REQUEST);
	else if (ring->open && (ptmod_ring_needs_refill(ring) ||
				!ptmod_ring_has_records(ring, PTMOD_SPAN_RECORDS)))
		ptmod_span_update(ring, PTMOD_CAUSE_REQUEST);

	span_enter(ring);
	if (ring->open && ptmod_ring_has_records(ring, PTMOD_SPAN_RECORDS)) {
		memcpy(ptmod_ring_add(ring, type, PTMOD_CAUSE_NONE)->payload, payload, size);
	} else if (ring->open) {
		span_pause(ring);
		span_lose(ring, PTMOD_CAUSE_RING_FULL);
		span_continue(ring, PTMOD_CAUSE_REQUEST, true);
	}
	span_leave(ring);
}

/* In a trace of user mode alone, a guest is left out as the kernel is. The span goes on. */
void ptmod_span_mute(struct ptmod_ring *ring, bool in_guest)
{
	span_stop(ring);
	span_set_in_guest(ring, in_guest);
	span_continue(ring, PTMOD_CAUSE_VM, false);
	span_leave(ring);
}

/* Serve a PMI, or a trigger that fired on this CPU. Unlike the rest, this is safe in any NMI. */
void ptmod_span_interrupt(struct ptmod_ring *ring)
{
	if (READ_ONCE(ring->busy)) {
		WRITE_ONCE(ring->deferred, true);
		return;
	}
	do {
		span_enter(ring);
		WRITE_ONCE(ring->deferred, false);
		if (ring->open || ring->trigger_due) {
			span_pause(ring);
			span_continue(ring, PTMOD_CAUSE_REQUEST, false);
		}
		barrier();
		WRITE_ONCE(ring->busy, false);
		/* An NMI that came while busy was set has left its work to this loop. */
	} while (READ_ONCE(ring->deferred));
}

/**
 * ptmod_span_hold() - decide whether a task has to wait for the reader or for a resume
 * @ring: this CPU's ring
 * @task: the entry of the current task
 *
 * The task is not traced while it waits, or the wait itself would fill the ring.
 *
 * Return: whether it has to wait.
 */
bool ptmod_span_hold(struct ptmod_ring *ring, struct ptmod_task *task)
{
	bool was_held = task->paused & PTMOD_PAUSED_HELD;

	span_stop(ring);
	ptmod_ring_refill(ring, false);
	task->paused &= ~PTMOD_PAUSED_HELD;
	if (!task->paused && span_must_wait(ring)) {
		task->paused = PTMOD_PAUSED_HELD;
		task->wait_tsc = task->wait_tsc ?: rdtsc();
		if (!was_held)
			WRITE_ONCE(ring->control->holds, ++ring->holds);
	}
	span_review(ring, PTMOD_CAUSE_HOLD, false);
	return task->paused & PTMOD_PAUSED_HELD;
}

/**
 * ptmod_span_block() - leave the hardware alone from now on
 * @ring: this CPU's ring
 * @cause: why
 *
 * A suspend, a shutdown or a loan loses trace, and is a gap. A CPU that goes offline runs nothing,
 * so its span just ends. Where tasks run on, each has a gap. An NMI may call this unless the ring
 * is busy.
 */
void ptmod_span_block(struct ptmod_ring *ring, enum ptmod_cause cause)
{
	bool in_use = !ring->blocked && READ_ONCE(ring->trace->started);

	span_stop(ring);
	if (in_use && (cause == PTMOD_CAUSE_SUSPEND || cause == PTMOD_CAUSE_SHUTDOWN ||
		       cause == PTMOD_CAUSE_LENT)) {
		if (!ring->selected) {
			ring->pid = PTMOD_PID_UNKNOWN;
			ring->tid = PTMOD_PID_UNKNOWN;
		}
		/* The reader must learn of it in the midst of another gap too. */
		ring->in_gap = false;
		span_lose(ring, cause);
	}
	ring->blocked = cause;
	if (ring->open && span_is_barred(ring))
		span_lose(ring, cause);
	else if (ring->open)
		span_end(ring, cause);
	ptmod_ring_refill(ring, true);
	span_leave(ring);
}

/* The hardware is ours, and its MSRs hold anything. */
void ptmod_span_unblock(struct ptmod_ring *ring)
{
	span_enter(ring);
	ring->topa.moved = true;
	ring->filter_changed = true;
	ring->blocked = PTMOD_CAUSE_NONE;
	span_review(ring, PTMOD_CAUSE_HOTPLUG, false);
}
