/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Encodings that several formats share. */
#ifndef PTMOD_EXPORT_ENCODE_H
#define PTMOD_EXPORT_ENCODE_H

#include "util/outbuf.h"

#define VARINT_MAX 10

/* As ptmod_text_escape(), and also escapes the characters in @special. */
void write_escaped(struct outbuf *out, const char *text, const char *special);

/* Unsigned LEB128, which is protobuf's varint. */
static inline uint8_t *put_varint(uint8_t *to, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*to++ = value | 0x80;
	*to++ = value;
	return to;
}

#endif
