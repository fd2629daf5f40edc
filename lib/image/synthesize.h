/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* An image told again as the changes that made it, for writing it in another format. */
#ifndef PTMOD_IMAGE_SYNTHESIZE_H
#define PTMOD_IMAGE_SYNTHESIZE_H

#include "image/range_map.h"

enum image_change_type {
	IMAGE_CHANGE_MAP, /* @placement; the pid is -1 for the kernel, and for a raw trace's code */
	IMAGE_CHANGE_POKE, /* @placement has the kernel's new bytes and then the old */
	IMAGE_CHANGE_BYTES, /* a copy or a file's content begins or ends at @placement's addresses */
	IMAGE_CHANGE_UNKNOWN, /* nothing is known at @placement's addresses any more */
	IMAGE_CHANGE_FORK, /* of a process, from @parent */
	IMAGE_CHANGE_EXEC,
	IMAGE_CHANGE_SWITCH, /* @tid runs on @cpu */
};

struct image_change {
	uint64_t tsc, order;
	enum image_change_type type;
	int32_t pid;
	union {
		const struct placement *placement;
		int32_t parent;
		struct {
			int32_t tid, cpu;
		};
	};
};

struct image_changes {
	VEC(struct image_change) all;
};

/* Whether each map has its object's bytes for as long as it lasts. */
bool image_has_only_maps(const struct image *image);

/* Appends them in no order. Returns 0 or -ENOMEM. */
int image_changes_add(struct image_changes *changes, const struct image *image);

void image_changes_sort(struct image_changes *changes);

#endif
