/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A small library that exists only for gdb. gdb builds its stacks from calls and returns alone, so
 * where the flow did something else, the history goes through an instruction of this library that
 * has the same effect. It lies at an address that no program can have.
 *
 * gdb tells functions apart by name. So a slot with a function's name stands in for that function,
 * and lets its frame call or return. Those names are data symbols, which take no breakpoints.
 */
#ifndef PTMOD_EXPORT_GDB_MARKERS_H
#define PTMOD_EXPORT_GDB_MARKERS_H

#include "image/elf_file.h"
#include "util/map.h"
#include "util/vec.h"

#define MARKERS_PATH "/[ptmod]"

/* The first slots. */
enum marker {
	MARKER_NOT_LOADED,
	MARKER_GAP,
	MARKER_SIGNAL,
	MARKER_PLT,
	MARKER_UNWIND,
	MARKER_OTHER_STACK,
	MARKER_NAMELESS, /* stands in for any function without a symbol */
	NR_MARKERS,
};

/* Where a slot's instructions lie. The first does nothing, and runs on into the call. */
enum marker_insn {
	MARKER_START = 0,
	MARKER_CALL = 1,
	MARKER_NOP = 3, /* where the call returns to */
	MARKER_RETURN = 4,
};

struct markers {
	bool is_32_bit;
	VEC(const char *) names; /* of the slots after the first */
	struct map slots; /* by function */
	struct blob file;
};

/* The symbol by which gdb knows @function, which may be NULL, or else NULL. */
const char *markers_name_of(const struct ptmod_function *function);

/* The slot that stands in for @function, or -ENOMEM. */
int markers_slot_for(struct markers *markers, const struct ptmod_function *function);

uint64_t markers_address(const struct markers *markers, size_t slot);

/* Copies the code at @address, and returns how many bytes there were. */
size_t markers_read(const struct markers *markers, uint64_t address, uint8_t *to, size_t size);

/* Makes @markers->file, once all slots are known: 0 or a negative errno. */
int markers_write(struct markers *markers);

void markers_free(struct markers *markers);

#endif
