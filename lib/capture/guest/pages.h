/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Finds the guest pages that some trace ran through, and stores those that are new or changed. */
#ifndef PTMOD_CAPTURE_GUEST_PAGES_H
#define PTMOD_CAPTURE_GUEST_PAGES_H

#include "capture/guest/memory.h"
#include "recording/writer.h"
#include "util/pool.h"

#define GUEST_RECENT_ROOTS 8

/* Trace of one vCPU. */
struct guest_piece {
	struct sideband entry;
	struct trace_span span;
	struct ptmod_cpu setup;
	struct trace_buffer trace;
};

struct guest_vm {
	uint64_t id;
	int32_t pid;
	struct guest_memory memory;
	struct guest_root recent[GUEST_RECENT_ROOTS]; /* through which its kernel was last found */
	size_t nr_recent;
};

struct guest_batch {
	VEC(struct guest_piece) pieces;
	VEC(struct guest_vm *) vms;
};

/* Zeroed but for the writer, it is empty. For one thread. */
struct guest_pages {
	struct writer *writer;
	const struct guest_batch *batch;
	uint64_t nr_batches;
	struct pool pool;
	struct map contents; /* by two hashes of the bytes */
	struct map places; /* by root and address */
	size_t nr_records;
	int error;
};

/* Empties the batch of its pieces. Returns 0 or a negative errno. */
int guest_pages_collect(struct guest_pages *pages, struct guest_batch *batch);
void guest_pages_free(struct guest_pages *pages);

#endif
