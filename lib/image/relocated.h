/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The copies that ran in place of the program under record --mem. Threads may ask at once. */
#ifndef PTMOD_IMAGE_RELOCATED_H
#define PTMOD_IMAGE_RELOCATED_H

#include "image/image.h"
#include "sideband/relocated.h"
#include "sideband/sideband.h"
#include "util/map.h"
#include "util/vec.h"

/* One SIDEBAND_RELOCATED. Its notes cover its code exactly. */
struct relocated_run {
	uint64_t arena, address, size;
	uint64_t base; /* of the notes' originals */
	uint64_t tsc; /* at which @pid had those */
	int32_t pid;
	uint32_t nr_notes;
	const struct copy_note *notes;
	const uint8_t *code;
};

struct relocated {
	VEC(struct relocated_run) runs; /* by arena and address, as far as they are committed */
	size_t nr_sorted;
	struct map injected; /* the last TSC, by pid and address */
};

bool image_is_relocated(const struct image *image);
bool image_is_arena(const struct image *image, uint32_t mapping);

/* The run that holds @ip in the arena @mapping, or NULL. It lasts until the next record. */
const struct relocated_run *image_relocated_run(const struct image *image, uint32_t mapping,
						uint64_t ip);

/* Whether @pid ran the instruction at @ip for the recorder, if it did so at @tsc. */
bool image_is_injected(const struct image *image, int32_t pid, uint64_t ip, uint64_t tsc);

/* For this directory. */
int relocated_add(struct image *image, const struct sideband *record, struct ptmod_error *err);
void relocated_commit(struct relocated *relocated);
void relocated_free(struct relocated *relocated);
const uint8_t *relocated_bytes(const struct image *image, uint64_t ip, struct image_code *code);

#endif
