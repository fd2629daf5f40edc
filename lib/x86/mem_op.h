/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What an instruction does to memory and to the registers that addresses are made from, as a few
 * simple operations. The decoder runs them on values, and the planner on whether a value is known;
 * that both read the same operations is why a planned program leaves no address unknown.
 */
#ifndef PTMOD_X86_MEM_OP_H
#define PTMOD_X86_MEM_OP_H

#include "util/base.h"

enum mem_register {
	MEM_RAX,
	MEM_RCX,
	MEM_RDX,
	MEM_RBX,
	MEM_RSP,
	MEM_RBP,
	MEM_RSI,
	MEM_RDI,
	MEM_R11 = 11,
	MEM_FS = 16, /* its base */
	MEM_SCRATCH,
	MEM_ZERO, /* stands in for an operand that is absent */
	MEM_NR_REGISTERS,
};

#define MEM_BIT(reg) (1u << (reg))
#define MEM_WRITABLE (MEM_BIT(MEM_FS + 1) - 1) /* what PTWRITE can tell */

/* SUM is a + (b << shift) + imm, and Y is b + imm. A narrow result is cut to 32 bits. */
enum mem_code {
	MEM_ACCESS, /* @size bytes at SUM + the register @to */
	MEM_ACCESS_REPEATED, /* RCX times */
	MEM_ACCESS_SCAN, /* until a comparison ends it; RCX afterwards tells when */
	MEM_ACCESS_UNSUPPORTED,
	MEM_FORGET, /* the registers in @imm */
	MEM_LEARN, /* PTWRITE gives @to */
	MEM_DIRECTION, /* of string instructions: @imm is an enum mem_direction */
	/* The rest set @to. */
	MEM_SUM,
	MEM_SUBTRACT, /* a - Y, and so on */
	MEM_MULTIPLY,
	MEM_AND,
	MEM_OR,
	MEM_XOR,
	MEM_EXTRACT, /* a << shift >> imm */
	MEM_EXTRACT_SIGNED,
	MEM_ADVANCE, /* a moves on by Y elements of @size bytes */
};

enum mem_direction {
	MEM_UP_AT_CALL, /* not seen; the ABI has the flag clear at the next call or return */
	MEM_UP,
	MEM_DOWN,
	MEM_POPPED, /* taken from memory, so unknown until the next CLD or STD */
};

struct mem_op {
	uint64_t imm;
	uint32_t needs; /* the registers that it reads */
	uint16_t offset; /* of its instruction, in the block */
	uint16_t size;
	uint8_t code; /* enum mem_code */
	uint8_t to, a, b; /* enum mem_register */
	uint8_t shift;
	bool narrow;
	bool write;
};

enum mem_flow {
	MEM_FLOW_ON,
	MEM_FLOW_BRANCH, /* conditional */
	MEM_FLOW_CALL, /* a system call too */
	MEM_FLOW_AWAY,
};

#define MEM_MAX_OPS 16

struct mem_insn {
	struct mem_op ops[MEM_MAX_OPS];
	uint8_t nr_ops;
	uint8_t length;
	uint8_t flow; /* enum mem_flow */
	bool syscall;
};

/* @mode is 16, 32 or 64. False if the bytes are no instruction. */
bool mem_translate(struct mem_insn *insn, const uint8_t *code, size_t size, uint64_t ip,
		   unsigned int mode);

#endif
