/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Files whose content changed during a recording: what SIDEBAND_FILE_CHANGE says. */
#ifndef PTMOD_IMAGE_FILE_CHANGE_H
#define PTMOD_IMAGE_FILE_CHANGE_H

#include "image/builder.h"
#include "image/range_map.h"

int file_change_add(struct image *image, const struct sideband *record, struct ptmod_error *err);

/* Makes the mappings through which a process sees a new content. After process_commit(). */
int file_changes_commit(struct image *image, struct ptmod_error *err);

/* The mapping that @placement shows at @when, or 0 if that is unknown. Narrows the time of @code. */
uint32_t file_change_mapping(const struct image *image, const struct placement *placement,
			     struct image_time when, struct image_code *code);

/* When the content that an entry of a file's history brings is known; UINT64_MAX for never. */
uint64_t file_change_known_from(const struct history_entry *change);

#endif
