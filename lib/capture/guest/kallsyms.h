/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Finds and unpacks the symbol table in the constants of a 64-bit Linux kernel. */
#ifndef PTMOD_CAPTURE_GUEST_KALLSYMS_H
#define PTMOD_CAPTURE_GUEST_KALLSYMS_H

#include "util/base.h"

#define KALLSYMS_MAX_NAME 512

typedef void kallsyms_fn(void *arg, uint64_t address, char type, const char *name);

/*
 * Calls @take for each symbol, given the @size bytes at the page-aligned @address, which may hold
 * anything. Returns false if they hold no table.
 */
bool kallsyms_unpack(const uint8_t *bytes, size_t size, uint64_t address, kallsyms_fn *take,
		     void *arg);

#endif
