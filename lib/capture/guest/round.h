/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* One round of copying a VM's code: for the trace that has come since the last one. */
#ifndef PTMOD_CAPTURE_GUEST_ROUND_H
#define PTMOD_CAPTURE_GUEST_ROUND_H

#include "capture/guest/vm.h"

/* Trace of one vCPU. */
struct guest_piece {
	struct sideband entry;
	struct trace_span span;
	struct ptmod_cpu setup;
	struct trace_buffer trace;
};

struct guest_round {
	const struct guest_piece *pieces; /* of any VMs, in order of time */
	size_t nr_pieces;
	uint64_t tsc; /* trace with an earlier time has run by now */
	bool is_last;
};

/* Errors are left in the VM's store. Returns whether it has just been found to run Linux. */
bool guest_run_round(struct guest_vm *vm, const struct guest_round *round);

/*
 * Copies what is needed of a VM that is about to run with @root, so that the next round can
 * bracket its code. @tsc is as a round's. Returns as guest_run_round() does.
 */
bool guest_take_baseline(struct guest_vm *vm, const struct guest_root *root, uint64_t tsc);

/* Notes that the driver saw the address space with that id at @tsc. */
void guest_note_space(struct guest_vm *vm, uint32_t id, uint64_t tsc);

/* Records what is held back. */
void guest_vm_flush(struct guest_vm *vm);
void guest_vm_free(struct guest_vm *vm);

#endif
