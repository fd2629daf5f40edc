// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "image/synthesize.h"
#include "image/image_private.h"

static void describe(struct image_change *change, const struct moment *moment)
{
	switch (change->type) {
	case IMAGE_CHANGE_FORK:
		change->parent = ((const struct life *)moment->pointer)->parent;
		if (change->parent < 0)
			change->type = IMAGE_CHANGE_EXEC;
		break;
	case IMAGE_CHANGE_SWITCH:
		change->cpu = change->pid;
		change->pid = (int32_t)(moment->number >> 32);
		change->tid = (int32_t)moment->number;
		break;
	default:
		change->placement = moment->pointer;
	}
}

static int add_all(struct image_changes *changes, const struct histories *histories,
		   enum image_change_type type)
{
	vec_for_each(history, &histories->all) {
		vec_for_each(moment, &history->moments) {
			struct image_change change = { .tsc = moment->tsc,
						       .order = moment->order,
						       .type = type,
						       .pid = (int32_t)history->key };

			describe(&change, moment);
			if (vec_push(&changes->all, change))
				return -ENOMEM;
		}
	}
	return 0;
}

int image_changes_add(struct image_changes *changes, const struct image *image)
{
	vec_for_each(given, &image->given) {
		struct image_change change = { .order = given - image->given.at,
					       .type = IMAGE_CHANGE_MAP,
					       .pid = -1,
					       .placement = given->placement };

		if (vec_push(&changes->all, change))
			return -ENOMEM;
	}
	if (add_all(changes, &image->births, IMAGE_CHANGE_FORK) ||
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
