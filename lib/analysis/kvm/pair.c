// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Pairs the beginning and the end of each event, and counts it in its row. */
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "analysis/kvm/stat.h"
#include "image/image.h"
#include "recording/trace.h"
#include "util/pool.h"

/* The driver notes a vCPU's task anew at its first entry in each 10 ms. */
#define NOTES_PER_SECOND 20

enum role {
	IGNORED,
	BEGINS,
	ENDS,
};

static enum role role_between(const struct kvm_event *event, enum kvm_point begin,
			      enum kvm_point end)
{
	if (event->point == begin)
		return BEGINS;
	return event->point == end ? ENDS : IGNORED;
}

static enum role role_of(const struct ptmod_kvm_stat *stat, const struct kvm_event *event)
{
	switch (stat->opts.event) {
	case PTMOD_KVM_MMIO:
		/*
		 * As in perf: a write lasts until the next entry, and a read from the exit before
		 * it.
		 */
		if (event->point == KVM_MMIO && event->space != KVM_NO_CODE)
			return event->space == KVM_WRITE ? BEGINS : ENDS;
		break;
	case PTMOD_KVM_IOPORT:
		return role_between(event, KVM_PIO, KVM_ENTRY);
	case PTMOD_KVM_MSR:
		return role_between(event, KVM_MSR, KVM_ENTRY);
	case PTMOD_KVM_TRAP:
		if (stat->points & 1 << KVM_TRAP_ENTER)
			return role_between(event, KVM_TRAP_ENTER, KVM_TRAP_EXIT);
		break;
	default:
		break;
	}
	return role_between(event, KVM_EXIT, KVM_ENTRY);
}

/* An exit begins an MMIO read or a trap before it is known to be one. */
static bool names_event(const struct ptmod_kvm_stat *stat, const struct kvm_event *event)
{
	if (stat->opts.event == PTMOD_KVM_MMIO)
		return event->point == KVM_MMIO;
	if (stat->opts.event == PTMOD_KVM_TRAP)
		return event->space == KVM_ARM_CLASS;
	return event->space != KVM_NO_CODE;
}

static bool is_wanted(const struct ptmod_kvm_stat *stat, const struct kvm_thread *thread)
{
	return !stat->opts.vcpu_plus_one || thread->vcpu == stat->opts.vcpu_plus_one - 1;
}

bool kvm_stat_is_unfinished(const struct ptmod_kvm_stat *stat, const struct kvm_thread *thread)
{
	char name[KVM_NAME_MAX];

	if (!thread->begun || !is_wanted(stat, thread) || !names_event(stat, &thread->begin))
		return false;
	if (!stat->opts.reason)
		return true;
	kvm_code_name(&stat->formats, thread->begin.space, thread->begin.code, name);
	return !strcasecmp(name, stat->opts.reason);
}

static struct table_row *find_reason(struct ptmod_kvm_stat *stat, const struct kvm_event *event)
{
	struct table_row *row = table_find(&stat->reasons, event->space, event->code);
	char name[KVM_NAME_MAX];

	if (row)
		return row;
	kvm_code_name(&stat->formats, event->space, event->code, name);
	return table_add(&stat->reasons, event->space, event->code, name);
}

static struct table_row *find_task(struct ptmod_kvm_stat *stat, const struct kvm_thread *thread)
{
	const struct ptmod_guest_task *task = thread->task;
	bool by_thread = stat->opts.grouping == PTMOD_KVM_BY_THREAD;
	char name[GUEST_NAME_MAX], *to = name + sprintf(name, "VM %d ", thread->pid);
	uint64_t key;

	if (!task || !task->tid)
		to += sprintf(to, task ? "[idle]" : "[unknown]");
	else if (by_thread && task->tid != task->pid)
		to += sprintf(to, "%s %d of ", task->name, task->tid);
	if (task && task->tid)
		to += sprintf(to, "%s %d", task->process_name, task->pid);
	key = hash_bytes(name, to - name, 0);
	return table_find(&stat->groups, key, 0) ?: table_add(&stat->groups, key, 0, name);
}

static bool is_wanted_task(struct ptmod_kvm_stat *stat, const struct kvm_thread *thread)
{
	const struct ptmod_decode_opts *wanted = &stat->wanted;

	if (guest_task_matches(thread->task, wanted->guest_pid, wanted->guest_tid,
			       wanted->guest_name))
		return true;
	stat->report.without_task += !thread->task;
	return false;
}

static struct table_row *find_group(struct ptmod_kvm_stat *stat, const struct kvm_thread *thread)
{
	enum ptmod_kvm_grouping grouping = stat->opts.grouping;
	const struct ptmod_function *function = thread->function;
	uint64_t key1 = thread->guest_ip, key2 = 0;
	char name[GUEST_NAME_MAX];
	struct table_row *row;

	if (grouping >= PTMOD_KVM_BY_PROCESS)
		return find_task(stat, thread);
	if (grouping == PTMOD_KVM_BY_VCPU) {
		key1 = thread->vcpu;
		key2 = thread->pid;
	} else if (function) {
		/* Like a reason, a function of that name has one row for all VMs. */
		key2 = strlen(function->name);
		key1 = hash_bytes(function->name, key2, 0);
	}
	row = table_find(&stat->groups, key1, key2);
	if (row)
		return row;
	if (grouping == PTMOD_KVM_BY_VCPU)
		snprintf(name, sizeof(name), "%d/%d", thread->pid, thread->vcpu);
	else if (function)
		snprintf(name, sizeof(name), "%s", function->name);
	else
		snprintf(name, sizeof(name), "0x%" PRIx64, key1);
	return table_add(&stat->groups, key1, key2, name);
}

static int count(struct ptmod_kvm_stat *stat, const struct kvm_thread *thread,
		 const struct kvm_event *end, struct ptmod_error *err)
{
	const struct kvm_event *named = names_event(stat, &thread->begin) ? &thread->begin : end;
	struct table_row *reason, *row;
	struct ptmod_kvm_exit exit;

	if (!is_wanted(stat, thread) || !names_event(stat, named))
		return 0;
	reason = find_reason(stat, named);
	if (!reason)
		return error_nomem(err);
	if ((stat->opts.reason && strcasecmp(reason->name, stat->opts.reason)) ||
	    !is_wanted_task(stat, thread))
		return 0;
	row = stat->opts.grouping == PTMOD_KVM_BY_REASON ? reason : find_group(stat, thread);
	if (!row || durations_add(&row->times, end->time - thread->begin.time))
		return error_nomem(err);
	exit = (struct ptmod_kvm_exit){
		.number = ++stat->nr_exits,
		.reason = reason->name,
		.pid = thread->pid,
		.tid = thread->tid,
		.vcpu = thread->vcpu,
		.guest_ip = thread->guest_ip,
		.entry_ns = thread->entry_time,
		.exit_ns = thread->exit_time,
		.begin_ns = thread->begin.time,
		.end_ns = end->time,
	};
	if (stat->opts.each)
		stat->opts.each(stat->opts.arg, &exit);
	return 0;
}

static const struct ptmod_guest_task *task_at(const struct ptmod_trace *trace, int32_t tid,
					      uint64_t entry_ns)
{
	return ptmod_trace_guest_task(
		trace,
		image_guest_task_at(trace->image, tid, ptmod_trace_ns_to_tsc(trace, entry_ns),
				    ptmod_trace_info(trace)->tsc_hz / NOTES_PER_SECOND));
}

/* Returns whether @event has been put off until its thread's next entry. */
static bool await_entry(const struct ptmod_kvm_stat *stat, struct kvm_thread *thread,
			const struct kvm_event *event)
{
	if (!stat->tasks || event->point == KVM_ENTRY)
		return false;
	thread->awaits_entry = true;
	thread->awaited = thread->begin;
	thread->end = *event;
	return true;
}

static int count_awaited(struct ptmod_kvm_stat *stat, struct kvm_thread *thread,
			 struct ptmod_error *err)
{
	struct kvm_thread then = *thread;

	thread->awaits_entry = false;
	then.begin = thread->awaited;
	return count(stat, &then, &thread->end, err);
}

int kvm_stat_pair(void *arg, const struct kvm_event *event, struct ptmod_error *err)
{
	struct ptmod_kvm_stat *stat = arg;
	struct kvm_thread *thread = &stat->threads.at[event->thread];
	enum role role = role_of(stat, event);
	int status = 0;

	/* It came too late to be put in order, and would give a negative duration. */
	if (event->time < thread->last_time) {
		stat->report.lost++;
		return 0;
	}
	thread->last_time = event->time;
	if (event->vcpu >= 0)
		thread->vcpu = event->vcpu;
	if (stat->tasks && event->point == KVM_ENTRY)
		thread->task = task_at(stat->tasks, thread->tid, event->time);
	if (thread->awaits_entry && event->point == KVM_ENTRY)
		status = count_awaited(stat, thread, err);
	if (!status && role == ENDS && thread->begun && !await_entry(stat, thread, event))
		status = count(stat, thread, event, err);
	if (role != IGNORED) {
		thread->begun = role == BEGINS;
		thread->begin = *event;
	}
	if (event->point == KVM_ENTRY)
		thread->entry_time = event->time;
	if (event->point != KVM_EXIT)
		return status;
	thread->exit_time = event->time;
	thread->guest_ip = event->ip;
	return stat->guest ? guest_locate(stat->guest, thread->tid, event, &thread->function, err) :
			     0;
}
