/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The file of an index: a magic number and one zstd frame, whose checksum finds damage. */
#ifndef PTMOD_INDEX_INDEX_FILE_H
#define PTMOD_INDEX_INDEX_FILE_H

#include <sys/stat.h>

#include "util/bytes.h"

/* Beside the trace @name, whose status is @trace. It appears whole or not at all. */
int index_file_write(const char *name, const struct stat *trace, const struct byte_writer *content,
		     uint64_t *file_bytes, struct ptmod_error *err);

/* Fails with -ENOENT if there is none. */
int index_file_read(const char *name, const struct stat *trace, struct byte_writer *content,
		    struct ptmod_error *err);

/* Says that the index of @name is not used since it is @what, and returns @code. */
int index_refuse(const char *name, int code, const char *what, struct ptmod_error *err);

#endif
