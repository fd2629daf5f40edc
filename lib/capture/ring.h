/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The reader's side of the driver's rings. */
#ifndef PTMOD_CAPTURE_RING_H
#define PTMOD_CAPTURE_RING_H

#include "capture/state.h"

int rings_open(struct ptmod_capture *capture, struct ptmod_error *err);
int rings_start_readers(struct ptmod_capture *capture, struct ptmod_error *err);
void rings_stop_readers(struct ptmod_capture *capture);
/* Only while the trace is frozen. */
int rings_save_snapshot(struct ptmod_capture *capture, struct ptmod_error *err);
/* Their counts stay. */
void rings_close(struct ptmod_capture *capture);

#endif
