// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Events come in the order of each CPU's ring. A result names its call by the time of that. */
#include "recording/trace_private.h"
#include "sideband/syscall_table.h"
#include "util/search.h"

#define MAX_EVENTS (8 << 20)

struct task_log *trace_task_log(const struct ptmod_trace *trace)
{
	return &trace_private(trace)->task_log;
}

const struct thread_log *task_log_thread(const struct task_log *log, int32_t tid)
{
	static const struct thread_log empty;
	const uint64_t *index = map_find(&log->by_tid, (uint32_t)tid, 0);

	return index && *index && !log->damaged ? &log->threads.at[*index - 1] : &empty;
}

uint64_t task_log_next_missed(const struct task_log *log, const missed_list *missed, uint64_t from)
{
	size_t index = partition_point(i, 0, missed->len, missed->at[i].until < from);
	uint64_t since = index < missed->len ? missed->at[index].since : UINT64_MAX;

	return max_u64(from, log->damaged ? 0 : min_u64(since, log->known_until ?: UINT64_MAX));
}

static int add_syscall(struct task_log *log, struct thread_log *thread,
		       const struct task_event *event)
{
	size_t size = event->syscall.nr_args * sizeof(*event->syscall.args);
	uint64_t *args = size ? pool_alloc(&log->args, size) : NULL;

	if (size && !args)
		return -ENOMEM;
	log->has_i386 |= event->kind == TASK_SYSCALL_I386;
	return vec_push(&thread->syscalls,
			(struct ptmod_syscall){
				.tsc = event->tsc,
				.end_tsc = event->tsc,
				.args = size ? memcpy(args, event->syscall.args, size) : NULL,
				.number = event->syscall.number,
				.ip = event->syscall.ip,
				.nr_args = event->syscall.nr_args,
				.flags = event->kind == TASK_SYSCALL_I386 ? PTMOD_SYSCALL_I386 : 0,
			});
}

static void set_result(struct ptmod_syscall *syscall, const struct late_result *result)
{
	int32_t half = (int32_t)result->value;

	syscall->end_tsc = result->tsc;
	syscall->flags |= PTMOD_SYSCALL_RETURNED | (result->put_off ? SYSCALL_PUT_OFF : 0);
	syscall->result = (int64_t)result->value;
	/* A 32-bit word is an address or a count unless it is an errno. */
	if (syscall->flags & PTMOD_SYSCALL_I386)
		syscall->result = half < 0 && half >= -MAX_ERRNO ? half : (int64_t)(uint32_t)half;
}

static int add_result(struct thread_log *thread, const struct task_event *event)
{
	struct late_result result = { event->result.syscall_tsc, event->tsc, event->result.value,
				      event->kind == TASK_PUT_OFF };
	size_t count = thread->syscalls.len;

	if (!count || thread->syscalls.at[count - 1].tsc != result.syscall_tsc)
		return vec_push(&thread->results, result);
	set_result(&thread->syscalls.at[count - 1], &result);
	return 0;
}

static int add_missed(struct thread_log *thread, const struct task_event *event)
{
	struct missed_events missed = { event->tsc, event->missed.since };

	if (event->missed.what & TASK_EVENTS_WAITS && vec_push(&thread->missed_waits, missed))
		return -ENOMEM;
	return event->missed.what & TASK_EVENTS_SYSCALLS ?
		       vec_push(&thread->missed_syscalls, missed) :
		       0;
}

static int add_to_thread(struct task_log *log, struct thread_log *thread,
			 const struct task_event *event)
{
	switch (event->kind) {
	case TASK_OFF_CPU:
	case TASK_WAKEUP:
		return vec_push(&thread->sched,
				(struct sched_event){ event->tsc, event->wait.on_cpu_tsc,
						      event->wait.other, event->kind,
						      event->wait.cause });
	case TASK_SYSCALL:
	case TASK_SYSCALL_I386:
		return add_syscall(log, thread, event);
	case TASK_RESULT:
	case TASK_PUT_OFF:
		return add_result(thread, event);
	default:
		return add_missed(thread, event);
	}
}

static void leave_out(struct ptmod_trace *trace, const struct task_event *event)
{
	struct task_log *log = trace_task_log(trace);
	uint64_t tsc = event->kind == TASK_MISSED ? event->missed.since : event->tsc;

	if (!log->known_until)
		trace_warn(
			trace,
			"only the first %zu records of system calls and waits are used, and the rest show as unknown; record for a shorter time",
			log->nr_events);
	log->known_until = min_u64(log->known_until ?: UINT64_MAX, tsc ?: 1);
}

int task_log_add_event(struct ptmod_trace *trace, const struct task_event *event,
		       struct ptmod_error *err)
{
	struct trace_private *priv = trace_private(trace);
	struct task_log *log = &priv->task_log;
	uint64_t *index;

	if (event->tid <= 0)
		return 0;
	/* One takes as little as two bytes of the file. */
	if (log->nr_events >= max_u64(MAX_EVENTS, priv->content_bytes / 2) ||
	    log->threads.len == trace_limit(priv, TRACE_MAX_THREADS)) {
		leave_out(trace, event);
		return 0;
	}
	log->nr_events++;
	index = map_insert(&log->by_tid, (uint32_t)event->tid, 0);
	if (index && !*index && !vec_push(&log->threads, (struct thread_log){ 0 }))
		*index = log->threads.len;
	if (!index || !*index || add_to_thread(log, &log->threads.at[*index - 1], event))
		return error_nomem(err);
	return 0;
}

int task_log_add(struct ptmod_trace *trace, const struct sideband *record, struct ptmod_error *err)
{
	struct byte_reader in = { .at = record->bytes,
				  .end = (const uint8_t *)record->bytes + record->nr_bytes };
	struct task_log *log = trace_task_log(trace);
	struct task_event_base base = { 0 };
	struct task_event event;
	int status = 0;

	log->complete |= record->flags;
	while (!status && task_event_unpack(&in, &base, &event))
		status = task_log_add_event(trace, &event, err);
	if (in.failed && !log->damaged)
		trace_warn(trace,
			   "its records of system calls and waits make no sense, and are not used");
	log->damaged |= in.failed;
	return status;
}

/* Each of the structs starts with the time by which it is sorted. */
static int by_time(const void *left, const void *right)
{
	return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int by_time_and_kind(const void *left, const void *right)
{
	const struct sched_event *a = left, *b = right;

	return compare_u64(a->tsc, b->tsc) ?: a->kind - b->kind;
}

/* A thread that has stayed on one CPU is in order already. */
#define sort_if_needed(vec, compare)                                             \
	do {                                                                     \
		size_t sorted = 1;                                               \
		while (sorted < (vec)->len &&                                    \
		       compare(&(vec)->at[sorted - 1], &(vec)->at[sorted]) <= 0) \
			sorted++;                                                \
		if (sorted < (vec)->len)                                         \
			vec_sort(vec, compare);                                  \
	} while (0)

static void join_results(struct thread_log *thread)
{
	struct ptmod_syscall *syscalls = thread->syscalls.at;

	vec_for_each(result, &thread->results) {
		size_t index = partition_point(i, 0, thread->syscalls.len,
					       syscalls[i].tsc < result->syscall_tsc);

		if (index < thread->syscalls.len && syscalls[index].tsc == result->syscall_tsc)
			set_result(&syscalls[index], result);
	}
	vec_free(&thread->results);
}

void task_log_commit(struct task_log *log)
{
	vec_for_each(thread, &log->threads) {
		sort_if_needed(&thread->sched, by_time_and_kind);
		sort_if_needed(&thread->syscalls, by_time);
		vec_sort(&thread->missed_waits, by_time);
		vec_sort(&thread->missed_syscalls, by_time);
		join_results(thread);
	}
}

void task_log_free(struct task_log *log)
{
	vec_for_each(thread, &log->threads) {
		vec_free(&thread->sched);
		vec_free(&thread->syscalls);
		vec_free(&thread->missed_waits);
		vec_free(&thread->missed_syscalls);
		vec_free(&thread->results);
	}
	vec_free(&log->threads);
	map_free(&log->by_tid);
	pool_free(&log->args);
}
