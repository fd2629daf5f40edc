/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What lost sideband leaves unknown. */
#ifndef PTMOD_IMAGE_LOSS_H
#define PTMOD_IMAGE_LOSS_H

#include "image/builder.h"

/* Takes in a SIDEBAND_LOST: 0 or -ENOMEM. */
int loss_add(struct image *image, const struct sideband *record);

/* Call this between adding and looking up. */
void losses_commit(struct image *image);

/* From when the maps of a process that starts at @tsc are unknown; UINT64_MAX for never. */
uint64_t loss_first_doubt(const struct image *image, uint64_t tsc);

#endif
