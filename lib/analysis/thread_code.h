/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The code and the constants that a thread sees at a step. Events name no mapping, and a bare log
 * has no blocks, so the image is asked directly.
 */
#ifndef PTMOD_ANALYSIS_THREAD_CODE_H
#define PTMOD_ANALYSIS_THREAD_CODE_H

#include <ptmod/decode.h>

#include "image/image.h"

/* It remembers its last answers. Zero all but @trace to begin. */
struct thread_code {
	struct ptmod_trace *trace;
	struct image_query query;
	struct image_context context;
	struct image_code code;
	uint32_t code_space;
	uint64_t tsc;
	uint64_t generation; /* of the image, which changes in a live trace */
	bool resolved;
};

void thread_code_set(struct thread_code *place, const struct ptmod_step *step);

/* The @size bytes of code at @ip, or NULL. Sets *@mapping either way. */
const uint8_t *thread_code_bytes(struct thread_code *place, uint64_t ip, size_t size,
				 uint32_t *mapping);

/* Read-only bytes at @address, and how many follow, or NULL. @mapping is looked at first. */
const char *thread_code_constant(struct thread_code *place, uint32_t mapping, uint64_t address,
				 size_t *size);

#endif
