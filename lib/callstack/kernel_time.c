// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The trace's time is only a lower bound, and many system calls can share one. So records are
 * paired with instructions by their order, and each pair must agree on the address.
 *
 * - A lane is in step if no record of an earlier call is left that could be taken for the next.
 * - It falls out of step at a gap, and at a call whose record is missing. Its calls are then unknown.
 * - It gets back when the time moves while it runs user code, or a span begins between two calls.
 * - In an overflow the MTC counter can wrap unseen, so the time then counts only from the next PSB.
 */
#include "callstack/kernel_time.h"
#include "image/peek.h"
#include "packet/packet.h"
#include "recording/task_log.h"
#include "sideband/syscall_table.h"
#include "util/search.h"

#define INT80 "\xcd\x80"
/* After SYSENTER, and SYSCALL in 32-bit code, Linux returns to behind an INT 0x80 that follows. */
#define INT80_SIZE 2

#define MAX_PSB_DISTANCE (256 << 10)

static bool ends_in_syscall(const struct ptmod_block *block)
{
	const uint8_t *end = block->code + block->nr_bytes;

	return block->lengths[block->nr_insns - 1] >= 2 &&
	       (!memcmp(end - 2, "\x0f\x05", 2) || !memcmp(end - 2, "\x0f\x34", 2) ||
		!memcmp(end - 2, INT80, INT80_SIZE));
}

static const struct thread_log *log_of(const struct task_log *log, const struct lane *lane)
{
	return task_log_thread(log, lane->context.guest ? -1 : lane->context.tid);
}

/* The first that begins at or after @from and has not returned by @now, or NULL. */
static const struct ptmod_syscall *next_syscall(const struct thread_log *thread, uint64_t from,
						uint64_t now)
{
	const struct ptmod_syscall *all = thread->syscalls.at;
	size_t index = partition_point(i, 0, thread->syscalls.len,
				       all[i].tsc < from || all[i].end_tsc < now);

	return index < thread->syscalls.len ? &all[index] : NULL;
}

/* What lies between two snapshots may be overwritten, with the news that it was missed. */
static uint64_t end_of_snapshot(const struct ptmod_trace *trace, uint64_t tsc)
{
	size_t count = ptmod_trace_info(trace)->nr_snapshots;
	size_t index = partition_point(i, 0, count, ptmod_trace_snapshot(trace, i)->to_tsc < tsc);

	return index < count ? ptmod_trace_snapshot(trace, index)->to_tsc : UINT64_MAX;
}

static const struct ptmod_syscall *pair_syscall(const struct callstack *cs, struct lane *lane,
						uint64_t return_ip)
{
	const struct task_log *log = trace_task_log(cs->routines->trace);
	const struct thread_log *thread = log_of(log, lane);
	struct kernel_state *state = &lane->kernel;
	const struct ptmod_syscall *syscall = next_syscall(thread, state->next_tsc, cs->tsc);
	uint32_t beyond = syscall ? syscall->ip - (uint32_t)return_ip : 0;

	state->in_step &=
		syscall &&
		(!beyond || (beyond == INT80_SIZE && syscall->flags & PTMOD_SYSCALL_I386)) &&
		task_log_next_missed(log, &thread->missed_syscalls,
				     max_u64(state->next_tsc, cs->tsc)) > syscall->tsc &&
		syscall->tsc <= end_of_snapshot(cs->routines->trace, cs->tsc);
	state->unpaired = !state->in_step;
	if (!syscall || !state->in_step)
		return NULL;
	state->next_tsc = syscall->tsc + 1;
	return syscall;
}

static void report_syscall(struct callstack *cs, struct lane *lane,
			   const struct ptmod_syscall *syscall)
{
	struct ptmod_call call = { .type = PTMOD_CALL_SYSCALL,
				   .ticks = syscall ? syscall->end_tsc - syscall->tsc : 0,
				   .syscall = syscall };

	if (!syscall || !(syscall->flags & SYSCALL_PUT_OFF))
		stack_report(cs, lane, &call);
}

void kernel_time_far_call(struct callstack *cs, struct lane *lane, const struct ptmod_block *block)
{
	if (!(trace_task_log(cs->routines->trace)->complete & TASK_EVENTS_SYSCALLS) ||
	    lane->context.guest || !ends_in_syscall(block))
		return;
	kernel_time_note_clock(cs, lane);
	report_syscall(cs, lane, pair_syscall(cs, lane, block->ip + block->nr_bytes));
}

/* Code that is in no file is known only by its record. */
static bool is_int80(const struct callstack *cs, const struct lane *lane, uint64_t ip)
{
	const struct ptmod_mapping *mapping =
		ptmod_mapping_get(cs->routines->trace, lane->branch.mapping);
	const struct ptmod_syscall *next = next_syscall(
		log_of(trace_task_log(cs->routines->trace), lane), lane->kernel.next_tsc, cs->tsc);
	struct function_code code;

	if (next && next->flags & PTMOD_SYSCALL_I386 && next->ip == (uint32_t)ip + INT80_SIZE)
		return true;
	return mapping && object_peek(mapping->object, ip - mapping->bias, INT80_SIZE, &code) &&
	       code.size == INT80_SIZE && !memcmp(code.bytes, INT80, INT80_SIZE);
}

/*
 * The CPU reports INT 0x80 as it does an interrupt just before it. Of several in a row at one
 * address the first stands for the call, and another only if that call is made again.
 */
void kernel_time_interrupt(struct callstack *cs, struct lane *lane, uint64_t ip)
{
	struct kernel_state *state = &lane->kernel;
	const struct ptmod_syscall *syscall;

	if (likely(!trace_task_log(cs->routines->trace)->has_i386) || lane->context.guest ||
	    is_kernel_address(ip) ||
	    (state->int80_ip == ip && state->int80_at == lane->public.instructions) ||
	    !is_int80(cs, lane, ip))
		return;
	syscall = pair_syscall(cs, lane, ip + INT80_SIZE);
	state->int80_ip = syscall && syscall_is_restarted(syscall) ? 0 : ip;
	state->int80_at = lane->public.instructions;
	if (lane_top(lane))
		report_syscall(cs, lane, syscall);
}

/* UINT64_MAX if there is none nearby. */
static uint64_t find_psb(const struct ptmod_trace *trace, uint32_t stream, uint64_t from)
{
	uint8_t bytes[4096];

	for (uint64_t at = from; at - from < MAX_PSB_DISTANCE;) {
		int64_t size = ptmod_trace_read(trace, stream, at, bytes, sizeof(bytes), NULL);
		const uint8_t *psb = size > 0 ? psb_find(bytes, bytes + size) : NULL;

		if (psb)
			return at + (psb - bytes);
		if (size < (int64_t)PSB_SIZE)
			break;
		at += size - (PSB_SIZE - 1);
	}
	return UINT64_MAX;
}

/* One gap may stand for several overflows, so the search starts at the first event after it. */
void kernel_time_follow_overflow(struct callstack *cs, struct lane *lane,
				 const struct ptmod_event *event)
{
	const struct ptmod_trace *trace = cs->routines->trace;
	struct kernel_state *state = &lane->kernel;

	if (!(trace_task_log(trace)->complete & TASK_EVENTS_SYSCALLS))
		return;
	if (event->type == PTMOD_EVENT_GAP) {
		state->overflowed |= event->gap.cause == PTMOD_GAP_OVERFLOW;
		state->lags |= state->overflowed;
	} else if (event->offset > state->psb_offset && state->overflowed) {
		state->psb_offset = find_psb(trace, lane->context.stream, event->offset);
	} else if (event->offset > state->psb_offset) {
		state->lags = false;
	}
	state->overflowed &= event->type == PTMOD_EVENT_GAP;
}

void kernel_time_switch_in(struct callstack *cs, struct lane *lane)
{
	const struct thread_log *thread = log_of(trace_task_log(cs->routines->trace), lane);
	struct kernel_state *state = &lane->kernel;

	/* The record of a call that found none may be yet to come, unless it is under way. */
	if (state->unpaired) {
		const struct ptmod_syscall *syscall = next_syscall(thread, 0, cs->tsc);

		state->unpaired = !syscall || syscall->tsc > cs->tsc;
	}
	state->in_step = !state->unpaired;
	state->lags = state->overflowed = false;
	state->psb_offset = 0;
	state->next_tsc = max_u64(state->next_tsc, cs->tsc);
	state->on_cpu_tsc = cs->tsc;
}

/* The part of a lane's time off the CPU that is yet to be accounted for. */
struct absence {
	struct callstack *cs;
	struct lane *lane;
	const struct task_log *log;
	const struct thread_log *thread;
	uint64_t from, to;
	bool complete; /* the lane had a CPU wherever no record says otherwise */
};

static void spend_off_cpu(struct absence *absence, uint64_t until, const struct ptmod_wait *wait)
{
	struct ptmod_call call = { .type = PTMOD_CALL_ON_CPU,
				   .ticks = until - absence->from,
				   .wait_ticks = absence->cs->tsc - until,
				   .wait = wait };

	absence->lane->public.off_cpu_ticks += call.ticks;
	absence->from = until;
	if (call.ticks && lane_top(absence->lane))
		stack_report(absence->cs, absence->lane, &call);
}

static uint64_t next_missed(const struct absence *absence, uint64_t from)
{
	return task_log_next_missed(absence->log, &absence->thread->missed_waits, from);
}

/* Time that no record covers. */
static void spend_unexplained(struct absence *absence, uint64_t until)
{
	if (!absence->complete || next_missed(absence, absence->from + 1) <= until) {
		spend_off_cpu(absence, until, NULL);
		return;
	}
	absence->lane->public.untraced_ticks += until - absence->from;
	absence->from = until;
}

static uint64_t within(const struct absence *absence, uint64_t tsc)
{
	return max_u64(absence->from, min_u64(tsc, absence->to));
}

static void name_other(const struct absence *absence, struct ptmod_wait *wait,
		       const struct sched_event *event)
{
	const char *name = event->other.name;

	if (!*name && event->other.tid > 0)
		name = ptmod_trace_thread_name(absence->cs->routines->trace, event->other.tid,
					       event->tsc);
	wait->pid = event->other.pid;
	wait->tid = event->other.tid;
	if (name)
		memcpy(wait->name, name, strnlen(name, sizeof(wait->name) - 1));
}

/* The stretch that begins with @off. @next is the event after it in this absence, or NULL. */
static void spend_stretch(struct absence *absence, const struct sched_event *off,
			  const struct sched_event *next)
{
	bool ready = off->cause == PTMOD_WAIT_PREEMPTED || off->cause == PTMOD_WAIT_YIELDED;
	uint64_t end = next_missed(absence, off->tsc + 1);
	struct ptmod_wait wait = { .reason = off->cause };

	if (next && next->tsc >= end)
		next = NULL;
	if (next)
		end = min_u64(end, next->kind == TASK_OFF_CPU ? next->tsc :
				   next->on_cpu_tsc	      ? next->on_cpu_tsc :
								UINT64_MAX);
	if (absence->complete)
		spend_unexplained(absence, within(absence, off->tsc));
	end = within(absence, end);
	if (ready) {
		wait.ready_ticks = end - absence->from;
		name_other(absence, &wait, off);
	} else if (next && next->kind == TASK_WAKEUP && next->cause) {
		wait.waker = next->cause;
		wait.woken_tsc = min_u64(next->tsc, end);
		wait.ready_ticks = end - max_u64(wait.woken_tsc, absence->from);
		name_other(absence, &wait, next);
	}
	spend_off_cpu(absence, end, wait.reason ? &wait : NULL);
}

static void spend_absence(struct absence *absence)
{
	const struct sched_event *all = absence->thread->sched.at;
	size_t count = absence->log->may_lack_preemptions ? 0 : absence->thread->sched.len;
	size_t index = partition_point(i, 0, count, all[i].tsc <= absence->lane->kernel.on_cpu_tsc);

	for (; index < count && all[index].tsc <= absence->cs->tsc; index++) {
		bool last = index + 1 == count || all[index + 1].tsc > absence->cs->tsc;

		if (all[index].kind == TASK_OFF_CPU)
			spend_stretch(absence, &all[index], last ? NULL : &all[index + 1]);
	}
	spend_unexplained(absence, absence->to);
}

void kernel_time_find_absence(struct callstack *cs, struct lane *lane)
{
	const struct task_log *log = trace_task_log(cs->routines->trace);
	uint64_t since = max_u64(lane->state_tsc, lane->kernel.on_cpu_tsc);
	const struct thread_log *thread;
	const struct sched_event *all;
	size_t index;

	if (log->complete & TASK_EVENTS_WAITS || !log->nr_events)
		return;
	thread = log_of(log, lane);
	all = thread->sched.at;
	index = partition_point(i, 0, thread->sched.len, all[i].tsc <= since);
	if (index == thread->sched.len || all[index].tsc > cs->tsc ||
	    all[index].kind != TASK_OFF_CPU)
		return;
	lane->public.untraced_ticks += all[index].tsc - lane->state_tsc;
	lane->state = LANE_OFF_CPU;
	lane->state_tsc = all[index].tsc;
}

void kernel_time_end_absence(struct callstack *cs, struct lane *lane, uint64_t waited)
{
	const struct task_log *log = trace_task_log(cs->routines->trace);
	struct ptmod_call call = { .type = PTMOD_CALL_WAITED,
				   .ticks = min_u64(waited, cs->tsc - lane->state_tsc) };
	struct absence absence = {
		.cs = cs,
		.lane = lane,
		.log = log,
		.thread = log_of(log, lane),
		.from = lane->state_tsc,
		.to = cs->tsc - call.ticks,
		.complete = log->complete & TASK_EVENTS_WAITS && !lane->context.guest &&
			    !ptmod_trace_info(cs->routines->trace)->cut_off,
	};

	lane->last_tsc = cs->tsc;
	spend_absence(&absence);
	lane->kernel.on_cpu_tsc = cs->tsc;
	lane->public.recorder_ticks += call.ticks;
	lane->public.wait_ticks += call.ticks;
	if (call.ticks && lane_top(lane))
		stack_report(cs, lane, &call);
}
