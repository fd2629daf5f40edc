/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Words for people: notices while recording, and the facts that a recording keeps. */
#ifndef PTMOD_CAPTURE_NOTES_H
#define PTMOD_CAPTURE_NOTES_H

#include "capture/state.h"

__printf(2, 3) void capture_notify(const struct ptmod_capture *capture, const char *format, ...);
/* The same, and the recording keeps it. */
__printf(2, 3) void capture_warn(const struct ptmod_capture *capture, const char *format, ...);
int capture_add_facts(const struct ptmod_capture *capture, struct ptmod_error *err);

#endif
