/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A thread's history as the blocks of gdb's branch trace. */
#ifndef PTMOD_EXPORT_GDB_BTRACE_H
#define PTMOD_EXPORT_GDB_BTRACE_H

#include "export/gdb/history.h"
#include "export/gdb/memory.h"

struct btrace {
	int32_t tid;
	/* The addresses of first and last instructions. gdb takes the very last as not yet run. */
	VEC(struct ptmod_range) blocks;
	uint64_t instructions, gaps;
};

/*
 * Uses up @history's stack. If the thread was @killed where it was interrupted, that instruction is
 * in the history too, so that gdb can stand on it with a stack. Returns 0 or -ENOMEM.
 */
int btrace_make(struct btrace *btrace, struct thread_history *history, struct gdb_memory *memory,
		bool killed);

#endif
