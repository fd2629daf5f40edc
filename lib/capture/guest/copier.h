/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The thread that copies guests' code in rounds, and lets the vCPUs go that wait for it. */
#ifndef PTMOD_CAPTURE_GUEST_COPIER_H
#define PTMOD_CAPTURE_GUEST_COPIER_H

#include "capture/device.h"
#include "capture/guest/round.h"

/* The driver saw a task with that address space at a VM entry. */
struct guest_sighting {
	uint32_t vm, space;
	uint64_t tsc;
};

/* What has come out of the rings. */
struct guest_batch {
	VEC(struct guest_piece) pieces;
	VEC(struct guest_sighting) sightings;
};

struct guest_copier_opts {
	struct writer *writer;
	const struct device *device;
	bool is_flight; /* trace comes only with a snapshot */
	void (*take)(void *arg, struct guest_batch *batch);
	void *arg;
};

struct guest_copier;

/* Leaves *@started NULL, with no error, if guests' memory may not be read. */
int guest_copier_start(struct guest_copier **started, const struct guest_copier_opts *opts,
		       struct ptmod_error *err);

/* Runs the last round, and frees @copier, which may be NULL. */
int guest_copier_finish(struct guest_copier *copier, struct ptmod_error *err);

void guest_batch_free(struct guest_batch *batch);

/* From PTMOD_VM_*. */
enum sideband_paging guest_paging_of(uint32_t flags);

#endif
