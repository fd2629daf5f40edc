// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Lists the functions that a name may have meant, for a message. One pass over all functions. */
#include <ctype.h>
#include <stdio.h>

#include "image/names.h"

#define MAX_LISTED 8
#define MAX_WORD 128
#define SAME_START 4
#define MORE " and more"

enum likeness {
	LIKE_WORD,
	LIKE_PART,
	LIKE_START,
	UNLIKE
};

static bool is_listed(const struct ptmod_function *const *functions, size_t count, const char *name)
{
	while (count--) {
		if (!strcmp(functions[count]->name, name))
			return true;
	}
	return false;
}

void names_list(const struct ptmod_function *const *functions, size_t count, char *text,
		size_t size)
{
	const struct ptmod_function *listed[MAX_LISTED];
	size_t used = 0, nr_listed = 0;

	snprintf(text, size, "%s", "");
	for (size_t i = 0; i < count; i++) {
		const char *name = functions[i]->name;

		if (is_listed(listed, nr_listed, name))
			continue;
		if (nr_listed == MAX_LISTED || used + strlen(name) + sizeof(", ''" MORE) > size) {
			snprintf(text + used, size - used, "%s", used ? MORE : name);
			return;
		}
		used += snprintf(text + used, size - used, "%s'%s'", used ? ", " : "", name);
		listed[nr_listed++] = functions[i];
	}
}

static bool is_word(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* The last identifier outside all brackets: "add" of "shop::add(long) const". */
static void last_word(const char *name, char *word)
{
	int depth = 0;

	*word = '\0';
	for (const char *at = name; *at;) {
		int length = 0;

		while (is_word(at[length]))
			length++;
		if (length && !depth && !isdigit((unsigned char)*at) &&
		    !(at - name >= 2 && at[-2] == ')' && at[-1] == ' '))
			snprintf(word, MAX_WORD, "%.*s", length, at);
		depth += !!strchr("(<[", *at) - (depth && strchr(")>]", *at));
		at += length ?: 1;
	}
}

static enum likeness likeness_of(const char *name, const char *word)
{
	char own[MAX_WORD];

	last_word(name, own);
	if (!strcasecmp(own, word))
		return LIKE_WORD;
	if (strcasestr(own, word))
		return LIKE_PART;
	return strncasecmp(own, word, SAME_START) ? UNLIKE : LIKE_START;
}

size_t ptmod_function_suggest(struct ptmod_trace *trace, const char *name, char *text, size_t size)
{
	const struct ptmod_function *best[MAX_LISTED + 1], *function;
	enum likeness closest = LIKE_START;
	const struct ptmod_object *object;
	char word[MAX_WORD];
	size_t count = 0;

	last_word(name, word);
	for (uint32_t i = 0; *word && (object = ptmod_object_get(trace, i)); i++) {
		for (size_t k = 0; (function = ptmod_object_function(object, k)); k++) {
			enum likeness likeness = likeness_of(function->name, word);

			if (function->flags || likeness > closest)
				continue;
			count = likeness < closest ? 0 : count;
			closest = likeness;
			if (count < ARRAY_SIZE(best) && !is_listed(best, count, function->name))
				best[count++] = function;
		}
	}
	names_list(best, count, text, size);
	return count;
}
