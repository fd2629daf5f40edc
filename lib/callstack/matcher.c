// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Matches routines by name. An answer needs a search of the symbols, so each is kept. */
#include <fnmatch.h>

#include "callstack/matcher.h"

#define MAX_ALIASES 64

static bool routine_matches(struct ptmod_trace *trace, const struct ptmod_routine *routine,
			    const char *name)
{
	const struct ptmod_function *function = routine->function, *found[MAX_ALIASES];
	size_t length = strlen(name), count;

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
	/* A routine has one name, but the user may know it by an alias. */
	count = min_u64(ptmod_function_find(trace, name, found, MAX_ALIASES), MAX_ALIASES);
	while (count--) {
		if (found[count] == function)
			return true;
	}
	return false;
}

int matcher_test(struct matcher *matcher, const struct ptmod_routine *routine)
{
	uint8_t *known = vec_slot(&matcher->known, routine->index);

	if (known && !*known)
		*known = 1 + routine_matches(matcher->trace, routine, matcher->name);
	return known ? *known - 1 : -ENOMEM;
}
