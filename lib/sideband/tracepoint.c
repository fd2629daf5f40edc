// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Scans a format's text in place, and never past its NUL: it may come from a damaged file. */
#include <ctype.h>
#include <stdlib.h>

#include "sideband/tracepoint.h"

#define SYMBOLIC "__print_symbolic("

static const char *after_prefix(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return text && !strncmp(text, prefix, length) ? text + length : NULL;
}

bool tracepoint_is(const char *format, const char *name)
{
	return after_prefix(after_prefix(after_prefix(format, "name: "), name), "\n");
}

bool tracepoint_id(const char *format, uint64_t *id)
{
	const char *line = strstr(format, "\nID: ");

	if (line)
		*id = strtoull(line + strlen("\nID: "), NULL, 10);
	return line;
}

static unsigned long number_after(const char *line, const char *end, const char *key)
{
	const char *at = memmem(line, end - line, key, strlen(key));

	return at ? strtoul(at + strlen(key), NULL, 10) : 0;
}

/* A line reads: field:unsigned int vcpu_id; offset:8; size:4; signed:0; */
struct tracepoint_field tracepoint_field(const char *format, const char *name)
{
	size_t length = strlen(name);

	for (const char *line = format, *end; (line = strstr(line, "field:")); line = end) {
		const char *semicolon = line + strcspn(line, ";\n");
		unsigned long offset, size;

		end = strchrnul(line, '\n');
		if ((size_t)(semicolon - line) <= length ||
		    semicolon[-(ptrdiff_t)length - 1] != ' ' ||
		    memcmp(semicolon - length, name, length))
			continue;
		offset = number_after(semicolon, end, "offset:");
		size = number_after(semicolon, end, "size:");
		if (offset <= UINT16_MAX && size <= sizeof(uint64_t))
			return (struct tracepoint_field){ offset, size };
	}
	return (struct tracepoint_field){ 0 };
}

/* The kernel leaves macros expanded but not worked out, as in "0x040 + 14" and "(0x16)". */
static const char *scan_sum(const char *at, uint32_t *sum)
{
	*sum = 0;
	for (;;) {
		char *end;

		at += strspn(at, " ()+");
		if (*at == ',')
			return at + 1;
		if (*at != '-' && !isdigit((unsigned char)*at))
			return NULL;
		*sum += strtoull(at, &end, 0);
		if (end == at)
			return NULL;
		at = end + strspn(end, "uUlL");
	}
}

const char *tracepoint_table(const char *format, const char *field, unsigned int table)
{
	for (const char *at = format; (at = strstr(at, SYMBOLIC));) {
		const char *rest;

		at += strlen(SYMBOLIC);
		rest = after_prefix(after_prefix(at + strspn(at, " ("), "REC->"), field);
		if (rest && !isalnum((unsigned char)*rest) && *rest != '_' && !table--)
			return strchr(rest, '{');
	}
	return NULL;
}

const char *tracepoint_next_symbol(const char **row, uint32_t *value)
{
	while (*row && **row == '{') {
		const char *end = strchr(*row, '}'), *text;

		if (!end)
			break;
		text = scan_sum(*row + 1, value);
		text = text ? after_prefix(text + strspn(text, " "), "\"") : NULL;
		*row = end + 1 + strspn(end + 1, ", ");
		if (text && *text != '"')
			return text;
	}
	return NULL;
}
