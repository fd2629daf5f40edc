/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Numbers as text, without printf. Each put_*() returns the end of what it wrote, with no NUL. */
#ifndef PTDUMP_FORMAT_H
#define PTDUMP_FORMAT_H

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <ptmod/text.h>

/* Each put_*() needs this much room, and may scribble on all of it. */
#define PUT_MAX 40

static inline char *text_escape(char *to, const char *text, size_t size)
{
	return to + ptmod_text_escape(to, text, size);
}

/* 16 hex digits. */
static inline char *put_hex16(char *to, uint64_t value)
{
#if defined(__SSE2__) && defined(__x86_64__)
	__m128i bytes = _mm_cvtsi64_si128(__builtin_bswap64(value));
	__m128i digits = _mm_and_si128(_mm_unpacklo_epi8(_mm_srli_epi64(bytes, 4), bytes),
				       _mm_set1_epi8(0xf));
	__m128i letters = _mm_and_si128(_mm_cmpgt_epi8(digits, _mm_set1_epi8(9)),
					_mm_set1_epi8('a' - '0' - 10));

	digits = _mm_add_epi8(_mm_add_epi8(digits, _mm_set1_epi8('0')), letters);
	_mm_storeu_si128((__m128i *)to, digits);
#else
	for (int i = 15; i >= 0; i--, value >>= 4)
		to[i] = "0123456789abcdef"[value & 0xf];
#endif
	return to + 16;
}

/* As few hex digits as it takes. */
static inline char *put_hex(char *to, uint64_t value)
{
	unsigned int zeros = __builtin_clzll(value | 1) / 4;

	return put_hex16(to, value << 4 * zeros) - zeros;
}

/* Two hex digits a byte; it needs that much room, not PUT_MAX. */
static inline char *put_hex_bytes(char *to, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		*to++ = "0123456789abcdef"[bytes[i] >> 4];
		*to++ = "0123456789abcdef"[bytes[i] & 0xf];
	}
	return to;
}

char *put_large_u64(char *to, uint64_t value);

/* Eight decimal digits as the bytes of a word, each from 0 to 9, the first one lowest. */
static inline uint64_t decimal_digits(uint32_t value)
{
	uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
	uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
	uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
	uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;

	return tens | (twos - tens * 10) << 8;
}

static inline char *put_digits(char *to, uint64_t digits, unsigned int skip)
{
	digits = (digits + 0x3030303030303030) >> 8 * skip;
	memcpy(to, &digits, sizeof(digits));
	return to + 8 - skip;
}

static inline char *put_u64(char *to, uint64_t value)
{
	uint64_t digits;

	if (__builtin_expect(value >= 100000000, 0))
		return put_large_u64(to, value);
	digits = decimal_digits(value);
	return put_digits(to, digits, __builtin_ctzll(digits | 1ULL << 56) / 8);
}

static inline double percent(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole * 100 : 0;
}

/* Short strings for people. They last until the end of the statement that asks for them. */
struct label {
	char text[PUT_MAX];
};

struct label label_count(uint64_t count); /* 1,234,567 */
struct label label_bytes(uint64_t bytes); /* 12.3 MiB */
struct label label_duration(uint64_t ns); /* 1.234ms, which options take back */
struct label label_seconds(uint64_t ns); /* 0.001234000 */

#endif
