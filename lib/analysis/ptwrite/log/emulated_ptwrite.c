// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Reads emulated values from a thread's blocks. A block adds to a value only if it starts where
 * that value's last block ended, so what interrupts a value adds no bits to it.
 */
#include "analysis/ptwrite/log/emulated_ptwrite.h"
#include "util/base.h"

static const char signature[] = "\x0f\x0bperf,ptwrite  ";

static void begin(struct emulated *emulated, struct thread_code *place,
		  const struct ptmod_block *jump)
{
	uint32_t mapping;
	const uint8_t *code = thread_code_bytes(place, jump->target - EMULATED_SIGNATURE_SIZE,
						EMULATED_SIGNATURE_SIZE + 1, &mapping);

	if (!code || memcmp(code, signature, EMULATED_SIGNATURE_SIZE))
		return;
	if (emulated->len == EMULATED_MAX_NESTING)
		memmove(emulated->at, emulated->at + 1, --emulated->len * sizeof(emulated->at[0]));
	emulated->at[emulated->len++] = (struct emulated_value){
		.ip = jump->target,
		.next_ip = jump->target,
		.mapping = mapping,
		.prefix = code[EMULATED_SIGNATURE_SIZE],
	};
}

const struct emulated_value *emulated_take(struct emulated *emulated, struct thread_code *place,
					   const struct ptmod_block *block)
{
	unsigned int len = emulated->len;
	struct emulated_value *value;

	if (emulated_may_begin(block)) {
		begin(emulated, place, block);
		return NULL;
	}
	while (len && emulated->at[len - 1].next_ip != block->ip)
		len--;
	if (!len)
		return NULL;
	/* Those begun since then were left by a longjmp. */
	emulated->len = len;
	value = &emulated->at[len - 1];
	value->next_ip = block->ip + block->nr_bytes;
	if (!idiom_is_ptwrite_bit(block))
		return NULL;
	value->lost_bits |= !(block->flags & (PTMOD_BLOCK_TAKEN | PTMOD_BLOCK_NOT_TAKEN));
	value->value = value->value << 1 | !!(block->flags & PTMOD_BLOCK_TAKEN);
	if (++value->nr_bits < 64)
		return NULL;
	emulated->len--;
	return value;
}
