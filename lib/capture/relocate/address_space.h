/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* One address space that runs copies: its runtime, its arenas, and how much of each it has. */
#ifndef PTMOD_CAPTURE_RELOCATE_ADDRESS_SPACE_H
#define PTMOD_CAPTURE_RELOCATE_ADDRESS_SPACE_H

#include "capture/relocate/records.h"
#include "x86/instrument.h"
#include "capture/relocate/lookup_table.h"

struct mapped_arena {
	struct code_arena *arena;
	bool current; /* the module is still there, and as it was */
	uint64_t since; /* the generation in which that last became so */
	/* What the process has of it. */
	size_t nr_bytes, nr_links, nr_landings;
	uint64_t next_slot;
};

struct address_space {
	struct records *records;
	struct effect_cache *effects; /* both are shared by all */
	int memory_fd;
	VEC(int32_t) pids; /* one for each thread; they differ after a vfork() */
	uint64_t generation; /* grows with each change to the memory */
	VEC(struct mapped_arena) arenas;
	struct lookup_table table;
	bool stale; /* the table leads to copies that are no longer current */
	uint64_t refused_start, refused_end; /* the last code that was found to need no copy */
	VEC(uint64_t) free_areas;
	uint64_t nr_areas;
};

/*
 * Both make one for @tracee alone: after its exec, or after its fork at @generation of @parent. On
 * failure the program has been left so that it can run as it is. 0 or a negative errno.
 */
int address_space_create(struct address_space **space, const struct tracee *tracee,
			 struct records *records, struct effect_cache *effects,
			 const uint8_t *syscalls, size_t nr_syscalls);
int address_space_fork(struct address_space **space, const struct tracee *tracee,
		       const struct address_space *parent, uint64_t generation);

/* Adds a thread, and returns the address of its area; 0 if there is no room. */
uint64_t address_space_join(struct address_space *space, int32_t pid);

/* The last thread frees the space. */
void address_space_part(struct address_space *space, int32_t pid, uint64_t area);

/* Returns 1 once the table leads to a copy of @ip, 0 if that is to run as it is, or an errno. */
int address_space_resolve(struct address_space *space, const struct tracee *tracee, uint64_t ip);

/* The mappings in this range may have changed. Returns whether any had copies. */
bool address_space_forget(struct address_space *space, uint64_t start, uint64_t size);

/* Whether any of the range is our memory. */
bool address_space_is_ours(const struct address_space *space, uint64_t start, uint64_t size);

/* The note of the copy's instruction at @ip, or NULL; and where the program is then. */
const struct copy_note *address_space_note(const struct address_space *space, uint64_t ip,
					   uint64_t *original);

#endif
