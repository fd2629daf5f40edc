/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* System calls, as every part wants them. */
#ifndef PTMOD_UTIL_SYSTEM_H
#define PTMOD_UTIL_SYSTEM_H

#include <stddef.h>
#include <stdint.h>
#include <time.h>

/* Writes every byte, and waits if @fd does not block. Returns 0 or a negative errno. */
int write_all(int fd, const void *bytes, size_t size);

/* Copies up to the end of @from. Returns 0 or a negative errno. */
int copy_all(int from, int to);

uint64_t monotonic_ns(void);

static inline uint64_t timespec_ns(const struct timespec *time)
{
	return time->tv_sec * 1000000000ull + time->tv_nsec;
}

#endif
