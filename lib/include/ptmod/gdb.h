/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Serves one process of a trace to gdb, over its remote protocol. gdb gets the last stretch of each
 * thread as a branch trace, and replays that by itself. Only user mode is served.
 */
#ifndef PTMOD_GDB_H
#define PTMOD_GDB_H

#include <ptmod/decode.h>

/* For each thread, without and with a start time. */
#define PTMOD_GDB_DEFAULT_INSTRUCTIONS 300000
#define PTMOD_GDB_WINDOW_INSTRUCTIONS 5000000

/* Those that ran last are served. */
#define PTMOD_GDB_MAX_THREADS 1024

struct ptmod_gdb_opts {
	size_t size;
	/* Its time is the window. @pid picks the process, and @tid the thread that gdb starts in. */
	const struct ptmod_decode_opts *decode;
	uint64_t max_instructions; /* keep at most the last so many of each thread */
};

/* What is served of the thread that gdb starts in. */
struct ptmod_gdb_window {
	int32_t pid, tid;
	int32_t signal; /* that killed it, or 0 */
	uint32_t nr_threads, nr_left_out; /* of its process */
	uint32_t nr_processes; /* that have trace in the time that was asked for */
	uint64_t first_tsc, last_tsc;
	uint64_t instructions, gaps;
	bool has_earlier; /* it ran before @first_tsc too */
	bool at_limit; /* the limit on instructions left some of the window out */
};

struct ptmod_gdb;

/* gdb gives up on a stub that is silent for seconds, so call this before opening a trace. */
PTMOD_API int ptmod_gdb_open(struct ptmod_gdb **gdb, int in_fd, int out_fd,
			     struct ptmod_error *err);

/* Decodes the window, once. @trace must outlive @gdb. Its index is used if it has one. */
PTMOD_API int ptmod_gdb_load(struct ptmod_gdb *gdb, struct ptmod_trace *trace,
			     const struct ptmod_gdb_opts *opts,
			     const struct ptmod_gdb_window **window, struct ptmod_error *err);

/* After that, answers gdb until it detaches or its input ends. */
PTMOD_API int ptmod_gdb_serve(struct ptmod_gdb *gdb, struct ptmod_error *err);

PTMOD_API void ptmod_gdb_close(struct ptmod_gdb *gdb);

#endif
