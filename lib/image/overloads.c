// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds the C++ functions that only their parameters tell apart. Demangling is slow, so symbols
 * are grouped by their first identifiers, which overloads share. A group is demangled once, when
 * one of its names is first shown. The caller holds the object's lock.
 */
#include <ctype.h>

#include "image/names.h"

#define SEVERAL 1

static bool is_cplusplus(const char *symbol)
{
	return symbol && symbol[0] == '_' && symbol[1] == 'Z';
}

/* Qualifiers and the L of internal linkage do not show in a plain name, and are passed over. */
static uint64_t group_of(const char *symbol)
{
	const char *at = symbol + 2 + strspn(symbol + 2, "Z");
	bool nested = *at == 'N';
	uint64_t hash = 0;

	at += strspn(at, "NrVKRO");
	do {
		size_t length;
		char *end;

		at += strncmp(at, "St", 2) ? 0 : 2;
		at += *at == 'L';
		if (!isdigit((unsigned char)*at))
			break;
		length = strtoul(at, &end, 10);
		length = strnlen(end, length);
		hash = hash_bytes(end, length, hash);
		at = end + length;
	} while (nested);
	return hash;
}

int overloads_add(struct overloads *overloads, const char *symbol)
{
	uint64_t *first;

	if (!is_cplusplus(symbol))
		return 0;
	first = map_insert(&overloads->groups, group_of(symbol), 0);
	if (!first || vec_push(&overloads->all, (struct overload){ symbol, *first }))
		return -ENOMEM;
	*first = overloads->all.len;
	return 0;
}

/* Clones, static namesakes and the variants of a destructor have equal parameters. */
static bool differ(const char *symbol, const char *other)
{
	return strcmp(symbol, other) != 0 &&
	       demangled_hash(symbol, NAME_PARAMETERS) != demangled_hash(other, NAME_PARAMETERS);
}

static void read_group(struct overloads *overloads, uint64_t *next)
{
	for (; *next; *next = overloads->all.at[*next - 1].next) {
		const char *symbol = overloads->all.at[*next - 1].symbol;
		uint64_t name = demangled_hash(symbol, NAME_PLAIN);
		uint64_t *seen = name ? map_insert(&overloads->signatures, name, 0) : NULL;

		if (seen && !*seen)
			*seen = (uintptr_t)symbol;
		else if (seen && *seen != SEVERAL && differ(symbol, (const char *)(uintptr_t)*seen))
			*seen = SEVERAL;
	}
}

static bool is_overloaded(struct overloads *overloads, const char *symbol)
{
	uint64_t *group = map_find(&overloads->groups, group_of(symbol), 0), *seen;

	if (!group)
		return false;
	read_group(overloads, group);
	seen = map_find(&overloads->signatures, demangled_hash(symbol, NAME_PLAIN), 0);
	return seen && (*seen == SEVERAL || differ(symbol, (const char *)(uintptr_t)*seen));
}

const char *overloads_name(struct overloads *overloads, struct pool *pool, const char *symbol)
{
	if (is_cplusplus(symbol) && is_overloaded(overloads, symbol)) {
		const char *name = demangle(pool, symbol, NAME_PARAMETERS);

		if (!is_cplusplus(name))
			return name;
	}
	return demangle(pool, symbol, NAME_PLAIN);
}

void overloads_free(struct overloads *overloads)
{
	vec_free(&overloads->all);
	map_free(&overloads->groups);
	map_free(&overloads->signatures);
}
