/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Address filters, stop ranges and triggers. */
#ifndef PTMOD_CAPTURE_FILTERS_H
#define PTMOD_CAPTURE_FILTERS_H

#include "capture/state.h"

int filters_resolve(struct ptmod_capture *capture, struct ptmod_error *err);
int filters_set(struct ptmod_capture *capture, struct ptmod_error *err);

#endif
