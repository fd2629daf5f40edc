// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Instructions by way of Zydis: 16-bit and 32-bit code, and what the tables of length64.c leave
 * out. A kind says which packet an instruction sends, so it follows the SDM's classes of branches
 * and not Zydis's categories.
 */
#include "x86/disassemble.h"

const uint8_t insn_classes[INSN_UNDECODED + 1] = {
	[INSN_PTWRITE] = PTMOD_CLASS_PTWRITE,	 [INSN_JUMP] = PTMOD_CLASS_JUMP,
	[INSN_CALL_NEXT] = PTMOD_CLASS_CALL,	 [INSN_CALL] = PTMOD_CLASS_CALL,
	[INSN_COND] = PTMOD_CLASS_COND,		 [INSN_RETURN] = PTMOD_CLASS_RETURN,
	[INSN_INDIRECT_JUMP] = PTMOD_CLASS_JUMP, [INSN_INDIRECT_CALL] = PTMOD_CLASS_CALL,
	[INSN_FAR_CALL] = PTMOD_CLASS_FAR_CALL,	 [INSN_FAR_RETURN] = PTMOD_CLASS_FAR_RETURN,
	[INSN_FAR_JUMP] = PTMOD_CLASS_FAR_JUMP,	 [INSN_VM_ENTRY] = PTMOD_CLASS_FAR_JUMP,
};

static enum insn_kind kind_of(const ZydisDecodedInstruction *insn)
{
	bool far = insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
	bool direct = insn->raw.imm[0].is_relative;

	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		if (far)
			return INSN_FAR_JUMP;
		return direct ? INSN_JUMP : INSN_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		if (far)
			return INSN_FAR_CALL;
		if (!direct)
			return INSN_INDIRECT_CALL;
		/*
		 * A call of the next instruction only reads RIP. The CPU does not push it for
		 * returns.
		 */
		return insn->raw.imm[0].value.s ? INSN_CALL : INSN_CALL_NEXT;
	case ZYDIS_MNEMONIC_RET:
		return far ? INSN_FAR_RETURN : INSN_RETURN;
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
	case ZYDIS_MNEMONIC_VMCALL:
	case ZYDIS_MNEMONIC_VMMCALL:
		return INSN_FAR_CALL;
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_SYSEXIT:
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_UIRET:
		return INSN_FAR_RETURN;
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
	/* AMD's instruction: the virtual PT machine enters guests with it. */
	case ZYDIS_MNEMONIC_VMRUN:
		return INSN_VM_ENTRY;
	case ZYDIS_MNEMONIC_VMPTRLD:
		return INSN_VMPTRLD;
	case ZYDIS_MNEMONIC_PTWRITE:
		return INSN_PTWRITE;
	case ZYDIS_MNEMONIC_MOV:
		if (insn->opcode_map == ZYDIS_OPCODE_MAP_0F && insn->opcode == 0x22 &&
		    insn->raw.modrm.reg == 3)
			return INSN_MOV_CR3;
		return INSN_PLAIN;
	case ZYDIS_MNEMONIC_JKZD:
	case ZYDIS_MNEMONIC_JKNZD:
		/* Only Knights Corner has these, and it has no PT. */
		return INSN_INVALID;
	case ZYDIS_MNEMONIC_XBEGIN:
	case ZYDIS_MNEMONIC_XEND:
		/* Zydis calls these conditional branches, but they have no TNT bit. */
		return INSN_PLAIN;
	default:
		return insn->meta.category == ZYDIS_CATEGORY_COND_BR ? INSN_COND : INSN_PLAIN;
	}
}

struct insn insn_decode_full(const uint8_t *code, unsigned int mode)
{
	ZydisDecodedInstruction decoded;
	struct insn insn = { .kind = INSN_INVALID };

	if (!disassemble(code, INSN_MAX_LENGTH, mode, &decoded, NULL))
		return insn;

	insn.length = decoded.length;
	insn.kind = kind_of(&decoded);
	if (insn_is_direct(insn.kind) || insn.kind == INSN_COND)
		insn.displacement = (int32_t)decoded.raw.imm[0].value.s;
	return insn;
}
