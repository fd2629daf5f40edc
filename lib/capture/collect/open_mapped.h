/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Opens the very file that a process has mapped, and no other of its name. */
#ifndef PTMOD_CAPTURE_COLLECT_OPEN_MAPPED_H
#define PTMOD_CAPTURE_COLLECT_OPEN_MAPPED_H

#include <sys/stat.h>

#include "image/elf_file.h"

#define MAX_ROOTS 16

/* The root directories of containers, for their processes that are gone. Zeroed, it is empty. */
struct roots {
	struct {
		int fd;
		dev_t device;
		ino_t inode;
	} at[MAX_ROOTS];
	size_t count;
};

void roots_remember(struct roots *roots, int32_t pid);
void roots_free(struct roots *roots);

/* A descriptor, or -errno: -ESTALE if only other files were found. */
int open_mapped(const struct roots *roots, const struct sideband *map);

/* How much of a map's name is its path. */
int mapped_path_length(const char *name);

/* 0 if the file system does not tell. */
uint32_t file_generation(int fd);

/* Whether others than this kernel can write it, or it is another file's that can be. */
bool file_changes_unseen(int fd);

/* Reads as needed, since a mapping of a file that is cut short raises SIGBUS. @fd stays open. */
bool file_parse_elf(struct elf_file *elf, int fd);

struct build_id file_build_id(int fd);

#endif
