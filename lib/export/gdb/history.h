/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What a thread ran in its window, with the changes of its stack between the blocks. */
#ifndef PTMOD_EXPORT_GDB_HISTORY_H
#define PTMOD_EXPORT_GDB_HISTORY_H

#include <ptmod/calls.h>

#include "export/gdb/window.h"

struct kept_frame {
	const struct ptmod_function *function; /* or NULL */
	uint64_t entry; /* where it starts, in some process */
	uint64_t site, return_ip; /* 0 if unknown */
	uint16_t kind, flags;
	bool keeps_caller; /* gdb has a frame for its caller */
};

struct kept_block {
	uint64_t ip, tsc;
	uint16_t nr_bytes;
	uint8_t nr_insns, last_length, last_class;
	uint8_t length_before; /* of the instruction before the last */
	bool leaves_stub; /* by its last instruction */
};

enum history_type {
	HISTORY_BLOCK,
	HISTORY_ENTER,
	HISTORY_LEAVE,
	HISTORY_GAP,
};

struct history_item {
	enum history_type type;
	union {
		struct kept_block block;
		struct kept_frame frame;
	};
};

struct thread_history {
	const struct thread_window *window;
	VEC(struct kept_frame) stack; /* before the first item, the outermost first */
	VEC(struct history_item) items; /* the first is a block */
	uint64_t instructions;
	uint32_t space; /* of the image; what ran before an exec is dropped */
	uint32_t mapping; /* of the last block */
	uint8_t mode;
	bool has_earlier, at_limit;
	uint64_t last_tsc;
	uint64_t next_ip; /* after the last block, if @has_next */
	bool has_next, interrupted;
};

/* Fills one history for each of @windows's threads. Free them even if it fails. */
int histories_read(struct thread_history *histories, const struct windows *windows,
		   struct ptmod_trace *trace, const struct ptmod_decode_opts *opts, uint64_t limit,
		   struct ptmod_error *err);

void thread_history_free(struct thread_history *history);

#endif
