// SPDX-License-Identifier: GPL-2.0
/*
 * PTWRITE, which QEMU lacks. Skipping it would spoil the lazily computed flags, so it is left to
 * raise #UD, which computes them, and the exception is undone before the handler runs.
 */
#include "model.h"

#define MAX_INSN_BYTES 15
#define ARITHMETIC_FLAGS 0xcd5
#define REX_W 8
#define REX_X 2
#define REX_B 1
#define LINUX_IDT 0xfffffe0000000000
#define VECTOR_PAGE_FAULT 14
#define FAULT_IN_USER_MODE 4

struct frame {
	uint64_t ip, cs, flags, rsp, ss;
};

struct operand {
	const uint8_t *at; /* the next byte to decode */
	uint8_t rex;
	bool is_memory, relative;
	uint64_t value; /* a register's, or an address */
};

static uint64_t read_numbered(struct cpu *cpu, unsigned int low_bits, bool extended)
{
	return reg_read(cpu, (low_bits & 7) | (extended ? R8 : 0));
}

static void decode_operand(struct cpu *cpu, struct operand *op)
{
	unsigned int mod = *op->at >> 6, base = *op->at++ & 7;
	bool has_sib = mod != 3 && base == RSP, has_base;
	int32_t displacement = 0;

	op->is_memory = mod != 3;
	if (has_sib) {
		uint8_t sib = *op->at++;

		base = sib & 7;
		if ((sib >> 3 & 7) != RSP || op->rex & REX_X)
			op->value = read_numbered(cpu, sib >> 3, op->rex & REX_X) << (sib >> 6);
	}
	has_base = mod != 0 || base != RBP;
	op->relative = !has_base && !has_sib;
	if (has_base)
		op->value += read_numbered(cpu, base, op->rex & REX_B);
	if (mod == 1) {
		displacement = (int32_t)(*op->at++ ^ 0x80) - 0x80;
	} else if (mod == 2 || !has_base) {
		memcpy(&displacement, op->at, sizeof(displacement));
		op->at += sizeof(displacement);
	}
	op->value += (int64_t)displacement;
}

/* Notes the first address that is not mapped, so that it can fault as on silicon. */
static void load(struct cpu *cpu, uint64_t address, void *data, size_t size)
{
	struct ptwrite *ptw = &cpu->ptwrite;

	if (ptw->faults || virtual_read(cpu, address, data, size))
		return;
	ptw->faults = true;
	ptw->fault_address =
		virtual_read(cpu, address, data, 1) ? (address | (PAGE_BYTES - 1)) + 1 : address;
}

/* QEMU stops decoding at the operand, so the instruction is read again. False if it is illegal. */
static bool decode(struct cpu *cpu)
{
	struct ptwrite *ptw = &cpu->ptwrite;
	size_t in_page = MIN(MAX_INSN_BYTES, PAGE_BYTES - ptw->ip % PAGE_BYTES), prefixes;
	bool is_64_bit = guest_context(cpu, ptw->ip).mode == MODE_64;
	uint8_t bytes[2 * MAX_INSN_BYTES] = { 0 };
	struct operand op = { 0 };

	if (!virtual_read(cpu, ptw->ip, bytes, MAX_INSN_BYTES))
		virtual_read(cpu, ptw->ip, bytes, in_page);
	prefixes = insn_prefix_size(bytes, MAX_INSN_BYTES);
	if (!prefixes || memchr(bytes, 0x66, prefixes) || memchr(bytes, 0xf0, prefixes))
		return false;
	op.rex = (bytes[prefixes - 1] & 0xf0) == 0x40 ? bytes[prefixes - 1] : 0;
	op.at = bytes + prefixes + 2;
	decode_operand(cpu, &op);
	ptw->next_ip = ptw->ip + (op.at - bytes);
	ptw->size = op.rex & REX_W ? 8 : 4;
	ptw->value = op.value;
	load(cpu, ptw->ip, bytes, op.at - bytes);
	if (!op.is_memory)
		return true;
	if (op.relative && is_64_bit)
		op.value += ptw->next_ip;
	if (!is_64_bit || memchr(bytes, 0x67, prefixes))
		op.value = (uint32_t)op.value;
	if (memchr(bytes, 0x64, prefixes))
		op.value += reg_read(cpu, FS_BASE);
	if (memchr(bytes, 0x65, prefixes))
		op.value += reg_read(cpu, GS_BASE);
	load(cpu, op.value, &ptw->value, ptw->size);
	if (watch.memory && !ptw->faults)
		log_access(cpu, ptw->ip, op.value, ptw->size, false);
	return true;
}

void ptwrite_before(struct cpu *cpu, uint16_t page_offset)
{
	struct ptwrite *ptw = &cpu->ptwrite;

	if (!(cpu->can->features & CAN_PTWRITE))
		return;
	ptw->ip = guest_instruction_address(cpu, page_offset);
	ptw->faults = false;
	if (!decode(cpu))
		return;
	ptw->rsp = reg_read(cpu, RSP);
	ptw->flags = reg_read(cpu, FLAGS);
	ptw->cs = reg_read(cpu, CS);
	ptw->ss = reg_read(cpu, SS);
	ptw->stage = PTWRITE_STARTED;
}

static void retire(struct cpu *cpu)
{
	struct ptwrite *ptw = &cpu->ptwrite;

	cpu->counts[COUNT_PTWRITES]++;
	trace_ptwrite(cpu, ptw->ip, ptw->value, ptw->size);
}

/* An NMI has come before the #UD handler's first instruction: make it return to the program. */
static uint64_t redirect_nmi(struct cpu *cpu)
{
	struct ptwrite *ptw = &cpu->ptwrite;
	uint64_t rsp = reg_read(cpu, RSP);
	struct frame frame = { 0 };

	virtual_read(cpu, rsp, &frame, sizeof(frame));
	frame = (struct frame){
		.ip = ptw->faults ? ptw->ip : ptw->next_ip,
		.cs = ptw->cs,
		.flags = (frame.flags & ARITHMETIC_FLAGS) | (ptw->flags & ~ARITHMETIC_FLAGS),
		.rsp = ptw->rsp,
		.ss = ptw->ss,
	};
	virtual_write(cpu, rsp, &frame, sizeof(frame));
	return frame.ip;
}

/* Returns true if the event is the #UD that never happened; else it may change its source. */
bool ptwrite_event(struct cpu *cpu, uint64_t *from)
{
	struct ptwrite *ptw = &cpu->ptwrite;

	if (ptw->stage == PTWRITE_STARTED) {
		ptw->stage = PTWRITE_TRAPPED;
		cpu->gate->open = true;
		return true;
	}
	ptw->stage = PTWRITE_IDLE;
	*from = redirect_nmi(cpu);
	if (!ptw->faults)
		retire(cpu);
	return false;
}

/* The frame of the #UD becomes that of a #PF. */
static uint64_t raise_page_fault(struct cpu *cpu)
{
	struct ptwrite *ptw = &cpu->ptwrite;
	uint64_t rsp = reg_read(cpu, RSP) - sizeof(uint64_t), gate[2] = { 0 };
	uint64_t error = ptw->cs & 3 ? FAULT_IN_USER_MODE : 0;

	virtual_write(cpu, rsp, &error, sizeof(error));
	reg_write(cpu, RSP, rsp);
	reg_write(cpu, CR2, ptw->fault_address);
	virtual_read(cpu, LINUX_IDT + VECTOR_PAGE_FAULT * sizeof(gate), gate, sizeof(gate));
	return (gate[0] & 0xffff) | (gate[0] >> 48) << 16 | gate[1] << 32;
}

/* The #UD handler is about to start. */
void ptwrite_resume(struct cpu *cpu)
{
	struct ptwrite *ptw = &cpu->ptwrite;

	ptw->stage = PTWRITE_IDLE;
	if (ptw->faults) {
		uint64_t handler = raise_page_fault(cpu);

		flow_event(cpu, true, ptw->ip, handler);
		qemu_plugin_set_pc(handler);
	}
	reg_write(cpu, RSP, ptw->rsp);
	reg_write(cpu, FLAGS, ptw->flags);
	reg_write(cpu, CS, ptw->cs);
	reg_write(cpu, SS, ptw->ss);
	retire(cpu);
	qemu_plugin_set_pc(ptw->next_ip);
}
