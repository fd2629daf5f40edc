/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A guest's memory, as seen through its VMM and its own page tables. */
#ifndef PTMOD_CAPTURE_GUEST_MEMORY_H
#define PTMOD_CAPTURE_GUEST_MEMORY_H

#include "image/guest.h"
#include "util/pool.h"

struct guest_slot {
	uint64_t guest_address, size, host_address;
};

struct guest_memory {
	int fd; /* /proc/PID/mem of the VMM, or -1 in a snapshot */
	VEC(struct guest_slot) slots;
	struct map pages; /* of a snapshot, by guest-physical address */
	/* If set, it stands for all of the above: the machine is in a dump. */
	bool (*read)(void *arg, uint64_t address, void *to, size_t size);
	void *arg;
};

/* Where an address leads. */
struct guest_place {
	uint64_t address, physical;
	uint64_t tables; /* a digest of the addresses of those that led there */
	bool writable, executable, user;
};

struct guest_walk {
	uint64_t first, last; /* the addresses of interest */
	/* Called in order of address for each page, of any size. False ends the walk. */
	bool (*page)(void *arg, const struct guest_place *place, uint64_t size);
	void (*table)(void *arg, uint64_t digest); /* of each table and its place; may be NULL */
	void *arg;
	bool data; /* also pages that are not executable */
};

/* Reads guest-physical memory. False unless all of it lies in one slot. */
bool guest_read(const struct guest_memory *memory, uint64_t address, void *to, size_t size);

/*
 * Translates @address as the vCPU would; false if it is not mapped. The tables are the guest's
 * to write, but whatever they hold, this makes at most five calls of guest_read().
 */
bool guest_translate(const struct guest_memory *memory, const struct guest_root *root,
		     uint64_t address, struct guest_place *place);

/* Goes through the tables, of which it reads at most GUEST_MAX_TABLES. */
#define GUEST_MAX_TABLES 16384
void guest_walk(const struct guest_memory *memory, const struct guest_root *root,
		const struct guest_walk *walk);

/* Copies the lowest @size bytes of @memory, into @pool. Returns 0 or -ENOMEM. */
int guest_snapshot(const struct guest_memory *memory, uint64_t size, struct pool *pool,
		   struct guest_memory *snapshot);

void guest_memory_free(struct guest_memory *memory);

#endif
