/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The bytes of a snapshot that a call set off: 8 for each of these registers. */
#ifndef PTMOD_SIDEBAND_ARGUMENTS_H
#define PTMOD_SIDEBAND_ARGUMENTS_H

#include "sideband/sideband.h"

#define MAX_ARGUMENTS 9
/* A flag of the snapshot: the function is Go's. */
#define SIDEBAND_GO_ARGUMENTS 0x1

/* NULL past the last. */
static inline const char *argument_register(const struct sideband *snapshot, size_t index)
{
	static const char *const names[2][MAX_ARGUMENTS] = {
		{ "rdi", "rsi", "rdx", "rcx", "r8", "r9" },
		{ "rax", "rbx", "rcx", "rdi", "rsi", "r8", "r9", "r10", "r11" },
	};

	if (index >= MAX_ARGUMENTS || index >= snapshot->nr_bytes / sizeof(uint64_t))
		return NULL;
	return names[!!(snapshot->flags & SIDEBAND_GO_ARGUMENTS)][index];
}

#endif
