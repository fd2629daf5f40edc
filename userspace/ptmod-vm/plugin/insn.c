// SPDX-License-Identifier: GPL-2.0
/*
 * Classifies instructions whose length QEMU has given. It shares no code with the decoders that
 * are held against the model, so that they cannot share a mistake.
 */
#include "model.h"

/* Bytes 0x40 to 0x4f are INC and DEC outside 64-bit mode, but then nothing follows them. */
size_t insn_prefix_size(const uint8_t *bytes, size_t size)
{
	static const uint8_t legacy[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					  0x66, 0x67, 0xf0, 0xf2, 0xf3 };
	size_t at = 0;

	while (at + 1 < size &&
	       ((bytes[at] & 0xf0) == 0x40 || memchr(legacy, bytes[at], sizeof(legacy))))
		at++;
	return at;
}

static unsigned int modrm_reg(uint8_t modrm)
{
	return modrm >> 3 & 7;
}

static enum insn_kind classify_group5(uint8_t modrm)
{
	switch (modrm_reg(modrm)) {
	case 2:
		return INSN_CALL_INDIRECT;
	case 4:
		return INSN_JUMP_INDIRECT;
	case 3:
	case 5:
		return INSN_FAR;
	default:
		return INSN_PLAIN;
	}
}

static enum insn_kind classify_two_byte(uint8_t opcode, uint8_t modrm, bool rep)
{
	switch (opcode) {
	case 0x01:
		if (modrm == 0xd8)
			return INSN_VMRUN;
		return modrm == 0xf9 ? INSN_RDTSC : INSN_PLAIN;
	case 0x05: /* SYSCALL */
	case 0x07: /* SYSRET */
	case 0x34: /* SYSENTER */
	case 0x35: /* SYSEXIT */
		return INSN_FAR;
	case 0x20:
		return modrm_reg(modrm) == 4 ? INSN_GET_CR4 : INSN_PLAIN;
	case 0x22:
		return modrm_reg(modrm) == 3 ? INSN_SET_CR3 : INSN_PLAIN;
	case 0x30:
		return INSN_WRMSR;
	case 0x31:
		return INSN_RDTSC;
	case 0x32:
		return INSN_RDMSR;
	case 0x33:
		return INSN_RDPMC;
	case 0x80 ... 0x8f:
		return INSN_CONDITIONAL;
	case 0xa2:
		return INSN_CPUID;
	case 0xae:
		return rep && modrm_reg(modrm) == 4 ? INSN_PTWRITE : INSN_PLAIN;
	default:
		return INSN_PLAIN;
	}
}

/* Four zero bytes must follow the instruction. */
enum insn_kind insn_classify(const uint8_t *bytes, size_t size)
{
	size_t prefixes = insn_prefix_size(bytes, size);
	const uint8_t *op = bytes + prefixes;

	switch (op[0]) {
	case 0x0f:
		return classify_two_byte(op[1], op[2], memchr(bytes, 0xf3, prefixes));
	case 0x70 ... 0x7f:
		return op[0] == 0x72 && !op[1] ? INSN_JC_NEXT : INSN_CONDITIONAL;
	case 0xe0 ... 0xe3:
		return INSN_CONDITIONAL;
	case 0x89:
		return prefixes == 2 && bytes[0] == 0x65 ? INSN_STORE_PERCPU : INSN_PLAIN;
	case 0x9a:
	case 0xca:
	case 0xcb:
	case 0xcf:
	case 0xea:
		return INSN_FAR;
	case 0xc2:
	case 0xc3:
		return INSN_RETURN;
	case 0xd1:
		return bytes[0] == 0x48 && op[1] == 0xe0 ? INSN_SHIFT_RAX : INSN_PLAIN;
	case 0xe8:
		return op[1] | op[2] | op[3] | op[4] ? INSN_CALL : INSN_CALL_NEXT;
	case 0xe9:
	case 0xeb:
		return INSN_JUMP;
	case 0xf4:
		return INSN_HALT;
	case 0xff:
		return classify_group5(op[1]);
	default:
		return INSN_PLAIN;
	}
}

/* The register in the r/m field of a last byte that is ModRM. */
unsigned int insn_register(const uint8_t *bytes, size_t size)
{
	return (bytes[size - 1] & 7) | ((bytes[0] & 0xf1) == 0x41 ? R8 : 0);
}

static size_t block_bytes(const struct block *block)
{
	return offsetof(struct block, lengths) + block->count;
}

static guint block_hash(gconstpointer key)
{
	const uint8_t *bytes = key;
	guint hash = 0;

	for (size_t i = 0; i < block_bytes(key); i++)
		hash = hash * 31 + bytes[i];
	return hash;
}

static gboolean block_equal(gconstpointer a, gconstpointer b)
{
	return block_bytes(a) == block_bytes(b) && !memcmp(a, b, block_bytes(a));
}

static GHashTable *blocks;
static GMutex lock;

/* QEMU does not say when it drops a block, so equal blocks share one copy that is never freed. */
const struct block *block_intern(const struct block *block)
{
	struct block *copy;

	g_mutex_lock(&lock);
	if (!blocks)
		blocks = g_hash_table_new(block_hash, block_equal);
	copy = g_hash_table_lookup(blocks, block);
	if (!copy) {
		copy = g_memdup2(block, block_bytes(block));
		g_hash_table_add(blocks, copy);
	}
	g_mutex_unlock(&lock);
	return copy;
}
