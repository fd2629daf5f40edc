/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the recorder knows of one VM. All of it belongs to one thread. */
#ifndef PTMOD_CAPTURE_GUEST_VM_H
#define PTMOD_CAPTURE_GUEST_VM_H

#include "capture/guest/files.h"

#define GUEST_MAX_SNAPSHOTS 8

/* The lower half of one address space, or the upper half that all of a VM's share. */
struct guest_space {
	struct guest_root root;
	VEC(struct guest_page *) pages;
	struct map by_address;
	uint64_t round; /* in which it last ran */
	bool has_writable_code;
	bool reused; /* it is no longer the one in the snapshots */

	/* Its pages are as recorded from @since until @until, of which @told is in the recording. */
	uint64_t since, until, told;

	/* What tells it from the next space at this CR3. */
	struct linux_space process;
	VEC(uint64_t) tables; /* without a process: their digests, sorted */

	uint64_t flushes, flushes_since; /* of the process */
	struct map files; /* since when each has been mapped, by number and address */
};

struct guest_snapshot {
	struct guest_memory memory;
	uint64_t before, after; /* as in struct guest_copy */
};

struct guest_vm {
	uint64_t id;
	int32_t pid;
	struct guest_store *store;
	struct guest_memory memory;
	uint64_t (*clock)(void);

	struct guest_snapshot snapshots[GUEST_MAX_SNAPSHOTS];
	size_t nr_snapshots;
	struct pool snapshot_pool;

	VEC(struct guest_space *) spaces;
	struct map by_root;
	VEC(struct guest_space *) running; /* in this round */
	struct guest_space upper;
	struct guest_root upper_root; /* through which that was last found */
	uint64_t round, round_tsc;

	/* Of Linux. */
	bool is_linux;
	struct guest_linux kernel;
	struct guest_files files;
	uint64_t patches, kernel_tables;
	size_t next_reread;
	struct map first_flushes; /* of the processes that there were at @linux_tsc */
	struct map births; /* when the driver first saw each address space, by its id */
	uint64_t linux_tsc, next_search;
	unsigned int nr_searches, nr_strange_rounds;
};

#endif
