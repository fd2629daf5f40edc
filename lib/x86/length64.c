// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Lengths and branches of 64-bit code from tables. The usual instructions are decoded in insn.h,
 * and the others here.
 */
#include "x86/insn.h"

/* Short names for the table. */
#define IMM_SIZE INSN_IMM_SIZE
#define MODRM INSN_MODRM
#define IMM_Z (INSN_IMM_Z | 4)
#define IMM_V (INSN_IMM_V | IMM_Z)
#define GROUP INSN_GROUP
#define RARE INSN_RARE
#define KIND_SHIFT INSN_KIND_SHIFT
#define KIND(kind) (INSN_##kind << KIND_SHIFT)
#define MAP_0F INSN_MAP_0F

/* clang-format off */
#define ARITHMETIC(base) \
	[(base) ... (base) + 3] = MODRM, [(base) + 4] = 1, [(base) + 5] = IMM_Z

const uint16_t insn_opcodes[2 * MAP_0F] = {
	ARITHMETIC(0x00), ARITHMETIC(0x08), ARITHMETIC(0x10), ARITHMETIC(0x18),
	ARITHMETIC(0x20), ARITHMETIC(0x28), ARITHMETIC(0x30), ARITHMETIC(0x38),
	[0x06 ... 0x07] = RARE, [0x0e ... 0x0f] = RARE, [0x16 ... 0x17] = RARE,
	[0x1e ... 0x1f] = RARE, [0x26 ... 0x27] = RARE, [0x2e ... 0x2f] = RARE,
	[0x36 ... 0x37] = RARE, [0x3e ... 0x4f] = RARE,
	[0x60 ... 0x62] = RARE, [0x63] = MODRM, [0x64 ... 0x67] = RARE,
	[0x68] = IMM_Z, [0x69] = MODRM | IMM_Z, [0x6a] = 1, [0x6b] = MODRM | 1,
	[0x70 ... 0x7f] = KIND(COND) | 1,
	[0x80] = MODRM | 1, [0x81] = MODRM | IMM_Z, [0x82] = RARE, [0x83] = MODRM | 1,
	[0x84 ... 0x8e] = MODRM, [0x8f] = RARE, [0x9a] = RARE,
	[0xa0 ... 0xa3] = RARE, [0xa8] = 1, [0xa9] = IMM_Z,
	[0xb0 ... 0xb7] = 1, [0xb8 ... 0xbf] = IMM_V,
	[0xc0 ... 0xc1] = MODRM | 1, [0xc2] = KIND(RETURN) | 2, [0xc3] = KIND(RETURN),
	[0xc4 ... 0xc5] = RARE, [0xc6] = MODRM | 1, [0xc7] = MODRM | IMM_Z, [0xc8] = 3,
	[0xca] = KIND(FAR_RETURN) | 2, [0xcb] = KIND(FAR_RETURN), [0xcc] = KIND(FAR_CALL),
	[0xcd] = KIND(FAR_CALL) | 1, [0xce] = RARE, [0xcf] = KIND(FAR_RETURN),
	[0xd0 ... 0xd3] = MODRM, [0xd4 ... 0xd6] = RARE, [0xd8 ... 0xdf] = MODRM,
	[0xe0 ... 0xe3] = KIND(COND) | 1, [0xe4 ... 0xe7] = 1, [0xe8] = KIND(CALL) | 4,
	[0xe9] = KIND(JUMP) | 4, [0xea] = RARE, [0xeb] = KIND(JUMP) | 1,
	[0xf0] = RARE, [0xf1] = KIND(FAR_CALL), [0xf2 ... 0xf3] = RARE,
	[0xf6] = MODRM | GROUP | 1, [0xf7] = MODRM | GROUP | IMM_Z,
	[0xfe] = MODRM, [0xff] = MODRM | GROUP,

	[0x100] = MODRM, [0x101] = MODRM | GROUP, [0x102 ... 0x103] = MODRM, [0x104] = RARE,
	[0x105] = KIND(FAR_CALL), [0x107] = KIND(FAR_RETURN), [0x10a] = RARE, [0x10c] = RARE,
	[0x10d] = MODRM, [0x10e ... 0x10f] = RARE, [0x110 ... 0x11f] = MODRM,
	[0x120 ... 0x127] = RARE, [0x128 ... 0x12f] = MODRM,
	[0x134] = KIND(FAR_CALL), [0x135] = KIND(FAR_RETURN), [0x136] = RARE,
	[0x138 ... 0x13f] = RARE, [0x140 ... 0x16f] = MODRM, [0x170 ... 0x173] = MODRM | 1,
	[0x174 ... 0x176] = MODRM, [0x178 ... 0x17b] = RARE, [0x17c ... 0x17f] = MODRM,
	[0x180 ... 0x18f] = KIND(COND) | 4, [0x190 ... 0x19f] = MODRM,
	[0x1a3] = MODRM, [0x1a4] = MODRM | 1, [0x1a5] = MODRM, [0x1a6 ... 0x1a7] = RARE,
	[0x1ab] = MODRM, [0x1ac] = MODRM | 1, [0x1ad] = MODRM, [0x1ae] = MODRM | GROUP,
	[0x1af ... 0x1b9] = MODRM, [0x1ba] = MODRM | 1, [0x1bb ... 0x1c1] = MODRM,
	[0x1c2] = MODRM | 1, [0x1c3] = MODRM, [0x1c4 ... 0x1c6] = MODRM | 1,
	[0x1c7] = MODRM | GROUP, [0x1d0 ... 0x1ff] = MODRM,
};

#define MODRM_ROW(mod, reg, plain, sib, disp) \
	[(mod) << 6 | (reg) << 3] = plain, plain, plain, plain, sib, disp, plain, plain
#define MODRM_ROWS(mod, ...) \
	MODRM_ROW(mod, 0, __VA_ARGS__), MODRM_ROW(mod, 1, __VA_ARGS__), \
	MODRM_ROW(mod, 2, __VA_ARGS__), MODRM_ROW(mod, 3, __VA_ARGS__), \
	MODRM_ROW(mod, 4, __VA_ARGS__), MODRM_ROW(mod, 5, __VA_ARGS__), \
	MODRM_ROW(mod, 6, __VA_ARGS__), MODRM_ROW(mod, 7, __VA_ARGS__)

const uint8_t insn_modrm_sizes[0x100] = {
	MODRM_ROWS(0, 1, 2 | INSN_SIB_TELLS, 5), MODRM_ROWS(1, 2, 3, 2),
	MODRM_ROWS(2, 5, 6, 5), MODRM_ROWS(3, 1, 1, 1),
};
/* clang-format on */

enum prefix {
	OPERAND_16 = 1 << 0,
	REP = 1 << 1,
	REPNE = 1 << 2,
	OTHER_PREFIX = 1 << 3,
	REX_W = 1 << 4,
};

static const uint8_t legacy_prefixes[0x100] = {
	[0x26] = OTHER_PREFIX, [0x2e] = OTHER_PREFIX, [0x36] = OTHER_PREFIX, [0x3e] = OTHER_PREFIX,
	[0x64] = OTHER_PREFIX, [0x65] = OTHER_PREFIX, [0x66] = OPERAND_16,   [0x67] = OTHER_PREFIX,
	[0xf0] = OTHER_PREFIX, [0xf2] = REPNE,	      [0xf3] = REP,
};

/* The bytes of the ModRM at @at, with its SIB and displacement. */
static inline unsigned int modrm_size(const uint8_t *at)
{
	unsigned int size = insn_modrm_sizes[at[0]];

	return (size & 7) + 4 * (!!(size & INSN_SIB_TELLS) & ((at[1] & 7) == 5));
}

static unsigned int system_kind(unsigned int modrm, unsigned int prefixes)
{
	switch (modrm) {
	case 0xc1: /* VMCALL */
	case 0xd9: /* VMMCALL */
		return KIND(FAR_CALL);
	case 0xc2: /* VMLAUNCH */
	case 0xc3: /* VMRESUME */
	case 0xd8: /* VMRUN */
		return KIND(VM_ENTRY);
	case 0xca: /* ERETS, ERETU */
		return prefixes & (REP | REPNE) ? KIND(FAR_RETURN) : 0;
	case 0xec: /* UIRET */
		return prefixes & REP ? KIND(FAR_RETURN) : 0;
	default:
		return 0;
	}
}

static unsigned int group_form(unsigned int opcode, unsigned int modrm, unsigned int prefixes)
{
	static const uint16_t kinds_of_ff[8] = {
		[2] = KIND(INDIRECT_CALL), [3] = KIND(FAR_CALL), [4] = KIND(INDIRECT_JUMP),
		[5] = KIND(FAR_JUMP),	   [7] = KIND(INVALID),
	};
	unsigned int reg = (modrm >> 3) & 7;

	switch (opcode) {
	case 0xff:
		return MODRM | kinds_of_ff[reg];
	case MAP_0F | 0x01:
		return MODRM | system_kind(modrm, prefixes);
	case MAP_0F | 0xae:
		return MODRM | (reg == 4 && (prefixes & REP) ? KIND(PTWRITE) : 0);
	case MAP_0F | 0xc7:
		if (reg == 6 && modrm < 0xc0 && !(prefixes & (OPERAND_16 | REP | REPNE)))
			return MODRM | KIND(VMPTRLD);
		return MODRM;
	default: /* of F6 and F7, only TEST has an immediate */
		return reg < 2 ? insn_opcodes[opcode] : MODRM;
	}
}

/* @at is just past the opcode. */
static inline struct insn finish(const uint8_t *code, const uint8_t *at, unsigned int form,
				 unsigned int prefixes)
{
	unsigned int immediate = form & IMM_SIZE;
	struct insn insn = { .kind = form >> KIND_SHIFT };
	int32_t word;

	at += modrm_size(at) & -(form / MODRM & 1);
	immediate += 4 * (((form & IMM_V) == IMM_V) & !!(prefixes & REX_W));
	immediate -=
		2 * (((form & IMM_Z) == IMM_Z) & ((prefixes & (OPERAND_16 | REX_W)) == OPERAND_16));

	word = (int32_t)load_le(at, sizeof(word));
	insn.displacement = immediate == 1 ? (int8_t)word : word;
	insn.kind -= (insn.kind == INSN_CALL) & !word;
	insn.length = at + immediate - code;
	if (unlikely(insn.length > INSN_MAX_LENGTH))
		insn.kind = INSN_INVALID;
	return insn;
}

/* What follows the opcode at @at in opcode map @map of a VEX or EVEX instruction. */
static unsigned int vector_form(unsigned int map, const uint8_t *at)
{
	switch (map) {
	case 1:
		return *at == 0x77 ? 0 : MODRM | (insn_opcodes[MAP_0F | *at] & 1);
	case 3:
		return MODRM | 1;
	case 4: /* APX: legacy instructions with more operands */
		if (*at == 0xf6 || *at == 0xf7)
			return group_form(*at, at[1], 0);
		if (*at == 0x24 || *at == 0x2c)
			return MODRM | 1;
		return MODRM |
		       (insn_opcodes[*at] & MODRM ? insn_opcodes[*at] & (IMM_SIZE | IMM_Z) : 0);
	case 7: /* the MSR instructions with an immediate */
		return MODRM | 4;
	default:
		return MODRM;
	}
}

/* APX. @at is just past the D5. */
static struct insn decode_rex2(const uint8_t *code, const uint8_t *at, unsigned int prefixes)
{
	unsigned int opcode = (at[0] & 0x80 ? MAP_0F : 0) | at[1];
	unsigned int form = insn_opcodes[opcode];

	prefixes |= at[0] & 0x08 ? REX_W : 0;
	if (opcode == 0xa1) /* JMPABS */
		return finish(code, at + 2, KIND(INDIRECT_JUMP) | IMM_V, REX_W);
	if (opcode == 0x8f)
		form = MODRM;
	if (opcode >= (MAP_0F | 0x20) && opcode <= (MAP_0F | 0x23)) {
		bool cr3 = opcode == (MAP_0F | 0x22) && ((at[2] >> 3) & 7) == 3;

		form = 1 | (cr3 ? KIND(MOV_CR3) : 0);
	}
	if (form & GROUP)
		form = group_form(opcode, at[2], prefixes);
	return finish(code, at + 2, form & RARE ? KIND(INVALID) : form, prefixes);
}

static noinline struct insn decode_rare(const uint8_t *code, const uint8_t *at, unsigned int opcode,
					unsigned int prefixes)
{
	switch (opcode) {
	case MAP_0F | 0x38:
		return finish(code, at + 1, MODRM, 0);
	case MAP_0F | 0x3a:
		return finish(code, at + 1, MODRM | 1, 0);
	case 0xc5:
		return finish(code, at + 2, vector_form(1, at + 1), 0);
	case 0xc4:
		return finish(code, at + 3, vector_form(at[0] & 0x1f, at + 2), 0);
	case 0x62:
		prefixes = ((at[1] & 3) == 1 ? OPERAND_16 : 0) | (at[1] & 0x80 ? REX_W : 0);
		return finish(code, at + 4, vector_form(at[0] & 7, at + 3), prefixes);
	case 0xd5:
		return decode_rex2(code, at, prefixes);
	default:
		return insn_decode_full(code, 64);
	}
}

struct insn insn_decode_any_64(const uint8_t *code)
{
	unsigned int prefixes = 0, rex, escape, opcode, form;
	const uint8_t *at = code;

	while (unlikely(legacy_prefixes[*at]) && at < code + INSN_MAX_LENGTH)
		prefixes |= legacy_prefixes[*at++];
	rex = (*at & 0xf0) == 0x40;
	prefixes |= REX_W * ((*at & 0xf8) == 0x48);
	at += rex;
	escape = *at == 0x0f;
	at += escape;
	opcode = escape * MAP_0F | *at++;

	form = insn_opcodes[opcode];
	if (unlikely(form & (RARE | GROUP))) {
		if (form & RARE)
			return decode_rare(code, at, opcode, prefixes);
		form = group_form(opcode, *at, prefixes);
	}
	return finish(code, at, form, prefixes);
}
