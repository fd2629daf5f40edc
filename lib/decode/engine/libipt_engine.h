/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The libipt engine. libipt's instruction flow decoder says which instructions ran and where each
 * event falls among them. A segment that it cannot decode is left to the fast engine.
 */
#ifndef PTMOD_DECODE_ENGINE_LIBIPT_ENGINE_H
#define PTMOD_DECODE_ENGINE_LIBIPT_ENGINE_H

#include "decode/engine/effects.h"

/* Decodes the whole segment that @slow has just entered, or returns false with no change. */
bool libipt_decode_segment(struct slow_path *slow);

#endif
