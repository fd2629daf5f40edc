// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A lost record may have been any process's exec or mmap. So nothing is known of a process from
 * the beginning of a loss until its first exec after the end, or until the recorder has read its
 * maps again, which counts as one. The history is by the end of each loss, and holds its beginning.
 */
#include "image/image_private.h"

int loss_add(struct image *image, const struct sideband *record)
{
	struct history_entry loss = { record->lost.until, ++image->order,
				      .number = record->lost.since };

	/* Version 1 did not say when. */
	if (!record->lost.until)
		return 0;
	image->changed = true;
	return image_note_change(image, record->lost.since) ?:
							      histories_add(&image->losses, 0, loss);
}

/* Afterwards each entry has the earliest beginning among the losses from it on. */
void losses_commit(struct image *image)
{
	histories_sort(&image->losses);
	vec_for_each(losses, &image->losses.all) {
		struct history_entry *at = losses->entries.at;

		for (size_t i = losses->entries.len; i > 1; i--)
			at[i - 2].number = min_u64(at[i - 2].number, at[i - 1].number);
	}
}

uint64_t loss_first_doubt(const struct image *image, uint64_t tsc)
{
	const struct history *losses = histories_find(&image->losses, 0);
	size_t ended = losses && tsc ? history_rank(losses, tsc - 1, UINT64_MAX) : 0;

	return losses && ended < losses->entries.len ? losses->entries.at[ended].number :
						       UINT64_MAX;
}
