/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* gdb's Host I/O: it reads the process's files from the trace, and no other file. */
#ifndef PTMOD_EXPORT_GDB_HOST_IO_H
#define PTMOD_EXPORT_GDB_HOST_IO_H

#include "export/gdb/memory.h"
#include "util/bytes.h"

struct served_file {
	const struct blob *source;
	struct blob mended; /* used in its place unless it is empty */
};

/* A file's descriptor is its place here, and stays open. A zeroed one is empty. */
typedef VEC(struct served_file) served_files;

/* Answers what follows "vFile:". */
void host_io_answer(served_files *files, struct gdb_memory *memory, const char *request,
		    struct byte_writer *reply);

void host_io_free(served_files *files);

#endif
