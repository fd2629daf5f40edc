/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Passes on which vCPU runs, and where its VMM keeps the guest's memory. */
#ifndef PTMOD_CAPTURE_VCPUS_H
#define PTMOD_CAPTURE_VCPUS_H

#include "capture/state.h"

int vcpus_open_consumer(struct ptmod_capture *capture, struct ptmod_error *err);
/* Passes on a PTMOD_RECORD_VM, and the VM's memory map if that is new. */
int vcpus_note_entry(struct ring *ring, const struct ptmod_record *record, struct ptmod_error *err);

#endif
