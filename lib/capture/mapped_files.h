/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Finds the files that a program has mapped, or will map once it runs. */
#ifndef PTMOD_CAPTURE_MAPPED_FILES_H
#define PTMOD_CAPTURE_MAPPED_FILES_H

#include "util/vec.h"

struct mapped_file {
	char *name; /* the last part of the path by which the program knows it */
	char *path; /* by which we can open it */
};

/* The executable comes first. A zeroed one is empty. */
struct mapped_files {
	VEC(struct mapped_file) files;
	int32_t pid; /* whose root directory applies, or 0 */
};

/* Each returns 0 or -ENOMEM. */
int mapped_files_of_process(struct mapped_files *objects, int32_t pid);
int mapped_files_of_program(struct mapped_files *objects, const char *path);

/*
 * The file that @name stands for: a path, one of @objects, or a library that dlopen() would find.
 * Returns a string to free, or NULL.
 */
char *mapped_files_find(const struct mapped_files *objects, const char *name);

void mapped_files_free(struct mapped_files *objects);

#endif
