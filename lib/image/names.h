/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The names of functions: how a symbol is shown, and which of them a typed name fits. */
#ifndef PTMOD_IMAGE_NAMES_H
#define PTMOD_IMAGE_NAMES_H

#include <ptmod/symbols.h>

#include "util/pool.h"

enum name_form {
	NAME_PLAIN, /* twice<int> */
	NAME_PARAMETERS, /* twice<int>(int) */
	NAME_FULL, /* int twice<int>(int); Rust with its hash */
};

/* @symbol itself, or a string in @pool. A suffix such as ".cold" stays at the end. */
const char *demangle(struct pool *pool, const char *symbol, enum name_form form);

/* A hash of that without the suffix; 0 if @symbol cannot be demangled. */
uint64_t demangled_hash(const char *symbol, enum name_form form);

struct overload {
	const char *symbol;
	size_t next; /* of its group, counted from 1 */
};

/* The C++ symbols of one object. A zeroed one is empty. */
struct overloads {
	VEC(struct overload) all;
	struct map groups; /* from the first identifiers to a list in @all, until it is read */
	struct map signatures; /* from a plain name to a symbol that has it */
};

/* 0 or -ENOMEM. All are added before the first is asked for. */
int overloads_add(struct overloads *overloads, const char *symbol);

/* The name to show: with the parameters only if another function differs in nothing else. */
const char *overloads_name(struct overloads *overloads, struct pool *pool, const char *symbol);

void overloads_free(struct overloads *overloads);

/* A name as the user typed it. */
struct name_query {
	const char *text;
	char *compact; /* without spaces, and with "[clone .cold]" as ".cold" */
	char *pattern; /* for fnmatch(); NULL if it has no wildcard */
};

/* 0 or -ENOMEM. @text must outlive the query. */
int name_query_init(struct name_query *query, const char *text);
void name_query_free(struct name_query *query);

/* Whether it is a name of the function shown as @name. @symbol may be NULL. */
bool name_fits(const struct name_query *query, const char *name, const char *symbol);

/* The same, as a pattern. That is for a query which is the name of no function. */
bool name_fits_pattern(const struct name_query *query, const char *name, const char *symbol);

/* Writes the different names of @functions as "'a', 'b' and more", as far as there is room. */
void names_list(const struct ptmod_function *const *functions, size_t count, char *text,
		size_t size);

#endif
