/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Machine code that gives away what it is for, even in a stripped binary. Each test is of the
 * instruction at @code, which has @size bytes of its block from there on.
 */
#ifndef PTMOD_CALLSTACK_IDIOMS_H
#define PTMOD_CALLSTACK_IDIOMS_H

#include <ptmod/flow.h>

#include "util/base.h"

#define STARTS_WITH(code, size, bytes) \
	((size) >= sizeof(bytes) - 1 && !memcmp(code, bytes, sizeof(bytes) - 1))

/* Far enough for a retpoline to call over its trap for speculation. */
#define IDIOM_NEAR 16

/* mov %reg,(%rsp): the next return is an indirect jump. */
static inline bool idiom_replaces_return(const uint8_t *code, size_t size)
{
	return size >= 4 && (code[0] & 0xfb) == 0x48 && code[1] == 0x89 &&
	       (code[2] & 0xc7) == 0x04 && code[3] == 0x24;
}

/* lea N(%rsp),%rsp or add $N,%rsp: the call only fed the return predictor. */
static inline bool idiom_drops_return(const uint8_t *code, size_t size)
{
	return STARTS_WITH(code, size, "\x48\x8d\x64\x24\x08") ||
	       (STARTS_WITH(code, size, "\x48\x83\xc4") && size > 3 && code[3] < 0x80);
}

/* A call of the next few bytes, with which a retpoline starts. */
static inline bool idiom_calls_ahead(const uint8_t *code, size_t size)
{
	return size >= 5 && code[0] == 0xe8 && load_le(code + 1, 4) - 1 < IDIOM_NEAR;
}

static inline size_t idiom_endbr_size(const uint8_t *code, size_t size)
{
	return STARTS_WITH(code, size, "\xf3\x0f\x1e") && size >= 4 ? 4 : 0;
}

/* jmp *GOT(%rip), as in a PLT; mold's first does mov $INDEX,%r11d. */
static inline bool idiom_jumps_through_table(const uint8_t *code, size_t size)
{
	size_t skip = idiom_endbr_size(code, size);

	if (skip && size >= skip + 6 && STARTS_WITH(code + skip, size - skip, "\x41\xbb"))
		skip += 6;
	return STARTS_WITH(code + skip, size - skip, "\xff\x25") ||
	       STARTS_WITH(code + skip, size - skip, "\xf2\xff\x25");
}

/* jmp *%reg, which is all of a thunk that Linux makes against indirect target selection. */
static inline bool idiom_jumps_through_register(const uint8_t *code, size_t size)
{
	size_t skip = STARTS_WITH(code, size, "\x41");

	return size >= skip + 2 && code[skip] == 0xff && (code[skip + 1] & 0xf8) == 0xe0;
}

/* movabs $METHOD,%rbx; jmp: at the end of a method, HotSpot's way into its interpreter. */
static inline bool idiom_enters_interpreter(const uint8_t *code, size_t size)
{
	/* Both are patched, and so may lie in two copies of the code, and in two blocks. */
	return STARTS_WITH(code, size, "\x48\xbb") &&
	       (size == 10 || (size == 15 && code[10] == 0xe9));
}

/* push $INDEX, push %r11 or push GOT+8: a PLT is on its way to the dynamic linker. */
static inline bool idiom_binds_lazily(const uint8_t *code, size_t size)
{
	size_t skip = idiom_endbr_size(code, size);

	return STARTS_WITH(code + skip, size - skip, "\x68") ||
	       STARTS_WITH(code + skip, size - skip, "\x41\x53\xff\x35") ||
	       STARTS_WITH(code, size, "\xff\x35") || STARTS_WITH(code, size, "\xff\xb3");
}

/* mov %rsp,%rdi; call: the dynamic linker's entry point. */
static inline bool idiom_starts_process(const uint8_t *code, size_t size)
{
	return STARTS_WITH(code, size, "\x48\x89\xe7\xe8");
}

/* Whether @block ends in mov $SYS_execve,%eax; syscall. */
static inline bool idiom_execs(const struct ptmod_block *block)
{
	return block->nr_bytes >= 7 &&
	       !memcmp(block->code + block->nr_bytes - 7, "\xb8\x3b\x00\x00\x00\x0f\x05", 7);
}

/* Whether a pop, and perhaps a mov %reg,%rsp, come just before the last instruction of @block. */
static inline bool idiom_pops_last(const struct ptmod_block *block)
{
	size_t index = block->nr_insns - 1;
	const uint8_t *at = block->code + block->nr_bytes - block->lengths[index];

	if (index && block->lengths[index - 1] == 3 && (at[-3] & 0xf8) == 0x48 &&
	    ((at[-2] == 0x89 && !(at[-3] & 1) && (at[-1] & 0xc7) == 0xc4) ||
	     (at[-2] == 0x8b && !(at[-3] & 4) && (at[-1] & 0xf8) == 0xe0)))
		at -= block->lengths[--index];
	return index && (at[-1] & 0xf8) == 0x58 &&
	       (block->lengths[index - 1] == 1 ||
		(block->lengths[index - 1] == 2 && at[-2] == 0x41));
}

/* Whether @block ends in a branch to the very next instruction: a bit of an emulated PTWRITE. */
static inline bool idiom_is_ptwrite_bit(const struct ptmod_block *block)
{
	return block->last_class == PTMOD_CLASS_COND &&
	       block->target == block->ip + block->nr_bytes;
}

#endif
