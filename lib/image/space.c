// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Makes spaces and places code in them. Both live in the image's pool, so they never move. */
#include "image/image_private.h"

struct space *space_create(struct image *image)
{
	struct space *space;

	if (image->spaces.len == limit_for(image->info, IMAGE_MAX_SPACES))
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
	struct history_entry entry = { .tsc = tsc };

	return tsc ? histories_add(&image->change_times, 0, entry) : 0;
}

int image_note_doubt(struct image *image, uint64_t tsc)
{
	struct history_entry entry = { .tsc = tsc };

	return image_note_change(image, tsc) ?: histories_add(&image->doubt_times, 0, entry);
}

int image_place(struct image *image, struct histories *layers, const struct sideband *record,
		uint32_t mapping, const uint8_t *bytes)
{
	struct placement *placement =
		placement_create(image, record->map.address, record->map.size, mapping);
	struct history_entry entry = { record->tsc, ++image->order, .pointer = placement };

	if (!placement)
		return -ENOMEM;
	placement->bytes = bytes;
	if (record->type == SIDEBAND_MAP && record->map.object)
		placement->inode = record->map.inode;
	image->changed = true;
	return image_note_change(image, record->tsc) ?: histories_add(layers, record->pid, entry);
}

int image_map(struct object *object, struct histories *layers, const struct sideband *record,
	      const uint8_t *bytes, struct ptmod_error *err)
{
	struct ptmod_mapping mapping = {
		.object = &object->public,
		.first = record->map.address,
		.last = record->map.address + min_u64(record->map.size - 1, ~record->map.address),
		.offset = record->map.offset,
		.pid = record->pid,
		.vm = -1,
	};
	int number = mapping_add(object->image, &mapping, err);

	return number > 0 && image_place(object->image, layers, record, number, bytes) ?
		       error_nomem(err) :
		       number;
}
