// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The black box's rings as streams. Each CPU keeps all that it has, however short the others'
 * history: one that is stuck may have a single span of many seconds. So a thread's trace can have
 * holes, where it ran on a CPU whose ring has moved on. Its count of turns shows each, as a gap.
 *
 * No physical page serves twice, so the work is bounded by what the dump really holds.
 */
#include "capture/file_consumer.h"
#include "capture/spans.h"
#include "recording/ptm/sideband_writer.h"
#include "vmcore/blackbox.h"

#define PAGE GUEST_PAGE_SIZE

/* A ring of bytes or records in the kernel's memory. Its part from @from up to @to is valid. */
struct area {
	uint64_t address, size;
	uint64_t from, to;
};

struct cpu_ring {
	int32_t cpu;
	struct area data;
	struct ring_view view; /* it has its data only while it is passed on */
};

struct rings {
	const struct blackbox *box;
	VEC(struct cpu_ring) all;
	struct map used; /* physical pages */
	struct map first_runs; /* by thread: the time of its first span that is left */
	struct map whole_turns; /* by thread and turn: those whose end is left */
	struct file_consumer file;
	struct consumers consumers;
};

/* Moves the start of @area past the newest page that the dump lacks. Returns whether none was. */
static bool trim_area(struct rings *rings, struct area *area)
{
	const struct guest_linux *kernel = &rings->box->kernel;
	uint8_t bytes[PAGE];

	for (uint64_t end = area->to, at; end > area->from; end = at) {
		struct guest_place place;
		uint64_t *uses = NULL;

		at = (end - 1) & -PAGE;
		/* The oldest bytes share their page with the newest. */
		if (area->to - at > area->size)
			break;
		if (guest_translate(kernel->memory, &kernel->root,
				    area->address + (at & (area->size - 1)), &place) &&
		    guest_read(kernel->memory, place.physical, bytes, PAGE) &&
		    !page_is_all(bytes, 0))
			uses = map_insert(&rings->used, place.physical / PAGE, 0);
		if (!uses || (*uses)++) {
			area->from = end;
			return false;
		}
	}
	return true;
}

/* Returns a ring of *@size bytes, a power of two, with the valid part of @area; or NULL. */
static void *read_area(const struct guest_linux *kernel, const struct area *area, uint64_t *size)
{
	uint8_t *bytes;

	for (*size = PAGE; *size < area->to - area->from;)
		*size *= 2;
	bytes = calloc(1, *size);
	for (uint64_t at = area->from, part; bytes && at < area->to; at += part) {
		part = min_u64(area->to - at, PAGE - at % PAGE);
		if (!linux_read(kernel, area->address + (at & (area->size - 1)),
				bytes + (at & (*size - 1)), part)) {
			free(bytes);
			return NULL;
		}
	}
	return bytes;
}

static struct area area_of(uint64_t address, uint64_t size, uint64_t least, uint64_t head)
{
	uint64_t from = max_u64(max_u64(head, size) - size, least);

	return (struct area){ address, size, min_u64(from, head), head };
}

static int add_ring(struct rings *rings, uint32_t number, struct ptmod_error *err)
{
	const size_t unit = sizeof(struct ptmod_record);
	const struct blackbox *box = rings->box;
	const struct ptmod_blackbox_cpu *cpu = &box->cpus[number];
	struct area records = area_of(cpu->records, box->header.nr_records * unit,
				      cpu->first_record * unit, cpu->record_head * unit);
	struct cpu_ring ring = { .cpu = (int32_t)number,
				 .data = area_of(cpu->data, box->header.ring_size, 0,
						 cpu->data_head) };
	struct output *output = writer_output(box->writer);
	uint64_t size;
	bool whole;

	if (cpu->state != PTMOD_BLACKBOX_CPU_STOPPED) {
		output_warning(output,
			       "CPU %u did not stop for the black box, and may have overwritten "
			       "any of its ring; its trace is left out",
			       number);
		return 0;
	}
	if ((cpu->data | cpu->records) % PAGE)
		return error_set(err, -EBADMSG,
				 "the black box in %s is damaged: its list of CPUs has been "
				 "overwritten",
				 box->name);
	whole = trim_area(rings, &records);
	if (!trim_area(rings, &ring.data) || !whole)
		output_warning(output,
			       "the dump lacks part of the ring of CPU %u, so its older trace is "
			       "left out; it is damaged or cut off",
			       number);
	ring.view = (struct ring_view){
		.records = read_area(&box->kernel, &records, &size),
		.data_from = ring.data.from,
		.data_to = ring.data.to,
		.record_from = records.from / unit,
		.record_to = records.to / unit,
	};
	ring.view.nr_records = size / unit;
	if (ring.view.records && !vec_push(&rings->all, ring))
		return 0;
	free((void *)ring.view.records);
	return error_nomem(err);
}

/* Every CPU's idle task has the id 0. */
static uint64_t thread_key(const struct cpu_ring *ring, const struct ptmod_record *record)
{
	return record->tid ?: (uint64_t)(ring->cpu + 1) << 32;
}

static int note_turns(struct rings *rings, const struct cpu_ring *ring)
{
	const struct ring_view *view = &ring->view;
	const struct ptmod_record *begin = NULL;

	for (uint64_t n = view->record_from; n < view->record_to; n++) {
		const struct ptmod_record *record = view_record(view, n);
		uint64_t *first;

		if (record->type == PTMOD_RECORD_BEGIN)
			begin = record;
		if (!begin ||
		    (record->type != PTMOD_RECORD_END && record->type != PTMOD_RECORD_GAP))
			continue;
		if (record->offset > view->data_from) {
			first = map_insert(&rings->first_runs, thread_key(ring, begin), 0);
			if (!first || (record->cause == PTMOD_CAUSE_SWITCH &&
				       !map_insert(&rings->whole_turns, thread_key(ring, begin),
						   begin->begin.turn)))
				return -ENOMEM;
			*first = min_u64(*first ?: UINT64_MAX, begin->tsc);
		}
		begin = NULL;
	}
	return 0;
}

/* What is missing between the thread's earlier trace and this span of it. */
static enum trace_loss loss_before(const struct rings *rings, const struct cpu_ring *ring,
				   uint64_t n)
{
	const struct ptmod_record *begin = view_record(&ring->view, n);
	const struct ptmod_record *before = view_record(&ring->view, n - 1);
	uint64_t key = thread_key(ring, begin);
	const uint64_t *first = map_find(&rings->first_runs, key, 0);

	if (!first || *first >= begin->tsc)
		return TRACE_LOSS_NONE;
	if (begin->offset < ring->view.data_from || n == ring->view.record_from)
		return TRACE_LOSS_OVERWRITTEN;
	switch (begin->cause) {
	case PTMOD_CAUSE_SWITCH:
		return map_find(&rings->whole_turns, key, begin->begin.turn - 1) ?
			       TRACE_LOSS_NONE :
			       TRACE_LOSS_OVERWRITTEN;
	case PTMOD_CAUSE_EXEC:
		return TRACE_LOSS_NONE;
	default:
		if (before->type == PTMOD_RECORD_GAP && before->tid == begin->tid)
			return TRACE_LOSS_NONE;
		return before->cause == PTMOD_CAUSE_HOTPLUG ? TRACE_LOSS_OFFLINE : TRACE_LOSS_LENT;
	}
}

static int pass_loss(struct rings *rings, const struct spans *spans,
		     const struct ptmod_record *record, enum trace_loss loss,
		     struct ptmod_error *err)
{
	struct trace_span span = { .tsc = record->tsc,
				   .pid = (int32_t)record->pid,
				   .tid = (int32_t)record->tid,
				   .loss = loss };

	return consumers_call(&rings->consumers, begin, spans->stream, &span, &spans->setup, err) ?:
		       consumers_call(&rings->consumers, end, spans->stream, record->tsc, err);
}

void blackbox_add_name(const struct blackbox *box, uint32_t pid, uint32_t tid, uint64_t tsc,
		       const uint8_t name[LINUX_NAME_SIZE])
{
	char text[LINUX_NAME_SIZE + 1] = "";
	struct sideband record = { SIDEBAND_COMM,	.cpu = -1,  .pid = (int32_t)pid,
				   .tid = (int32_t)tid, .tsc = tsc, .name = text };

	memcpy(text, name, LINUX_NAME_SIZE);
	if (record.tid > 0 && *text)
		output_record(writer_output(box->writer), &record);
}

static int pass_spans(struct rings *rings, const struct cpu_ring *ring, struct spans *spans,
		      struct ptmod_error *err)
{
	const struct ring_view *view = &ring->view;
	const struct ptmod_record *end = NULL;
	int ret = 0;

	for (uint64_t n = view->record_from; !ret && n < view->record_to; n++) {
		struct ring_view before = *view;
		const struct ptmod_record *record = view_record(view, n);
		enum trace_loss loss;

		if (record->type == PTMOD_RECORD_END)
			end = record;
		/* All of this span has been overwritten. */
		if (record->type != PTMOD_RECORD_BEGIN ||
		    (n + 1 < view->record_to &&
		     view_record(view, n + 1)->offset <= view->data_from))
			continue;
		blackbox_add_name(rings->box, record->pid, record->tid, record->tsc,
				  record->begin.name);
		loss = loss_before(rings, ring, n);
		if (!loss)
			continue;
		before.record_to = n;
		before.data_to = min_u64(max_u64(record->offset, view->data_from), view->data_to);
		ret = spans_consume(spans, &before, NULL, err) ?:
			      pass_loss(rings, spans, record, loss, err);
	}
	ret = ret ?: spans_consume(spans, view, NULL, err);
	/* A reader had paused it when the kernel crashed. */
	if (!ret && end && end->cause == PTMOD_CAUSE_REQUEST &&
	    rings->box->header.state != PTMOD_BLACKBOX_PAUSED)
		ret = pass_loss(rings, spans, end, TRACE_LOSS_LENT, err);
	return ret;
}

/* Gaps that are older than the oldest byte would only stretch the trace's time. */
static void skip_overwritten(struct ring_view *view)
{
	while (view->record_from + 1 < view->record_to &&
	       view_record(view, view->record_from + 1)->offset < view->data_from)
		view->record_from++;
}

static int pass_ring(struct rings *rings, struct cpu_ring *ring, struct ptmod_error *err)
{
	const struct ptmod_blackbox *header = &rings->box->header;
	struct spans spans = {
		.consumers = &rings->consumers,
		.stream = ring - rings->all.at,
		.cpu = ring->cpu,
		.setup = { .family = header->family,
			   .model = header->model,
			   .stepping = header->stepping,
			   .mtc_freq = header->mtc_period,
			   .nom_freq = header->max_nonturbo_ratio,
			   .cpuid_15_eax = header->cpuid_15[0],
			   .cpuid_15_ebx = header->cpuid_15[1] },
	};
	int ret = consumers_call(&rings->consumers, add_stream, ring->cpu, err);

	if (ret)
		return ret;
	ring->view.data = read_area(&rings->box->kernel, &ring->data, &ring->view.data_size);
	if (!ring->view.data)
		return error_nomem(err);
	skip_overwritten(&ring->view);
	ret = pass_spans(rings, ring, &spans, err);
	free((void *)ring->view.data);
	if (ret == -EINVAL)
		return error_set(err, -EBADMSG,
				 "the black box in %s is damaged: CPU %d has records out of order",
				 rings->box->name, ring->cpu);
	return ret;
}

int blackbox_add_rings(const struct blackbox *box, struct ptmod_error *err)
{
	struct rings rings = {
		.box = box,
		.file = { .writer = box->writer, .lock = PTHREAD_MUTEX_INITIALIZER },
		.consumers = { { { &file_consumer_ops, &rings.file } }, 1 },
	};
	int ret = 0;

	for (uint32_t cpu = 0; !ret && cpu < box->header.nr_cpus; cpu++) {
		if (box->cpus[cpu].state != PTMOD_BLACKBOX_CPU_UNUSED)
			ret = add_ring(&rings, cpu, err);
	}
	vec_for_each(ring, &rings.all) {
		if (!ret && note_turns(&rings, ring))
			ret = error_nomem(err);
	}
	vec_for_each(ring, &rings.all) {
		ret = ret ?: pass_ring(&rings, ring, err);
		free((void *)ring->view.records);
	}
	/* The writer is the caller's to close. */
	rings.file.writer = NULL;
	file_consumer_close(&rings.file, NULL, NULL);
	vec_free(&rings.all);
	map_free(&rings.used);
	map_free(&rings.first_runs);
	map_free(&rings.whole_turns);
	return ret;
}
