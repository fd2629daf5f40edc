// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Holds a typed name against a function's. The user may leave out any list of template arguments
 * or parameters, ABI tags and the suffix of a clone, but what is typed must be there. A comparison
 * never goes back, so it is linear in the length of the name.
 */
#include <ctype.h>
#include <fnmatch.h>

#include "image/names.h"
#include "util/clone_suffix.h"

#define ANONYMOUS "(anonymous namespace)::"
#define OPERATOR "operator"

/* What follows @prefix, or NULL if @text does not start with it. */
static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

/* The length of "operator<<" or the like at @at in @name, or 0. */
static size_t operator_length(const char *name, const char *at)
{
	const char *sign = *at == 'o' ? after(at, OPERATOR) : NULL;
	size_t length;

	if (!sign || (at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
		return 0;
	if (after(sign, "()") || after(sign, "[]"))
		return strlen(OPERATOR) + 2;
	length = strspn(sign, "<");
	length += strspn(sign + length, length ? "=>" : ">=!+-*/%&|^~,");
	return length ? strlen(OPERATOR) + length : 0;
}

/* As in "memcpy@@GLIBC_2.14", but not "memcpy@plt". */
static bool is_version(const char *text)
{
	return text[0] == '@' && (text[1] == '@' || isupper((unsigned char)text[1]));
}

static void make_compact(char *out, const char *text)
{
	bool in_clone = false;

	while (*text && !is_version(text) && !after(text, ".llvm.")) {
		const char *rest = after(text, "[clone ");

		in_clone |= !!rest;
		rest = rest ?: after(text, "[...]");
		if (rest) {
			text = rest;
			continue;
		}
		if (in_clone && *text == ']')
			in_clone = false;
		else if (*text != ' ')
			*out++ = *text;
		text++;
	}
	*out = '\0';
}

/* Returns whether a wildcard is left. The sign of an operator is none, nor is Go's "(*T)". */
static bool make_pattern(char *out, const char *text)
{
	bool wild = false;

	for (const char *at = text; *at; at++) {
		size_t before = at - text;
		bool literal =
			(before >= strlen(OPERATOR) && (*at == '*' || after(at, "[]")) &&
			 operator_length(text, at - strlen(OPERATOR))) ||
			(before >= 2 && after(at - 2, ".(*") && isalpha((unsigned char)at[1]));

		if (literal)
			*out++ = '\\';
		wild |= !literal && strchr("*?[\\", *at);
		*out++ = *at;
	}
	*out = '\0';
	return wild;
}

int name_query_init(struct name_query *query, const char *text)
{
	size_t size = strlen(text) + 1;

	*query = (struct name_query){ .text = text, .compact = malloc(3 * size) };
	if (!query->compact)
		return -ENOMEM;
	make_compact(query->compact, text);
	if (make_pattern(query->compact + size, text))
		query->pattern = query->compact + size;
	return 0;
}

void name_query_free(struct name_query *query)
{
	free(query->compact);
	*query = (struct name_query){ 0 };
}

/* What follows the bracket that closes the one at @at, or NULL. */
static const char *after_brackets(const char *at, char close)
{
	size_t depth = 0;

	for (const char *c = at; *c; c++) {
		depth += *c == *at;
		if (*c == close && !(close == '>' && c[-1] == '-') && !--depth)
			return c + 1;
	}
	return NULL;
}

static const char *after_qualifiers(const char *at)
{
	static const char *const in_order[] = { " const", " volatile", " &&", " &" };

	for (size_t i = 0; i < ARRAY_SIZE(in_order); i++)
		at = after(at, in_order[i]) ?: at;
	return at;
}

/* What follows the part at @at that may be left out, or NULL if there is none. */
static const char *after_optional(const char *name, const char *at, bool outermost)
{
	if (after(at, ANONYMOUS))
		return at + strlen(ANONYMOUS);
	if (at == name)
		return NULL;
	if (*at == '<' || after(at, "::<"))
		return after_brackets(strchr(at, '<'), '>');
	if (after(at, "[abi:") || (outermost && *at == '[' && at[1] != ']'))
		return after_brackets(at, ']');
	if (!outermost || *at != '(' || at[-1] == '.')
		return NULL;
	at = after_brackets(at, ')');
	return at ? after_qualifiers(at) : NULL;
}

/* Without @any_qualifier, "at(int)" is not "at(int) const". */
static bool is_spelling(const char *typed, const char *name, bool any_qualifier)
{
	const char *at = name;
	int depth = 0;

	while (at && *at) {
		size_t length = operator_length(name, at);

		if (length) {
			if (strncmp(typed, at, length) != 0)
				return false;
			typed += length;
			at += length;
		} else if (*at == ' ') {
			bool omitted = any_qualifier && !depth && (!*typed || *typed == '.');

			at = omitted && after_qualifiers(at) != at ? after_qualifiers(at) : at + 1;
		} else if (*at == *typed && !(after(at, "::<") && !after(typed, "::<"))) {
			depth += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
			typed++;
			at++;
		} else if (!*typed && is_clone_suffix(at)) {
			at += strlen(at);
		} else {
			at = after_optional(name, at, !depth);
		}
	}
	return at && !*typed;
}

static bool is_mangled(const char *symbol)
{
	return symbol && (after(symbol, "_Z") || after(symbol, "_R"));
}

bool name_fits(const struct name_query *query, const char *name, const char *symbol)
{
	const char *typed = query->compact, *rest = symbol ? after(symbol, query->text) : NULL;
	struct pool scratch = { 0 };
	const char *parameters;
	bool fits, alone;

	if (!strcmp(query->text, name) || (rest && (!*rest || is_clone_suffix(rest))))
		return true;
	if (*typed && is_spelling(typed, name, false))
		return true;
	if (!is_mangled(symbol) || !(strpbrk(typed, "([") || strstr(typed, "::h")))
		return false;
	parameters = demangle(&scratch, symbol, NAME_PARAMETERS);
	alone = strcmp(parameters, name) != 0;
	fits = is_spelling(typed, parameters, alone) ||
	       is_spelling(typed, demangle(&scratch, symbol, NAME_FULL), alone);
	pool_free(&scratch);
	return fits;
}

bool name_fits_pattern(const struct name_query *query, const char *name, const char *symbol)
{
	struct pool scratch = { 0 };
	bool fits;

	if (!query->pattern)
		return false;
	fits = !fnmatch(query->pattern, name, 0) ||
	       (is_mangled(symbol) && strchr(name, '(') &&
		!fnmatch(query->pattern, demangle(&scratch, symbol, NAME_PLAIN), 0));
	pool_free(&scratch);
	return fits;
}
