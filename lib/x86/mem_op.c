// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Turns an instruction into operations. A register whose new value is not worked out is forgotten. */
#include "x86/mem_writes.h"
#include "x86/mem_op.h"
#include "x86/disassemble.h"

#define NO_REGISTER MEM_NR_REGISTERS

struct source {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint64_t ip;
	struct mem_insn *out;
	uint32_t computed; /* the registers that an operation sets */
};

static uint8_t register_of(ZydisRegister reg)
{
	if (reg == ZYDIS_REGISTER_NONE || reg == ZYDIS_REGISTER_RIP || reg == ZYDIS_REGISTER_EIP)
		return MEM_ZERO;
	if (reg == ZYDIS_REGISTER_FS)
		return MEM_FS;
	reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	if (reg < ZYDIS_REGISTER_RAX || reg > ZYDIS_REGISTER_R15)
		return NO_REGISTER;
	return reg - ZYDIS_REGISTER_RAX;
}

/* The number of a general register whose lowest bits the operand is, or NO_REGISTER. */
static uint8_t general(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    (operand->reg.value >= ZYDIS_REGISTER_AH && operand->reg.value <= ZYDIS_REGISTER_BH) ||
	    register_of(operand->reg.value) >= MEM_FS)
		return NO_REGISTER;
	return register_of(operand->reg.value);
}

/* Appends @op, and works out the registers that it needs. */
static struct mem_op *emit(struct source *source, struct mem_op op)
{
	struct mem_op *slot = &source->out->ops[source->out->nr_ops++];

	op.needs = MEM_BIT(op.a) | MEM_BIT(op.b);
	if (op.code <= MEM_ACCESS_SCAN)
		op.needs |= MEM_BIT(op.to) | (op.code == MEM_ACCESS ? 0 : MEM_BIT(MEM_RCX));
	else if (op.code >= MEM_SUM)
		source->computed |= MEM_BIT(op.to);
	else
		op.needs = 0;
	op.needs &= ~MEM_BIT(MEM_ZERO);
	*slot = op;
	return slot;
}

static struct mem_op *compute(struct source *source, enum mem_code code, uint8_t to, uint8_t a,
			      uint8_t b, uint64_t imm)
{
	return emit(source, (struct mem_op){ .code = code, .to = to, .a = a, .b = b, .imm = imm });
}

/* Sets @to to the low @bits of @from, extended, and then shifted right. */
static struct mem_op *extract(struct source *source, bool is_signed, uint8_t to, uint8_t from,
			      unsigned int bits, unsigned int right)
{
	struct mem_op *op = compute(source, is_signed ? MEM_EXTRACT_SIGNED : MEM_EXTRACT, to, from,
				    MEM_ZERO, 64 - bits + right);

	op->shift = 64 - bits;
	return op;
}

static struct mem_op address_of(const struct source *source, const ZydisDecodedOperand *operand)
{
	struct mem_op op = {
		.a = register_of(operand->mem.base),
		.b = register_of(operand->mem.index),
		.shift = operand->mem.scale ? __builtin_ctz(operand->mem.scale) : 0,
		.imm = operand->mem.disp.value,
		.narrow = source->insn.address_width < 64,
	};

	/* Relative to RIP, which is a constant here. */
	if (op.a == MEM_ZERO && operand->mem.base != ZYDIS_REGISTER_NONE)
		op.imm += source->ip + source->insn.length;
	return op;
}

/* Hints and cache control name memory, but neither read nor write it. */
static bool only_names_memory(const ZydisDecodedInstruction *insn)
{
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_WIDENOP:
	case ZYDIS_CATEGORY_PREFETCH:
	case ZYDIS_CATEGORY_PREFETCHWT1:
	case ZYDIS_CATEGORY_CLFLUSHOPT:
	case ZYDIS_CATEGORY_CLWB:
	case ZYDIS_CATEGORY_CLDEMOTE:
	case ZYDIS_CATEGORY_MPX:
		return true;
	default:
		return insn->mnemonic == ZYDIS_MNEMONIC_CLFLUSH ||
		       insn->mnemonic == ZYDIS_MNEMONIC_INVLPG ||
		       insn->mnemonic == ZYDIS_MNEMONIC_UD0 || insn->mnemonic == ZYDIS_MNEMONIC_UD1;
	}
}

/* Which bytes these touch depends on more than general registers. */
static bool is_unsupported(const ZydisDecodedInstruction *insn)
{
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_MASKMOVQ:
	case ZYDIS_MNEMONIC_MASKMOVDQU:
	case ZYDIS_MNEMONIC_VMASKMOVDQU:
	case ZYDIS_MNEMONIC_VMASKMOVPS:
	case ZYDIS_MNEMONIC_VMASKMOVPD:
	case ZYDIS_MNEMONIC_VPMASKMOVD:
	case ZYDIS_MNEMONIC_VPMASKMOVQ:
	case ZYDIS_MNEMONIC_ENTER:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
		return true;
	default:
		break;
	}
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_XSAVE:
	case ZYDIS_CATEGORY_XSAVEOPT:
	case ZYDIS_CATEGORY_AMX_TILE:
	case ZYDIS_CATEGORY_PADLOCK:
	case ZYDIS_CATEGORY_CET:
	case ZYDIS_CATEGORY_UINTR:
	case ZYDIS_CATEGORY_INTERRUPT:
		return true;
	default:
		return insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
		       (insn->avx.mask.reg > ZYDIS_REGISTER_K0 &&
			insn->avx.mask.reg <= ZYDIS_REGISTER_K7);
	}
}

static bool is_string(const ZydisDecodedInstruction *insn)
{
	return insn->meta.category == ZYDIS_CATEGORY_STRINGOP ||
	       insn->meta.category == ZYDIS_CATEGORY_IOSTRINGOP;
}

static enum mem_code access_code(const ZydisDecodedInstruction *insn)
{
	if (is_string(insn) && insn->attributes & ZYDIS_ATTRIB_HAS_REP)
		return MEM_ACCESS_REPEATED;
	if (is_string(insn) && insn->attributes & (ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
		return insn->attributes & ZYDIS_ATTRIB_ACCEPTS_REP ? MEM_ACCESS_REPEATED :
								     MEM_ACCESS_SCAN;
	return MEM_ACCESS;
}

/* Where the operand as encoded is not yet the address. */
static void adjust_address(struct source *source, const ZydisDecodedOperand *operand,
			   struct mem_op *op)
{
	const ZydisDecodedOperand *second = &source->operands[1];
	bool hidden = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;

	if (hidden && !is_string(&source->insn) && (op->a == MEM_RSP || op->a == MEM_RBP)) {
		op->narrow = false;
		op->imm = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? -op->size : 0;
	} else if (source->insn.mnemonic == ZYDIS_MNEMONIC_POP && op->a == MEM_RSP) {
		op->imm += op->size;
	} else if (source->insn.mnemonic == ZYDIS_MNEMONIC_XLAT) {
		extract(source, false, MEM_SCRATCH, MEM_RAX, 8, 0);
		op->b = MEM_SCRATCH;
		op->shift = 0;
	} else if (source->insn.meta.category == ZYDIS_CATEGORY_BITBYTE &&
		   general(second) != NO_REGISTER) {
		/* BT and its kin reach as far as the bit's number says. */
		extract(source, true, MEM_SCRATCH, general(second), second->size,
			__builtin_ctz(second->size));
		compute(source, MEM_SUM, MEM_SCRATCH, op->a, MEM_SCRATCH, 0)->shift =
			__builtin_ctz(op->size);
		op->a = MEM_SCRATCH;
	}
}

static void add_access(struct source *source, const ZydisDecodedOperand *operand, bool write)
{
	const ZydisDecodedInstruction *insn = &source->insn;
	struct mem_op op = address_of(source, operand);
	bool long_mode = insn->machine_mode == ZYDIS_MACHINE_MODE_LONG_64;

	op.code = access_code(insn);
	op.to = operand->mem.segment == ZYDIS_REGISTER_FS ? MEM_FS : MEM_ZERO;
	op.size = operand->size / 8;
	op.write = write;
	/* GS has no base here, and outside 64-bit mode no register is ever known. */
	if (operand->mem.type != ZYDIS_MEMOP_TYPE_MEM || is_unsupported(insn) || !op.size ||
	    operand->mem.segment == ZYDIS_REGISTER_GS || insn->address_width == 16 ||
	    op.a == NO_REGISTER || op.b == NO_REGISTER || (is_string(insn) && op.narrow) ||
	    (!long_mode && (op.a != MEM_ZERO || op.b != MEM_ZERO || op.to != MEM_ZERO)))
		op = (struct mem_op){ .code = MEM_ACCESS_UNSUPPORTED, .write = write };
	else
		adjust_address(source, operand, &op);
	emit(source, op);
}

static void add_accesses(struct source *source, bool write)
{
	unsigned int actions =
		write ? ZYDIS_OPERAND_ACTION_MASK_WRITE : ZYDIS_OPERAND_ACTION_MASK_READ;

	for (size_t i = 0; i < source->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &source->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->actions & actions &&
		    operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN)
			add_access(source, operand, write);
	}
}

static void add_string_steps(struct source *source)
{
	enum mem_code code = access_code(&source->insn);
	bool repeated = code == MEM_ACCESS_REPEATED;

	if (code == MEM_ACCESS_SCAN || source->insn.address_width != 64)
		return;
	for (size_t i = 0; i < source->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &source->operands[i];
		uint8_t pointer;

		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
			continue;
		pointer = register_of(operand->mem.base);
		compute(source, MEM_ADVANCE, pointer, pointer, repeated ? MEM_RCX : MEM_ZERO,
			!repeated)
			->size = operand->size / 8;
	}
	if (repeated)
		compute(source, MEM_SUM, MEM_RCX, MEM_ZERO, MEM_ZERO, 0);
}

/*
 * Moves RSP as a push, pop, call, return or LEAVE does. False if it is none that can be followed.
 */
static bool add_stack_step(struct source *source)
{
	const ZydisDecodedInstruction *insn = &source->insn;
	const ZydisDecodedOperand *first = &source->operands[0];
	int64_t step = insn->operand_width / 8;

	if (is_unsupported(insn) || insn->operand_width != 64)
		return false;
	if (insn->mnemonic == ZYDIS_MNEMONIC_LEAVE) {
		compute(source, MEM_SUM, MEM_RSP, MEM_RBP, MEM_ZERO, step);
		return true;
	}
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_PUSH:
	case ZYDIS_CATEGORY_CALL:
		step = -step;
		break;
	case ZYDIS_CATEGORY_RET:
		if (first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			step += first->imm.value.u;
		break;
	case ZYDIS_CATEGORY_POP:
		if (first->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
		    general(first) == MEM_RSP)
			return false;
		break;
	default:
		return false;
	}
	compute(source, MEM_SUM, MEM_RSP, MEM_RSP, MEM_ZERO, step);
	return true;
}

static struct mem_op *add_shift(struct source *source, uint8_t to, unsigned int bits)
{
	const ZydisDecodedOperand *count = &source->operands[1];
	unsigned int by;

	if (count->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return NULL;
	by = count->imm.value.u & (bits - 1);
	if (source->insn.mnemonic == ZYDIS_MNEMONIC_SHL)
		return compute(source, MEM_MULTIPLY, to, to, MEM_ZERO, 1ULL << by);
	return extract(source, source->insn.mnemonic == ZYDIS_MNEMONIC_SAR, to, to, bits, by);
}

/* Those whose second operand is a register or an immediate. */
static struct mem_op *add_binary(struct source *source, uint8_t to)
{
	const ZydisDecodedOperand *second = &source->operands[1];
	bool immediate = second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	uint8_t b = immediate ? MEM_ZERO : general(second);
	uint64_t imm = immediate ? second->imm.value.u : 0;
	/* SUB or XOR of a register with itself gives 0, even if the register is unknown. */
	uint8_t unless_same = b == to ? MEM_ZERO : b, a = b == to ? MEM_ZERO : to;

	if (source->insn.operand_count < 2 || b == NO_REGISTER)
		return NULL;
	switch (source->insn.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		return compute(source, MEM_SUM, to, MEM_ZERO, b, imm);
	case ZYDIS_MNEMONIC_ADD:
		return compute(source, MEM_SUM, to, to, b, imm);
	case ZYDIS_MNEMONIC_SUB:
		return compute(source, MEM_SUBTRACT, to, a, unless_same, imm);
	case ZYDIS_MNEMONIC_XOR:
		return compute(source, MEM_XOR, to, a, unless_same, imm);
	case ZYDIS_MNEMONIC_AND:
		return compute(source, MEM_AND, to, to, b, imm);
	case ZYDIS_MNEMONIC_OR:
		return compute(source, MEM_OR, to, to, b, imm);
	case ZYDIS_MNEMONIC_IMUL:
		if (source->insn.operand_count_visible == 3)
			return compute(source, MEM_MULTIPLY, to, b, MEM_ZERO,
				       source->operands[2].imm.value.u);
		if (source->insn.operand_count_visible == 2)
			return compute(source, MEM_MULTIPLY, to, to, b, 0);
		return NULL;
	case ZYDIS_MNEMONIC_MOVZX:
		return extract(source, false, to, b, second->size, 0);
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_CDQE:
		return extract(source, true, to, b, second->size, 0);
	default:
		return NULL;
	}
}

static struct mem_op *add_result(struct source *source, uint8_t to, unsigned int bits)
{
	struct mem_op op;

	switch (source->insn.mnemonic) {
	case ZYDIS_MNEMONIC_LEA:
		op = address_of(source, &source->operands[1]);
		op.code = MEM_SUM;
		op.to = to;
		return emit(source, op);
	case ZYDIS_MNEMONIC_INC:
		return compute(source, MEM_SUM, to, to, MEM_ZERO, 1);
	case ZYDIS_MNEMONIC_DEC:
		return compute(source, MEM_SUM, to, to, MEM_ZERO, -1);
	case ZYDIS_MNEMONIC_NEG:
		return compute(source, MEM_SUBTRACT, to, MEM_ZERO, to, 0);
	case ZYDIS_MNEMONIC_NOT:
		return compute(source, MEM_XOR, to, to, MEM_ZERO, -1);
	case ZYDIS_MNEMONIC_SHL:
	case ZYDIS_MNEMONIC_SHR:
	case ZYDIS_MNEMONIC_SAR:
		return add_shift(source, to, bits);
	default:
		return add_binary(source, to);
	}
}

/* A write of 8 or 16 bits keeps the rest of its register, and is not followed. */
static void add_results(struct source *source)
{
	const ZydisDecodedOperand *first = &source->operands[0];
	uint8_t to = source->insn.operand_count ? general(first) : NO_REGISTER;
	ZydisMnemonic mnemonic = source->insn.mnemonic;
	struct mem_op *op;

	if (mnemonic == ZYDIS_MNEMONIC_POPF || mnemonic == ZYDIS_MNEMONIC_POPFD ||
	    mnemonic == ZYDIS_MNEMONIC_POPFQ)
		compute(source, MEM_DIRECTION, 0, 0, 0, MEM_POPPED);
	if (is_string(&source->insn)) {
		add_string_steps(source);
	} else if (mnemonic == ZYDIS_MNEMONIC_CLD || mnemonic == ZYDIS_MNEMONIC_STD) {
		compute(source, MEM_DIRECTION, 0, 0, 0,
			mnemonic == ZYDIS_MNEMONIC_STD ? MEM_DOWN : MEM_UP);
	} else if (add_stack_step(source) || to == NO_REGISTER || first->size < 32) {
		return;
	} else if (mnemonic == ZYDIS_MNEMONIC_PTWRITE) {
		if (first->size == 64)
			compute(source, MEM_LEARN, to, 0, 0, 0);
	} else {
		op = add_result(source, to, first->size);
		if (op)
			op->narrow |= first->size == 32;
	}
}

static uint32_t written_registers(const struct source *source)
{
	const ZydisDecodedInstruction *insn = &source->insn;
	uint32_t written = 0;

	/* These can change registers that are none of their operands. */
	if (insn->machine_mode != ZYDIS_MACHINE_MODE_LONG_64 ||
	    insn->mnemonic == ZYDIS_MNEMONIC_WRFSBASE || insn->mnemonic == ZYDIS_MNEMONIC_WRMSR ||
	    insn->meta.category == ZYDIS_CATEGORY_VTX ||
	    insn->meta.category == ZYDIS_CATEGORY_SGX || insn->meta.isa_ext == ZYDIS_ISA_EXT_SVM ||
	    insn->meta.isa_ext == ZYDIS_ISA_EXT_TDX)
		return MEM_WRITABLE;
	for (size_t i = 0; i < insn->operand_count; i++) {
		const ZydisDecodedOperand *operand = &source->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			written |= MEM_BIT(register_of(operand->reg.value));
		/* Zydis does not list the pointers of every string instruction as written. */
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_string(insn))
			written |= MEM_BIT(register_of(operand->mem.base));
	}
	return written & MEM_WRITABLE;
}

static enum mem_flow flow_of(const ZydisDecodedInstruction *insn)
{
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		return MEM_FLOW_BRANCH;
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_INTERRUPT:
		return MEM_FLOW_CALL;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return insn->mnemonic == ZYDIS_MNEMONIC_XABORT ? MEM_FLOW_ON : MEM_FLOW_AWAY;
	case ZYDIS_CATEGORY_RET:
		return MEM_FLOW_AWAY;
	default:
		return insn->mnemonic == ZYDIS_MNEMONIC_UD2 ? MEM_FLOW_AWAY : MEM_FLOW_ON;
	}
}

bool mem_translate(struct mem_insn *insn, const uint8_t *code, size_t size, uint64_t ip,
		   unsigned int mode)
{
	struct source source = { .ip = ip, .out = insn };
	uint32_t forgotten;

	if (!disassemble(code, size, mode, &source.insn, source.operands))
		return false;
	insn->nr_ops = 0;
	insn->length = source.insn.length;
	insn->flow = flow_of(&source.insn);
	insn->syscall = source.insn.mnemonic == ZYDIS_MNEMONIC_SYSCALL;

	/* By the ABI of thread-local storage, %fs:0 holds the base of FS. */
	if (mode == 64 && insn->length == sizeof(mem_write_fs) &&
	    !memcmp(code, mem_write_fs, sizeof(mem_write_fs))) {
		compute(&source, MEM_LEARN, MEM_FS, 0, 0, 0);
		return true;
	}
	/* Accesses go first, as their addresses use the registers from before the instruction. */
	if (!only_names_memory(&source.insn)) {
		add_accesses(&source, false);
		add_accesses(&source, true);
	}
	if (mode == 64)
		add_results(&source);
	forgotten = written_registers(&source) & ~source.computed;
	if (forgotten)
		compute(&source, MEM_FORGET, 0, 0, 0, forgotten);
	return true;
}
