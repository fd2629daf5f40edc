/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Buffered writing to a descriptor. The first error sticks, and later writes do nothing. */
#ifndef PTMOD_EXPORT_CONVERT_OUTPUT_H
#define PTMOD_EXPORT_CONVERT_OUTPUT_H

#include "util/vec.h"

/* Zero it, and set @fd and @name. With the descriptor -1 it only counts. */
struct outfile {
	int fd;
	const char *name;
	uint64_t size;
	int error; /* a negative errno */
	VEC(uint8_t) held;
};

void outfile_write(struct outfile *out, const void *bytes, size_t size);
void outfile_zeros(struct outfile *out, uint64_t size);

/* Writes what is held, frees it, and tells of any error. The descriptor stays open. */
int outfile_finish(struct outfile *out, struct ptmod_error *err);

#endif
