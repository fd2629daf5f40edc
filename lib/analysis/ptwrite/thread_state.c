// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds each step's thread, and tells whether some of its flow may be missing. A loss on one CPU
 * is no gap in the flow of a thread that left another, yet that thread may have run there. So the
 * time that a thread spent off the CPU is held against the losses of all streams.
 */
#include "analysis/ptwrite/thread_state.h"
#include "recording/trace.h"
#include "util/search.h"

void data_threads_init(struct data_threads *threads, const struct ptmod_trace *trace,
		       size_t thread_size)
{
	*threads = (struct data_threads){ .trace = trace, .thread_size = thread_size };
}

void data_threads_free(struct data_threads *threads)
{
	vec_for_each(thread, &threads->all)
		free(*thread);
	vec_free(&threads->all);
	vec_free(&threads->losses);
	map_free(&threads->by_name);
}

/* Idle tasks share a number, and unknown ones have none, so there the stream stands in. */
static uint64_t name_of(const struct ptmod_context *context)
{
	uint64_t name = context->tid > 0 ? (uint64_t)context->tid : 1ULL << 32 | context->stream;

	return name | (uint64_t)context->guest << 33;
}

static uint64_t vmcs_of(const struct ptmod_context *context)
{
	return context->guest && context->tid <= 0 ? context->vmcs : 0;
}

static int find_thread(struct data_threads *threads, const struct ptmod_context *context,
		       struct ptmod_error *err)
{
	uint64_t *number = map_insert(&threads->by_name, name_of(context), vmcs_of(context));

	if (!number)
		return error_nomem(err);
	if (!*number) {
		struct data_thread *thread;

		if (threads->all.len == DATA_MAX_THREADS)
			return error_set(
				err, -E2BIG,
				"the trace has more than %d threads; choose some with --pid",
				DATA_MAX_THREADS);
		thread = calloc(1, threads->thread_size);
		if (!thread || vec_push(&threads->all, thread)) {
			free(thread);
			return error_nomem(err);
		}
		thread->index = threads->all.len - 1;
		*number = threads->all.len;
	}
	threads->latest = threads->all.at[*number - 1];
	return 0;
}

static int add_losses(struct data_threads *threads, const struct trace_stream *stream)
{
	for (size_t i = 0; i < stream->spans.len; i++) {
		const struct trace_span *span = &stream->spans.at[i];
		struct data_loss loss = { i ? span[-1].end_tsc : 0, span->tsc };

		if (span->loss == TRACE_LOSS_NONE && !span->starts_midway)
			continue;
		/* The module tells each thread's own loss, which comes to it as a gap. */
		if (!span->size && span->tid > 0 &&
		    (span->loss < TRACE_LOSS_FILE || span->loss >= TRACE_LOSS_VMX))
			continue;
		if (!loss.to || span->loss == TRACE_LOSS_SIDEBAND)
			loss.to = span->end_tsc;
		if (!loss.to || (!span->size && i + 1 == stream->spans.len))
			loss.to = UINT64_MAX;
		if (vec_push(&threads->losses, loss))
			return -ENOMEM;
	}
	return 0;
}

static int by_start(const void *one, const void *other)
{
	const struct data_loss *a = one, *b = other;

	return compare_u64(a->from, b->from);
}

static int find_losses(struct data_threads *threads)
{
	vec_for_each(stream, &threads->trace->streams) {
		if (add_losses(threads, stream))
			return -ENOMEM;
	}
	vec_sort(&threads->losses, by_start);
	/* With the greatest end so far in each, one search answers for all earlier losses. */
	for (size_t i = 1; i < threads->losses.len; i++) {
		struct data_loss *loss = &threads->losses.at[i];

		loss->to = max_u64(loss->to, loss[-1].to);
	}
	threads->knows_losses = true;
	return 0;
}

static bool lost_between(const struct data_threads *threads, uint64_t from, uint64_t to)
{
	size_t begun = partition_point(i, 0, threads->losses.len, threads->losses.at[i].from < to);

	return begun && threads->losses.at[begun - 1].to > from;
}

/* In perf's streams, one thread follows another without a new span. */
static bool hides_anyone(const struct data_threads *threads, const struct ptmod_step *gap)
{
	if (gap->event->gap.cause == PTMOD_GAP_OVERFLOW)
		return ptmod_trace_info(threads->trace)->kind == PTMOD_TRACE_PERF;
	return gap->context->tid < 0 && gap->event->gap.cause <= PTMOD_GAP_SIDEBAND;
}

int data_threads_step(struct data_threads *threads, const struct ptmod_step *step,
		      struct data_thread **found, struct ptmod_error *err)
{
	struct data_thread *thread = threads->latest;
	const struct ptmod_event *event = step->event;
	bool missing = event && event->type == PTMOD_EVENT_GAP;

	if (!thread || name_of(&thread->context) != name_of(step->context) ||
	    vmcs_of(&thread->context) != vmcs_of(step->context)) {
		int status = find_thread(threads, step->context, err);

		if (status)
			return status;
		thread = threads->latest;
	}
	if (missing)
		threads->anonymous_gaps += hides_anyone(threads, step);
	if (thread->off_cpu) {
		missing |= thread->anonymous_gaps != threads->anonymous_gaps;
		if (!threads->knows_losses && find_losses(threads))
			return error_nomem(err);
		missing |= lost_between(threads, thread->tsc, step->tsc);
	}
	thread->context = *step->context;
	thread->tsc = step->tsc;
	thread->anonymous_gaps = threads->anonymous_gaps;
	thread->off_cpu = event && event->type == PTMOD_EVENT_SWITCH_OUT;
	*found = thread;
	return missing;
}
