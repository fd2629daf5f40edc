/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Where an exception lands, from the tables that the unwinder itself reads. */
#ifndef PTMOD_IMAGE_EH_FRAME_H
#define PTMOD_IMAGE_EH_FRAME_H

#include <ptmod/symbols.h>

/* The landing pad for the call at @address in @object, or 0 if it has none. */
uint64_t landing_pad(const struct ptmod_object *object, uint64_t address);

#endif
