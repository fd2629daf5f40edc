// SPDX-License-Identifier: GPL-2.0
/*
 * Triggers on code. They use the debug registers, because a breakpoint instruction would make the
 * code in memory differ from the code that the decoder has.
 *
 * The handlers run in the debug exception and take no lock. A task's breakpoints change under its
 * watch_lock, a CPU's under the owners' lock; both sleep.
 *
 * Calls are timed by a clock that stands still while the driver holds the task up. A goroutine's
 * call is kept in a table, and whichever thread runs the goroutine watches for its return.
 */
#include <linux/hw_breakpoint.h>
#include <linux/pagemap.h>
#include <linux/perf_event.h>
#include <linux/timekeeping.h>
#include <linux/uaccess.h>

#include "breakpoint.h"
#include "freeze.h"
#include "go_calls.h"
#include "ring.h"
#include "span.h"
#include "task.h"
#include "trace.h"

/* Go's struct g starts with the bounds of the stack. */
#define GO_STACK_TOP 8

static void breakpoint_describe(struct perf_event_attr *attr, unsigned long address)
{
	hw_breakpoint_init(attr);
	attr->bp_addr = address;
	attr->bp_type = HW_BREAKPOINT_X;
	attr->bp_len = sizeof(long);
	attr->exclude_kernel = address < TASK_SIZE_MAX;
}

static struct ptmod_call_registers breakpoint_registers(struct pt_regs *regs)
{
	if (user_mode(regs) && !user_64bit_mode(regs))
		return (struct ptmod_call_registers){};
	return (struct ptmod_call_registers){
		.rdi = regs->di,
		.rsi = regs->si,
		.rdx = regs->dx,
		.rcx = regs->cx,
		.r8 = regs->r8,
		.r9 = regs->r9,
		.rax = regs->ax,
		.rbx = regs->bx,
		.r10 = regs->r10,
		.r11 = regs->r11,
		.valid = 1,
	};
}

static void breakpoint_fire(struct ptmod_trigger_state *trigger, struct pt_regs *regs)
{
	struct ptmod_call_registers registers = breakpoint_registers(regs);

	ptmod_freeze_call(trigger->trace, trigger->kind, trigger->index, regs->ip, &registers);
}

static struct ptmod_trigger_state *watch_trigger(const struct ptmod_watch *watch)
{
	return &watch->task->trace->triggers[watch - watch->task->watches];
}

void ptmod_watch_stop_clock(struct ptmod_task *task)
{
	if (!task->stopped_ns)
		task->stopped_ns = ktime_get_mono_fast_ns();
}

void ptmod_watch_start_clock(struct ptmod_task *task)
{
	task->lost_ns += ktime_get_mono_fast_ns() - task->stopped_ns;
	task->stopped_ns = 0;
}

static u64 watch_clock(const struct ptmod_task *task)
{
	return (task->stopped_ns ?: ktime_get_mono_fast_ns()) - task->lost_ns;
}

/* Reading a return address can fault, and moving a breakpoint sleeps. */
static void watch_defer(struct ptmod_watch *watch, struct pt_regs *regs)
{
	ptmod_watch_stop_clock(watch->task);
	watch->task->goroutine = regs->r14;
	watch->task->registers = breakpoint_registers(regs);
	watch->word_size = user_64bit_mode(regs) ? sizeof(u64) : sizeof(u32);
	ptmod_task_work_request(watch->task, PTMOD_TASK_WORK_CALL);
}

/* A task's breakpoints are on user code, so this has interrupted nothing in the kernel. */
static void watch_mark(struct ptmod_trigger_state *trigger, struct pt_regs *regs)
{
	struct ptmod_breakpoint_record hit = {
		.ip = regs->ip,
		.value = trigger->kind == PTMOD_TRIGGER_GOROUTINE ? regs->r14 : regs->sp,
		.index = trigger->index,
	};
	struct ptmod_ring *ring;
	unsigned long flags;

	local_irq_save(flags);
	ring = ptmod_this_ring(trigger->trace);
	if (ring)
		ptmod_span_note(ring, PTMOD_RECORD_BREAKPOINT, &hit, sizeof(hit));
	local_irq_restore(flags);
}

static void watch_entered(struct perf_event *event, struct perf_sample_data *data,
			  struct pt_regs *regs)
{
	struct ptmod_watch *watch = event->overflow_handler_context;
	struct ptmod_trigger_state *trigger = watch_trigger(watch);

	if (watch->task->paused)
		return;
	if (ptmod_trigger_times_calls(trigger->kind)) {
		watch->entry_sp = regs->sp;
		watch_defer(watch, regs);
	} else if (trigger->kind == PTMOD_TRIGGER_GOROUTINE && trigger->trace->go_calls) {
		watch_defer(watch, regs);
	}
	watch_mark(trigger, regs);
	if (trigger->kind == PTMOD_TRIGGER_ENTER)
		breakpoint_fire(trigger, regs);
}

static void watch_judge(struct ptmod_watch *watch, s64 duration,
			const struct ptmod_call_registers *registers)
{
	struct ptmod_trigger_state *trigger = watch_trigger(watch);

	if (duration > 0 && duration > trigger->min_ns && !watch->task->paused)
		ptmod_freeze_call(trigger->trace, trigger->kind, trigger->index, duration,
				  registers);
}

static void watch_returned(struct perf_event *event, struct perf_sample_data *data,
			   struct pt_regs *regs)
{
	struct ptmod_watch *watch = event->overflow_handler_context;
	struct ptmod_trigger_state *trigger = watch_trigger(watch);
	u64 duration = watch_clock(watch->task) - watch->call_ns;

	if (trigger->kind == PTMOD_TRIGGER_SLOW_GO_CALL) {
		watch->return_sp = regs->sp;
		watch_defer(watch, regs);
	}
	watch_mark(trigger, regs);
	/* A recursive call can return to the same address, deeper in the stack. */
	if (!watch->call_sp || regs->sp <= watch->call_sp)
		return;
	watch->call_sp = 0;
	watch_judge(watch, duration, &watch->call_registers);
}

static unsigned long watch_read_stack(const struct ptmod_watch *watch, unsigned long sp)
{
	unsigned long word = 0;

	return copy_from_user_nofault(&word, (void __user *)sp, watch->word_size) ? 0 : word;
}

static int watch_await_return(struct ptmod_watch *watch, unsigned long target)
{
	struct perf_event_attr attr = watch->on_return->attr;

	if (!attr.disabled && attr.bp_addr == target)
		return 0;
	attr.bp_addr = target;
	attr.disabled = 0;
	return modify_user_hw_breakpoint(watch->on_return, &attr);
}

/* Of nested calls the outermost is timed, unless its frame is gone, as after a longjmp(). */
static void watch_time_call(struct ptmod_watch *watch, unsigned long sp)
{
	if (sp < watch->call_sp &&
	    watch_read_stack(watch, watch->call_sp) == watch->on_return->attr.bp_addr)
		return;
	watch->call_sp = 0;
	if (watch_await_return(watch, watch_read_stack(watch, sp)))
		return;
	watch->call_ns = watch_clock(watch->task);
	watch->call_registers = watch->task->registers;
	watch->call_sp = sp;
}

/* A freeze holds up every thread of the runtime, and so every goroutine. */
static u64 watch_go_clock(const struct ptmod_task *task)
{
	return task->stopped_ns - atomic64_read(&task->trace->held_ns);
}

/* By the same rules as above. Return: the goroutine's call, or NULL. */
static struct ptmod_go_call *watch_update_go_call(struct ptmod_watch *watch)
{
	struct ptmod_task *task = watch->task;
	struct ptmod_go_calls *calls = task->trace->go_calls;
	struct ptmod_go_key key = { task->goroutine, current->tgid, watch_trigger(watch)->index };
	struct ptmod_go_call *call = ptmod_go_call_find(calls, key);
	unsigned long top = watch_read_stack(watch, task->goroutine + GO_STACK_TOP);

	if (call && watch->return_sp && top - watch->return_sp < call->depth) {
		if (call->target == watch->on_return->attr.bp_addr)
			watch_judge(watch, watch_go_clock(task) - call->start_ns, &call->registers);
		ptmod_go_call_remove(calls, call);
		call = NULL;
	}
	if (!watch->entry_sp || (call && top - watch->entry_sp > call->depth &&
				 watch_read_stack(watch, top - call->depth) == call->target))
		return call;
	call = call ?: ptmod_go_call_add(calls, key);
	if (!call) {
		atomic_inc(&task->trace->unarmed_tasks);
		return NULL;
	}
	call->depth = top - watch->entry_sp;
	call->target = watch_read_stack(watch, watch->entry_sp);
	call->start_ns = watch_go_clock(task);
	call->registers = task->registers;
	return call;
}

static void watch_follow_goroutine(struct ptmod_watch *watch)
{
	struct ptmod_task *task = watch->task;
	struct ptmod_go_call *call;

	watch->word_size = sizeof(u64);
	mutex_lock(&task->trace->go_calls->lock);
	call = watch_update_go_call(watch);
	if (call) {
		watch_await_return(watch, call->target);
		/* The time since the breakpoint is not the call's. */
		call->start_ns += ktime_get_mono_fast_ns() - task->stopped_ns;
	}
	mutex_unlock(&task->trace->go_calls->lock);
}

/* A fault can take for ever, and the tracer's close needs the lock, so it comes before that. */
static void watch_fault_in_stack(const struct ptmod_watch *watch)
{
	/* Without watch_lock, so watch_disarm() may be clearing it. */
	unsigned long call_sp = READ_ONCE(watch->call_sp);

	if (!watch->entry_sp)
		return;
	fault_in_readable((char __user *)watch->entry_sp, watch->word_size);
	if (watch->entry_sp < call_sp)
		fault_in_readable((char __user *)call_sp, watch->word_size);
}

/* @task is current, and stands at a breakpoint. */
void ptmod_watch_time_calls(struct ptmod_task *task)
{
	for (u32 i = 0; i < PTMOD_MAX_TRIGGERS; i++)
		watch_fault_in_stack(&task->watches[i]);

	/* Keeps ptmod_watch_move() from freeing on_return meanwhile. */
	mutex_lock(&task->watch_lock);
	for (u32 i = 0; i < PTMOD_MAX_TRIGGERS; i++) {
		struct ptmod_watch *watch = &task->watches[i];

		if (watch->on_return && watch_trigger(watch)->kind == PTMOD_TRIGGER_SLOW_GO_CALL)
			watch_follow_goroutine(watch);
		else if (watch->on_return && watch->entry_sp)
			watch_time_call(watch, watch->entry_sp);
		watch->entry_sp = 0;
		watch->return_sp = 0;
	}
	mutex_unlock(&task->watch_lock);
}

static int watch_register(struct ptmod_watch *watch, struct perf_event_attr *attr,
			  perf_overflow_handler_t handler, struct perf_event **event)
{
	struct perf_event *new =
		register_user_hw_breakpoint(attr, handler, watch, watch->task->task);

	if (IS_ERR(new))
		return PTR_ERR(new);
	*event = new;
	return 0;
}

static int watch_arm(struct ptmod_watch *watch, unsigned long address)
{
	struct perf_event_attr attr;
	int err;

	breakpoint_describe(&attr, address);
	err = watch_register(watch, &attr, watch_entered, &watch->on_entry);
	if (err || !ptmod_trigger_times_calls(watch_trigger(watch)->kind))
		return err;
	/* This holds the second register until there is a return address to put in it. */
	attr.disabled = 1;
	return watch_register(watch, &attr, watch_returned, &watch->on_return);
}

static void watch_disarm(struct ptmod_watch *watch)
{
	unregister_hw_breakpoint(watch->on_entry);
	unregister_hw_breakpoint(watch->on_return);
	watch->on_entry = NULL;
	watch->on_return = NULL;
	watch->call_sp = 0;
}

/* Watch @address, or nothing for 0. With @renew, make new breakpoints even for the same one. */
int ptmod_watch_move(struct ptmod_watch *watch, unsigned long address, bool renew)
{
	int err = 0;

	if (address == watch->address && (!renew || !address))
		return 0;
	mutex_lock(&watch->task->watch_lock);
	watch_disarm(watch);
	if (address)
		err = watch_arm(watch, address);
	if (err)
		watch_disarm(watch);
	/* locate_overlaps() reads it without a lock. */
	WRITE_ONCE(watch->address, address);
	mutex_unlock(&watch->task->watch_lock);
	return err;
}

/* For a kernel address this is as restricted as an NMI handler. */
static void breakpoint_hit_on_cpu(struct perf_event *event, struct perf_sample_data *data,
				  struct pt_regs *regs)
{
	struct ptmod_trigger_state *trigger = event->overflow_handler_context;
	struct ptmod_ring *ring = ptmod_this_ring(trigger->trace);

	if (ring && READ_ONCE(ring->selected))
		breakpoint_fire(trigger, regs);
}

/* Under the owners' lock, as is the next. After a failure, the caller disarms. */
int ptmod_breakpoints_arm_cpu(struct ptmod_ring *ring)
{
	struct ptmod_trace *trace = ring->trace;
	unsigned int i;

	for_each_set_bit(i, &trace->cpu_triggers, PTMOD_MAX_TRIGGERS) {
		struct ptmod_trigger_state *trigger = &trace->triggers[i];
		struct perf_event_attr attr;
		struct perf_event *event;

		breakpoint_describe(&attr, trigger->code.start);
		event = perf_event_create_kernel_counter(&attr, ring->cpu, NULL,
							 breakpoint_hit_on_cpu, trigger);
		if (IS_ERR(event))
			return PTR_ERR(event);
		ring->breakpoints[i] = event;
	}
	return 0;
}

void ptmod_breakpoints_disarm_cpu(struct ptmod_ring *ring)
{
	for (u32 i = 0; i < PTMOD_MAX_TRIGGERS; i++) {
		unregister_hw_breakpoint(ring->breakpoints[i]);
		ring->breakpoints[i] = NULL;
	}
}
