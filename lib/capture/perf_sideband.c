// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Takes no lock: the process filter holds its own around every call that reads the rings. */
#include <time.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/perf_sideband.h"

#define RING_BYTES (512 << 10) /* what perf_event_mlock_kb allows by default */
#define LARGEST_RECORD (8 << 10) /* a map with the longest path is half of this */
#define MAX_PASSES 16
#define CLOCK_SHIFT 31

static const struct perf_event dummy_event = {
	.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
	.sample_id_all = true,
};

/* An offline CPU is no error. */
static int ring_open(struct perf_ring *ring, struct perf_event_attr *attr, int cpu)
{
	int fd = perf_event_open(attr, -1, cpu), status;

	*ring = (struct perf_ring){ .fd = -1 };
	status = fd < 0 ? fd : perf_ring_map(ring, fd, RING_BYTES);
	if (status && fd >= 0)
		close(fd);
	return status == -ENODEV ? 0 : status;
}

static void ring_close(struct perf_ring *ring)
{
	close_fd(&ring->fd);
	perf_ring_unmap(ring);
}

/* One reading of a ring. */
struct reading {
	struct perf_sideband *events;
	struct perf_sideband_cpu *cpu;
	size_t bytes;
};

static int keep_record(void *arg, struct perf_record *record, struct ptmod_error *err)
{
	struct reading *reading = arg;
	struct perf_sideband *events = reading->events;
	struct perf_sideband_entry entry = { .record = *record, .offset = events->bytes.len };

	reading->bytes += sizeof(struct perf_event_header) + record->size;
	if (record->type == PERF_RECORD_LOST ||
	    !perf_sample_parse(&dummy_event, &entry.record, &entry.origin))
		return 0;
	if (!reading->cpu->suspect && reading->bytes <= RING_BYTES - LARGEST_RECORD)
		reading->cpu->whole_until = clock_to_tsc(&events->clock, entry.origin.time);
	if (vec_reserve(&events->bytes, record->size) || vec_push(&events->entries, entry))
		return error_nomem(err);
	memcpy(events->bytes.at + entry.offset, record->body, record->size);
	events->bytes.len += record->size;
	return 0;
}

/*
 * A LOST record comes only with the next record that fits, which may be never. The event's own
 * count is exact, but reading it interrupts its CPU.
 */
static void count_losses(struct perf_sideband *events, const struct perf_ring *ring,
			 struct perf_sideband_cpu *cpu)
{
	struct sideband *loss = &events->loss;
	struct {
		uint64_t value, lost;
	} counts;

	if (read(ring->fd, &counts, sizeof(counts)) != sizeof(counts))
		counts.lost = cpu->lost + 1;
	if (counts.lost == cpu->lost)
		return;
	loss->lost.since =
		loss->lost.count ? min_u64(loss->lost.since, cpu->whole_until) : cpu->whole_until;
	loss->lost.until = loss->tsc = host_tsc();
	loss->lost.count += counts.lost - cpu->lost;
	cpu->lost = counts.lost;
}

/* A record is lost only to a ring that is nearly full, and may be counted a moment later. */
static int ring_take(struct perf_sideband *events, struct perf_ring *ring, struct ptmod_error *err)
{
	struct reading reading = { events, &events->cpus.at[ring - events->rings.at], 0 };
	bool was_suspect = reading.cpu->suspect;
	uint64_t tail;
	int status;

	if (!ring->page)
		return 0;
	tail = ring->page->data_tail;
	status = perf_ring_read(ring, keep_record, &reading, err);
	/* The head is read after the new tail can be seen, so it is as far as the old one let it. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	reading.cpu->suspect = __atomic_load_n(&ring->page->data_head, __ATOMIC_RELAXED) - tail >
			       RING_BYTES - LARGEST_RECORD;
	if (was_suspect || reading.cpu->suspect)
		count_losses(events, ring, reading.cpu);
	return status;
}

/* @lock is a sequence count, which perf_event_update_userpage() bumps around each change. */
static bool read_perf_clock(const volatile struct perf_event_mmap_page *page,
			    struct sideband *clock)
{
	uint32_t sequence;
	bool usable;

	do {
		sequence = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
		usable = page->cap_user_time_zero && page->time_mult;
		clock->clock.zero = page->time_zero;
		clock->clock.mult = page->time_mult;
		clock->clock.shift = page->time_shift;
	} while (page->lock != sequence);
	return usable;
}

static void measure_clock(uint32_t tsc_khz, struct sideband *clock)
{
	uint64_t best = UINT64_MAX;

	clock->clock.shift = CLOCK_SHIFT;
	clock->clock.mult = (1000000ULL << CLOCK_SHIFT) / max_u64(tsc_khz, 1);
	for (int attempt = 0; attempt < 3; attempt++) {
		uint64_t before = host_tsc(), width;
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC_RAW, &now);
		width = host_tsc() - before;
		if (width >= best)
			continue;
		best = width;
		clock->clock.zero = 0;
		clock->clock.zero = now.tv_sec * 1000000000ULL + now.tv_nsec -
				    clock_to_ns(clock, before + width / 2);
	}
}

static bool update_clock(struct perf_sideband *events)
{
	if (events->attr.use_clockid) {
		measure_clock(events->tsc_khz, &events->clock);
		return true;
	}
	vec_for_each(ring, &events->rings) {
		if (ring->fd >= 0)
			return read_perf_clock(ring->page, &events->clock);
	}
	return false;
}

/* Each new event is opened before the old one is closed: a record may come twice, but it comes. */
static int replace_rings(struct perf_sideband *events, struct ptmod_error *err)
{
	for (size_t cpu = 0; cpu < events->rings.len; cpu++) {
		struct perf_ring fresh, *ring = &events->rings.at[cpu];
		int status = ring_open(&fresh, &events->attr, (int)cpu);

		if (status)
			return host_explain_perf(-status, err);
		status = ring_take(events, ring, err);
		ring_close(ring);
		*ring = fresh;
		events->cpus.at[cpu] = (struct perf_sideband_cpu){ .whole_until = host_tsc() };
		if (status)
			return status;
	}
	return 0;
}

int perf_sideband_reopen(struct perf_sideband *events, struct ptmod_error *err)
{
	int status = replace_rings(events, err);

	if (status || update_clock(events))
		return status;
	/* With an unstable or paravirtual sched_clock, perf cannot relate its time to the TSC. */
	vec_for_each(ring, &events->rings)
		ring_close(ring);
	events->attr.use_clockid = 1;
	events->attr.clockid = CLOCK_MONOTONIC_RAW;
	update_clock(events);
	return replace_rings(events, err);
}

int perf_sideband_open(struct perf_sideband *events, size_t nr_cpus, uint32_t tsc_khz, bool kernel,
		       struct ptmod_error *err)
{
	const struct perf_ring closed = { .fd = -1 };

	*events = (struct perf_sideband){ .tsc_khz = tsc_khz, .clock.type = SIDEBAND_CLOCK };
	events->loss = (struct sideband){ .type = SIDEBAND_LOST, .cpu = -1, .pid = -1, .tid = -1 };
	events->attr = (struct perf_event_attr){
		.size = PERF_ATTR_SIZE_VER6,
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = dummy_event.sample_type,
		.read_format = PERF_READ_LOST,
		.sample_id_all = 1,
		.exclude_kernel = !kernel,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.ksymbol = kernel,
		.text_poke = kernel,
		/* Each file must be opened before its process can end or delete it. */
		.watermark = 1,
		.wakeup_watermark = 1,
	};
	while (events->rings.len < nr_cpus) {
		if (vec_push(&events->cpus, (struct perf_sideband_cpu){ 0 }) ||
		    vec_push(&events->rings, closed))
			return error_nomem(err);
	}
	return perf_sideband_reopen(events, err);
}

void perf_sideband_close(struct perf_sideband *events)
{
	vec_for_each(ring, &events->rings)
		ring_close(ring);
	vec_free(&events->rings);
	vec_free(&events->cpus);
	vec_free(&events->bytes);
	vec_free(&events->entries);
}

static int by_time(const void *left, const void *right)
{
	const struct perf_sideband_entry *a = left, *b = right;

	if (a->origin.time != b->origin.time)
		return a->origin.time < b->origin.time ? -1 : 1;
	return a->offset < b->offset ? -1 : 1;
}

int perf_sideband_collect(struct perf_sideband *events, struct ptmod_error *err)
{
	size_t before = SIZE_MAX;

	/* Once a whole pass finds nothing new, no fork is missing for a record in hand. */
	for (int pass = 0; pass < MAX_PASSES && before != events->bytes.len; pass++) {
		before = events->bytes.len;
		vec_for_each(ring, &events->rings) {
			int status = ring_take(events, ring, err);

			if (status)
				return status;
		}
	}
	vec_sort(&events->entries, by_time);
	if (events->entries.len && events->attr.use_clockid)
		update_clock(events);
	return 0;
}

void perf_sideband_forget(struct perf_sideband *events)
{
	events->bytes.len = 0;
	events->entries.len = 0;
	events->loss.lost.count = 0;
}

bool perf_sideband_get(const struct perf_sideband *events, size_t index, struct sideband *out)
{
	const struct perf_sideband_entry *entry = &events->entries.at[index];
	struct perf_record record = entry->record;

	record.body = events->bytes.at + entry->offset;
	*out = (struct sideband){
		.cpu = entry->origin.cpu,
		.pid = entry->origin.pid,
		.tid = entry->origin.tid,
		.tsc = clock_to_tsc(&events->clock, entry->origin.time),
	};
	/* The task that changed the kernel's code need not be one that is traced. */
	if (record.type == PERF_RECORD_KSYMBOL || record.type == PERF_RECORD_TEXT_POKE)
		out->tid = -1;
	return perf_record_to_sideband(&record, out);
}
