/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* All that a session with gdb holds. */
#ifndef PTMOD_EXPORT_GDB_SERVER_H
#define PTMOD_EXPORT_GDB_SERVER_H

#include "export/gdb/btrace.h"
#include "export/gdb/connection.h"
#include "export/gdb/host_io.h"

struct ptmod_gdb {
	struct connection link;
	struct ptmod_trace *trace;
	struct ptmod_gdb_window window;
	struct gdb_memory memory;
	VEC(struct btrace) threads; /* gdb starts in the first; none is without blocks */
	served_files files;

	const struct btrace *selected;
	struct byte_writer document; /* that gdb is reading, part by part */
	bool has_history; /* gdb has just asked for what came after it */
	bool detached;
};

/* documents.c: answers what follows "qXfer:". */
void documents_answer(struct ptmod_gdb *gdb, const char *request, struct byte_writer *reply);

#endif
