/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Makes the copy of a fragment. */
#ifndef PTMOD_CAPTURE_RELOCATE_ENCODE_H
#define PTMOD_CAPTURE_RELOCATE_ENCODE_H

#include "capture/relocate/fragment.h"

/*
 * Appends it to @arena, with a landing for its entry. -ENOSPC leaves the arena as it was; after
 * -ENOMEM it must not be used.
 */
int fragment_encode(struct fragment *fragment, struct code_arena *arena);

#endif
