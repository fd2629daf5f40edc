/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Finds the files that a program has mapped, or will map once it runs. */
#ifndef PTMOD_CAPTURE_MAPPED_FILES_H
#define PTMOD_CAPTURE_MAPPED_FILES_H

#include "util/vec.h"

struct object_file {
	char *name; /* the last part of the path by which the program knows it */
	char *path; /* by which we can open it */
};

/* The executable comes first. A zeroed one is empty. */
struct objects {
	VEC(struct object_file) files;
	int32_t pid; /* whose root directory applies, or 0 */
};

/* Each returns 0 or -ENOMEM. */
int objects_of_process(struct objects *objects, int32_t pid);
int objects_of_program(struct objects *objects, const char *path);

/*
 * The file that @name stands for: a path, one of @objects, or a library that dlopen() would find.
 * Returns a string to free, or NULL.
 */
char *objects_find(const struct objects *objects, const char *name);

void objects_free(struct objects *objects);

#endif
