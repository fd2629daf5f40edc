/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Workers that run the handler of references, each on copies queued for it. */
#ifndef PTMOD_ANALYSIS_PTWRITE_MEM_HANDLER_POOL_H
#define PTMOD_ANALYSIS_PTWRITE_MEM_HANDLER_POOL_H

#include <ptmod/mem.h>

struct crew;

/* All return 0 or a negative errno, which may be the handler's. */
int crew_start(struct crew **result, const struct ptmod_mem_opts *opts);

/* Queues them for references->worker, and waits if that one is far behind. */
int crew_give(struct crew *crew, const struct ptmod_references *references);

/* Waits until all that was given is done. */
int crew_drain(struct crew *crew);

void crew_stop(struct crew *crew);

#endif
