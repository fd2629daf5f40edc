// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Lists an image's histories as events, as perf synthesizes MMAP and FORK records. Sorted by time
 * and then by order of arrival, they give the same image when they are replayed.
 */
#include "image/synthesize.h"
#include "image/image_private.h"

#define AFTER_MAPS (UINT64_MAX - 1) /* an order among changes of one time */
#define MAX_CHANGES (16 << 20) /* past this, a file is unknown from its next change on */

static void describe(struct image_change *change, const struct history_entry *entry)
{
	switch (change->type) {
	case IMAGE_CHANGE_FORK:
		change->parent = ((const struct process *)entry->pointer)->parent;
		if (change->parent < 0)
			change->type = IMAGE_CHANGE_EXEC;
		break;
	case IMAGE_CHANGE_SWITCH:
		change->cpu = change->pid;
		change->pid = (int32_t)(entry->number >> 32);
		change->tid = (int32_t)entry->number;
		break;
	default:
		change->placement = entry->pointer;
	}
}

static int add_all(struct image_changes *changes, const struct histories *histories,
		   enum image_change_type type)
{
	vec_for_each(history, &histories->all) {
		vec_for_each(entry, &history->entries) {
			struct image_change change = { .tsc = entry->tsc,
						       .order = entry->order,
						       .type = type,
						       .pid = (int32_t)history->key };

			describe(&change, entry);
			if (vec_push(&changes->all, change))
				return -ENOMEM;
		}
	}
	return 0;
}

static int add_copies(struct image_changes *changes, const struct image *image,
		      const struct history *copies)
{
	vec_for_each(entry, &copies->entries) {
		const struct copy *copy = entry->pointer;
		uint64_t later[] = { copy->known_from,
				     image->nr_watched ? image->checked_until : UINT64_MAX };
		struct image_change change = { entry->tsc, entry->order, IMAGE_CHANGE_BYTES,
					       (int32_t)copies->key,
					       .placement = &copy->placement };

		if (vec_push(&changes->all, change))
			return -ENOMEM;
		for (size_t i = 0; i < ARRAY_SIZE(later); i++) {
			change.tsc = later[i];
			if (change.tsc > entry->tsc && change.tsc != UINT64_MAX &&
			    vec_push(&changes->all, change))
				return -ENOMEM;
		}
	}
	return 0;
}

/* One process, while its changes are listed. */
struct listing {
	struct image_changes *changes;
	const struct image *image;
	int32_t pid;
	uint64_t start, exit, end; /* @exit is that of its first thread */
	struct map replaced; /* by range: when the next map of just that range came */
};

static int add_change(struct listing *listing, enum image_change_type type, uint64_t tsc,
		      const struct placement *placement)
{
	struct image_change change = { tsc, AFTER_MAPS, type, listing->pid,
				       .placement = placement };

	return vec_push(&listing->changes->all, change);
}

/* Threads may outlive the first. They get a gap, so that not every dead process gets every change. */
static int add_contents(struct listing *listing, const struct placement *placement, uint64_t from,
			uint64_t until)
{
	const struct history *contents =
		histories_find(&listing->image->file_changes, placement->inode);
	size_t rank = history_rank(contents, from, UINT64_MAX);

	for (size_t i = rank ? rank - 1 : 0; i < contents->entries.len; i++) {
		const struct history_entry *content = &contents->entries.at[i];
		uint64_t times[] = { content->tsc, file_change_known_from(content) };

		if (content->tsc >= until)
			break;
		if (content->tsc > from &&
		    (content->tsc > listing->exit || listing->changes->all.len > MAX_CHANGES))
			return add_change(listing, IMAGE_CHANGE_UNKNOWN, content->tsc, placement);
		for (size_t j = times[0] == times[1]; j < ARRAY_SIZE(times); j++) {
			if (times[j] > from && times[j] < until &&
			    add_change(listing, IMAGE_CHANGE_BYTES, times[j], placement))
				return -ENOMEM;
		}
	}
	return 0;
}

/* The maps that came to @space by @last_tsc, the latest first. */
static int add_file_changes(struct listing *listing, const struct space *space, uint64_t last_tsc)
{
	for (size_t i = space->maps.nr_entries; i--;) {
		const struct history_entry *map = &space->maps.entries[i];
		const struct placement *placement = map->pointer;
		uint64_t from = max_u64(map->tsc, listing->start), *replaced;

		if (map->tsc > last_tsc || !placement->inode ||
		    !histories_find(&listing->image->file_changes, placement->inode))
			continue;
		replaced = map_insert(&listing->replaced, placement->first, placement->last);
		if (!replaced || add_contents(listing, placement, from, *replaced ?: listing->end))
			return -ENOMEM;
		*replaced = from;
	}
	return 0;
}

/* What happens to a process without a record of its own: files are written, records are lost. */
static int add_process(struct image_changes *changes, const struct image *image,
		       const struct history *starts, const struct history_entry *start)
{
	static const struct placement user_memory = { .first = 1, .last = (1ull << 56) - 1 };
	const struct history *exits = histories_find(&image->exits, starts->key);
	size_t rank = exits ? history_rank(exits, start->tsc, UINT64_MAX) : 0;
	const struct process *process = start->pointer;
	uint64_t lost = max_u64(process->lost_from, start->tsc), last_tsc = UINT64_MAX;
	struct listing listing = {
		changes,	  image, (int32_t)starts->key, start->tsc, .exit = UINT64_MAX,
		.end = UINT64_MAX
	};
	int status = 0;

	if (exits && rank < exits->entries.len)
		listing.exit = exits->entries.at[rank].tsc;
	if (start + 1 < starts->entries.at + starts->entries.len)
		listing.end = start[1].tsc;
	if (lost < listing.end) {
		listing.end = lost;
		status = add_change(&listing, IMAGE_CHANGE_UNKNOWN, lost, &user_memory);
	}
	for (const struct space *space = process->space; space && image->file_changes.all.len;
	     space = space->parent) {
		status = status ?: add_file_changes(&listing, space, last_tsc);
		last_tsc = space->fork_tsc;
	}
	map_free(&listing.replaced);
	return status;
}

bool image_has_only_maps(const struct image *image)
{
	return !image->copies.all.len && !image->file_changes.all.len && !image->losses.all.len;
}

int image_changes_add(struct image_changes *changes, const struct image *image)
{
	vec_for_each(section, &image->sections) {
		struct image_change change = { .order = section - image->sections.at,
					       .type = IMAGE_CHANGE_MAP,
					       .pid = -1,
					       .placement = section->placement };

		if (vec_push(&changes->all, change))
			return -ENOMEM;
	}
	vec_for_each(copies, &image->copies.all) {
		if ((int32_t)copies->key != SIDEBAND_KERNEL_PID &&
		    add_copies(changes, image, copies))
			return -ENOMEM;
	}
	vec_for_each(starts, &image->starts.all) {
		vec_for_each(start, &starts->entries) {
			if (add_process(changes, image, starts, start))
				return -ENOMEM;
		}
	}
	if (add_all(changes, &image->starts, IMAGE_CHANGE_FORK) ||
	    add_all(changes, &image->maps, IMAGE_CHANGE_MAP) ||
	    add_all(changes, &image->jit, IMAGE_CHANGE_MAP) ||
	    add_all(changes, &image->pokes, IMAGE_CHANGE_POKE))
		return -ENOMEM;
	return add_all(changes, &image->switches, IMAGE_CHANGE_SWITCH);
}

static int compare_changes(const void *left, const void *right)
{
	const struct image_change *a = left, *b = right;

	if (a->tsc != b->tsc)
		return a->tsc < b->tsc ? -1 : 1;
	if (a->order != b->order)
		return a->order < b->order ? -1 : 1;
	return (a->pid > b->pid) - (a->pid < b->pid);
}

void image_changes_sort(struct image_changes *changes)
{
	vec_sort(&changes->all, compare_changes);
}
