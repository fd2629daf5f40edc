/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Source lines and inlined frames, from DWARF. Addresses are the object's own. */
#ifndef PTMOD_IMAGE_LINES_H
#define PTMOD_IMAGE_LINES_H

#include "image/object.h"

int object_source_at(struct object *object, uint64_t address, struct ptmod_source *source);
size_t object_inlines_at(struct object *object, uint64_t address, struct ptmod_source *frames,
			 size_t max_frames);

void object_free_dwarf(struct object *object);

#endif
