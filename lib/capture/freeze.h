/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What happens when a trigger or a stop range freezes the trace. */
#ifndef PTMOD_CAPTURE_FREEZE_H
#define PTMOD_CAPTURE_FREEZE_H

#include "capture/state.h"

/* Saves what a trigger froze. Returns 1 if the recording is to end with that. */
int freeze_handle(struct ptmod_capture *capture, struct ptmod_error *err);
int freeze_at_end(struct ptmod_capture *capture, struct ptmod_error *err);

/* Tells the consumers of the latest oops in a traced task, unless they know of it. */
int freeze_pass_oops(struct ptmod_capture *capture, struct ptmod_error *err);

#endif
