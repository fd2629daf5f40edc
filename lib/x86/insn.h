/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The length of an instruction, and what it means to the trace. */
#ifndef PTMOD_X86_INSN_H
#define PTMOD_X86_INSN_H

#include <ptmod/flow.h>

#include "util/base.h"

#define INSN_MAX_LENGTH 15

/* This many bytes must be readable at an instruction, whatever its length. */
#define INSN_READ_AHEAD 32

enum insn_kind {
	/* The next instruction follows. A packet can belong to all but the first kind. */
	INSN_PLAIN,
	INSN_MOV_CR3,
	INSN_VMPTRLD,
	INSN_PTWRITE,
	/* The target is in the code. */
	INSN_JUMP,
	INSN_CALL_NEXT, /* a call with no displacement, which return compression ignores */
	INSN_CALL,
	/* Only the trace knows where these go. */
	INSN_COND,
	INSN_RETURN,
	INSN_INDIRECT_JUMP,
	INSN_INDIRECT_CALL,
	INSN_FAR_CALL,
	INSN_FAR_RETURN,
	INSN_FAR_JUMP,
	INSN_VM_ENTRY,
	/* No instruction. */
	INSN_NO_CODE,
	INSN_INVALID,
	INSN_UNDECODED,
};

struct insn {
	uint8_t length;
	uint8_t kind;
	int32_t displacement;
};

static inline bool insn_is_direct(enum insn_kind kind)
{
	return kind >= INSN_JUMP && kind <= INSN_CALL;
}

static inline bool insn_needs_trace(enum insn_kind kind)
{
	return kind >= INSN_COND;
}

static inline bool insn_is_far(enum insn_kind kind)
{
	return kind >= INSN_FAR_CALL && kind <= INSN_VM_ENTRY;
}

static inline bool insn_is_missing(enum insn_kind kind)
{
	return kind >= INSN_NO_CODE;
}

extern const uint8_t insn_classes[INSN_UNDECODED + 1];

static inline enum ptmod_class insn_class(enum insn_kind kind)
{
	return insn_classes[kind];
}

/* Zydis's answer for any @mode: 16, 32 or 64. */
struct insn insn_decode_full(const uint8_t *code, unsigned int mode);

/*
 * The answer for 64-bit code from tables, many times faster. It leaves odd encodings to Zydis,
 * knows some that are newer than Zydis, and gives a length to some that no CPU would run.
 */
struct insn insn_decode_64(const uint8_t *code);

static inline struct insn insn_decode(const uint8_t *code, unsigned int mode)
{
	return likely(mode == 64) ? insn_decode_64(code) : insn_decode_full(code, mode);
}

#endif
