// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Matches routines by name. The symbols are searched once, and each answer is kept. */
#include "callstack/matcher.h"
#include "util/clone_suffix.h"

#define USUAL_MATCHES 64

static uint64_t hash_name(const char *name)
{
	return hash_bytes(name, name_without_clone(name), 0);
}

/* A routine has one name, but the user may know it by another. */
static int find_functions(struct matcher *matcher)
{
	VEC(const struct ptmod_function *) found = { 0 };
	size_t count = USUAL_MATCHES, room = 0;
	int status = matcher->query.text ? 0 : name_query_init(&matcher->query, matcher->name);

	while (!status && count > room) {
		room = count;
		status = vec_reserve(&found, room);
		if (!status)
			count = ptmod_function_find(matcher->trace, matcher->name, found.at, room);
	}
	found.len = status ? 0 : count;
	vec_for_each(function, &found) {
		if (!map_insert(&matcher->found, (uintptr_t)*function, 0) ||
		    !map_insert(&matcher->found, 0, hash_name((*function)->name)))
			status = -ENOMEM;
	}
	vec_free(&found);
	matcher->searched = !status;
	return status;
}

static bool routine_matches(const struct matcher *matcher, const struct ptmod_routine *routine)
{
	const struct ptmod_function *function = routine->function;
	const char *symbol = function ? function->symbol : NULL;

	if (name_fits(&matcher->query, routine->name, symbol))
		return true;
	if (!matcher->found.len)
		return name_fits_pattern(&matcher->query, routine->name, symbol);
	/* An inlined copy has the name of its function, and no symbol. */
	return map_find(&matcher->found, (uintptr_t)function,
			function ? 0 : hash_name(routine->name));
}

int matcher_test(struct matcher *matcher, const struct ptmod_routine *routine)
{
	uint8_t *known = vec_slot(&matcher->known, routine->index);

	if (!known || (unlikely(!matcher->searched) && find_functions(matcher)))
		return -ENOMEM;
	if (!*known)
		*known = 1 + routine_matches(matcher, routine);
	return *known - 1;
}

void matcher_free(struct matcher *matcher)
{
	vec_free(&matcher->known);
	map_free(&matcher->found);
	name_query_free(&matcher->query);
	matcher->searched = false;
}
