// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Copies of memory that can change. A later one ends an earlier one at its own start, even if that
 * had not yet become known, so bytes that never stood still are never used.
 */
#include "image/image_private.h"

int copy_create(struct image *image, const struct sideband *record, const uint8_t *bytes,
		struct history_entry *entry)
{
	struct copy *copy = pool_alloc(&image->pool, sizeof(*copy));
	uint64_t since = min_u64(record->copy.since, record->tsc);
	uint64_t address = record->copy.address;

	if (!copy)
		return -ENOMEM;
	copy->placement.first = address;
	copy->placement.last = address + min_u64(record->copy.size - 1, ~address);
	copy->as_mapped = record->flags & SIDEBAND_AS_MAPPED;
	copy->placement.bytes = copy->as_mapped ? NULL : bytes;
	copy->known_from = bytes || copy->as_mapped ? record->tsc : UINT64_MAX;
	copy->watched = record->flags & SIDEBAND_WATCHED;
	*entry = (struct history_entry){ since, ++image->order, .pointer = copy };
	image->changed = true;
	if (copy->known_from == since)
		return image_note_change(image, since);
	return image_note_doubt(image, since) ?: image_note_change(image, record->tsc);
}

int copies_add(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	const uint8_t *bytes = NULL;
	struct history_entry entry;

	image->nr_watched += !!(record->flags & SIDEBAND_WATCHED);
	if (!record->copy.size)
		return 0;
	if (record->nr_bytes == record->copy.size) {
		bytes = (const uint8_t *)pool_copy(&image->pool, record->bytes, record->nr_bytes);
		if (!bytes)
			return error_nomem(err);
	}
	if (copy_create(image, record, bytes, &entry) ||
	    histories_add(&image->copies, record->pid, entry))
		return error_nomem(err);
	return 0;
}

bool image_has_copies(const struct image *image)
{
	return image->copies.all.len;
}

/* A check vouches for nothing if one of the copies before it has been lost. */
void copies_add_check(struct image *image, const struct sideband *record)
{
	if (!record->count || record->count != image->nr_watched ||
	    record->tsc <= image->checked_until)
		return;
	image->checked_until = record->tsc;
	image->changed = true;
}

/* Whether the bytes before @entry ended at some unknown moment, and not just at its time. */
static bool is_bracket(const struct history_entry *entry)
{
	return ((const struct copy *)entry->pointer)->known_from > entry->tsc;
}

enum copy_verdict copy_judge(const struct image *image, const struct range_map_hit *hit,
			     struct image_time when, struct image_code *code)
{
	const struct copy *copy = hit->now ? hit->now->pointer : NULL;
	uint64_t latest = max_u64(when.tsc, when.horizon);

	if (hit->now)
		code->valid_from = max_u64(code->valid_from, hit->now->tsc);
	if (hit->next)
		code->valid_until = min_u64(code->valid_until, hit->next->tsc);
	if (copy && when.tsc < copy->known_from) {
		code->valid_until = min_u64(code->valid_until, copy->known_from);
		return COPY_UNKNOWN;
	}
	if (copy)
		code->valid_from = max_u64(code->valid_from, copy->known_from);
	if (hit->next && is_bracket(hit->next) && hit->next->tsc <= latest)
		return COPY_UNKNOWN;
	if (!copy || copy->as_mapped)
		return COPY_AS_MAPPED;
	if (!copy->watched || image->checked_until == UINT64_MAX)
		return COPY_KNOWN;
	if (when.tsc < image->checked_until)
		code->valid_until = min_u64(code->valid_until, image->checked_until);
	else
		code->valid_from = max_u64(code->valid_from, image->checked_until);
	return latest < image->checked_until ? COPY_KNOWN : COPY_UNKNOWN;
}
