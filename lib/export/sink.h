/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Buffered output to a descriptor. The first failure is kept, and later output dropped. */
#ifndef PTMOD_EXPORT_SINK_H
#define PTMOD_EXPORT_SINK_H

#include "util/base.h"

#define SINK_SIZE (256 << 10)
#define VARINT_MAX 10

struct sink {
	int fd, error;
	size_t used;
	char bytes[SINK_SIZE];
};

struct sink *sink_open(int fd);
void sink_flush(struct sink *sink);

/* Flushes and frees it. Returns its failure if it had one, and else @status. */
int sink_close(struct sink *sink, int status, struct ptmod_error *err);

void sink_bytes(struct sink *sink, const void *bytes, size_t size);

/* For up to 1 KiB. */
__printf(2, 3) void sink_printf(struct sink *sink, const char *format, ...);

/* As ptmod_text_escape(), and also escapes the characters in @special. */
void sink_text(struct sink *sink, const char *text, const char *special);

/* Seven bits a byte, the lowest first. */
static inline uint8_t *put_varint(uint8_t *to, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*to++ = value | 0x80;
	*to++ = value;
	return to;
}

#endif
