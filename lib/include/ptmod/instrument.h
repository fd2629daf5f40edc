/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * For tools that make x86-64 code, such as ptmod-cc or a JIT: which registers to give to PTWRITE,
 * and where, so that <ptmod/mem.h> knows every address. A wrong control-flow graph can leave
 * addresses unknown, but never makes one wrong.
 */
#ifndef PTMOD_INSTRUMENT_H
#define PTMOD_INSTRUMENT_H

#include <ptmod/base.h>

/* In a set of registers, bits 0 to 15 are RAX to R15 in the order of their encoding. */
#define PTMOD_REGISTER_FS (1u << 16)

#define PTMOD_UNIT_ENTRY 0x1 /* it can be reached in ways that the graph does not show */
#define PTMOD_UNIT_FIXED 0x2 /* nothing may be put right before it */
#define PTMOD_UNIT_OPAQUE 0x4 /* it may do anything to the registers */

#define PTMOD_UNIT_NONE UINT32_MAX

/* Instructions that nothing may be put between; mostly just one. This struct never grows. */
struct ptmod_unit {
	const uint8_t *code; /* relocations need not be applied */
	uint32_t size;
	uint32_t flags; /* PTMOD_UNIT_* */
	uint32_t next; /* the unit that follows in memory, or PTMOD_UNIT_NONE */
	uint32_t target; /* of a direct jump at its end, or PTMOD_UNIT_NONE */
	/* The plan: the registers to write after its labels, and before those of @next. */
	uint32_t before, after;
};

/* Adds to each unit's @before and @after. Keep the units of a function together. */
PTMOD_API int ptmod_instrument_plan(struct ptmod_unit *units, size_t nr_units,
				    struct ptmod_error *err);

#define PTMOD_INSTRUMENT_CODE_MAX 112

/* Stores the instructions that write @registers, and returns their size. They change nothing. */
PTMOD_API size_t ptmod_instrument_code(uint32_t registers, uint8_t *code);

#endif
