/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The consumer that puts guests' code into a recording. Until a vCPU runs, it costs nothing. */
#ifndef PTMOD_CAPTURE_GUEST_CONSUMER_H
#define PTMOD_CAPTURE_GUEST_CONSUMER_H

#include "capture/consumer.h"
#include "capture/device.h"
#include "recording/writer.h"

struct guest_consumer;

extern const struct consumer_ops guest_consumer_ops;

/* @device must stay open until the consumer is closed. Close it even if this fails. */
int guest_consumer_open(struct guest_consumer **opened, struct writer *writer,
			const struct device *device, bool is_flight, struct ptmod_error *err);

/* Whether a vCPU has run. Its trace should then be passed on promptly. */
bool guest_consumer_is_active(const struct guest_consumer *consumer);

/* Stores what is left; call it before the writer is closed. @consumer may be NULL. */
int guest_consumer_close(struct guest_consumer *consumer, struct ptmod_error *err);

#endif
