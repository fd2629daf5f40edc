// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Finding the code at an address and a time in one space. */
#include "image/image_private.h"

struct space *space_create(struct image *image)
{
	struct space *space;

	if (image->spaces.len == IMAGE_MAX_SPACES)
		return NULL;
	space = pool_alloc(&image->pool, sizeof(*space));
	if (!space || vec_push(&image->spaces, space))
		return NULL;
	space->number = image->spaces.len - 1;
	return space;
}

struct placement *placement_create(struct image *image, uint64_t address, uint64_t size,
				   uint32_t mapping)
{
	struct placement *placement = pool_alloc(&image->pool, sizeof(*placement));

	if (!placement)
		return NULL;
	placement->first = address;
	placement->last = address + min_u64(size - 1, UINT64_MAX - address);
	placement->mapping = mapping;
	return placement;
}

int image_note_change(struct image *image, uint64_t tsc)
{
	struct moment moment = { .tsc = tsc };

	return tsc ? histories_add(&image->turns, 0, moment) : 0;
}

int image_place(struct image *image, struct histories *layers, const struct sideband *record,
		uint32_t mapping, const uint8_t *bytes)
{
	struct placement *placement =
		placement_create(image, record->map.address, record->map.size, mapping);
	struct moment moment = { record->tsc, ++image->order, .pointer = placement };

	if (!placement)
		return -ENOMEM;
	placement->bytes = bytes;
	image->changed = true;
	return image_note_change(image, record->tsc) ?: histories_add(layers, record->pid, moment);
}
