// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "capture/perf_sideband.h"
#include "capture/host.h"

#define PAGE_BYTES 4096
#define RING_BYTES (512 << 10) /* what perf_event_mlock_kb allows by default */
#define MAX_PASSES 16
#define CLOCK_SHIFT 31

/* What ends every record, for our sample_type. */
struct trailer {
	int32_t pid, tid;
	uint64_t time;
	int32_t cpu, reserved;
};

union body {
	struct {
		int32_t pid, tid;
		uint64_t address, size, offset;
		union {
			struct {
				uint32_t major, minor;
				uint64_t inode, generation;
			};
			struct {
				uint8_t id_size, reserved[3], id[20];
			};
		};
		uint32_t prot, flags;
		char name[];
	} map;
	struct {
		int32_t pid, tid;
		char name[];
	} comm;
	struct {
		int32_t pid, parent_pid, tid, parent_tid;
	} task;
	struct {
		uint64_t id, count;
	} lost;
	struct {
		uint64_t address;
		uint32_t size;
		uint16_t type, flags;
		char name[];
	} symbol;
	struct {
		uint64_t address;
		uint16_t old_size, new_size;
		uint8_t bytes[];
	} poke;
};

/* Returns an errno; an offline CPU is none. */
static int ring_open(struct event_ring *ring, struct perf_event_attr *attr, int cpu)
{
	int fd = (int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	void *page;
	int error;

	*ring = (struct event_ring){ .fd = -1 };
	if (fd < 0)
		return errno == ENODEV ? 0 : errno;
	page = mmap(NULL, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page != MAP_FAILED) {
		*ring = (struct event_ring){ fd, page };
		return 0;
	}
	error = errno;
	close(fd);
	return error == ENODEV ? 0 : error;
}

static void ring_close(struct event_ring *ring)
{
	if (ring->fd < 0)
		return;
	munmap(ring->page, PAGE_BYTES + RING_BYTES);
	close(ring->fd);
	ring->fd = -1;
}

static int ring_take(struct events *events, const struct event_ring *ring)
{
	const uint8_t *data = (const uint8_t *)ring->page + PAGE_BYTES;
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->data_tail;

	if (vec_reserve(&events->bytes, head - tail))
		return -ENOMEM;
	while (tail < head) {
		size_t size = min_u64(head - tail, RING_BYTES - tail % RING_BYTES);

		memcpy(events->bytes.at + events->bytes.len, data + tail % RING_BYTES, size);
		events->bytes.len += size;
		tail += size;
	}
	__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	return 0;
}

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

static bool update_clock(struct events *events)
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
static int replace_rings(struct events *events, struct ptmod_error *err)
{
	for (size_t cpu = 0; cpu < events->rings.len; cpu++) {
		struct event_ring fresh, *ring = &events->rings.at[cpu];
		int error = ring_open(&fresh, &events->attr, (int)cpu);
		int status;

		if (error)
			return host_explain_perf(error, err);
		status = ring->fd < 0 ? 0 : ring_take(events, ring);
		ring_close(ring);
		*ring = fresh;
		if (status)
			return error_nomem(err);
	}
	return 0;
}

int events_reopen(struct events *events, struct ptmod_error *err)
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

int events_open(struct events *events, size_t nr_cpus, uint32_t tsc_khz, bool kernel,
		struct ptmod_error *err)
{
	const struct event_ring closed = { .fd = -1 };

	*events = (struct events){ .tsc_khz = tsc_khz, .clock.type = SIDEBAND_CLOCK };
	events->attr = (struct perf_event_attr){
		.size = PERF_ATTR_SIZE_VER6,
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
		.sample_id_all = 1,
		.exclude_kernel = !kernel,
		.mmap = 1,
		.mmap2 = 1,
		.build_id = 1,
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
		if (vec_push(&events->rings, closed))
			return error_nomem(err);
	}
	return events_reopen(events, err);
}

void events_close(struct events *events)
{
	vec_for_each(ring, &events->rings)
		ring_close(ring);
	vec_free(&events->rings);
	vec_free(&events->bytes);
	vec_free(&events->entries);
}

static const struct perf_event_header *header_at(const struct events *events, size_t offset)
{
	return (const void *)(events->bytes.at + offset);
}

static const struct trailer *trailer_of(const struct perf_event_header *header)
{
	return (const void *)((const uint8_t *)header + header->size - sizeof(struct trailer));
}

static int by_time(const void *left, const void *right)
{
	const struct event_entry *a = left, *b = right;

	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return a->offset < b->offset ? -1 : 1;
}

int events_collect(struct events *events, struct ptmod_error *err)
{
	size_t before = SIZE_MAX;

	/* Once a whole pass finds nothing new, no fork is missing for a record in hand. */
	for (int pass = 0; pass < MAX_PASSES && before != events->bytes.len; pass++) {
		before = events->bytes.len;
		vec_for_each(ring, &events->rings) {
			if (ring->fd >= 0 && ring_take(events, ring))
				return error_nomem(err);
		}
	}
	for (size_t at = 0; at < events->bytes.len; at += header_at(events, at)->size) {
		struct event_entry entry = { trailer_of(header_at(events, at))->time, at };

		if (vec_push(&events->entries, entry))
			return error_nomem(err);
	}
	vec_sort(&events->entries, by_time);
	if (events->entries.len && events->attr.use_clockid)
		update_clock(events);
	return 0;
}

void events_forget(struct events *events)
{
	events->bytes.len = 0;
	events->entries.len = 0;
}

static void convert_map(const struct perf_event_header *header, const union body *body,
			struct sideband *record)
{
	record->type = SIDEBAND_MAP;
	record->map.address = body->map.address;
	record->map.size = body->map.size;
	record->map.offset = body->map.offset;
	record->name = body->map.name;
	if (header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		record->bytes = body->map.id;
		record->nr_bytes = min_u64(body->map.id_size, sizeof(body->map.id));
	} else {
		record->map.inode = body->map.inode;
	}
}

static void convert_task(const struct perf_event_header *header, const union body *body,
			 struct sideband *record)
{
	record->type = header->type == PERF_RECORD_FORK ? SIDEBAND_FORK : SIDEBAND_EXIT;
	record->pid = body->task.pid;
	record->tid = body->task.tid;
	record->parent.pid = body->task.parent_pid;
	record->parent.tid = body->task.parent_tid;
}

static bool convert_kernel(const struct perf_event_header *header, const union body *body,
			   struct sideband *record)
{
	record->pid = SIDEBAND_KERNEL_PID;
	record->tid = -1;
	if (header->type == PERF_RECORD_TEXT_POKE) {
		record->type = SIDEBAND_TEXT_POKE;
		record->poke.address = body->poke.address;
		record->poke.old_size = body->poke.old_size;
		record->bytes = body->poke.bytes;
		record->nr_bytes = (size_t)body->poke.old_size + body->poke.new_size;
		return true;
	}
	record->type = SIDEBAND_KSYMBOL;
	record->map.address = body->symbol.address;
	record->map.size = body->symbol.size;
	record->name = body->symbol.name;
	return !(body->symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
}

bool events_get(const struct events *events, size_t index, struct sideband *record)
{
	const struct perf_event_header *header =
		header_at(events, events->entries.at[index].offset);
	const struct trailer *trailer = trailer_of(header);
	const union body *body = (const void *)(header + 1);

	*record = (struct sideband){
		.cpu = trailer->cpu,
		.pid = trailer->pid,
		.tid = trailer->tid,
		.tsc = clock_to_tsc(&events->clock, trailer->time),
	};
	switch (header->type) {
	case PERF_RECORD_MMAP2:
		convert_map(header, body, record);
		return true;
	case PERF_RECORD_COMM:
		record->type =
			header->misc & PERF_RECORD_MISC_COMM_EXEC ? SIDEBAND_EXEC : SIDEBAND_COMM;
		record->pid = body->comm.pid;
		record->tid = body->comm.tid;
		record->name = body->comm.name;
		return true;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		convert_task(header, body, record);
		return true;
	case PERF_RECORD_LOST:
		record->type = SIDEBAND_LOST;
		record->count = body->lost.count;
		return true;
	case PERF_RECORD_KSYMBOL:
	case PERF_RECORD_TEXT_POKE:
		return convert_kernel(header, body, record);
	default:
		return false;
	}
}
