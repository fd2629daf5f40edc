// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The sideband of perf.data. The shared parser reads the records; this adds what only a file of
 * perf's needs: who ran when, and where the AUX rings lost data. A damaged record is skipped.
 */
#include "recording/perf/reader.h"
#include "recording/task_log.h"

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

static int emit(struct conversion *now)
{
	return trace_add(now->perf->trace, &now->out, now->err);
}

/* sched_switch names only the next thread, so its process has to be known. */
static int note_task(struct conversion *now, int32_t pid, int32_t tid)
{
	uint64_t *slot;

	if (now->perf->pid_of_tid.len == PERF_MAX_THREADS)
		return 0;
	slot = map_insert(&now->perf->pid_of_tid, tid, 0);
	if (!slot)
		return error_nomem(now->err);
	*slot = pid;
	return 0;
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

static int note_ring_change(struct conversion *now, enum ring_change_kind kind, int32_t pid,
			    int32_t tid)
{
	struct perf_trace *perf = now->perf;
	struct ring_change change = { .tsc = now->out.tsc,
				      .cpu = perf->info.per_cpu ? now->sample.cpu : -1,
				      .pid = pid,
				      .tid = tid,
				      .kind = kind };

	return holes_note(&perf->holes, &perf->aux, change, now->err);
}

static int emit_switch(struct conversion *now, int32_t pid, int32_t tid)
{
	int status = note_ring_change(now, RING_SWITCH, pid, tid);

	if (status || !now->perf->timed || now->sample.cpu < 0)
		return status;
	now->out.pid = pid;
	now->out.tid = tid;
	now->out.type = SIDEBAND_SWITCH;
	return emit(now);
}

/* Before Linux 4.17 no record says that a task was preempted, so then the others mean nothing. */
static int note_reason(struct conversion *now)
{
	bool preempted = now->record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	struct task_log *log = trace_task_log(now->perf->trace);
	struct task_event event = { TASK_OFF_CPU, now->sample.tid, now->out.tsc,
				    .wait.cause =
					    preempted ? PTMOD_WAIT_PREEMPTED : PTMOD_WAIT_BLOCKED };
	struct perf_task_ids next;

	if (!now->out.tsc)
		return 0;
	log->may_lack_preemptions = !preempted && (log->may_lack_preemptions || !log->nr_events);
	if (preempted && now->record->type == PERF_RECORD_SWITCH_CPU_WIDE &&
	    perf_record_body(now->record, &next, sizeof(next)))
		event.wait.other = (struct other_task){ next.pid, next.tid, "" };
	return task_log_add_event(now->perf->trace, &event, now->err);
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
		return note_departure(now, DEPARTURE_LOGGED) ?: note_reason(now);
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

	if (!now->perf->next_tid.size || sample->event->type != PERF_TYPE_TRACEPOINT ||
	    sample->event->config != now->perf->switch_event)
		return 0;
	tid = tracepoint_read(now->perf->next_tid, sample->raw, sample->raw_size);
	pid = map_find(&now->perf->pid_of_tid, tid, 0);
	return emit_switch(now, pid ? (int32_t)*pid : tid, tid);
}

/* The kernel pauses before it dates the sample, and resumes afterwards. */
static int convert_aux_action(struct conversion *now)
{
	uint32_t action = now->sample.event->aux_action;
	struct perf_trace *perf = now->perf;

	if (!(action & (PERF_AUX_PAUSE | PERF_AUX_RESUME)) || !now->out.tsc ||
	    (perf->info.per_cpu && now->sample.cpu < 0))
		return 0;
	perf->holes.has_pause_samples |= action & PERF_AUX_PAUSE || !perf->holes.may_pause;
	return note_ring_change(now, action & PERF_AUX_PAUSE ? RING_PAUSE : RING_RESUME,
				now->sample.pid, now->sample.tid);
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
	status = note_task(now, task.pid, task.tid) ?: find_queue(now, &queue);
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
	mark = (struct aux_mark){ body.offset + body.size, now->out.tsc, now->sample.pid,
				  now->sample.tid };
	status = note_departure(now, DEPARTURE_TRACE_STOPPED) ?: find_queue(now, &queue);
	if (status)
		return status;
	return aux_add_mark(&now->perf->aux, queue, mark, body.flags & PERF_AUX_FLAG_TRUNCATED,
			    now->err);
}

static int convert_common(struct conversion *now)
{
	struct sideband *out = &now->out;

	if (!perf_record_to_sideband(now->record, out))
		return 0;
	switch (out->type) {
	case SIDEBAND_MAP:
		perf_place_filters(now->perf, out);
		fallthrough;
	case SIDEBAND_KSYMBOL:
		return perf_kernel_note(&now->perf->kernel, out) ? error_nomem(now->err) :
								   emit(now);
	case SIDEBAND_FORK:
		/* perf made this up for a process that was running: its own maps follow. */
		if (now->record->misc & PERF_RECORD_MISC_FORK_EXEC && out->pid != out->parent.pid)
			return note_task(now, out->pid, out->tid);
		fallthrough;
	case SIDEBAND_COMM:
	case SIDEBAND_EXEC:
		return note_task(now, out->pid, out->tid) ?: emit(now);
	case SIDEBAND_EXIT:
		/* Without time, it would seem to come before all that the task did. */
		if (!now->perf->timed)
			return 0;
		return note_departure(now, DEPARTURE_LOGGED) ?: emit(now);
	default:
		return emit(now);
	}
}

int perf_read_sideband(struct perf_trace *perf, struct perf_record *record, struct ptmod_error *err)
{
	struct conversion now = { .perf = perf, .record = record, .err = err };
	bool needs_samples =
		perf->next_tid.size || perf->holes.starts_paused || perf->holes.may_pause;

	/* What perf inject adds for a guest has the guest's pids, CPUs and addresses. */
	if (record->type >= PERF_TOOL_FIRST ||
	    (record->type == PERF_RECORD_SAMPLE ? !needs_samples :
						  perf_record_is_of_guest(record)) ||
	    !perf_file_sample(&perf->file, record, &now.sample))
		return 0;
	perf->lost_records |= record->type == PERF_RECORD_LOST;
	now.out.cpu = now.sample.cpu;
	now.out.pid = now.sample.pid;
	now.out.tid = now.sample.tid;
	/* Records that perf made up have the time 0, or -1. */
	if (perf->timed && now.sample.time && now.sample.time != UINT64_MAX)
		now.out.tsc = clock_to_tsc(&perf->clock, now.sample.time);
	if (perf_losses_note(&perf->losses, record,
			     perf->info.per_cpu ? now.sample.cpu : now.sample.tid, &now.out))
		return error_nomem(err);
	switch (record->type) {
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return convert_switch(&now);
	case PERF_RECORD_SAMPLE:
		return convert_aux_action(&now) ?: convert_sched_switch(&now);
	case PERF_RECORD_ITRACE_START:
		return convert_trace_start(&now);
	case PERF_RECORD_AUX:
		return convert_aux(&now);
	default:
		return convert_common(&now);
	}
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

	if (!out.name || !perf_record_body(record, &body, sizeof(body)) ||
	    perf_record_is_of_guest(record))
		return 0;
	if (record->misc & PERF_MISC_BUILD_ID_HAS_SIZE)
		out.nr_bytes = min_u64(body.size, PERF_BUILD_ID_SIZE);
	return perf_kernel_note(&perf->kernel, &out) ?: trace_add(perf->trace, &out, err);
}
