// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * gdb moves each thread through its own history and loads that only when asked, so each gets its
 * own window. Spans and switches tell where a thread ended; only the trace near there is decoded.
 */
#include "export/gdb/window.h"
#include "image/synthesize.h"
#include "recording/trace.h"
#include "util/map.h"

#define FIRST_TICKS (1 << 20)
#define MARKS_PER_LIMIT 16

struct search {
	struct ptmod_trace *trace;
	const struct ptmod_decode_opts *opts;
	uint64_t to_tsc, limit;
	struct windows all;
	struct map index; /* from a process and thread to its place in @all, plus one */
	struct ptmod_error *err;
};

/* The thread had a CPU from @from to @to, which is 0 if unknown. */
static int note_run(struct search *search, int32_t pid, int32_t tid, uint64_t from, uint64_t to)
{
	struct thread_window first = { pid, tid, .began = from }, *thread;
	uint64_t *slot;

	if (pid <= 0 || tid <= 0 || from >= search->to_tsc)
		return 0;
	slot = map_insert(&search->index, pid, tid);
	if (!slot || (!*slot && vec_push(&search->all.threads, first)))
		return -ENOMEM;
	*slot = *slot ?: search->all.threads.len;
	thread = &search->all.threads.at[*slot - 1];
	thread->began = min_u64(thread->began, from);
	if (!to || to >= search->opts->from_tsc)
		thread->ended = max_u64(thread->ended, min_u64(to ?: from, search->to_tsc) ?: 1);
	return 0;
}

static int note_switches(struct search *search)
{
	uint64_t end = ptmod_trace_info(search->trace)->last_tsc;
	struct image_changes changes = { 0 };
	struct map next_switch = { 0 }; /* by CPU */
	int status = image_changes_add(&changes, search->trace->image);

	image_changes_sort(&changes);
	for (size_t i = changes.all.len; !status && i--;) {
		const struct image_change *change = &changes.all.at[i];
		uint64_t *next;

		if (change->type != IMAGE_CHANGE_SWITCH)
			continue;
		next = map_insert(&next_switch, change->cpu, 0);
		status = next ? note_run(search, change->pid, change->tid, change->tsc,
					 *next ?: end) :
				-ENOMEM;
		if (next)
			*next = change->tsc;
	}
	vec_free(&changes.all);
	map_free(&next_switch);
	return status;
}

static int list_threads(struct search *search)
{
	bool by_time = false;

	vec_for_each(stream, &search->trace->streams) {
		vec_for_each(span, &stream->spans) {
			by_time |= span->tid == TRACE_TID_BY_TIME;
			if (note_run(search, span->pid, span->tid, span->tsc, span->end_tsc))
				return -ENOMEM;
		}
	}
	return by_time ? note_switches(search) : 0;
}

static bool was_killed(const struct search *search)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(search->trace);
	const struct ptmod_snapshot *last =
		ptmod_trace_snapshot(search->trace, info->nr_snapshots - 1);

	return info->ended && info->signal &&
	       search->to_tsc > (last ? last->to_tsc : info->end_tsc);
}

static int compare_threads(const void *left, const void *right)
{
	const struct thread_window *a = left, *b = right;

	return compare_u64(b->rank, a->rank) ?: compare_u64(b->ended, a->ended) ?: a->tid - b->tid;
}

/* First the one that was killed, then that of the last snapshot, then those of the command. */
static int rank_threads(struct search *search)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(search->trace);
	const struct ptmod_snapshot *snapshot;
	struct map processes = { 0 };
	int32_t triggered = -1;
	int status = 0;

	for (size_t i = 0; (snapshot = ptmod_trace_snapshot(search->trace, i)); i++)
		triggered = snapshot->to_tsc < search->to_tsc ? snapshot->tid : triggered;
	vec_for_each(thread, &search->all.threads) {
		thread->rank = 4 * (was_killed(search) && thread->tid == info->end_tid) +
			       2 * (thread->tid == triggered) + (thread->pid == info->end_pid);
		if (thread->ended && !map_insert(&processes, thread->pid, 0))
			status = -ENOMEM;
	}
	search->all.nr_processes = processes.len;
	map_free(&processes);
	vec_sort(&search->all.threads, compare_threads);
	return status;
}

struct mark {
	uint64_t tsc, before; /* instructions */
};

/* Counts the thread's instructions in @opts's time off *@wanted, and sets its window to hold them. */
static int take_stretch(struct search *search, struct thread_window *thread,
			const struct ptmod_decode_opts *opts, uint64_t *wanted)
{
	uint64_t count = 0, next_mark = 0, last_tsc = 0;
	VEC(struct mark) marks = { 0 };
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	int status = ptmod_flow_open(&flow, search->trace, opts, search->err);

	if (status)
		return status;
	while ((status = ptmod_flow_next(flow, &step, search->err)) > 0) {
		uint64_t before = count;

		for (size_t i = 0; i < step->nr_blocks; i++)
			count += !is_kernel_address(step->blocks[i]->ip) ?
					 step->blocks[i]->nr_insns :
					 0;
		if (count > before || step->event)
			last_tsc = step->tsc;
		if (count == before || before < next_mark)
			continue;
		next_mark = before + search->limit / MARKS_PER_LIMIT + 1;
		if (vec_push(&marks, (struct mark){ step->tsc, before })) {
			status = error_nomem(search->err);
			break;
		}
	}
	ptmod_flow_close(flow);
	if (count || last_tsc)
		thread->to_tsc = max_u64(thread->to_tsc, last_tsc + 1);
	thread->from_tsc = opts->from_tsc;
	vec_for_each(mark, &marks) {
		if (count - mark->before >= *wanted)
			thread->from_tsc = mark->tsc;
	}
	*wanted -= min_u64(*wanted, count);
	vec_free(&marks);
	return status;
}

/* Returns whether it ran in user mode. One more than the limit shows that there are more. */
static int find_window(struct search *search, struct thread_window *thread)
{
	uint64_t floor = search->opts->from_tsc, wanted = search->limit + 1;
	struct ptmod_decode_opts opts = *search->opts;
	int status;

	opts.pid = thread->pid;
	opts.tid = thread->tid;
	opts.side = PTMOD_SIDE_HOST;
	opts.jobs = 1;
	for (uint64_t ticks = FIRST_TICKS;; ticks *= 4) {
		bool is_last = !ticks || ticks >= thread->ended ||
			       thread->ended - ticks <= max_u64(floor, thread->began);

		opts.from_tsc = is_last ? floor : thread->ended - ticks;
		status = take_stretch(search, thread, &opts, &wanted);
		if (status || is_last || !wanted)
			return status ?: wanted <= search->limit;
		opts.to_tsc = opts.from_tsc;
	}
}

static int add_thread(struct windows *windows, struct search *search, struct thread_window *thread)
{
	int status = thread->ended ? find_window(search, thread) : 0;

	thread->ended = 0;
	if (status > 0 && vec_push(&windows->threads, *thread))
		return error_nomem(search->err);
	return status < 0 ? status : 0;
}

static int choose_threads(struct windows *windows, struct search *search)
{
	const struct ptmod_decode_opts *opts = search->opts;
	int status = 0;

	vec_for_each(thread, &search->all.threads) {
		if (!status && !windows->threads.len && id_is_wanted(opts->pid, thread->pid) &&
		    id_is_wanted(opts->tid, thread->tid))
			status = add_thread(windows, search, thread);
	}
	if (status)
		return status;
	if (!windows->threads.len)
		return error_set(
			search->err, -ENODATA,
			"no instruction of a thread in user mode matches, and gdb gets only those; "
			"'ptdump info' lists the threads and the time, and 'ptdump stat' the gaps");
	vec_for_each(thread, &search->all.threads) {
		if (status || thread->pid != windows->threads.at->pid || !thread->ended)
			continue;
		if (windows->threads.len < PTMOD_GDB_MAX_THREADS)
			status = add_thread(windows, search, thread);
		else
			windows->nr_left_out++;
	}
	return status;
}

int windows_find(struct windows *windows, struct ptmod_trace *trace,
		 const struct ptmod_decode_opts *opts, uint64_t limit, struct ptmod_error *err)
{
	struct search search = { trace, opts, opts->to_tsc ?: UINT64_MAX, limit, .err = err };
	const struct ptmod_trace_info *info = ptmod_trace_info(trace);
	int status = list_threads(&search) || rank_threads(&search) ?
			     error_nomem(err) :
			     choose_threads(windows, &search);

	windows->nr_processes = search.all.nr_processes;
	if (!status && was_killed(&search) && windows->threads.at->pid == info->end_pid &&
	    (info->end_tid <= 0 || windows->threads.at->tid == info->end_tid))
		windows->signal = info->signal;
	vec_free(&search.all.threads);
	map_free(&search.index);
	return status;
}
