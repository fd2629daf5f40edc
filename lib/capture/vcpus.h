/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Passes on which vCPU runs, and which of its guest's tasks. */
#ifndef PTMOD_CAPTURE_VCPUS_H
#define PTMOD_CAPTURE_VCPUS_H

#include "capture/state.h"

int vcpus_open_consumer(struct ptmod_capture *capture, struct ptmod_error *err);

/* These pass on a PTMOD_RECORD_VM, and the PTMOD_RECORD_GUEST_TASK that may follow it. */
int vcpus_note_entry(struct ring *ring, const struct ptmod_record *record, struct ptmod_error *err);
int vcpus_note_task(struct ring *ring, const struct ptmod_record *record, struct ptmod_error *err);

#endif
