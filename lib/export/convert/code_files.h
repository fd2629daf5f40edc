/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Files from which perf can read the code of a trace. */
#ifndef PTMOD_EXPORT_CONVERT_CODE_FILES_H
#define PTMOD_EXPORT_CONVERT_CODE_FILES_H

#include <ptmod/symbols.h>

#include "util/outbuf.h"
#include "image/synthesize.h"
#include "util/pool.h"

/* Zero it, and set the first two. */
struct code_files {
	struct ptmod_trace *trace;
	const char *directory; /* or NULL */
	const char *made; /* its absolute path, once it is there */
	struct map paths; /* by object and by placement */
	struct pool pool;
};

/*
 * Finds or makes the file that holds a placement's code. *@path is NULL if there is no code, and
 * else lasts until code_files_free().
 */
int code_file_of(struct code_files *files, const struct placement *placement, const char **path,
		 uint64_t *offset, struct ptmod_error *err);

/* After code_file_of(): whether its build ID leads to other bytes, in perf's cache. */
bool code_is_shadowed(const struct code_files *files, const struct ptmod_object *object);

/* Writes kcore, kallsyms and modules as perf record --kcore does. *@text is the range of _text. */
int code_files_add_kernel(struct code_files *files, const struct image_changes *changes,
			  struct ptmod_range *text, struct ptmod_error *err);

void code_files_free(struct code_files *files);

/* For kcore_writer.c. The name of @out is the file's path. */
int code_file_create(struct code_files *files, const char *name, struct outbuf *out,
		     struct ptmod_error *err);
int code_file_close(struct outbuf *out, struct ptmod_error *err);

/* What is damaged or missing is written as zeros. */
void code_file_copy(struct outbuf *out, const struct ptmod_object *object, uint64_t offset,
		    uint64_t size);

/* How many bytes the object's file has; 0 if it is not to be had. */
uint64_t code_size(const struct ptmod_object *object);

#endif
