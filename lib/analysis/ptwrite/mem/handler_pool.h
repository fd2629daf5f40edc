/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Workers that run the handler of references, each on copies queued for it. */
#ifndef PTMOD_ANALYSIS_PTWRITE_MEM_HANDLER_POOL_H
#define PTMOD_ANALYSIS_PTWRITE_MEM_HANDLER_POOL_H

#include <ptmod/mem.h>

struct handler_pool;

/* All return 0 or a negative errno, which may be the handler's. */
int handler_pool_start(struct handler_pool **result, const struct ptmod_mem_opts *opts);

/* Queues them for references->worker, and waits if that one is far behind. */
int handler_pool_submit(struct handler_pool *pool, const struct ptmod_references *references);

/* Waits until all that was given is done. */
int handler_pool_drain(struct handler_pool *pool);

void handler_pool_stop(struct handler_pool *pool);

#endif
