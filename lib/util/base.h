/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Small tools for the whole library. */
#ifndef PTMOD_UTIL_BASE_H
#define PTMOD_UTIL_BASE_H

#include <errno.h>
#include <string.h>

#include <ptmod/base.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define fallthrough __attribute__((__fallthrough__))
#define always_inline inline __attribute__((__always_inline__))
#define noinline __attribute__((__noinline__))
#define __printf(string, first) __attribute__((__format__(printf, string, first)))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* For qsort(3): a difference would not fit in an int. */
static inline int compare_u64(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* Reads a little-endian number of up to 8 bytes from any alignment. */
static inline uint64_t load_le(const void *from, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, from, size);
	return value;
}

static inline bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}

static inline bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* Fills @err, which may be NULL, and returns @code, a negative errno. */
__printf(3, 4) int error_set(struct ptmod_error *err, int code, const char *format, ...);

static inline int error_nomem(struct ptmod_error *err)
{
	error_set(err, -ENOMEM, "out of memory; free some, or raise the memory limit");
	return -ENOMEM;
}

/*
 * Copies a caller's sized struct, or NULL, into one of today's size. One from a newer caller is
 * refused unless the fields that this version does not know are zero.
 */
int sized_import(void *ours, size_t our_size, const void *theirs, struct ptmod_error *err);

/* Fills as much of a caller's sized struct as it has room for, and zeroes the rest. */
void sized_export(void *theirs, const void *ours, size_t our_size);

#endif
