/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* KVM's tracepoints beside a trace that can hold guests. Without KVM, these do nothing. */
#ifndef PTMOD_CAPTURE_EXITS_H
#define PTMOD_CAPTURE_EXITS_H

#include "capture/state.h"

int exits_open(struct ptmod_capture *capture, struct ptmod_error *err);
int exits_close(struct ptmod_capture *capture, struct ptmod_error *err);

#endif
