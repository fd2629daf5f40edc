/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* An object's table of functions, and the sources that fill it. */
#ifndef PTMOD_IMAGE_FUNCTIONS_H
#define PTMOD_IMAGE_FUNCTIONS_H

#include "image/names.h"
#include "image/object.h"

#define OBJECT_MAX_SYMBOLS (4 << 20)

/* Of several names for one address, the highest is shown. */
enum symbol_rank {
	RANK_LABEL,
	RANK_RESOLVER,
	RANK_LOCAL,
	RANK_WEAK,
	RANK_GLOBAL,
	RANK_PLT,
};

struct symbol {
	const char *name; /* lives as long as the object; NULL if only its bounds are known */
	uint64_t address;
	uint64_t size; /* 0 if unknown: it then runs up to the next, or to @limit */
	uint64_t limit;
	uint32_t order;
	uint8_t rank; /* enum symbol_rank */
	bool inner; /* it may be a label inside a function */
};

struct symbols {
	VEC(struct symbol) all;
};

/* Past the limit, symbols are dropped. 0 or -ENOMEM. */
static inline int symbols_add(struct symbols *symbols, struct symbol symbol)
{
	symbol.order = symbols->all.len;
	return symbols->all.len < OBJECT_MAX_SYMBOLS ? vec_push(&symbols->all, symbol) : 0;
}

/* The sources. */
int symbols_from_elf(struct symbols *symbols, struct object *object);
int symbols_from_dynamic(struct symbols *symbols, struct object *object);
int symbols_from_plt(struct symbols *symbols, struct object *object);
int symbols_from_kallsyms(struct symbols *symbols, struct object *object);
int symbols_from_perf_map(struct symbols *symbols, struct object *object);

/* Adds a function above all that the object has. A @name of NULL gives -ENOMEM. */
int functions_append(struct object *object, const char *name, uint64_t address, uint64_t size);

const struct ptmod_function *functions_at(struct object *object, uint64_t address);

/* Adds those that @query names to the @count found so far, and returns the new count. */
size_t functions_find(struct object *object, const struct name_query *query,
		      const struct ptmod_function **found, size_t max, size_t count);

void functions_free(struct functions *functions);

/* The name to show for @symbol. The caller has loaded the functions, and holds the lock. */
const char *functions_name_for(struct object *object, const char *symbol);

#endif
