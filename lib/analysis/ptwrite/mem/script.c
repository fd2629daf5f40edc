// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The cache of translated blocks. A hit compares the bytes too, so changed code never gets a stale
 * script. When the cache is full it is emptied whole, which spares any record of use.
 */
#include "analysis/ptwrite/mem/script.h"

/* So many versions of the code at one address are kept. */
#define MAX_CHAIN 16

static int add_ops(struct script_cache *cache, const struct ptmod_block *block, bool *syscall)
{
	size_t offset = 0;

	cache->ops.len = 0;
	for (size_t i = 0; i < block->nr_insns; offset += block->lengths[i++]) {
		struct mem_insn insn;

		/* One that is newer than Zydis may touch anything. */
		if (!mem_translate(&insn, block->code + offset, block->lengths[i],
				   block->ip + offset, block->mode))
			insn = (struct mem_insn){
				.nr_ops = 2,
				.ops = { { .code = MEM_ACCESS_UNSUPPORTED },
					 { .code = MEM_FORGET, .imm = MEM_WRITABLE } },
			};
		for (size_t j = 0; j < insn.nr_ops; j++) {
			struct mem_op op = insn.ops[j];

			op.offset = offset;
			/* The end of a scan is told by the next instruction, or never. */
			if (op.code == MEM_ACCESS_SCAN && i + 1 < block->nr_insns &&
			    (i + 2 < block->nr_insns || block->last_class != PTMOD_CLASS_PTWRITE))
				op.needs = UINT32_MAX;
			if (op.code == MEM_ACCESS_SCAN)
				op.imm = block->ip + offset + insn.length;
			if (vec_push(&cache->ops, op))
				return -ENOMEM;
		}
		*syscall = insn.syscall;
	}
	return 0;
}

static struct script *translate(struct script_cache *cache, const struct ptmod_block *block)
{
	struct script *script;
	bool syscall = false;
	size_t size;

	if (add_ops(cache, block, &syscall))
		return NULL;
	size = sizeof(*script) + cache->ops.len * sizeof(script->ops[0]) + block->nr_bytes;
	if (cache->bytes + size > SCRIPT_CACHE_BYTES) {
		memset(cache->slots, 0, sizeof(cache->slots));
		pool_free(&cache->pool);
		cache->bytes = 0;
	}
	script = pool_alloc(&cache->pool, size);
	if (!script)
		return NULL;
	cache->bytes += size;
	script->ip = block->ip;
	script->nr_bytes = block->nr_bytes;
	script->mode = block->mode;
	script->ends_in_syscall = syscall;
	vec_for_each(op, &cache->ops)
		script->ops[script->nr_ops++] = *op;
	script->code = memcpy(script->ops + script->nr_ops, block->code, block->nr_bytes);
	return script;
}

const struct script *script_of(struct script_cache *cache, const struct ptmod_block *block)
{
	uint64_t hash = (block->ip ^ (uint64_t)block->nr_bytes << 32) * 0x9e3779b97f4a7c15;
	struct script **slot = &cache->slots[(hash >> 40) % SCRIPT_CACHE_SLOTS];
	struct script *script = *slot;

	for (unsigned int i = 0; script && i < MAX_CHAIN; i++, script = script->same_slot) {
		if (script->ip == block->ip && script->nr_bytes == block->nr_bytes &&
		    script->mode == block->mode &&
		    !memcmp(script->code, block->code, block->nr_bytes))
			return script;
	}
	script = translate(cache, block);
	if (script) {
		script->same_slot = *slot;
		*slot = script;
	}
	return script;
}

void script_cache_free(struct script_cache *cache)
{
	pool_free(&cache->pool);
	vec_free(&cache->ops);
}
