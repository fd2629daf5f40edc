/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The planner of <ptmod/instrument.h>, for code that is planned while its program waits. */
#ifndef PTMOD_X86_INSTRUMENT_H
#define PTMOD_X86_INSTRUMENT_H

#include <ptmod/instrument.h>

#include "util/map.h"
#include "util/vec.h"

/* What instructions do to registers, by their bytes. A zeroed one is empty. */
struct effect_cache {
	struct map indices;
	VEC(struct unit_effect) effects;
};

void effect_cache_free(struct effect_cache *cache);

/*
 * With a @cache, it takes time in proportion to @count, and only moves writes out of the hottest
 * loops. assumed[i] gets the registers that a jump from elsewhere to unit i has to write. Both may
 * be NULL. The edges must be valid. 0 or -ENOMEM.
 */
int instrument_plan(struct ptmod_unit *units, uint32_t count, struct effect_cache *cache,
		    uint32_t *assumed);

#endif
