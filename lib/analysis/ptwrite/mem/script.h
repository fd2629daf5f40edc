/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The operations of whole blocks, translated once. */
#ifndef PTMOD_ANALYSIS_PTWRITE_MEM_SCRIPT_H
#define PTMOD_ANALYSIS_PTWRITE_MEM_SCRIPT_H

#include <ptmod/flow.h>

#include "x86/mem_op.h"
#include "util/pool.h"

#define SCRIPT_CACHE_SLOTS (1 << 16)
#define SCRIPT_CACHE_BYTES (64 << 20)

struct script {
	struct script *same_slot;
	uint64_t ip;
	const uint8_t *code; /* a copy, as code can change under one address */
	uint16_t nr_bytes, nr_ops;
	uint8_t mode;
	bool ends_in_syscall;
	struct mem_op ops[];
};

/* A zeroed one is empty. */
struct script_cache {
	struct script *slots[SCRIPT_CACHE_SLOTS];
	struct pool pool;
	size_t bytes;
	VEC(struct mem_op) ops;
};

/* Valid until the next call; NULL means no memory. */
const struct script *script_of(struct script_cache *cache, const struct ptmod_block *block);

void script_cache_free(struct script_cache *cache);

#endif
