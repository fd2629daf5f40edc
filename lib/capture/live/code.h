/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Holds on to the files that traced processes map. A path is not enough: the file may be deleted
 * or rebuilt before its trace is decoded, and in a container the path means another file.
 */
#ifndef PTMOD_CAPTURE_LIVE_CODE_H
#define PTMOD_CAPTURE_LIVE_CODE_H

#include "image/blob.h"
#include "util/map.h"
#include "util/vec.h"

struct live_code {
	pthread_mutex_t lock; /* guards both tables */
	struct map numbers; /* by build ID, or else by what stat() says */
	VEC(struct blob) files; /* by number, from 1; one that could not be had is empty */
};

void live_code_init(struct live_code *code);
void live_code_fini(struct live_code *code);

/*
 * Gives a SIDEBAND_MAP the number of its file, if it has one. Returns 1 if the file is new and
 * @file is its SIDEBAND_FILE, else 0 or -ENOMEM.
 */
int live_code_add(struct live_code *code, struct sideband *map, struct sideband *file);

/* An image_read_fn; @arg is the struct live_code. */
int live_code_read(void *arg, uint64_t file, uint64_t offset, void *to, size_t size);

#endif
