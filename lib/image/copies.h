/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Bytes that are known for a time, and unknown otherwise: what SIDEBAND_COPY says. They are a
 * range_map of their own, which lies over all others. Each entry has the time from which the
 * earlier bytes are in doubt, and points to a struct copy.
 */
#ifndef PTMOD_IMAGE_COPIES_H
#define PTMOD_IMAGE_COPIES_H

#include "image/builder.h"
#include "image/range_map.h"

#define CODE_IN_DOUBT \
	"this code was changed in memory, and ran before the recorder had copied it again"

struct copy {
	struct placement placement; /* its bytes are NULL if there are none */
	uint64_t known_from; /* UINT64_MAX for never */
	bool as_mapped; /* what becomes known is that the mapping's own bytes are back */
	bool watched; /* it holds only up to the last SIDEBAND_CHECKED */
};

enum copy_verdict {
	COPY_AS_MAPPED, /* the layers below have the answer */
	COPY_KNOWN, /* the bytes of the hit's present entry */
	COPY_UNKNOWN,
};

/*
 * Makes the entry for @record, with its times noted in the image. @bytes outlive the image, or are
 * NULL. Copies that overlap must come in order of @record->copy.since. 0 or -ENOMEM.
 */
int copy_create(struct image *image, const struct sideband *record, const uint8_t *bytes,
		struct history_entry *entry);

/* What a search among copies means at @when. Narrows the time of @code. */
enum copy_verdict copy_judge(const struct image *image, const struct range_map_hit *hit,
			     struct image_time when, struct image_code *code);

static inline const uint8_t *copy_bytes(const struct history_entry *entry, uint64_t ip)
{
	const struct placement *placement = entry->pointer;

	return placement->bytes ? placement->bytes + (ip - placement->first) : NULL;
}

bool image_has_copies(const struct image *image);

/* For the records of processes and of the kernel. */
int copies_add(struct image *image, const struct sideband *record, struct ptmod_error *err);
void copies_add_check(struct image *image, const struct sideband *record);

#endif
