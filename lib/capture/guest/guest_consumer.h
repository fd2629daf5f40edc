/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The sink that puts guests' code into a recording. Until a vCPU runs, it costs nothing. */
#ifndef PTMOD_CAPTURE_GUEST_GUEST_CONSUMER_H
#define PTMOD_CAPTURE_GUEST_GUEST_CONSUMER_H

#include "capture/consumer.h"
#include "recording/writer.h"

struct guest_sink;

extern const struct sink_ops guest_sink_ops;

int guest_sink_open(struct guest_sink **opened, struct writer *writer, struct ptmod_error *err);

/* Opens the memory of a process ahead of its first VM entry, in case it exits soon after. */
void guest_sink_expect(struct guest_sink *sink, int32_t pid);

/* Whether a vCPU has run. Its trace should then be passed on promptly. */
bool guest_sink_is_active(const struct guest_sink *sink);

/* Stores what is left; call it before the writer is closed. @sink may be NULL. */
int guest_sink_close(struct guest_sink *sink, struct ptmod_error *err);

#endif
