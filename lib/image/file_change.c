// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A file that is written in place changes under every mapping of it. So it has one history, by
 * inode, of which each entry dates from when the content before it came into doubt. A file
 * without a history always has the content that its maps name.
 */
#include "image/image_private.h"

struct content {
	struct object *object; /* or NULL */
	uint64_t known_from; /* UINT64_MAX for never */
};

int file_change_add(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	struct content *content = pool_alloc(&image->pool, sizeof(*content));
	uint64_t since = min_u64(record->change.since, record->tsc);
	struct history_entry entry = { since, ++image->order, .pointer = content };
	struct sideband map = *record;

	if (!content)
		return error_nomem(err);
	content->known_from = UINT64_MAX;
	if (record->change.object) {
		memset(&map.map, 0, sizeof(map.map));
		map.map.object = record->change.object;
		content->object = process_object_for(image, &map, err);
		if (!content->object)
			return -ENOMEM;
		content->known_from = record->tsc;
	}
	image->changed = true;
	if (histories_add(&image->file_changes, record->change.inode, entry) ||
	    (since && image_note_doubt(image, since)) || image_note_change(image, record->tsc))
		return error_nomem(err);
	return 0;
}

uint64_t file_change_known_from(const struct history_entry *change)
{
	return ((const struct content *)change->pointer)->known_from;
}

static struct ptmod_mapping mapping_with(const struct image *image,
					 const struct placement *placement,
					 const struct object *object)
{
	struct ptmod_mapping mapping = image->mappings.at[placement->mapping - 1]->public;

	mapping.object = &object->public;
	mapping.bias = 0;
	return mapping;
}

static const struct history *history_of(const struct image *image,
					const struct placement *placement)
{
	return placement->inode ? histories_find(&image->file_changes, placement->inode) : NULL;
}

/* When the pid that made @map next exits or executes. A child that outlives it gets a gap. */
static uint64_t end_of_process(const struct image *image, uint64_t pid,
			       const struct history_entry *map)
{
	const struct histories *ends[] = { &image->exits, &image->starts };
	uint64_t end = UINT64_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		const struct history *history = histories_find(ends[i], pid);
		size_t rank = history ? history_rank(history, map->tsc, UINT64_MAX) : 0;

		if (history && rank < history->entries.len)
			end = min_u64(end, history->entries.at[rank].tsc);
	}
	return end;
}

static int add_mappings(struct image *image, uint64_t pid, const struct history_entry *map,
			struct ptmod_error *err)
{
	/* Past this, a process that has a file mapped while it changes has a gap from then on. */
	size_t max_mappings = limit_for(image->info, IMAGE_MAX_MAPPINGS) / 2;
	const struct history *changes = history_of(image, map->pointer);
	uint64_t end;

	if (!changes)
		return 0;
	end = end_of_process(image, pid, map);
	for (const struct history_entry *change = history_at(changes, map->tsc, NULL);
	     change < changes->entries.at + changes->entries.len && change->tsc < end &&
	     image->mappings.len < max_mappings;
	     change++) {
		const struct content *content = change->pointer;
		struct ptmod_mapping mapping;
		int number;

		if (!content->object)
			continue;
		mapping = mapping_with(image, map->pointer, content->object);
		number = mapping_add(image, &mapping, err);
		if (number < 0)
			return number;
	}
	return 0;
}

int file_changes_commit(struct image *image, struct ptmod_error *err)
{
	int ret = 0;

	if (!image->file_changes.all.len)
		return 0;
	histories_sort(&image->file_changes);
	vec_for_each(maps, &image->maps.all) {
		vec_for_each(map, &maps->entries)
			ret = ret ?: add_mappings(image, maps->key, map, err);
	}
	return ret;
}

uint32_t file_change_mapping(const struct image *image, const struct placement *placement,
			     struct image_time when, struct image_code *code)
{
	const struct history *changes = history_of(image, placement);
	const struct history_entry *now;
	const struct content *content;
	struct ptmod_mapping mapping;
	uint64_t next = UINT64_MAX;

	if (!changes)
		return placement->mapping;
	now = history_at(changes, when.tsc, &next);
	content = now->pointer;
	code->valid_from = max_u64(code->valid_from, min_u64(now->tsc, when.tsc));
	code->valid_until = min_u64(code->valid_until, next);
	if (when.tsc < content->known_from) {
		code->valid_until = min_u64(code->valid_until, content->known_from);
		return 0;
	}
	code->valid_from = max_u64(code->valid_from, content->known_from);
	if (!content->object || (next != UINT64_MAX && next <= when.horizon))
		return 0;
	mapping = mapping_with(image, placement, content->object);
	return mapping_find(image, &mapping);
}
