/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* From the driver's rings to a map of edges, on the caller's thread. */
#ifndef PTMOD_CAPTURE_FUZZ_DRAIN_H
#define PTMOD_CAPTURE_FUZZ_DRAIN_H

#include "capture/device.h"
#include "capture/fuzz/code.h"
#include "decode/sched/edges.h"
#include "util/arena.h"

/* Why a run is not whole. Of several, the last is told. */
enum fuzz_loss {
	FUZZ_WHOLE,
	FUZZ_OTHER_CODE,
	FUZZ_OTHER_PROGRAM,
	FUZZ_DRIVER_GAP,
	FUZZ_OVERFLOW,
	FUZZ_RING_FULL,
};

struct fuzz_ring {
	struct ptmod_ring_control *control;
	uint64_t record_tail, lost_records; /* as far as they have been seen */
	int fd;
	const struct ptmod_record *records;
	const uint8_t *data; /* twice in a row */

	/* The open span. */
	bool open;
	uint64_t from; /* the PSB at which the rest of it starts */
	struct fuzz_layout layout;
	struct edges_carry carry;
};

/* What the rings of a run go into. */
struct fuzz_run {
	struct fuzz_code code;
	struct arena relocated;
	uint8_t *map;
	size_t map_size;
	enum fuzz_loss loss;
};

/* Call fuzz_ring_close() whether or not this fails. */
int fuzz_ring_open(struct fuzz_ring *ring, const struct device *device, unsigned int cpu,
		   const struct ptmod_config *config, struct ptmod_error *err);
void fuzz_ring_close(struct fuzz_ring *ring, const struct ptmod_config *config);

static inline bool fuzz_ring_has_news(const struct fuzz_ring *ring)
{
	return __atomic_load_n(&ring->control->record_head, __ATOMIC_RELAXED) !=
		       ring->record_tail ||
	       __atomic_load_n(&ring->control->lost_records, __ATOMIC_RELAXED) !=
		       ring->lost_records;
}

/* Takes the spans that have ended and, with @open_too, the whole segments of the one that has not. */
int fuzz_ring_drain(struct fuzz_ring *ring, const struct ptmod_config *config, struct fuzz_run *run,
		    bool open_too, struct ptmod_error *err);

#endif
