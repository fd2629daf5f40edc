// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * One pass over a function in address order, following which registers point into its own stack.
 *
 * alloca() and stack alignment also write the stack pointer, but with a value that came from it,
 * and they leave through the frame pointer. In such a function, only a jump with a new stack pointer
 * and a new frame pointer counts. Only moves are read, as only they are used to switch.
 */
#include "x86/insn.h"
#include "x86/stack_use.h"

#define SP 4
#define BP 5
#define NO_BASE 16
#define IP_BASE 17

enum opcode {
	OP_PUSH = 0x50,
	OP_POP = 0x58,
	OP_PUSH_IMM = 0x68,
	OP_ALU_IMM = 0x81,
	OP_ALU_IMM8 = 0x83,
	OP_XCHG = 0x87,
	OP_STORE = 0x89,
	OP_LOAD = 0x8b,
	OP_LEA = 0x8d,
	OP_MOV_IMM = 0xb8,
	OP_LEAVE = 0xc9,
};

/* The two operands of a ModRM byte. @rm is a register, or the base of an address. */
struct operands {
	unsigned int reg, rm;
	bool memory, displaced;
};

struct scan {
	const struct function_code *code;
	struct stack_use *use;
	int32_t at, next;
	uint32_t own; /* the registers that point into this stack */
	int32_t labels[NO_BASE]; /* for those that point into this code, the offset */
	int32_t pushed; /* such an offset on top of the stack */
	int32_t reached; /* the furthest target of a branch so far */
	uint32_t foreign; /* the registers that got a pointer from elsewhere since the last jump */
	struct code_offsets last_load, escapes;
	bool falls; /* the last instruction goes on to this one */
	bool has_frame, spilled, copied, stored_sp, restores;
};

static struct operands operands_of(const uint8_t *modrm, unsigned int rex)
{
	unsigned int mod = *modrm >> 6, rm = *modrm & 7;
	struct operands operands = { (*modrm >> 3 & 7) | (rex & 4) << 1, 0, mod != 3, mod != 0 };

	if (operands.memory && rm == SP)
		rm = modrm[1] & 7;
	operands.rm = rm | (rex & 1) << 3;
	if (!mod && rm == BP)
		operands.rm = (*modrm & 7) == BP ? IP_BASE : NO_BASE;
	return operands;
}

static void note(struct code_offsets *offsets, int32_t at, int32_t to)
{
	if (offsets->len == STACK_USE_MAX_PLACES)
		return;
	offsets->list[offsets->len].at = at;
	offsets->list[offsets->len++].to = to;
}

static bool is_own(const struct scan *scan, unsigned int reg)
{
	return scan->own >> reg & 1;
}

static int32_t label_at(const struct scan *scan, uint64_t offset)
{
	return offset < scan->code->size ? (int32_t)offset : 0;
}

static void assign(struct scan *scan, unsigned int reg, bool own)
{
	if (reg == SP && (!own || scan->use->loads.len))
		note(&scan->use->loads, scan->at, scan->next);
	if (reg == SP && !own) {
		scan->last_load.len = 0;
		note(&scan->last_load, scan->at, scan->next);
	}
	scan->foreign = (scan->foreign & ~(1u << reg)) | (uint32_t)!own << reg;
	if (reg != SP)
		scan->own = (scan->own & ~(1u << reg)) | (uint32_t)own << reg;
	scan->labels[reg] = 0;
}

static void move(struct scan *scan, unsigned int to, unsigned int from)
{
	scan->copied |= from == SP && to != BP;
	scan->restores |= to == SP && from == BP;
	assign(scan, to, is_own(scan, from));
}

static void store(struct scan *scan, struct operands operands)
{
	if (!is_own(scan, operands.reg))
		return;
	if (is_own(scan, operands.rm)) {
		scan->spilled = true;
		return;
	}
	scan->use->saves = true;
	scan->stored_sp |= operands.reg == SP;
}

static void load(struct scan *scan, struct operands operands)
{
	scan->use->reads_return |= operands.rm == SP && !operands.displaced && !scan->has_frame;
	assign(scan, operands.reg, scan->spilled && is_own(scan, operands.rm));
}

static void load_address(struct scan *scan, struct operands operands, const uint8_t *modrm)
{
	if (operands.reg == SP) {
		scan->restores |= operands.rm == BP;
		return;
	}
	assign(scan, operands.reg, is_own(scan, operands.rm));
	if (operands.rm != IP_BASE || scan->code->mode != 64)
		return;
	scan->labels[operands.reg] =
		label_at(scan, (int64_t)scan->next + (int32_t)load_le(modrm + 1, 4));
	scan->use->names_itself |= scan->labels[operands.reg];
}

/* The instructions that work on whole registers and have a ModRM byte. */
static void scan_wide(struct scan *scan, const uint8_t *op, unsigned int rex)
{
	struct operands operands = operands_of(op + 1, rex);

	switch (*op) {
	case OP_STORE:
		if (operands.memory)
			store(scan, operands);
		else
			move(scan, operands.rm, operands.reg);
		break;
	case OP_LOAD:
		if (operands.memory)
			load(scan, operands);
		else
			move(scan, operands.reg, operands.rm);
		break;
	case OP_XCHG:
		if (operands.reg == SP || (!operands.memory && operands.rm == SP)) {
			scan->use->saves = true;
			assign(scan, SP, false);
		}
		break;
	case OP_LEA:
		load_address(scan, operands, op + 1);
		break;
	case OP_ALU_IMM:
	case OP_ALU_IMM8:
		if (!operands.memory && operands.rm == SP) {
			scan->has_frame = true;
			scan->pushed = 0;
		}
		break;
	default:
		break;
	}
}

static void scan_plain(struct scan *scan, const uint8_t *op)
{
	unsigned int rex = scan->code->mode == 64 && (*op & 0xf0) == 0x40 ? *op++ : 0;
	unsigned int reg = (*op & 7) | (rex & 1) << 3;

	if ((*op & ~7) == OP_PUSH) {
		scan->has_frame = true;
		scan->pushed = scan->labels[reg];
	} else if (*op == OP_PUSH_IMM) {
		scan->has_frame = true;
		scan->pushed = label_at(scan, load_le(op + 1, 4) - scan->code->address);
	} else if ((*op & ~7) == OP_POP) {
		assign(scan, reg, reg != SP && is_own(scan, reg));
		scan->foreign &= ~(1u << reg);
		scan->pushed = 0;
	} else if ((*op & ~7) == OP_MOV_IMM) {
		scan->labels[reg] = label_at(scan, load_le(op + 1, 4) - scan->code->address);
	} else if (*op == OP_LEAVE) {
		scan->restores = true;
	} else if (scan->code->mode != 64 || rex & 8) {
		scan_wide(scan, op, rex);
	}
}

/* Returns whether the flow can go on to the next instruction. */
static bool scan_branch(struct scan *scan, struct insn insn)
{
	bool jumps = insn.kind == INSN_JUMP || insn.kind == INSN_INDIRECT_JUMP;
	int32_t target = label_at(scan, (int64_t)scan->next + insn.displacement);

	if (insn.kind == INSN_COND || (insn.kind == INSN_JUMP && !scan->code->unbounded))
		scan->reached = max_u64(scan->reached, target);
	if (jumps && scan->pushed)
		note(&scan->use->push_calls, scan->at, scan->pushed);
	if (insn.kind == INSN_RETURN && (scan->falls || scan->reached >= scan->at))
		note(&scan->use->returns, scan->at, scan->next);
	scan->use->last_jump =
		insn.kind == INSN_JUMP ? (uint32_t)scan->next + insn.displacement : 0;
	if (insn.kind == INSN_INDIRECT_JUMP && scan->foreign >> SP & scan->foreign >> BP & 1)
		note(&scan->escapes, scan->last_load.list[0].at, scan->last_load.list[0].to);
	if (insn.kind != INSN_COND)
		scan->foreign = 0;
	scan->pushed = 0;
	return !jumps && insn.kind != INSN_RETURN;
}

void stack_use_scan(const struct function_code *code, struct stack_use *use)
{
	struct scan scan = { .code = code, .use = use, .own = 1u << SP, .falls = true };
	uint8_t bytes[STACK_USE_MAX_CODE + INSN_READ_AHEAD];

	*use = (struct stack_use){ 0 };
	memcpy(bytes, code->bytes, code->size);
	memset(bytes + code->size, 0, INSN_READ_AHEAD);
	for (; (size_t)scan.at < code->size; scan.at = scan.next) {
		struct insn insn = insn_decode(bytes + scan.at, code->mode);

		if (insn_is_missing(insn.kind) || !insn.length)
			break;
		scan.next = scan.at + insn.length;
		if (insn.kind == INSN_PLAIN)
			scan_plain(&scan, bytes + scan.at);
		scan.falls = insn.kind == INSN_PLAIN || scan_branch(&scan, insn);
		if (!scan.falls && code->unbounded && scan.reached < scan.next)
			break;
	}
	if (scan.restores && !scan.stored_sp) {
		use->loads = scan.escapes;
		use->escapes = scan.escapes.len;
		use->saves &= !use->escapes;
	} else {
		/* Boost's switch hands its old stack pointer over in a register. */
		use->saves |= use->loads.len == 1 && scan.copied && !scan.spilled;
	}
}
