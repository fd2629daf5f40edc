// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Names from a trace as fields of a text format, whose separators they must not bring along. */
#include <ptmod/text.h>

#include "export/encode.h"

#define PART_SIZE 1024

void write_escaped(struct outbuf *out, const char *text, const char *special)
{
	char safe[PTMOD_TEXT_ESCAPED_MAX(PART_SIZE + 3)];

	while (*text) {
		size_t plain = strcspn(text, special), size = min_u64(plain, PART_SIZE);

		/* A part must not end inside a character. */
		while (size < plain && size < PART_SIZE + 3 && (text[size] & 0xc0) == 0x80)
			size++;
		outbuf_write(out, safe, ptmod_text_escape(safe, text, size));
		text += size;
		if (size == plain && *text)
			outbuf_printf(out, "\\x%02x", (uint8_t)*text++);
	}
}
