/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Collects the code that a recording needs from the running system. It watches what the writer
 * is given, and does the slow work on a thread of its own. Threads may call at once.
 */
#ifndef PTMOD_CAPTURE_COLLECT_COLLECT_H
#define PTMOD_CAPTURE_COLLECT_COLLECT_H

#include "capture/collect/code_event.h"
#include "recording/ptm/sideband_writer.h"

struct collector;

int collector_open(struct collector **opened, struct output *output, bool eager);

/* True if the collector has stored the record, or will once it is needed. */
bool collector_add(struct collector *collector, const struct sideband *record);

/* Copies what has to be copied before the task runs on. One thread at a time may call. */
void collector_code_event(struct collector *collector, const struct code_event *event);

int collector_add_kernel(struct collector *collector, struct ptmod_error *err);

/* The process has trace from @tsc on. */
void collector_note_run(struct collector *collector, int32_t pid, uint64_t tsc);

/* Whether a process has a jitdump file. */
bool collector_has_jit(struct collector *collector);

/* Stores what is left. */
void collector_close(struct collector *collector);

#endif
