/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Has the consumers copy a task's code while the driver holds the task. */
#ifndef PTMOD_CAPTURE_NOTICES_H
#define PTMOD_CAPTURE_NOTICES_H

#include "capture/state.h"

/* Does nothing for a recording whose tasks do not wait. */
int notices_start(struct ptmod_capture *capture, struct ptmod_error *err);

/* From its return on, no task waits for its code to be copied. */
void notices_stop(struct ptmod_capture *capture);

#endif
