/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A guest's memory, as seen through its VMM and its own page tables. */
#ifndef PTMOD_CAPTURE_GUEST_MEMORY_H
#define PTMOD_CAPTURE_GUEST_MEMORY_H

#include "image/guest.h"
#include "util/vec.h"

struct guest_slot {
	uint64_t guest_address, size, host_address;
};

struct guest_memory {
	int fd; /* /proc/PID/mem of the VMM */
	VEC(struct guest_slot) slots;
};

/* Reads guest-physical memory. False unless all of it lies in one slot. */
bool guest_read(const struct guest_memory *memory, uint64_t address, void *to, size_t size);

/*
 * Translates @address as the vCPU would; false if it is not mapped. The tables are the guest's
 * to write, but whatever they hold, this makes at most five calls of guest_read().
 */
bool guest_translate(const struct guest_memory *memory, const struct guest_root *root,
		     uint64_t address, uint64_t *physical);

#endif
