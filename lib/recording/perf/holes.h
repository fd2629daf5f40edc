/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The stretches of a thread's flow that no ring of perf.data holds. */
#ifndef PTMOD_RECORDING_PERF_HOLES_H
#define PTMOD_RECORDING_PERF_HOLES_H

#include "recording/perf/auxtrace.h"

enum ring_change_kind {
	RING_SWITCH, /* the thread begins to write to the ring */
	RING_PAUSE,
	RING_RESUME,
	RING_LOSS_BEGINS,
	RING_LOSS_ENDS,
};

struct ring_change {
	uint64_t tsc;
	int32_t cpu; /* or -1 for the ring of thread @tid */
	int32_t pid, tid; /* of a switch */
	uint32_t kind : 3; /* enum ring_change_kind */
	uint32_t order : 29;
};

/* A zeroed one is empty. */
struct holes {
	VEC(struct ring_change) changes;
	bool starts_paused, may_pause; /* what the events' aux-action says */
	bool has_pause_samples; /* and none of them was lost */
};

int holes_note(struct holes *holes, const struct aux *aux, struct ring_change change,
	       struct ptmod_error *err);

/* After aux_publish(). If there are holes, adds a stream of empty spans that mark them. */
int holes_publish(struct holes *holes, const struct aux *aux, struct ptmod_trace *trace,
		  uint32_t setup, struct ptmod_error *err);

/* pauses.c: notes a pause wherever the packets of @stream show that TraceEn was set again. */
int pauses_find(struct holes *holes, const struct aux *aux, const struct ptmod_trace *trace,
		uint32_t stream, struct ptmod_error *err);

#endif
