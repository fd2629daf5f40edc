// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Turns the call stack's events and the caller's marks into slices on tracks, for any format. */
#include <inttypes.h>
#include <stdio.h>

#include "callstack/calls.h"
#include "export/timeline.h"
#include "util/pool.h"

#define NO_TRACK 0

/* The driver times a system call more finely than the trace its neighbours, which must not move. */
struct syscall_slice {
	enum {
		SLICE_NONE,
		SLICE_DUE, /* the next event says where it can begin */
		SLICE_OPEN,
	} state;
	const struct ptmod_syscall *syscall;
	uint64_t from_ns, to_ns, instructions;
};

struct lane_tracks {
	uint32_t calls, spans; /* plus one */
	bool in_gap;
	struct syscall_slice syscall;
	VEC(uint64_t) cr3s; /* of each open frame of a guest */
};

struct ptmod_timeline {
	struct ptmod_trace *trace;
	struct ptmod_timeline_opts opts;
	const struct timeline_format *format;
	void *state;
	struct outbuf file;
	uint64_t last_ns;
	bool one_process; /* it may name no other */

	VEC(struct track) tracks;
	VEC(struct lane_tracks) lanes;
	VEC(struct name) names;
	VEC(uint32_t) routine_names; /* plus one */
	struct map name_index, guest_names, counters, processes;
	struct map wakers; /* by thread and enum ptmod_waker: a track, plus one */
	struct pool pool;
};

/* These two return the name's index plus one, or 0 for lack of memory. */
static uint32_t intern(struct ptmod_timeline *timeline, const char *text, bool is_state)
{
	struct name name = { text ? pool_intern(&timeline->pool, text, strlen(text)) : NULL,
			     timeline->names.len, is_state };
	uint64_t *slot =
		name.text ? map_insert(&timeline->name_index, (uintptr_t)name.text, 0) : NULL;

	if (slot && !*slot && !vec_push(&timeline->names, name))
		*slot = timeline->names.len;
	return slot ? *slot : 0;
}

static uint32_t routine_name(struct ptmod_timeline *timeline, const struct ptmod_routine *routine,
			     uint64_t cr3)
{
	uint64_t *slot;

	if (cr3) {
		slot = map_insert(&timeline->guest_names, routine->index, cr3);
		if (slot && !*slot)
			*slot = intern(timeline,
				       pool_format(&timeline->pool, "%s [CR3 0x%" PRIx64 "]",
						   routine->name, cr3),
				       false);
		return slot ? *slot : 0;
	}
	while (unlikely(timeline->routine_names.len <= routine->index)) {
		if (vec_push(&timeline->routine_names, 0))
			return 0;
	}
	if (unlikely(!timeline->routine_names.at[routine->index]))
		timeline->routine_names.at[routine->index] = intern(timeline, routine->name, false);
	return timeline->routine_names.at[routine->index];
}

/* Stores the new track's index, plus one, in @number. */
static int push_track(struct ptmod_timeline *timeline, const struct track *track, uint32_t *number)
{
	uint64_t *waker =
		track->tid > 0 ? map_insert(&timeline->wakers, track->tid, PTMOD_WAKER_TASK) : NULL;

	if ((track->tid > 0 && !waker) || vec_push(&timeline->tracks, *track))
		return -ENOMEM;
	*number = timeline->tracks.len;
	if (waker)
		*waker = *number;
	return timeline->format->track(timeline->state, track);
}

/* Likewise. @name is that of a counter. */
static int add_track(struct ptmod_timeline *timeline, const struct ptmod_context *context,
		     enum track_kind kind, const char *name, uint32_t *number)
{
	struct track track = { .index = timeline->tracks.len, .kind = kind, .tid = -1 };
	char label[PTMOD_LABEL_MAX];
	uint64_t *seen;

	ptmod_context_label(timeline->trace, context, label);
	track.name = name  ?:
			     pool_format(&timeline->pool, "%s%s", label,
					 kind == TRACK_SPANS ? " log" : "");
	track.group = track.name;
	track.pid = context->guest && context->vm > 0 ? context->vm : context->pid;
	if (kind == TRACK_CALLS && !context->guest && context->tid > 0) {
		track.tid = context->tid;
		track.pid = track.pid > 0 ? track.pid : track.tid;
		track.group = pool_copy(&timeline->pool, label, strrchr(label, ' ') - label);
	}
	seen = map_insert(&timeline->processes, track.pid, 0);
	if (!seen || !track.name || !track.group)
		return -ENOMEM;
	if (track.pid > 0 && !(*seen)++)
		track.process =
			ptmod_trace_thread_name(timeline->trace, track.pid, UINT64_MAX) ?: "";
	return push_track(timeline, &track, number);
}

static uint64_t to_ns(const struct ptmod_timeline *timeline, const struct ptmod_lane *lane,
		      uint64_t tsc)
{
	uint64_t ns;

	if (!tsc)
		return lane->instructions;
	ns = ptmod_trace_tsc_to_ns(timeline->trace, tsc);
	return ns - min_u64(ns, timeline->opts.origin_ns);
}

static int emit(struct ptmod_timeline *timeline, uint32_t number, struct event *event)
{
	struct track *track = &timeline->tracks.at[number - 1];
	int status;

	event->track = track;
	event->ns = max_u64(event->ns, track->ns);
	event->instructions = max_u64(event->instructions, track->instructions);
	status = timeline->format->event(timeline->state, event);
	track->ns = event->ns;
	track->instructions = event->instructions;
	track->depth += (event->kind == EVENT_BEGIN) - (event->kind == EVENT_END);
	timeline->last_ns = max_u64(timeline->last_ns, event->ns);
	return status ?: timeline->file.error;
}

static int begin(struct ptmod_timeline *timeline, uint32_t track, struct event event, uint32_t name)
{
	if (!name)
		return -ENOMEM;
	event.kind = EVENT_BEGIN;
	event.name = timeline->names.at[name - 1];
	return emit(timeline, track, &event);
}

static struct event event_at(const struct ptmod_timeline *timeline, const struct ptmod_lane *lane,
			     uint64_t tsc)
{
	return (struct event){ .kind = EVENT_END,
			       .ns = to_ns(timeline, lane, tsc),
			       .instructions = lane->instructions };
}

static struct lane_tracks *tracks_of(struct ptmod_timeline *timeline, const struct ptmod_lane *lane)
{
	while (unlikely(timeline->lanes.len <= lane->index)) {
		if (vec_push(&timeline->lanes, (struct lane_tracks){ 0 }))
			return NULL;
	}
	return &timeline->lanes.at[lane->index];
}

static int end_gap(struct ptmod_timeline *timeline, struct lane_tracks *tracks, struct event end)
{
	if (likely(!tracks->in_gap))
		return 0;
	tracks->in_gap = false;
	return emit(timeline, tracks->calls, &end);
}

/* Unless the track says whose it is, a guest's frame is named with its CR3 where that differs from its caller's. */
static int enter(struct ptmod_timeline *timeline, struct lane_tracks *tracks,
		 const struct ptmod_call *call, struct event event)
{
	const struct ptmod_context *context = call->lane->context;
	uint64_t cr3 = 0;

	if (context->guest && !context->guest_task && !context->guest_space) {
		tracks->cr3s.len = call->depth;
		if (!call->depth || tracks->cr3s.at[call->depth - 1] != context->cr3)
			cr3 = context->cr3;
		if (vec_push(&tracks->cr3s, context->cr3))
			return -ENOMEM;
	}
	event.is_call = !(call->frame->flags & (PTMOD_CALL_INFERRED | PTMOD_CALL_RESUMED));
	return begin(timeline, tracks->calls, event,
		     routine_name(timeline, call->frame->routine, cr3));
}

static void note_syscall(struct ptmod_timeline *timeline, struct lane_tracks *tracks,
			 const struct ptmod_call *call)
{
	const struct ptmod_syscall *syscall = call->syscall;
	bool timed = syscall && call->tsc;

	tracks->syscall = (struct syscall_slice){
		.state = timeline->format->arrow ? SLICE_DUE : SLICE_NONE,
		.syscall = syscall,
		.from_ns = to_ns(timeline, call->lane, timed ? syscall->tsc : call->tsc),
		.to_ns = to_ns(timeline, call->lane, timed ? syscall->end_tsc : call->tsc),
		.instructions = call->lane->instructions,
	};
}

/* Draws a system call as far as an event at @ns allows. It stays open around its waits. */
static int show_syscall(struct ptmod_timeline *timeline, struct lane_tracks *tracks, uint64_t ns,
			bool is_wait)
{
	struct syscall_slice *slice = &tracks->syscall;
	struct event event = { EVENT_END, .instructions = slice->instructions };
	char name[PTMOD_WAIT_TEXT_MAX], detail[PTMOD_WAIT_TEXT_MAX];
	int status = 0;

	if (slice->state == SLICE_DUE) {
		ptmod_syscall_text(slice->syscall, detail);
		snprintf(name, sizeof(name), "[syscall: %.*s]", (int)strcspn(detail, "("), detail);
		event.ns = min_u64(slice->from_ns, ns);
		event.detail = detail;
		status = begin(timeline, tracks->calls, event,
			       intern(timeline, slice->syscall ? name : "[syscall]", true));
		slice->state = SLICE_OPEN;
	}
	if (status || (is_wait && ns < slice->to_ns))
		return status;
	slice->state = SLICE_NONE;
	event.ns = min_u64(slice->to_ns, ns);
	event.detail = NULL;
	return emit(timeline, tracks->calls, &event);
}

static int show_state(struct ptmod_timeline *timeline, uint32_t track, const char *name,
		      struct event from, struct event to)
{
	return begin(timeline, track, from, intern(timeline, name, true)) ?:
		       emit(timeline, track, &to);
}

static int find_waker(struct ptmod_timeline *timeline, const struct ptmod_wait *wait,
		      uint32_t *number)
{
	struct track track = { timeline->tracks.len, TRACK_WAKER, .pid = -1, .tid = -1 };
	uint64_t *slot = map_insert(&timeline->wakers, wait->tid, wait->waker);
	char text[PTMOD_WAIT_TEXT_MAX];

	if (slot && *slot) {
		*number = *slot;
		return 0;
	}
	ptmod_waker_text(wait, text);
	track.name = track.group = pool_format(&timeline->pool, "wake-ups by %s", text);
	if (!slot || !track.name)
		return -ENOMEM;
	*slot = track.index + 1;
	return push_track(timeline, &track, number);
}

static int show_wakeup(struct ptmod_timeline *timeline, uint32_t to, const struct ptmod_wait *wait,
		       uint64_t ns)
{
	struct track *tracks;
	uint32_t from;
	int status = find_waker(timeline, wait, &from);

	if (status)
		return status;
	tracks = timeline->tracks.at;
	return timeline->format->arrow(timeline->state,
				       &(struct arrow){ &tracks[from - 1], &tracks[to - 1], ns });
}

/* Inside "[off CPU]" lie the reason, and then the time that the thread waited for a CPU. */
static int show_wait(struct ptmod_timeline *timeline, uint32_t track, const struct ptmod_call *call,
		     struct event from, struct event to)
{
	struct ptmod_wait wait = *call->wait;
	struct event woken = wait.waker ? event_at(timeline, call->lane, wait.woken_tsc) : to;
	char reason[PTMOD_LABEL_MAX], detail[PTMOD_WAIT_TEXT_MAX];
	int status;

	if (timeline->one_process && wait.tid && wait.pid != call->lane->context->pid)
		wait.tid = -1;
	snprintf(reason, sizeof(reason), "[%s]", ptmod_wait_reason_name(wait.reason));
	ptmod_wait_text(&wait, detail);
	from.detail = detail;
	status = begin(timeline, track, from, intern(timeline, "[off CPU]", true)) ?:
			 show_state(timeline, track, reason, from, woken);
	if (!status && wait.waker)
		status = show_state(timeline, track, "[waiting for a CPU]", woken, to);
	status = status ?: emit(timeline, track, &to);
	return status || !wait.waker ? status : show_wakeup(timeline, track, &wait, woken.ns);
}

static bool is_absence(const struct ptmod_call *call)
{
	return call->type == PTMOD_CALL_ON_CPU || call->type == PTMOD_CALL_WAITED;
}

static int show_absence(struct ptmod_timeline *timeline, const struct lane_tracks *tracks,
			const struct ptmod_call *call, struct event from)
{
	struct event to = event_at(timeline, call->lane, call->tsc - call->wait_ticks);

	if (call->type == PTMOD_CALL_WAITED)
		return show_state(timeline, tracks->calls, "[ptmod]", from, to);
	if (call->wait && timeline->format->arrow)
		return show_wait(timeline, tracks->calls, call, from, to);
	return show_state(timeline, tracks->calls, "[off CPU]", from, to);
}

static int take_call(void *arg, const struct ptmod_call *call)
{
	struct ptmod_timeline *timeline = arg;
	struct lane_tracks *tracks = tracks_of(timeline, call->lane);
	struct event event = event_at(
		timeline, call->lane,
		is_absence(call) ? call->tsc - call->wait_ticks - call->ticks : call_tsc(call));
	char text[PTMOD_LABEL_MAX];
	int status = tracks ? 0 : -ENOMEM;

	if (!status && tracks->calls == NO_TRACK)
		status =
			add_track(timeline, call->lane->context, TRACK_CALLS, NULL, &tracks->calls);
	status = status ?: end_gap(timeline, tracks, event);
	if (!status && unlikely(tracks->syscall.state))
		status = show_syscall(timeline, tracks, event.ns, is_absence(call));
	if (status)
		return status;
	switch (call->type) {
	case PTMOD_CALL_ENTER:
		return enter(timeline, tracks, call, event);
	case PTMOD_CALL_LEAVE:
		return emit(timeline, tracks->calls, &event);
	case PTMOD_CALL_GAP:
		tracks->in_gap = true;
		snprintf(text, sizeof(text), "[gap: %s]", ptmod_gap_name(call->gap->gap.cause));
		return begin(timeline, tracks->calls, event, intern(timeline, text, true));
	case CALL_AFTER_GAP:
		return 0;
	case PTMOD_CALL_SYSCALL:
		note_syscall(timeline, tracks, call);
		return 0;
	default:
		return show_absence(timeline, tracks, call, event);
	}
}

static int take_step(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	struct ptmod_timeline *timeline = arg;

	return timeline->opts.annotate(timeline->opts.annotate_arg, timeline, lane, step);
}

static int mark_counter(struct ptmod_timeline *timeline, const struct ptmod_mark *mark,
			struct event *event)
{
	const char *name = pool_intern(&timeline->pool, mark->text, strlen(mark->text));
	uint64_t *slot = map_insert(&timeline->counters, (uintptr_t)name, mark->lane->context->pid);
	uint32_t track = slot ? *slot : NO_TRACK;
	int status = name && slot ? 0 : -ENOMEM;

	if (!status && track == NO_TRACK)
		status = add_track(timeline, mark->lane->context, TRACK_COUNTER, name, &track);
	if (status)
		return status;
	*slot = track;
	event->kind = EVENT_COUNTER;
	event->value = mark->value;
	return emit(timeline, track, event);
}

int ptmod_timeline_mark(struct ptmod_timeline *timeline, const struct ptmod_mark *theirs)
{
	struct lane_tracks *tracks;
	struct ptmod_mark mark;
	struct event event;
	int status = sized_import(&mark, sizeof(mark), theirs, NULL);

	if (status || !mark.lane || mark.type > PTMOD_MARK_COUNTER)
		return -EINVAL;
	if (timeline->opts.format == PTMOD_TIMELINE_FOLDED ||
	    timeline->opts.format == PTMOD_TIMELINE_PPROF)
		return 0;
	mark.text = mark.text ?: "";
	event = event_at(timeline, mark.lane, mark.tsc);
	if (mark.type == PTMOD_MARK_COUNTER)
		return mark_counter(timeline, &mark, &event);
	tracks = tracks_of(timeline, mark.lane);
	if (!tracks)
		return -ENOMEM;
	if (tracks->spans == NO_TRACK)
		status = add_track(timeline, mark.lane->context, TRACK_SPANS, NULL, &tracks->spans);
	if (status)
		return status;
	if (mark.type == PTMOD_MARK_BEGIN)
		return begin(timeline, tracks->spans, event, intern(timeline, mark.text, false));
	/* A span may have begun before the trace did. */
	if (mark.type == PTMOD_MARK_END && !timeline->tracks.at[tracks->spans - 1].depth)
		return 0;
	event.kind = mark.type == PTMOD_MARK_END ? EVENT_END : EVENT_MESSAGE;
	event.name.text = mark.text;
	return emit(timeline, tracks->spans, &event);
}

/* System calls, gaps and spans that are still open. */
static int end_all(struct ptmod_timeline *timeline)
{
	int status = 0;

	vec_for_each(tracks, &timeline->lanes) {
		if (tracks->syscall.state && !status)
			status = show_syscall(timeline, tracks, UINT64_MAX, false);
	}
	vec_for_each(track, &timeline->tracks) {
		while (track->depth && !status)
			status =
				emit(timeline, track->index + 1,
				     &(struct event){ .kind = EVENT_END, .ns = timeline->last_ns });
	}
	return status;
}

static int run(struct ptmod_timeline *timeline, struct ptmod_calls *calls, struct ptmod_error *err)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(calls->trace);
	const struct timeline_format *format = timeline->format;
	struct timeline_job job = { &timeline->file, &timeline->opts, info->name, info->tsc_hz };
	struct calls_request request = {
		.handlers = { .arg = timeline,
			      .call = take_call,
			      .step = timeline->opts.annotate ? take_step : NULL },
		.steps_are_for_ptwrite = timeline->opts.annotates_ptwrite,
		.wants_gap_ends = true,
	};
	int status = format->start(timeline->state, &job);

	if (status)
		return calls_error(status, err);
	status = sized_import(&request.view, sizeof(request.view), timeline->opts.view, err) ?:
			 calls_run(calls, &request, err);
	if (!status) {
		status = end_all(timeline);
		if (!status && format->finish)
			status = format->finish(timeline->state, &calls->totals);
		if (status)
			calls_error(status, err);
	}
	if (status == -E2BIG && format->too_big)
		error_set(err, status,
			  "%s; export less, with --min-time, --depth, --function or --time",
			  format->too_big);
	return status;
}

static void timeline_free(struct ptmod_timeline *timeline)
{
	if (timeline->state && timeline->format->free)
		timeline->format->free(timeline->state);
	free(timeline->state);
	vec_for_each(tracks, &timeline->lanes)
		vec_free(&tracks->cr3s);
	vec_free(&timeline->lanes);
	vec_free(&timeline->tracks);
	vec_free(&timeline->names);
	vec_free(&timeline->routine_names);
	map_free(&timeline->name_index);
	map_free(&timeline->guest_names);
	map_free(&timeline->counters);
	map_free(&timeline->processes);
	map_free(&timeline->wakers);
	pool_free(&timeline->pool);
}

int ptmod_timeline_write(struct ptmod_calls *calls, const struct ptmod_timeline_opts *opts, int fd,
			 struct ptmod_error *err)
{
	static const struct timeline_format *const formats[] = {
		[PTMOD_TIMELINE_PERFETTO] = &perfetto_format,
		[PTMOD_TIMELINE_FOLDED] = &folded_format,
		[PTMOD_TIMELINE_HTML] = &html_format,
		[PTMOD_TIMELINE_PPROF] = &pprof_format,
	};
	struct ptmod_timeline timeline = { .trace = calls->trace, .file.fd = fd };
	int status = sized_import(&timeline.opts, sizeof(timeline.opts), opts, err);

	if (status)
		return status;
	if (timeline.opts.format >= ARRAY_SIZE(formats) ||
	    timeline.opts.weight > PTMOD_WEIGHT_CALLS)
		return error_set(err, -EINVAL, "unknown format or weight; see ptmod/timeline.h");
	timeline.one_process = calls->decode.pid || calls->decode.tid;
	timeline.format = formats[timeline.opts.format];
	timeline.state = calloc(1, timeline.format->size);
	status = timeline.state ? run(&timeline, calls, err) : error_nomem(err);
	timeline_free(&timeline);
	return outbuf_finish(&timeline.file, status, err);
}
