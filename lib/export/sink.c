// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <ptmod/text.h>

#include "export/sink.h"
#include "util/system.h"

#define PART_SIZE 1024

struct sink *sink_open(int fd)
{
	struct sink *sink = calloc(1, sizeof(*sink));

	if (sink)
		sink->fd = fd;
	return sink;
}

void sink_flush(struct sink *sink)
{
	if (!sink->error)
		sink->error = write_all(sink->fd, sink->bytes, sink->used);
	sink->used = 0;
}

int sink_close(struct sink *sink, int status, struct ptmod_error *err)
{
	if (!status)
		sink_flush(sink);
	if (sink->error)
		status = error_set(
			err, sink->error,
			"cannot write the output: %s; free some space, or write elsewhere",
			strerror(-sink->error));
	free(sink);
	return status;
}

void sink_bytes(struct sink *sink, const void *bytes, size_t size)
{
	for (const char *from = bytes; size;) {
		size_t part = min_u64(size, SINK_SIZE - sink->used);

		memcpy(sink->bytes + sink->used, from, part);
		sink->used += part;
		from += part;
		size -= part;
		if (sink->used == SINK_SIZE)
			sink_flush(sink);
	}
}

void sink_printf(struct sink *sink, const char *format, ...)
{
	char text[PART_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	sink_bytes(sink, text, strlen(text));
}

void sink_text(struct sink *sink, const char *text, const char *special)
{
	char safe[PTMOD_TEXT_ESCAPED_MAX(PART_SIZE + 3)];

	while (*text) {
		size_t plain = strcspn(text, special), size = min_u64(plain, PART_SIZE);

		/* A part must not end inside a character. */
		while (size < plain && size < PART_SIZE + 3 && (text[size] & 0xc0) == 0x80)
			size++;
		sink_bytes(sink, safe, ptmod_text_escape(safe, text, size));
		text += size;
		if (size == plain && *text)
			sink_printf(sink, "\\x%02x", (uint8_t)*text++);
	}
}
