// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Matches routines by name. The symbols are searched for aliases once, and each answer is kept. */
#include <fnmatch.h>

#include "callstack/matcher.h"

/* A routine has one name, but the user may know it by another. */
static int find_aliases(struct matcher *matcher)
{
	size_t count = ptmod_function_find(matcher->trace, matcher->name, NULL, 0);
	VEC(const struct ptmod_function *) found = { 0 };
	int status = vec_reserve(&found, count);

	if (!status && count)
		found.len = min_u64(
			count, ptmod_function_find(matcher->trace, matcher->name, found.at, count));
	vec_for_each(function, &found) {
		if (!map_insert(&matcher->aliases, (uintptr_t)*function, 0))
			status = -ENOMEM;
	}
	vec_free(&found);
	matcher->searched = !status;
	return status;
}

static bool routine_matches(const struct matcher *matcher, const struct ptmod_routine *routine)
{
	const struct ptmod_function *function = routine->function;
	const char *name = matcher->name;
	size_t length = strlen(name);

	if (!strcmp(name, routine->name) || !fnmatch(name, routine->name, 0))
		return true;
	if (!function)
		return false;
	if (!strcmp(name, function->symbol))
		return true;
	/* The compiler's specialised copies are the same function to its author. */
	if (!strncmp(name, routine->name, length) &&
	    (!strncmp(routine->name + length, ".constprop.", 11) ||
	     !strncmp(routine->name + length, ".isra.", 6) ||
	     !strncmp(routine->name + length, ".llvm.", 6) ||
	     !strncmp(routine->name + length, ".lto_priv.", 10)))
		return true;
	return map_find(&matcher->aliases, (uintptr_t)function, 0);
}

int matcher_test(struct matcher *matcher, const struct ptmod_routine *routine)
{
	uint8_t *known = vec_slot(&matcher->known, routine->index);

	if (!known || (unlikely(!matcher->searched) && find_aliases(matcher)))
		return -ENOMEM;
	if (!*known)
		*known = 1 + routine_matches(matcher, routine);
	return *known - 1;
}

void matcher_free(struct matcher *matcher)
{
	vec_free(&matcher->known);
	map_free(&matcher->aliases);
	matcher->searched = false;
}
