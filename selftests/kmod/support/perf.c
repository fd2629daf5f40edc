// SPDX-License-Identifier: GPL-2.0
#include <sys/syscall.h>

#include "perf.h"

#define MAIN_SIZE (129 * PAGE)
#define CONFIG_TSC 0x400

/* Return: -1 without the driver. */
long perf_pt_type(void)
{
	return read_number("/sys/bus/event_source/devices/intel_pt/type");
}

/* The same packets as config_for() asks for. */
struct perf_event_attr perf_pt_attr(void)
{
	return (struct perf_event_attr){
		.type = perf_pt_type(),
		.size = sizeof(struct perf_event_attr),
		.config = CONFIG_TSC,
		.disabled = 1,
		.exclude_kernel = 1,
	};
}

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu)
{
	return syscall(SYS_perf_event_open, attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int perf_open_pt(pid_t pid, int cpu)
{
	struct perf_event_attr attr = perf_pt_attr();

	return perf_open(&attr, pid, cpu);
}

struct perf_ring perf_map(int fd, size_t aux_size)
{
	struct perf_ring ring = { .fd = fd };

	ring.page = mmap(NULL, MAIN_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	must(ring.page != MAP_FAILED);
	if (aux_size) {
		ring.page->aux_offset = MAIN_SIZE;
		ring.page->aux_size = aux_size;
		ring.aux = mmap(NULL, aux_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, MAIN_SIZE);
		must(ring.aux != MAP_FAILED);
	}
	return ring;
}

void perf_close(struct perf_ring *ring)
{
	if (ring->aux)
		munmap(ring->aux, ring->page->aux_size);
	munmap(ring->page, MAIN_SIZE);
	close(ring->fd);
}
