/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Unsigned LEB128, which is protobuf's varint. */
#ifndef PTMOD_UTIL_VARINT_H
#define PTMOD_UTIL_VARINT_H

#include "util/bytes.h"

#define VARINT_MAX 10

static inline uint8_t *put_varint(uint8_t *to, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*to++ = value | 0x80;
	*to++ = value;
	return to;
}

static inline uint64_t get_varint(struct byte_reader *reader)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
		value |= (uint64_t)(*reader->at & 0x7f) << shift;
		if (*reader->at++ < 0x80)
			return value;
	}
	reader->failed = true;
	return 0;
}

/* Keeps small negative numbers short. */
static inline uint64_t zigzag(uint64_t value)
{
	return value << 1 ^ -(value >> 63);
}

static inline uint64_t unzigzag(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}

#endif
