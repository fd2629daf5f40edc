/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Rewriting a trace as if each object had run at its home. */
#ifndef PTMOD_CAPTURE_FUZZ_RELOCATE_H
#define PTMOD_CAPTURE_FUZZ_RELOCATE_H

#include "capture/fuzz/code.h"

/* A packet of three bytes can become one of nine. */
#define RELOCATE_GROWTH 3

/* @to has room for RELOCATE_GROWTH times @size. Returns the new size, or 0 at a bad packet. */
size_t relocate(const struct fuzz_code *code, const struct fuzz_layout *layout,
		const uint8_t *bytes, size_t size, uint8_t *to);

#endif
