// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runtimes catch faults all the time and run on, so a caught fault is blamed only on evidence that
 * the thread never got past it:
 *
 * - Its last stack still stands on the faulting instruction. So it is in the handler, as in Java
 *   and the sanitizers, or in a call that the handler put there, as in Go.
 * - Or the handler returned to that instruction, and the next signal came before it could finish:
 *   the same fault with no handler left, as in Rust, or one that the handler raised.
 */
#include <ptmod/crash.h>

#include "analysis/faults.h"
#include "recording/trace_private.h"

#define CAUGHT_FAULT (PTMOD_SIGNAL_FAULT | PTMOD_SIGNAL_CAUGHT)

static bool is_caught_fault(const struct ptmod_signal *signal)
{
	return (signal->flags & CAUGHT_FAULT) == CAUGHT_FAULT;
}

bool faults_any_caught(const struct ptmod_trace *trace)
{
	vec_for_each(signal, &trace_private(trace)->signals) {
		if (is_caught_fault(signal))
			return true;
	}
	return false;
}

/* The thread's latest before @later, or of all if that is NULL. */
static const struct ptmod_signal *signal_before(const struct thread_end *end,
						const struct ptmod_signal *later)
{
	const struct trace_private *priv = trace_private(end->trace);
	const struct ptmod_signal *all = priv->signals.at;

	for (size_t i = later ? (size_t)(later - all) : priv->signals.len; i--;) {
		if (all[i].tid == end->tid && all[i].tsc <= end->until_tsc)
			return &all[i];
	}
	return NULL;
}

const struct ptmod_signal *faults_last_signal(const struct thread_end *end)
{
	const struct ptmod_signal *last = signal_before(end, NULL);

	if (!last || !last->number)
		return NULL;
	if ((last->flags & CAUGHT_FAULT) == PTMOD_SIGNAL_FAULT)
		return last;
	return last->tsc >= end->last_tsc ? last : NULL;
}

/*
 * The fault that @frame handles, or NULL. Only a fault's handler has an exact time, but no other
 * signal is caught at an instruction while a frame stands on it.
 */
static const struct ptmod_signal *fault_of_frame(const struct thread_end *end,
						 const struct ptmod_frame *frame)
{
	const struct ptmod_signal *signal = NULL;

	while ((signal = signal_before(end, signal))) {
		if (signal->ip != frame->site || !(signal->flags & PTMOD_SIGNAL_CAUGHT))
			continue;
		if (!is_caught_fault(signal))
			return NULL;
		if (signal->tsc <= frame->start_tsc)
			break;
	}
	return signal;
}

/* Only sigreturn leads from a system call to some other place. */
static const struct ptmod_signal *fault_returned_to(const struct thread_end *end)
{
	const struct ptmod_signal *last = signal_before(end, NULL);
	const struct ptmod_signal *fault = last ? signal_before(end, last) : NULL;

	/* A trigger, or the end of the recording, came before the handler. */
	if (last && is_caught_fault(last) && last->tsc >= end->last_tsc)
		return NULL;
	if (!fault || !is_caught_fault(fault) || fault->ip != last->ip || last->tsc < end->last_tsc)
		return NULL;
	/* There was no room on the stack for the handler. */
	if (fault->tsc >= end->last_tsc)
		return fault;
	return end->syscall_next_ip && end->syscall_next_ip != last->ip ? fault : NULL;
}

const struct ptmod_signal *faults_blame(const struct thread_end *end)
{
	const struct ptmod_signal *fault = NULL;

	for (size_t i = 0; i < end->nr_frames && !fault; i++) {
		if (end->frames[i].kind == PTMOD_FRAME_SIGNAL ||
		    end->frames[i].kind == PTMOD_FRAME_INTERRUPT)
			fault = fault_of_frame(end, &end->frames[i]);
	}
	return fault ?: fault_returned_to(end);
}

static bool is_listed(const int32_t *tids, size_t count, int32_t tid)
{
	while (count && tids[count - 1] != tid)
		count--;
	return count;
}

/*
 * A thread that another has ended may have been in a harmless handler. So it counts only if its
 * process then killed itself with the fault's signal, which any thread may take.
 */
size_t ptmod_crash_suspects(const struct ptmod_trace *trace, int32_t pid, int32_t *tids,
			    size_t room)
{
	const struct trace_private *priv = trace_private(trace);
	const struct ptmod_trace_info *info = &priv->info;
	struct thread_end end = { trace, info->end_tid, .until_tsc = UINT64_MAX };
	const struct ptmod_signal *fatal = NULL;
	struct map ended = { 0 };
	size_t count = 0;

	if (info->signal && info->end_tid > 0 && (!pid || pid == info->end_pid)) {
		fatal = signal_before(&end, NULL);
		if (!fatal || !(fatal->flags & PTMOD_SIGNAL_OWN))
			return 0;
		pid = fatal->pid;
	}
	for (size_t i = priv->signals.len; i-- && count < room;) {
		const struct ptmod_signal *signal = &priv->signals.at[i];

		if (!fatal && !signal->number && !map_insert(&ended, signal->tid, 0))
			break;
		if (is_caught_fault(signal) && signal->tid > 0 && (!pid || signal->pid == pid) &&
		    (fatal ? signal->number == fatal->number : !map_find(&ended, signal->tid, 0)) &&
		    !is_listed(tids, count, signal->tid))
			tids[count++] = signal->tid;
	}
	map_free(&ended);
	return count;
}
