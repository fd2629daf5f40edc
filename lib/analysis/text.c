// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Makes strings from a trace safe to show: they may hold any bytes, terminal controls among them.
 * UTF-8 is read here since mbrtowc(3) depends on the locale of the program.
 */
#include <ptmod/text.h>

#include "util/base.h"

#define NOT_UTF8 UINT32_MAX
#define REPLACEMENT_CHARACTER 0xfffd

/* Reads one character and returns its length, or reads one bad byte as NOT_UTF8. */
static size_t read_utf8(const char *text, size_t size, uint32_t *character)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	uint8_t first = text[0];
	size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
	uint32_t value = first & (0x7f >> length);

	*character = first < 0x80 ? first : NOT_UTF8;
	if (first < 0xc0 || first > 0xf4 || length > size)
		return 1;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 1;
		value = value << 6 | (text[i] & 0x3f);
	}
	/* Overlong forms and surrogates are not UTF-8. */
	if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 1;
	*character = value;
	return length;
}

static bool is_printable(uint32_t c)
{
	if (c < 0xa0)
		return c >= ' ' && c <= '~';
	/* Line separators, and the controls of bidirectional text. */
	return c != NOT_UTF8 && !(c >= 0x2028 && c <= 0x202e) && !(c >= 0x2066 && c <= 0x2069);
}

static char *put_escape(char *to, char letter, uint32_t value, int digits)
{
	*to++ = '\\';
	*to++ = letter;
	while (digits--)
		*to++ = "0123456789abcdef"[value >> 4 * digits & 0xf];
	return to;
}

size_t ptmod_text_escape(char *to, const char *text, size_t size)
{
	const char *end = text + size;
	char *start = to;

	while (text < end) {
		size_t length;
		uint32_t c;

		if (likely(*text >= ' ' && *text <= '~')) {
			*to++ = *text++;
			continue;
		}
		for (length = read_utf8(text, end - text, &c); length--; text++) {
			if (is_printable(c))
				*to++ = *text;
			else
				to = put_escape(to, 'x', (uint8_t)*text, 2);
		}
	}
	return to - start;
}

size_t ptmod_text_json(char *to, const char *text, size_t size)
{
	const char *end = text + size;
	char *start = to;

	while (text < end) {
		uint32_t c;
		size_t length = read_utf8(text, end - text, &c);

		/*
		 * '<' is escaped as well, so that the text cannot end a script element in a page.
		 */
		if (c == '"' || c == '\\')
			to = put_escape(to, c, 0, 0);
		else if (c == '<' || !is_printable(c))
			to = put_escape(to, 'u', c == NOT_UTF8 ? REPLACEMENT_CHARACTER : c, 4);
		else
			to = mempcpy(to, text, length);
		text += length;
	}
	return to - start;
}
