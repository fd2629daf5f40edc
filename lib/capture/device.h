/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The control node: what the CPUs offer, and the driver's refusals as sentences. */
#ifndef PTMOD_CAPTURE_DEVICE_H
#define PTMOD_CAPTURE_DEVICE_H

#include "uapi/ptmod.h"
#include "util/vec.h"

struct device {
	int fd; /* or -1 */
	VEC(struct ptmod_caps) caps; /* by CPU number; an absent CPU's is zero */
};

/* Call device_close() whether or not this fails. */
int device_open(struct device *device, struct ptmod_error *err);
void device_close(struct device *device);

/* Explains why a request for @config failed with errno @error, and returns -@error. */
int device_explain(const struct ptmod_config *config, const struct ptmod_refusal *refusal,
		   int error, struct ptmod_error *err);

/* An ioctl that is repeated after a signal: 0 or more, or a negative errno. */
int device_call(const struct device *device, unsigned long request, void *arg);

#endif
