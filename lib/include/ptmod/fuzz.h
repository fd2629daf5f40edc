/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A fuzzer's loop, from ptmod.ko straight to a map of edges:
 *
 *	open, [start, run one input, stop, collect ...], close
 *
 * A run costs two system calls. It makes no file and no thread, and allocates only where it finds
 * new paths. One thread at a time may use a handle.
 */
#ifndef PTMOD_FUZZ_H
#define PTMOD_FUZZ_H

#include <ptmod/edges.h>

#define PTMOD_FUZZ_KERNEL (1U << 0) /* kernel mode too */
#define PTMOD_FUZZ_NO_USER (1U << 1) /* kernel mode alone */
#define PTMOD_FUZZ_LOSSLESS (1U << 2) /* at a full ring, @pid waits for ptmod_fuzz_wait() */

struct ptmod_fuzz_opts {
	size_t size;
	uint32_t flags; /* PTMOD_FUZZ_* */

	/* The process to trace, or 0 for the calling thread. All that it creates is traced too. */
	int32_t pid;

	/*
	 * The code to trace, written as the filters of <ptmod/capture.h> are. With none, it is the
	 * process's program, or under PTMOD_FUZZ_NO_USER the kernel without its modules.
	 *
	 * Both ends of an edge are keyed by ptmod_edge_key(), with the number of their filter and
	 * their offset in its file. Code that has no file counts from the start of its filter.
	 */
	const char *const *filters;
	size_t nr_filters;

	uint64_t ring_size; /* of each CPU, 4 MiB by default; rounded up to a power of two */
};

struct ptmod_fuzz;

/* Copies the code. Nothing is traced until the first start. */
PTMOD_API int ptmod_fuzz_open(struct ptmod_fuzz **fuzz, const struct ptmod_fuzz_opts *opts,
			      struct ptmod_error *err);

/*
 * One system call each. With no @pid they switch the calling thread alone, and a child that it
 * creates in between is traced to its end. With a @pid they interrupt every CPU; a fork server whose
 * children end with each run need only start once.
 */
PTMOD_API int ptmod_fuzz_start(struct ptmod_fuzz *fuzz, struct ptmod_error *err);
PTMOD_API int ptmod_fuzz_stop(struct ptmod_fuzz *fuzz, struct ptmod_error *err);

/*
 * For runs that may outgrow the ring. Waits until @fd is readable, as a pidfd is at the end of its
 * process, and meanwhile moves trace to @map, which the run's ptmod_fuzz_collect() completes.
 * Returns 1, or 0 after @timeout_ms, -1 being for ever, or after a signal handler ran.
 */
PTMOD_API int ptmod_fuzz_wait(struct ptmod_fuzz *fuzz, int fd, int timeout_ms, uint8_t *map,
			      size_t map_size, struct ptmod_error *err);

/*
 * Ends a run: adds its edges to @map as ptmod_edges_add() does, with no system call. What tasks do
 * that are still traced and on a CPU belongs to the next run.
 *
 * If any of the run is missing, @map is zeroed and the result says why. The next run starts afresh.
 *	-ENOSPC		the ring was full
 *	-EOVERFLOW	the CPU or the driver lost trace; the same input may well succeed again
 *	-EILSEQ		the code that ran is not the code that was copied
 */
PTMOD_API int ptmod_fuzz_collect(struct ptmod_fuzz *fuzz, uint8_t *map, size_t map_size,
				 struct ptmod_error *err);

PTMOD_API void ptmod_fuzz_close(struct ptmod_fuzz *fuzz);

#endif
