/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The suffixes that compilers give to their specialised copies of a function, such as ".isra.0". */
#ifndef PTMOD_UTIL_CLONE_SUFFIX_H
#define PTMOD_UTIL_CLONE_SUFFIX_H

#include "util/base.h"

/* A part that was split off is no copy: it runs inside a call of its function. */
static inline bool is_clone_suffix(const char *text)
{
	static const char *const kinds[] = { ".constprop.", ".isra.",	".llvm.",
					     ".lto_priv.",  ".__uniq.", ".specialized." };

	for (size_t i = 0; *text == '.' && i < ARRAY_SIZE(kinds); i++) {
		if (!strncmp(text, kinds[i], strlen(kinds[i])))
			return !strstr(text, ".cold") && !strstr(text, ".part.");
	}
	return false;
}

/* The length of @name without such a suffix. */
static inline size_t name_without_clone(const char *name)
{
	const char *dot = strchrnul(name, '.');

	while (*dot && !is_clone_suffix(dot))
		dot = strchrnul(dot + 1, '.');
	return dot - name;
}

#endif
