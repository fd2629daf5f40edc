// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Spans are decoded where the CPU wrote them. Their order does not matter to a map, so each ring is
 * read by itself. Once a run has lost anything, the rest of it is only thrown away.
 */
#include <sys/mman.h>

#include "capture/fuzz/drain.h"
#include "capture/fuzz/relocate.h"
#include "capture/host.h"
#include "packet/packet.h"

#define CONTROL_SIZE 4096
#define PSB_START 0x82028202

static void *map_part(int fd, uint64_t offset, size_t size, int protection)
{
	void *part = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);

	return part == MAP_FAILED ? NULL : part;
}

int fuzz_ring_open(struct fuzz_ring *ring, const struct device *device, unsigned int cpu,
		   const struct ptmod_config *config, struct ptmod_error *err)
{
	struct ptmod_open_ring request = { .size = sizeof(request), .cpu = cpu };
	int fd = device_call(device, PTMOD_IOC_OPEN_RING, &request);

	*ring = (struct fuzz_ring){ .fd = fd < 0 ? -1 : fd };
	if (fd < 0)
		return error_set(
			err, fd,
			"cannot open the ring of CPU %u: %s; raise 'ulimit -n', or load the module of this release",
			cpu, strerror(-fd));
	ring->control =
		map_part(ring->fd, PTMOD_MMAP_CONTROL, CONTROL_SIZE, PROT_READ | PROT_WRITE);
	ring->records = map_part(ring->fd, PTMOD_MMAP_RECORDS,
				 config->nr_records * sizeof(*ring->records), PROT_READ);
	ring->data = map_part(ring->fd, PTMOD_MMAP_DATA, 2 * config->ring_size, PROT_READ);
	if (!ring->control || !ring->records || !ring->data)
		return error_set(
			err, -errno,
			"cannot map the ring of CPU %u: %s; lower its size, or raise 'ulimit -v'",
			cpu, strerror(errno));
	return 0;
}

void fuzz_ring_close(struct fuzz_ring *ring, const struct ptmod_config *config)
{
	if (ring->control)
		munmap(ring->control, CONTROL_SIZE);
	if (ring->records)
		munmap((void *)ring->records, config->nr_records * sizeof(*ring->records));
	if (ring->data)
		munmap((void *)ring->data, 2 * config->ring_size);
	close_fd(&ring->fd);
}

static void lose(struct fuzz_run *run, enum fuzz_loss loss)
{
	if (loss > run->loss)
		run->loss = loss;
}

static bool is_mapped(const struct fuzz_layout *layout)
{
	uint64_t any = 0;

	for (size_t i = 0; i < PTMOD_MAX_RANGES; i++)
		any |= layout->ranges[i].last;
	return any;
}

static int decode(struct fuzz_ring *ring, struct fuzz_run *run, const uint8_t *bytes, size_t size,
		  struct ptmod_error *err)
{
	int status;

	for (; size && !*bytes; size--)
		bytes++;
	if (run->loss || !size || (run->code.ranges.count && !is_mapped(&ring->layout)))
		return 0;
	/* An overflow can swallow the span's PSB. The decoder lets a few bytes before one pass. */
	if (size < PSB_SIZE || load_le(bytes, 4) != PSB_START) {
		lose(run, FUZZ_OVERFLOW);
		return 0;
	}
	status = fuzz_code_place(&run->code, &ring->layout, err);
	if (status < 0)
		return status;
	if (!status) {
		if (arena_reserve(&run->relocated, RELOCATE_GROWTH * size))
			return error_nomem(err);
		size = relocate(&run->code, &ring->layout, bytes, size, run->relocated.at);
		bytes = run->relocated.at;
	}
	status = edges_add_part(run->code.edges, &ring->carry, bytes, size, run->map, run->map_size,
				err);
	if (!size || ring->carry.gap_causes & ~(1u << PTMOD_GAP_NO_CODE | 1u << PTMOD_GAP_MISMATCH))
		lose(run, ring->carry.gap_causes & 1u << PTMOD_GAP_OVERFLOW ? FUZZ_OVERFLOW :
									      FUZZ_DRIVER_GAP);
	else if (ring->carry.gap_causes)
		lose(run, FUZZ_OTHER_CODE);
	ring->carry.gap_causes = 0;
	return status < 0 ? status : 0;
}

static const uint8_t *rest_of_span(const struct fuzz_ring *ring, const struct ptmod_config *config)
{
	return ring->data + (ring->from & (config->ring_size - 1));
}

static int take_record(struct fuzz_ring *ring, const struct ptmod_config *config,
		       struct fuzz_run *run, const struct ptmod_record *record,
		       struct ptmod_error *err)
{
	switch (record->type) {
	case PTMOD_RECORD_BEGIN:
		ring->open = true;
		ring->from = record->offset;
		ring->layout = (struct fuzz_layout){ 0 };
		ring->carry = (struct edges_carry){ 0 };
		/* Shared ranges are addresses, and another program has other code there. */
		if (record->cause == PTMOD_CAUSE_EXEC && run->code.shares_ranges)
			lose(run, FUZZ_OTHER_PROGRAM);
		return 0;
	case PTMOD_RECORD_RANGE:
		ring->layout.ranges[record->range.index % PTMOD_MAX_RANGES] =
			(struct ptmod_range){ record->range.first, record->range.last };
		return 0;
	case PTMOD_RECORD_END:
		ring->open = false;
		return decode(ring, run, rest_of_span(ring, config), record->offset - ring->from,
			      err);
	case PTMOD_RECORD_GAP:
		ring->open = false;
		lose(run,
		     record->cause == PTMOD_CAUSE_RING_FULL ? FUZZ_RING_FULL : FUZZ_DRIVER_GAP);
		return 0;
	default:
		return 0;
	}
}

/* The end of the PSB+ at @at, or NULL if that is not before @end. */
static const uint8_t *end_of_header(const uint8_t *at, const uint8_t *end)
{
	struct ptmod_packet packet;

	while (packet_parse(at, end, &packet) > 0) {
		at += packet.size;
		if (packet.type == PTMOD_PACKET_PSBEND)
			return at;
	}
	return NULL;
}

static int take_segments(struct fuzz_ring *ring, const struct ptmod_config *config,
			 struct fuzz_run *run, uint64_t head, struct ptmod_error *err)
{
	const uint8_t *begin = rest_of_span(ring, config), *end = begin + (head - ring->from);

	for (const uint8_t *psb = psb_find_last(begin, end, end); psb && psb > begin;
	     psb = psb_find_last(begin, psb, end)) {
		const uint8_t *cut = end_of_header(psb, end);

		if (cut) {
			ring->from += psb - begin;
			return decode(ring, run, begin, cut - begin, err);
		}
	}
	return 0;
}

int fuzz_ring_drain(struct fuzz_ring *ring, const struct ptmod_config *config, struct fuzz_run *run,
		    bool open_too, struct ptmod_error *err)
{
	/* These pair with the driver's stores. The data comes first, so every byte has its records. */
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	uint64_t record_head = __atomic_load_n(&ring->control->record_head, __ATOMIC_ACQUIRE);
	uint64_t lost = __atomic_load_n(&ring->control->lost_records, __ATOMIC_RELAXED);
	int status = 0;

	/* A gap whose record had no room is only counted. */
	if (lost != ring->lost_records)
		lose(run, FUZZ_RING_FULL);
	ring->lost_records = lost;
	for (; ring->record_tail < record_head; ring->record_tail++) {
		const struct ptmod_record *record =
			&ring->records[ring->record_tail & (config->nr_records - 1)];

		if (record->offset > head)
			break;
		status = take_record(ring, config, run, record, err) ?: status;
	}
	if (!status && ring->open && open_too)
		status = take_segments(ring, config, run, head, err);
	if (status)
		lose(run, FUZZ_DRIVER_GAP);

	/* The driver reuses what lies below the tails, so our reads of that must come first. */
	__atomic_store_n(&ring->control->record_tail, ring->record_tail, __ATOMIC_RELEASE);
	__atomic_store_n(&ring->control->data_tail, ring->open ? ring->from : head,
			 __ATOMIC_RELEASE);
	return status;
}
