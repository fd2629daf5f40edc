// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs on the thread that reads the ring. Of a system call's six registers it keeps only those
 * that the call takes: the rest hold whatever the program has left there.
 */
#include "capture/task_records.h"
#include "sideband/syscall_table.h"
#include "sideband/task_events.h"

#define BATCH_BYTES (16 << 10)

static void convert_wait(const struct ptmod_record *record, struct task_event *event)
{
	static const uint8_t causes[] = {
		[PTMOD_CAUSE_PREEMPTED] = PTMOD_WAIT_PREEMPTED,
		[PTMOD_CAUSE_YIELD] = PTMOD_WAIT_YIELDED,
		[PTMOD_CAUSE_SLEEP] = PTMOD_WAIT_ASLEEP,
		[PTMOD_CAUSE_IO] = PTMOD_WAIT_IO,
		[PTMOD_CAUSE_PAGE_FAULT] = PTMOD_WAIT_PAGE_FAULT,
		[PTMOD_CAUSE_STOPPED] = PTMOD_WAIT_STOPPED,
		[PTMOD_CAUSE_BY_TASK] = PTMOD_WAKER_TASK,
		[PTMOD_CAUSE_BY_TIMER] = PTMOD_WAKER_TIMER,
		[PTMOD_CAUSE_BY_INTERRUPT] = PTMOD_WAKER_INTERRUPT,
		[PTMOD_CAUSE_BY_SOFTIRQ] = PTMOD_WAKER_SOFTIRQ,
	};
	bool wakes = record->type == PTMOD_RECORD_WAKEUP;
	const struct ptmod_other_task *other = wakes ? &record->wakeup.waker : &record->off.next;
	uint32_t cause = wakes ? record->cause : record->off.reason;

	event->kind = wakes ? TASK_WAKEUP : TASK_OFF_CPU;
	event->wait.cause = cause < ARRAY_SIZE(causes) ? causes[cause] : 0;
	event->wait.on_cpu_tsc = wakes ? record->wakeup.on_cpu_tsc : 0;
	event->wait.other = (struct other_task){ (int32_t)other->pid, (int32_t)other->tid, "" };
	if (other->tid)
		memcpy(event->wait.other.name, other->name, sizeof(other->name));
}

static void convert_syscall(const struct task_records *records, const struct ptmod_record *record,
			    struct task_event *event)
{
	bool ia32 = record->type == PTMOD_RECORD_COMPAT_SYSCALL;

	event->kind = ia32 ? TASK_SYSCALL_I386 : TASK_SYSCALL;
	event->syscall.number = record->syscall.number;
	event->syscall.ip = record->syscall.ip;
	event->syscall.nr_args = strlen(syscall_info(record->syscall.number, ia32)->args);
	for (size_t i = 0; i < event->syscall.nr_args; i++) {
		uint64_t value = i < 3 ? record->syscall.args[i] : records->arguments[i - 3];

		event->syscall.args[i] = ia32 ? (uint32_t)value : value;
	}
}

/* Returns whether @record makes an event. */
static bool convert(struct task_records *records, const struct ptmod_record *record,
		    struct task_event *event)
{
	event->tid = (int32_t)record->tid;
	event->tsc = record->tsc;
	switch (record->type) {
	case PTMOD_RECORD_END:
		if (!record->off.reason)
			return false;
		fallthrough;
	case PTMOD_RECORD_OFF_CPU:
	case PTMOD_RECORD_WAKEUP:
		convert_wait(record, event);
		return true;
	case PTMOD_RECORD_ARGUMENTS:
		memcpy(records->arguments, record->arguments.args, sizeof(records->arguments));
		records->has_arguments = true;
		return false;
	case PTMOD_RECORD_SYSCALL:
	case PTMOD_RECORD_COMPAT_SYSCALL:
		convert_syscall(records, record, event);
		/* If they were overwritten, so was the start of the call's span. */
		return records->has_arguments;
	case PTMOD_RECORD_RESULT:
		event->kind = record->cause == PTMOD_CAUSE_HOLD ? TASK_PUT_OFF : TASK_RESULT;
		event->result.value = record->result.value;
		event->result.syscall_tsc = min_u64(record->result.syscall_tsc, record->tsc);
		return true;
	case PTMOD_RECORD_MISSED:
		event->kind = TASK_MISSED;
		event->missed.since = min_u64(record->missed.since_tsc, record->tsc);
		event->missed.what =
			(record->missed.what & PTMOD_MISSED_WAITS ? TASK_EVENTS_WAITS : 0) |
			(record->missed.what & PTMOD_MISSED_SYSCALLS ? TASK_EVENTS_SYSCALLS : 0);
		return true;
	default:
		return false;
	}
}

int task_records_pass(struct task_records *records, const struct spans *spans,
		      const struct ring_view *view, const struct cutoff *cutoff,
		      struct ptmod_error *err)
{
	uint8_t bytes[BATCH_BYTES + TASK_EVENT_MAX_BYTES];
	struct sideband batch = { SIDEBAND_TASK_EVENTS, records->complete, spans->cpu, -1, -1,
				  .bytes = bytes };
	struct task_event_base base = { 0 };
	struct task_event event;
	int status = 0;

	if (view->record_from > spans->record_tail)
		records->has_arguments = false;
	for (uint64_t n = view->record_from; !status && n < view->record_to; n++) {
		const struct ptmod_record *record = view_record(view, n);

		if (record->offset > view->data_to)
			break;
		if (!convert(records, record, &event) || event.tid <= 0 ||
		    (cutoff && event.tsc < cutoff->tsc))
			continue;
		batch.tsc = event.tsc;
		batch.nr_bytes = task_event_pack(bytes + batch.nr_bytes, &base, &event) - bytes;
		if (batch.nr_bytes < BATCH_BYTES)
			continue;
		status = consumers_call(spans->consumers, sideband, &batch, err);
		batch.nr_bytes = 0;
		base = (struct task_event_base){ 0 };
	}
	return status || !batch.nr_bytes ? status :
					   consumers_call(spans->consumers, sideband, &batch, err);
}

void task_records_init(struct task_records *records, const struct ptmod_config *config)
{
	*records = (struct task_records){ 0 };
	/* In CPU scope, the driver does not say whose records it has missed. */
	if (config->flags & PTMOD_F_WAITS && config->scope != PTMOD_SCOPE_CPU)
		records->complete |= TASK_EVENTS_WAITS;
	if (config->flags & PTMOD_F_SYSCALLS)
		records->complete |= TASK_EVENTS_SYSCALLS;
}
