/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The copies of one executable mapping. An arena only grows, and its code never changes: what is
 * linked later goes through slots, which lie after the code. So the decoder needs no times for it,
 * and processes that share it since a fork each take in what is new when they next stop.
 */
#ifndef PTMOD_CAPTURE_RELOCATE_ARENA_H
#define PTMOD_CAPTURE_RELOCATE_ARENA_H

#include "capture/relocate/runtime.h"
#include "sideband/relocated.h"
#include "util/map.h"
#include "util/vec.h"

#define ARENA_PAGE 4096ull

/* A mapping of a file, or the vDSO. */
struct module {
	uint64_t start, end;
	uint64_t device, inode, offset;
};

struct landing {
	uint64_t original, address;
	uint64_t chain; /* the slot through which it goes on for another address */
};

/* The notes from @first on, for one record. */
struct note_run {
	uint64_t address;
	size_t first;
};

struct code_arena {
	uint64_t number;
	unsigned int users;
	struct module module;
	uint8_t *text; /* the module's bytes, in the pages that have been read */
	bool *page_read;

	uint64_t start, slots, end; /* the code is in [start, slots) */
	uint64_t next_slot;
	VEC(uint8_t) code;
	VEC(struct copy_note) notes;
	VEC(struct note_run) runs;
	VEC(struct store) links; /* all that has been stored in slots, in order */
	VEC(struct landing) landings;

	/* These are by original address. */
	struct map sites; /* the offset of an instruction's copy; << 32, the registers it assumes */
	struct map entries; /* where its landing ends */
	struct map link_slots;
};

/* The address space that an arena for @module takes. */
uint64_t code_arena_size(const struct module *module);

/* It has one user. NULL means no memory. */
struct code_arena *code_arena_create(const struct module *module, uint64_t start, uint64_t number);
void code_arena_put(struct code_arena *arena);

static inline uint64_t code_arena_top(const struct code_arena *arena)
{
	return arena->start + arena->code.len;
}

/* The module's bytes at @ip, through @memory_fd. Returns how many there are, up to 15. */
size_t code_arena_text(struct code_arena *arena, int memory_fd, uint64_t ip, const uint8_t **bytes);

/* Whether the pages that have been read are still the same. */
bool code_arena_is_current(const struct code_arena *arena, int memory_fd);

size_t code_arena_run_length(const struct code_arena *arena, size_t run);

/* NULL unless an instruction of a copy starts at @ip. */
const struct copy_note *code_arena_note(const struct code_arena *arena, uint64_t ip);

#endif
