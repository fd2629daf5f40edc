/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The one binary search. bsearch(3) finds only equal keys, and most callers want a neighbour. */
#ifndef PTMOD_UTIL_SEARCH_H
#define PTMOD_UTIL_SEARCH_H

#include <stdint.h>

/*
 * The first index from @from up to @to for which @before is false, or else @to. @before is an
 * expression of the variable @i. It must hold for a prefix of the range and for nothing after it.
 * A macro, so that the comparison is inlined on the decoder's hot paths.
 */
#define partition_point(i, from, to, before)                    \
	({                                                      \
		uint64_t low_ = (from), high_ = (to);           \
		while (low_ < high_) {                          \
			uint64_t i = low_ + (high_ - low_) / 2; \
			if (before)                             \
				low_ = (i) + 1;                 \
			else                                    \
				high_ = (i);                    \
		}                                               \
		low_;                                           \
	})

#endif
