// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The kernel owns data_head and we own data_tail. Both only grow, by multiples of 8 bytes. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sideband/perf_ring.h"

int perf_event_open(struct perf_event_attr *attr, int pid, int cpu)
{
	int fd = (int)syscall(SYS_perf_event_open, attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int perf_ring_map(struct perf_ring *ring, int fd, size_t size)
{
	/* Only if the mapping is writable does the kernel respect data_tail. */
	void *page = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return -errno;
	*ring = (struct perf_ring){ fd, page, (uint8_t *)page + getpagesize(), size };
	return 0;
}

void perf_ring_unmap(struct perf_ring *ring)
{
	if (ring->page)
		munmap(ring->page, getpagesize() + ring->size);
	*ring = (struct perf_ring){ .fd = -1 };
}

int perf_ring_read(struct perf_ring *ring, perf_visitor *visit, void *arg, struct ptmod_error *err)
{
	/* Pairs with the smp_wmb() in perf_output_put_handle(): the records below are whole. */
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->data_tail;
	int status = 0;

	while (!status && tail < head) {
		/* Being 8 bytes long, the header itself never wraps. */
		const struct perf_event_header *header = (void *)(ring->data + tail % ring->size);
		size_t start = (tail + sizeof(*header)) % ring->size, room = ring->size - start;
		struct perf_record record = { .type = header->type,
					      .misc = header->misc,
					      .body = ring->data + start,
					      .size = header->size - sizeof(*header) };
		uint8_t *joined = NULL;

		if (record.size > room) {
			joined = malloc(record.size);
			if (!joined) {
				status = error_nomem(err);
				break;
			}
			memcpy(mempcpy(joined, record.body, room), ring->data, record.size - room);
			record.body = joined;
		}
		status = visit(arg, &record, err);
		free(joined);
		tail += header->size;
	}
	/* Pairs with the load in perf_output_begin(): we have read what it may now overwrite. */
	__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	return status;
}
