/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Keeps copies of the files that traced processes map. Neither a path nor a descriptor is enough:
 * the file may be deleted or overwritten before its trace is decoded.
 */
#ifndef PTMOD_CAPTURE_LIVE_CODE_H
#define PTMOD_CAPTURE_LIVE_CODE_H

#include "capture/collect/file_versions.h"
#include "util/vec.h"

struct live_code {
	struct file_versions *versions;
	void (*record)(void *arg, const struct sideband *record);
	void *arg;
	pthread_mutex_t lock; /* guards the table */
	VEC(uint8_t *) files; /* by number; NULL for one that could not be had */
	uint64_t nr_numbers; /* a relaxed atomic: the numbers need only differ */
};

/* @record gets the sideband that the decoder needs. 0 or -ENOMEM. */
int live_code_init(struct live_code *code, void (*record)(void *arg, const struct sideband *record),
		   void *arg);
void live_code_fini(struct live_code *code);

/* Passes on any record; a SIDEBAND_MAP once its file has been copied. */
void live_code_add(struct live_code *code, const struct sideband *record);

/* An image_read_fn; @arg is the struct live_code. */
int live_code_read(void *arg, uint64_t file, uint64_t offset, void *to, size_t size);

#endif
