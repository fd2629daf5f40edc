/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The sideband from which the copies are decoded. */
#ifndef PTMOD_CAPTURE_RELOCATE_RECORDS_H
#define PTMOD_CAPTURE_RELOCATE_RECORDS_H

#include "capture/consumer.h"
#include "capture/relocate/arena.h"

#define RUNTIME_ARENA 0

/* The first error stays, and nothing is passed on after it. */
struct records {
	const struct consumers *consumers;
	uint64_t nr_arenas;
	struct ptmod_error err;
};

/* The runtime's code, once for all processes. */
void records_add_runtime(struct records *records);

/* Arena @number is now at [@start, @end) in @pid. */
void records_add_map(struct records *records, int32_t pid, uint64_t number, uint64_t start,
		     uint64_t end);

/* The copies from run @first on, of the code that @pid has now. */
void records_add_copies(struct records *records, int32_t pid, const struct code_arena *arena,
			size_t first);

/* @pid has just run the SYSCALL at @ip for us. */
void records_add_injected(struct records *records, int32_t pid, uint64_t ip);

#endif
