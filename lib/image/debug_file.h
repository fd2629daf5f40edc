/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Finding separate debug files. A candidate is taken only if its build ID or its CRC is right. */
#ifndef PTMOD_IMAGE_DEBUG_FILE_H
#define PTMOD_IMAGE_DEBUG_FILE_H

#include <limits.h>

#include "image/elf_file.h"

/* Where to look: under @root, which may be NULL, and then on this machine. */
struct debug_search {
	const char *root;
	const char *path; /* of the file that names the debug file */
	char found[PATH_MAX];
};

/* These leave the name in @search->found and return true, if there is such a file. */
bool debug_file_find(struct debug_search *search, struct elf_file *file);
bool debug_file_find_shared(struct debug_search *search, struct elf_file *file);

/* Whether @file has DWARF in a shared file, and that file's build ID or DWARF 5 checksum. */
bool debug_file_shared_id(struct elf_file *file, struct build_id *id);

bool elf_file_has_dwarf(struct elf_file *file);

/* The checksum that .gnu_debuglink has, of a blob that is all there. */
uint32_t debug_file_crc(const struct blob *blob);

/* Whether lines, functions and inlined frames can do without that section. */
bool is_unused_debug_section(const char *name);

/* perf's directory for the build ID @id: false if there is no telling where it is. */
bool build_id_cache_path(char path[PATH_MAX], const struct build_id *id);

#endif
