// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Strings on their way into the output, in parts that fit what out_reserve() gives. */
#include <stdarg.h>
#include <stdio.h>

#include "cli/out.h"

/* The most that either kind of escaping makes of a byte. */
#define MAX_GROWTH max_u64(PTMOD_TEXT_ESCAPED_MAX(1), PTMOD_TEXT_JSON_MAX(1))

/* At most @limit of the @size bytes of @text, not ending inside a character. */
static size_t text_cut(const char *text, size_t size, size_t limit)
{
	size_t cut = limit;

	if (size <= limit)
		return size;
	while (cut > 1 && limit - cut < 3 && (text[cut] & 0xc0) == 0x80)
		cut--;
	return cut;
}

void out_bytes(const void *bytes, size_t size)
{
	const char *from = bytes;

	while (size) {
		size_t part = min_u64(size, OUT_RESERVE_MAX);

		out_commit(mempcpy(out_reserve(part), from, part));
		from += part;
		size -= part;
	}
}

size_t out_printf(const char *format, ...)
{
	char *to = out_reserve(OUT_RESERVE_MAX);
	va_list args;
	int size;

	va_start(args, format);
	size = vsnprintf(to, OUT_RESERVE_MAX, format, args);
	va_end(args);
	if (size < 0)
		return 0;
	if (size >= OUT_RESERVE_MAX)
		size = OUT_RESERVE_MAX - 1;
	out_commit(to + size);
	return size;
}

size_t out_escaped(const char *text, size_t size, size_t (*escape)(char *, const char *, size_t))
{
	size_t written = 0;

	while (size) {
		size_t part = text_cut(text, size, OUT_RESERVE_MAX / MAX_GROWTH);
		char *to = out_reserve(part * MAX_GROWTH);

		out_commit(to + escape(to, text, part));
		written += out_target->at - to;
		text += part;
		size -= part;
	}
	return written;
}

size_t out_text(const char *text)
{
	return out_text_bytes(text, strlen(text));
}

void out_csv_field(const char *text)
{
	if (!strpbrk(text, ",\"")) {
		out_text(text);
		return;
	}
	out_char('"');
	while (*text) {
		size_t length = strcspn(text, "\"");

		out_text_bytes(text, length);
		text += length;
		if (*text) {
			out_str("\"\"");
			text++;
		}
	}
	out_char('"');
}

void out_spaces(size_t count)
{
	while (count) {
		size_t part = min_u64(count, OUT_RESERVE_MAX);

		memset(out_reserve(part), ' ', part);
		out_target->at += part;
		count -= part;
	}
}
