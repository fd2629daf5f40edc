/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The thread that waits for all but trace: sideband, triggers, hotplug and the command's end. */
#ifndef PTMOD_CAPTURE_MONITOR_H
#define PTMOD_CAPTURE_MONITOR_H

#include "capture/state.h"

int monitor_start(struct ptmod_capture *capture, struct ptmod_error *err);
void monitor_stop(struct ptmod_capture *capture);

#endif
