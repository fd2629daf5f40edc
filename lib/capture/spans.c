// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs on the thread that reads the ring, and sees it only through a view, so it needs no barriers
 * and can be tested without the driver.
 */
#include <assert.h>

#include "capture/spans.h"
#include "decode/packets/psb_reader.h"

static int32_t task_id(uint32_t id)
{
	return id == PTMOD_PID_UNKNOWN ? -1 : (int32_t)id;
}

/* There is one writer. The store is atomic for ptmod_capture_get_status(), which needs no order. */
static void count(uint64_t *counter, uint64_t more)
{
	__atomic_store_n(counter, *counter + more, __ATOMIC_RELAXED);
}

/* Every CPU's idle task has the id 0, and every task outside the namespace shares one too. */
static uint64_t cpu_key(const struct spans *spans, const struct ptmod_record *record)
{
	return task_id(record->tid) > 0 ? UINT64_MAX : (uint64_t)spans->cpu;
}

static bool begins_turn(const struct ptmod_record *record)
{
	return record->type == PTMOD_RECORD_BEGIN || record->type == PTMOD_RECORD_SWITCH;
}

/* When the thread that record @n brings in lost the CPU or its span, or UINT64_MAX. */
static uint64_t end_of_turn(const struct ring_view *view, uint64_t n)
{
	while (++n < view->record_to) {
		const struct ptmod_record *record = view_record(view, n);

		if (begins_turn(record) || record->type == PTMOD_RECORD_END ||
		    record->type == PTMOD_RECORD_GAP)
			return record->tsc;
	}
	return UINT64_MAX;
}

/* Of the record at the tail. A thread cannot have been elsewhere during its turn here. */
static bool within(const struct cutoff *cutoff, const struct spans *spans,
		   const struct ring_view *view)
{
	const struct ptmod_record *record = view_record(view, spans->record_tail);
	const uint64_t *tsc;

	if (!cutoff)
		return true;
	tsc = map_find(&cutoff->by_thread, record->tid, cpu_key(spans, record));
	if (tsc && record->tsc < *tsc)
		return false;
	return (begins_turn(record) ? end_of_turn(view, spans->record_tail) : record->tsc) >=
	       cutoff->tsc;
}

void view_forget(struct ring_view *view, const struct spans *spans)
{
	view->data_from =
		max_u64(spans->data_tail + view->data_size, view->data_to) - view->data_size;
	view->record_from =
		max_u64(spans->record_tail + view->nr_records, view->record_to) - view->nr_records;
}

/* The time of the first PSB that is left, or 0. The offset of a timed switch is too early to tell. */
static uint64_t time_of_first_psb(const struct ring_view *view)
{
	uint64_t at = view->data_from & (view->data_size - 1),
		 size = view->data_to - view->data_from;
	uint64_t first = min_u64(size, view->data_size - at);
	uint64_t since = view_record(view, view->record_from)->tsc;

	return psb_first_time(view->data + at, first, since) ?:
		       psb_first_time(view->data, size - first, since);
}

static bool may_be_dated_back(const struct ptmod_record *record)
{
	return record->type >= PTMOD_RECORD_OFF_CPU && record->type <= PTMOD_RECORD_MISSED;
}

/* Trace counts only from a BEGIN on, and one of timed switches comes after many other turns. */
static uint64_t time_of_first_record(const struct spans *spans, const struct ring_view *view)
{
	uint64_t n = view->record_from;

	while (n + 1 < view->record_to &&
	       (spans->timed ? view_record(view, n)->type != PTMOD_RECORD_BEGIN :
			       may_be_dated_back(view_record(view, n))))
		n++;
	return view_record(view, n)->tsc;
}

int spans_find_cutoff(struct spans *spans, const struct ring_view *view, struct cutoff *cutoff)
{
	if (view->record_from > spans->record_tail)
		cutoff->tsc = max_u64(cutoff->tsc, time_of_first_record(spans, view));
	spans->first_tsc =
		spans->timed && view->data_from > spans->data_tail ? time_of_first_psb(view) : 0;
	for (uint64_t n = view->record_from; n < view->record_to; n++) {
		const struct ptmod_record *record = view_record(view, n);
		uint64_t *tsc;

		if (record->offset >= view->data_from ||
		    (spans->first_tsc && record->tsc > spans->first_tsc))
			break;
		if (!begins_turn(record))
			continue;
		tsc = map_insert(&cutoff->by_thread, record->tid, cpu_key(spans, record));
		if (!tsc)
			return -ENOMEM;
		*tsc = max_u64(*tsc, record->tsc);
	}
	return 0;
}

/* A span is announced with its first byte: by then its ranges are known, and empty ones vanish. */
static int announce(struct spans *spans, struct ptmod_error *err)
{
	spans->announced = true;
	spans->span.starts_midway = spans->skipped;
	spans->skipped = false;
	return consumers_call(spans->consumers, begin, spans->stream, &spans->span, &spans->setup,
			      err);
}

static int pass_bytes(struct spans *spans, const struct ring_view *view, uint64_t to,
		      struct ptmod_error *err)
{
	int status = 0;

	if (spans->data_tail >= to)
		return 0;
	if (!spans->inside) {
		spans->data_tail = to;
		return 0;
	}
	if (!spans->announced)
		status = announce(spans, err);
	while (!status && spans->data_tail < to) {
		uint64_t at = spans->data_tail & (view->data_size - 1);
		uint64_t size = min_u64(to - spans->data_tail, view->data_size - at);

		status = consumers_call(spans->consumers, bytes, spans->stream, view->data + at,
					size, err);
		spans->data_tail += size;
		count(&spans->bytes, size);
	}
	return status;
}

static int end_span(struct spans *spans, uint64_t tsc, struct ptmod_error *err)
{
	bool announced = spans->announced;

	spans->inside = false;
	spans->announced = false;
	return announced ? consumers_call(spans->consumers, end, spans->stream, tsc, err) : 0;
}

static void begin_span(struct spans *spans, const struct ptmod_record *record)
{
	int32_t shared = spans->marked ? TRACE_PID_MARKED : TRACE_PID_TIMED;

	spans->inside = true;
	spans->span = (struct trace_span){
		.tsc = record->tsc,
		.pid = spans->timed ? shared : task_id(record->pid),
		.tid = spans->timed ? TRACE_TID_BY_TIME : task_id(record->tid),
	};
	spans->setup.nr_filters = 0;
	memset(spans->setup.filters, 0, sizeof(spans->setup.filters));
}

/* Sideband of the span's task, at the time of @record. */
static int pass_count(const struct spans *spans, const struct ptmod_record *record,
		      enum sideband_type type, uint64_t count, struct ptmod_error *err)
{
	struct sideband counted = {
		.type = type,
		.cpu = spans->cpu,
		.pid = spans->span.pid,
		.tid = spans->span.tid,
		.tsc = record->tsc,
		.count = count,
	};

	return consumers_call(spans->consumers, sideband, &counted, err);
}

static int pass_wait(const struct spans *spans, const struct ptmod_record *record,
		     struct ptmod_error *err)
{
	uint64_t ticks = record->tsc - min_u64(record->tsc, record->begin.wait_tsc);

	return pass_count(spans, record, SIDEBAND_WAIT, ticks, err);
}

static int pass_turn(const struct spans *spans, const struct ptmod_record *record,
		     struct ptmod_error *err)
{
	if (spans->span.tid <= 0)
		return 0;
	return pass_count(spans, record, SIDEBAND_TURN, record->begin.turn, err);
}

/* The turns in a timed span cannot be dropped singly, so the decoder has to leave them out. */
static int pass_switch(struct spans *spans, const struct ring_view *view,
		       const struct cutoff *cutoff, struct ptmod_error *err)
{
	const struct ptmod_record *record = view_record(view, spans->record_tail);
	struct sideband now = {
		.type = SIDEBAND_SWITCH,
		.flags = within(cutoff, spans, view) ? 0 : SIDEBAND_LEFT_OUT,
		.cpu = spans->cpu,
		.pid = task_id(record->pid),
		.tid = task_id(record->tid),
		.tsc = record->tsc,
		.turn.count = spans->some_cpus ? record->begin.turn : 0,
		.turn.mark = record->type == PTMOD_RECORD_SWITCH ? record->begin.mark : 0,
	};

	if (!spans->inside || (cutoff && end_of_turn(view, spans->record_tail) < spans->first_tsc))
		return 0;
	return consumers_call(spans->consumers, switched, spans->stream, &now, err);
}

static_assert(PTMOD_SIG_FAULT == PTMOD_SIGNAL_FAULT && PTMOD_SIG_CAUGHT == PTMOD_SIGNAL_CAUGHT &&
		      PTMOD_SIG_OWN == PTMOD_SIGNAL_OWN &&
		      PTMOD_SIG_GROUP_EXIT == PTMOD_SIGNAL_GROUP_EXIT &&
		      PTMOD_SIG_READ == PTMOD_SIGNAL_READ &&
		      PTMOD_SIG_WRITE == PTMOD_SIGNAL_WRITE &&
		      PTMOD_SIG_FETCH == PTMOD_SIGNAL_FETCH,
	      "the driver's flags are stored as they are");

static int pass_signal(const struct spans *spans, const struct ptmod_record *record,
		       struct ptmod_error *err)
{
	const struct ptmod_signal_record *taken = &record->signal;
	struct sideband signal = {
		.type = SIDEBAND_SIGNAL,
		.cpu = spans->cpu,
		.pid = task_id(record->pid),
		.tid = task_id(record->tid),
		.tsc = record->tsc,
		.signal = { taken->ip, taken->address, (int32_t)taken->number, taken->code,
			    taken->flags },
	};

	return consumers_call(spans->consumers, sideband, &signal, err);
}

static void add_range(struct spans *spans, const struct ptmod_record *record)
{
	struct ptmod_cpu *setup = &spans->setup;

	if (record->range.kind == PTMOD_RANGE_FILTER && setup->nr_filters < PTMOD_MAX_FILTERS)
		setup->filters[setup->nr_filters++] =
			(struct ptmod_range){ record->range.first, record->range.last };
}

static enum trace_loss loss_of(const struct ptmod_record *record)
{
	switch (record->cause) {
	case PTMOD_CAUSE_NONE:
	case PTMOD_CAUSE_RING_FULL:
	case PTMOD_CAUSE_LATE_PMI:
		return TRACE_LOSS_RING_FULL;
	case PTMOD_CAUSE_HW_ERROR:
		return TRACE_LOSS_HARDWARE;
	case PTMOD_CAUSE_VMX:
		return TRACE_LOSS_VMX;
	case PTMOD_CAUSE_NO_MEMORY:
		return TRACE_LOSS_NO_MEMORY;
	case PTMOD_CAUSE_OTHER_CPU:
		return TRACE_LOSS_OTHER_CPU;
	case PTMOD_CAUSE_LENT:
		return TRACE_LOSS_LENT;
	default:
		return TRACE_LOSS_OFFLINE;
	}
}

/* A loss gets an empty span of its own, as the next span here may be another thread's. */
int spans_pass_loss(struct spans *spans, const struct ptmod_record *record, struct ptmod_error *err)
{
	bool anyone = record->type == PTMOD_RECORD_LOST;
	struct trace_span span = {
		.tsc = record->tsc,
		.pid = anyone ? -1 : task_id(record->pid),
		.tid = anyone ? -1 : task_id(record->tid),
		.loss = loss_of(record),
	};
	int status =
		consumers_call(spans->consumers, begin, spans->stream, &span, &spans->setup, err);

	count(&spans->gaps, 1);
	count(&spans->full_gaps, span.loss == TRACE_LOSS_RING_FULL);
	return status ?: consumers_call(spans->consumers, end, spans->stream, record->tsc, err);
}

static int take_record(struct spans *spans, const struct ring_view *view,
		       const struct cutoff *cutoff, const struct ptmod_record *record,
		       struct ptmod_error *err)
{
	int status;

	switch (record->type) {
	case PTMOD_RECORD_BEGIN:
		status = end_span(spans, record->tsc, err);
		if (status || (!spans->timed && !within(cutoff, spans, view)))
			return status;
		begin_span(spans, record);
		if (spans->timed)
			return pass_switch(spans, view, cutoff, err);
		if (spans->some_cpus && record->begin.turn)
			return pass_turn(spans, record, err);
		return record->begin.wait_tsc ? pass_wait(spans, record, err) : 0;
	case PTMOD_RECORD_SWITCH:
		return pass_switch(spans, view, cutoff, err);
	case PTMOD_RECORD_SIGNAL:
		return pass_signal(spans, record, err);
	case PTMOD_RECORD_END:
		return end_span(spans, record->tsc, err);
	case PTMOD_RECORD_GAP:
	case PTMOD_RECORD_LOST:
		status = end_span(spans, record->tsc, err);
		if (status || (cutoff && record->offset < view->data_from) ||
		    !within(cutoff, spans, view))
			return status;
		return spans_pass_loss(spans, record, err);
	case PTMOD_RECORD_VM:
		/* A vCPU's span ends at the next switch, timed or not. */
		spans->span.pid = task_id(record->pid);
		spans->span.tid = task_id(record->tid);
		return 0;
	case PTMOD_RECORD_RANGE:
		add_range(spans, record);
		return 0;
	default:
		return 0;
	}
}

int spans_consume(struct spans *spans, const struct ring_view *view, const struct cutoff *cutoff,
		  struct ptmod_error *err)
{
	int status = 0;

	if (view->data_from > spans->data_tail || view->record_from > spans->record_tail) {
		status = end_span(spans, 0, err);
		spans->skipped = true;
		spans->data_tail = view->data_from;
		spans->record_tail = view->record_from;
	}
	for (; !status && spans->record_tail < view->record_to; spans->record_tail++) {
		const struct ptmod_record *record = view_record(view, spans->record_tail);

		if (record->offset > view->data_to)
			break;
		status = pass_bytes(spans, view, record->offset, err);
		if (!status)
			status = take_record(spans, view, cutoff, record, err);
	}
	return status ?: pass_bytes(spans, view, view->data_to, err);
}
