/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Growing arrays. A zeroed one is empty. */
#ifndef PTMOD_UTIL_VEC_H
#define PTMOD_UTIL_VEC_H

#include <stdlib.h>

#include "util/base.h"

#define VEC(type)           \
	struct {            \
		type *at;   \
		size_t len; \
		size_t cap; \
	}

int vec_grow(void *items, size_t *cap, size_t need, size_t item_size);
int vec_zero_extend(void *items, size_t *len, size_t *cap, size_t need, size_t item_size);

/* Makes room for @more items past the end: 0 or -ENOMEM. */
#define vec_reserve(vec, more)                       \
	(likely((vec)->cap - (vec)->len >= (more)) ? \
		 0 :                                 \
		 vec_grow(&(vec)->at, &(vec)->cap, (vec)->len + (more), sizeof(*(vec)->at)))

/* Appends a value: 0 or -ENOMEM. */
#define vec_push(vec, ...) \
	(vec_reserve(vec, 1) ? -ENOMEM : ((vec)->at[(vec)->len++] = (__VA_ARGS__), 0))

/* The place of item @index, after adding zeroed items up to it. NULL means no memory. */
#define vec_slot(vec, index)                                                         \
	(likely((index) < (vec)->len) ||                                             \
			 !vec_zero_extend(&(vec)->at, &(vec)->len, &(vec)->cap,      \
					  (size_t)(index) + 1, sizeof(*(vec)->at)) ? \
		 &(vec)->at[index] :                                                 \
		 NULL)

/* Takes out item @index, and keeps the order of the rest. */
#define vec_remove(vec, index)                                                     \
	((vec)->len--, (void)memmove((vec)->at + (index), (vec)->at + (index) + 1, \
				     ((vec)->len - (index)) * sizeof(*(vec)->at)))

#define vec_for_each(item, vec)                                                               \
	for (__typeof__(*(vec)->at) *item = (vec)->at; item && item < (vec)->at + (vec)->len; \
	     item++)

#define vec_sort(vec, compare) \
	((vec)->len ? qsort((vec)->at, (vec)->len, sizeof(*(vec)->at), compare) : (void)0)

#define vec_free(vec) (free((void *)(vec)->at), (void)memset(vec, 0, sizeof(*(vec))))

#endif
