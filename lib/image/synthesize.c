// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Lists an image's histories as events, as perf synthesizes MMAP and FORK records. Sorted by time
 * and then by order of arrival, they give the same image when they are replayed.
 */
#include "image/synthesize.h"
#include "image/image_private.h"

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

static int add_copies(struct image_changes *changes, const struct history *copies)
{
	vec_for_each(entry, &copies->entries) {
		const struct copy *copy = entry->pointer;
		struct image_change change = { entry->tsc, entry->order, IMAGE_CHANGE_COPY,
					       (int32_t)copies->key,
					       .placement = &copy->placement };

		if (vec_push(&changes->all, change))
			return -ENOMEM;
		change.tsc = copy->known_from;
		if (change.tsc != entry->tsc && change.tsc != UINT64_MAX &&
		    vec_push(&changes->all, change))
			return -ENOMEM;
	}
	return 0;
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
		if ((int32_t)copies->key != SIDEBAND_KERNEL_PID && add_copies(changes, copies))
			return -ENOMEM;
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
