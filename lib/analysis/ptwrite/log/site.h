/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The code and the constants that a thread sees at a step, which has no blocks in a bare log. */
#ifndef PTMOD_ANALYSIS_PTWRITE_LOG_SITE_H
#define PTMOD_ANALYSIS_PTWRITE_LOG_SITE_H

#include <ptmod/decode.h>

#include "image/image.h"

/* It remembers its last answers. Zero all but @trace to begin. */
struct log_place {
	struct ptmod_trace *trace;
	struct image_query query;
	struct image_context context;
	struct image_code code;
	uint32_t code_space;
	uint64_t tsc;
	uint64_t generation; /* of the image, which changes in a live trace */
	bool resolved;
};

void log_place_set(struct log_place *place, const struct ptmod_step *step);

/* The @size bytes of code at @ip, or NULL. Sets *@mapping either way. */
const uint8_t *log_place_code(struct log_place *place, uint64_t ip, size_t size, uint32_t *mapping);

/* Read-only bytes at @address, and how many follow, or NULL. @mapping is looked at first. */
const char *log_place_constant(struct log_place *place, uint32_t mapping, uint64_t address,
			       size_t *size);

#endif
