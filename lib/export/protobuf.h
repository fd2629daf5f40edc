/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Protobuf's wire format, at a cursor that each call advances. The caller has made room. */
#ifndef PTMOD_EXPORT_PROTOBUF_H
#define PTMOD_EXPORT_PROTOBUF_H

#include <ptmod/text.h>

#include "export/encode.h"

/* Longer names and messages are cut. */
#define PROTO_MAX_TEXT 4096

enum {
	WIRE_VARINT,
	WIRE_FIXED64,
	WIRE_BYTES
};

static inline void proto_number(uint8_t **at, unsigned int field, uint64_t value)
{
	*at = put_varint(put_varint(*at, field << 3 | WIRE_VARINT), value);
}

/* Returns where the content starts, for proto_close(). Most lengths take the one byte left here. */
static inline uint8_t *proto_open(uint8_t **at, unsigned int field)
{
	*at = put_varint(*at, field << 3 | WIRE_BYTES) + 1;
	return *at;
}

/* For content of under 2 MiB. */
static inline void proto_close(uint8_t **at, uint8_t *content)
{
	size_t size = *at - content, more = (size >= 1 << 7) + (size >= 1 << 14);

	if (more)
		memmove(content + more, content, size);
	*at = put_varint(content - 1, size) + size;
}

/* Protobuf's strings must be UTF-8. */
static inline void proto_text(uint8_t **at, unsigned int field, const char *text)
{
	uint8_t *content = proto_open(at, field);

	*at += ptmod_text_escape((char *)*at, text, strnlen(text, PROTO_MAX_TEXT));
	proto_close(at, content);
}

#endif
