// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The kernel's records in perf.data as sideband. One that is too short for its type is skipped. */
#include <sys/mman.h>

#include "recording/perf/reader.h"

enum departure {
	DEPARTURE_LOGGED,
	DEPARTURE_TRACE_STOPPED,
};

/* A record on its way: @out has its origin and time. */
struct conversion {
	struct perf_trace *perf;
	const struct perf_record *record;
	struct perf_sample sample;
	struct sideband out;
	struct ptmod_error *err;
};

static int emit(struct conversion *now, enum sideband_type type)
{
	now->out.type = type;
	return trace_add(now->perf->trace, &now->out, now->err);
}

static int emit_code(struct conversion *now, enum sideband_type type)
{
	now->out.type = type;
	return perf_kernel_note(&now->perf->kernel, &now->out) ? error_nomem(now->err) :
								 emit(now, type);
}

static bool is_of_guest(const struct perf_record *record)
{
	unsigned int mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;

	return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

static int set_task(struct conversion *now, int32_t pid, int32_t tid)
{
	uint64_t *slot;

	now->out.pid = pid;
	now->out.tid = tid;
	if (now->perf->pid_of_tid.len == PERF_MAX_THREADS)
		return 0;
	slot = map_insert(&now->perf->pid_of_tid, tid, 0);
	if (!slot)
		return error_nomem(now->err);
	*slot = pid;
	return 0;
}

static int convert_map(struct conversion *now)
{
	const struct perf_record *record = now->record;
	bool second = record->type == PERF_RECORD_MMAP2;
	size_t size = second ? sizeof(struct perf_mmap2) : sizeof(struct perf_mmap);
	struct perf_mmap2 body = { .prot = PROT_EXEC };

	now->out.name = perf_record_name(record, size);
	if (!now->out.name || !perf_record_body(record, &body, size) || is_of_guest(record))
		return 0;
	now->out.pid = body.map.pid;
	now->out.tid = body.map.tid;
	if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
		now->out.pid = SIDEBAND_KERNEL_PID;
	else if (record->misc & PERF_RECORD_MISC_MMAP_DATA && !(second && body.prot & PROT_EXEC))
		return 0;
	now->out.map.address = body.map.address;
	now->out.map.size = body.map.size;
	now->out.map.offset = body.map.offset;
	if (second && record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		now->out.bytes = record->body + offsetof(struct perf_mmap2, build_id);
		now->out.nr_bytes = min_u64(body.build_id_size, PERF_BUILD_ID_SIZE);
	} else {
		now->out.map.inode = body.inode;
	}
	perf_place_filters(now->perf, &now->out);
	return emit_code(now, SIDEBAND_MAP);
}

static int convert_comm(struct conversion *now)
{
	bool exec = now->record->misc & PERF_RECORD_MISC_COMM_EXEC;
	struct perf_task_ids task;

	now->out.name = perf_record_name(now->record, sizeof(task));
	if (!now->out.name || !perf_record_body(now->record, &task, sizeof(task)))
		return 0;
	return set_task(now, task.pid, task.tid) ?: emit(now, exec ? SIDEBAND_EXEC : SIDEBAND_COMM);
}

static int convert_fork(struct conversion *now)
{
	struct perf_fork body;

	if (!perf_record_body(now->record, &body, sizeof(body)))
		return 0;
	/* perf made this up for a process that was running: its own maps follow. */
	if (now->record->misc & PERF_RECORD_MISC_FORK_EXEC && body.pid != body.parent_pid)
		return set_task(now, body.pid, body.tid);
	now->out.parent.pid = body.parent_pid;
	now->out.parent.tid = body.parent_tid;
	return set_task(now, body.pid, body.tid) ?: emit(now, SIDEBAND_FORK);
}

static int note_departure(struct conversion *now, enum departure step)
{
	uint64_t *tsc;

	if (now->sample.cpu < 0 || now->sample.cpu >= TRACE_MAX_STREAMS)
		return 0;
	tsc = map_insert(&now->perf->departures, now->sample.cpu, step);
	if (!tsc)
		return error_nomem(now->err);
	*tsc = now->out.tsc;
	return 0;
}

/* 0 if it is not known. */
static uint64_t take_departure(struct conversion *now, enum departure step)
{
	uint64_t *noted = map_find(&now->perf->departures, now->sample.cpu, step);
	uint64_t tsc = noted && *noted <= now->out.tsc ? *noted : 0;

	if (noted)
		*noted = 0;
	return tsc;
}

static int convert_exit(struct conversion *now)
{
	struct perf_fork body;

	/* Without time, it would seem to come before all that the task did. */
	if (!now->perf->timed || !perf_record_body(now->record, &body, sizeof(body)))
		return 0;
	now->out.pid = body.pid;
	now->out.tid = body.tid;
	return note_departure(now, DEPARTURE_LOGGED) ?: emit(now, SIDEBAND_EXIT);
}

static int emit_switch(struct conversion *now, int32_t pid, int32_t tid)
{
	if (!now->perf->timed || now->sample.cpu < 0)
		return 0;
	now->out.pid = pid;
	now->out.tid = tid;
	return emit(now, SIDEBAND_SWITCH);
}

/*
 * The border between two tasks lies between the records of the one leaving and the other arriving.
 * The time of packets lags, so the earliest is the safest, unless the switch itself is traced:
 * then it is where the first task's trace stops or, if that goes on, the middle.
 */
static int convert_switch(struct conversion *now)
{
	struct perf_trace *perf = now->perf;
	uint64_t left, stopped;

	if (now->record->misc & PERF_RECORD_MISC_SWITCH_OUT)
		return note_departure(now, DEPARTURE_LOGGED);
	left = take_departure(now, DEPARTURE_LOGGED);
	stopped = take_departure(now, DEPARTURE_TRACE_STOPPED);
	if (left && stopped >= left)
		perf->follows_tasks = true;
	if (left && perf->with_kernel && perf->follows_tasks)
		now->out.tsc = max_u64(left, stopped);
	else if (left)
		now->out.tsc = left + (perf->with_kernel ? (now->out.tsc - left) / 2 : 0);
	return emit_switch(now, now->sample.pid, now->sample.tid);
}

static int convert_sched_switch(struct conversion *now)
{
	const struct perf_sample *sample = &now->sample;
	const uint64_t *pid;
	int32_t tid;

	if (sample->event->type != PERF_TYPE_TRACEPOINT ||
	    sample->event->config != now->perf->switch_event)
		return 0;
	tid = tracepoint_read(now->perf->next_tid, sample->raw, sample->raw_size);
	pid = map_find(&now->perf->pid_of_tid, tid, 0);
	return emit_switch(now, pid ? (int32_t)*pid : tid, tid);
}

static int find_queue(struct conversion *now, struct aux_queue **queue)
{
	return aux_queue(&now->perf->aux, now->perf->info.per_cpu ? now->sample.cpu : -1,
			 now->sample.tid, queue, now->err);
}

static int convert_trace_start(struct conversion *now)
{
	struct perf_task_ids task;
	struct aux_queue *queue;
	int status;

	if (!perf_record_body(now->record, &task, sizeof(task)))
		return 0;
	status = set_task(now, task.pid, task.tid) ?: find_queue(now, &queue);
	if (status)
		return status;
	queue->shared |= queue->owner_tid != -1 && queue->owner_tid != task.tid;
	queue->owner_pid = task.pid;
	queue->owner_tid = task.tid;
	return emit_switch(now, task.pid, task.tid);
}

static int convert_aux(struct conversion *now)
{
	struct aux_queue *queue;
	struct perf_aux body;
	struct aux_mark mark;
	int status;

	if (!perf_record_body(now->record, &body, sizeof(body)))
		return 0;
	if (body.flags & PERF_AUX_FLAG_PARTIAL)
		trace_warn(
			now->perf->trace,
			"the CPU could not trace while VMX was on, so parts are missing; stop the guests, or use a newer CPU");
	mark = (struct aux_mark){ body.offset + body.size, now->out.tsc };
	status = note_departure(now, DEPARTURE_TRACE_STOPPED) ?: find_queue(now, &queue);
	if (status)
		return status;
	return aux_add_mark(&now->perf->aux, queue, mark, body.flags & PERF_AUX_FLAG_TRUNCATED,
			    now->err);
}

static int convert_ksymbol(struct conversion *now)
{
	struct perf_ksymbol body;

	now->out.name = perf_record_name(now->record, sizeof(body));
	if (!now->out.name || !perf_record_body(now->record, &body, sizeof(body)) ||
	    body.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)
		return 0;
	now->out.pid = SIDEBAND_KERNEL_PID;
	now->out.map.address = body.address;
	now->out.map.size = body.size;
	return emit_code(now, SIDEBAND_KSYMBOL);
}

static int convert_text_poke(struct conversion *now)
{
	struct perf_text_poke body;

	if (!perf_record_body(now->record, &body, sizeof(body)) ||
	    sizeof(body) + body.old_size + body.new_size > now->record->size)
		return 0;
	now->out.pid = SIDEBAND_KERNEL_PID;
	now->out.poke.address = body.address;
	now->out.poke.old_size = body.old_size;
	now->out.bytes = now->record->body + sizeof(body);
	now->out.nr_bytes = body.old_size + body.new_size;
	return emit(now, SIDEBAND_TEXT_POKE);
}

static int convert_lost(struct conversion *now)
{
	uint64_t id_and_count[2];

	if (!perf_record_body(now->record, id_and_count, sizeof(id_and_count)))
		return 0;
	now->out.count = id_and_count[1];
	return emit(now, SIDEBAND_LOST);
}

int perf_read_sideband(struct perf_trace *perf, struct perf_record *record, struct ptmod_error *err)
{
	static int (*const converters[])(struct conversion *) = {
		[PERF_RECORD_MMAP] = convert_map,
		[PERF_RECORD_MMAP2] = convert_map,
		[PERF_RECORD_COMM] = convert_comm,
		[PERF_RECORD_FORK] = convert_fork,
		[PERF_RECORD_EXIT] = convert_exit,
		[PERF_RECORD_SWITCH] = convert_switch,
		[PERF_RECORD_SWITCH_CPU_WIDE] = convert_switch,
		[PERF_RECORD_SAMPLE] = convert_sched_switch,
		[PERF_RECORD_ITRACE_START] = convert_trace_start,
		[PERF_RECORD_AUX] = convert_aux,
		[PERF_RECORD_KSYMBOL] = convert_ksymbol,
		[PERF_RECORD_TEXT_POKE] = convert_text_poke,
		[PERF_RECORD_LOST] = convert_lost,
	};
	struct conversion now = { .perf = perf, .record = record, .err = err };

	if (record->type >= ARRAY_SIZE(converters) || !converters[record->type] ||
	    (record->type == PERF_RECORD_SAMPLE && !perf->next_tid.size) ||
	    !perf_sample_parse(&perf->file, record, &now.sample))
		return 0;
	now.out.cpu = now.sample.cpu;
	now.out.pid = now.sample.pid;
	now.out.tid = now.sample.tid;
	/* Records that perf made up have the time 0, or -1. */
	if (perf->timed && now.sample.time && now.sample.time != UINT64_MAX)
		now.out.tsc = clock_to_tsc(&perf->clock, now.sample.time);
	return converters[record->type](&now);
}

int perf_read_build_id(void *arg, struct perf_record *record, struct ptmod_error *err)
{
	struct perf_trace *perf = arg;
	struct perf_build_id body;
	struct sideband out = {
		.type = SIDEBAND_BUILD_ID,
		.name = perf_record_name(record, sizeof(body)),
		.bytes = body.id,
		.nr_bytes = PERF_BUILD_ID_SIZE,
	};

	if (!out.name || !perf_record_body(record, &body, sizeof(body)) || is_of_guest(record))
		return 0;
	if (record->misc & PERF_MISC_BUILD_ID_HAS_SIZE)
		out.nr_bytes = min_u64(body.size, PERF_BUILD_ID_SIZE);
	return perf_kernel_note(&perf->kernel, &out) ?: trace_add(perf->trace, &out, err);
}
