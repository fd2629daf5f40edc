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
struct insn insn_decode_any_64(const uint8_t *code);

/* In an entry of insn_opcodes[]: what follows an opcode. The low bits are the size of its immediate. */
#define INSN_IMM_SIZE 0x0007
#define INSN_MODRM 0x0008
#define INSN_IMM_Z 0x0010 /* 2 bytes with a 16-bit operand */
#define INSN_IMM_V 0x0020 /* and 8 with a 64-bit one */
#define INSN_GROUP 0x0040 /* the ModRM byte tells more */
#define INSN_RARE 0x0080 /* prefixes among them */
#define INSN_KIND_SHIFT 8

/* By opcode; those after 0F from here on. */
#define INSN_MAP_0F 0x100
extern const uint16_t insn_opcodes[2 * INSN_MAP_0F];

/* By ModRM byte: its size with a SIB and displacement. With this flag, the SIB can add 4. */
#define INSN_SIB_TELLS 0x10
extern const uint8_t insn_modrm_sizes[0x100];

/*
 * The same answer. Each length waits for the one before, so the usual instruction is worked out
 * from one word, with no branch that depends on its bytes.
 */
static always_inline struct insn insn_decode_64(const uint8_t *code)
{
	uint64_t word = load_le(code, 8);
	unsigned int rex = (word & 0xf0) == 0x40, wide = (word & 0xf8) == 0x48;
	uint64_t rest = rex ? word >> 8 : word;
	unsigned int escape = (uint8_t)rest == 0x0f, form, modrm, size;
	int32_t tail;

	rest >>= 8 * escape;
	form = insn_opcodes[escape * INSN_MAP_0F + (uint8_t)rest];
	if (unlikely(form & (INSN_GROUP | INSN_RARE)))
		return insn_decode_any_64(code);
	modrm = insn_modrm_sizes[(uint8_t)(rest >> 8)];
	modrm = (modrm & 7) + ((modrm >> 2) & 4 * ((rest >> 16 & 7) == 5));
	size = rex + escape + 1 + (form & INSN_IMM_SIZE) + (form >> 3 & 4 * wide) +
	       (modrm & -(form / INSN_MODRM & 1));

	/* A branch with a displacement has no ModRM. */
	tail = (int32_t)(rest >> 8);
	return (struct insn){ .length = size,
			      .kind = (form >> INSN_KIND_SHIFT) -
				      ((form >> INSN_KIND_SHIFT == INSN_CALL) & !tail),
			      .displacement = (form & INSN_IMM_SIZE) == 1 ? (int8_t)tail : tail };
}

static inline struct insn insn_decode(const uint8_t *code, unsigned int mode)
{
	return likely(mode == 64) ? insn_decode_64(code) : insn_decode_full(code, mode);
}

#endif
