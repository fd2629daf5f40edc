/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* An ELF file in memory with another's DWARF unpacked, for what libdw cannot read as it is. */
#ifndef PTMOD_IMAGE_DWARF_COPY_H
#define PTMOD_IMAGE_DWARF_COPY_H

#include "image/elf_file.h"

#define MAX_UNPACKED_SECTION (1ull << 30)

/* Whether @file has DWARF packed with zstd, which elfutils reads only from 0.189 on, if at all. */
bool dwarf_has_zstd(struct elf_file *file);

/*
 * Opens @copy: false if the DWARF is damaged or too large. @addresses is NULL, or has an address
 * for each section of @file, which is then relocated.
 */
bool dwarf_copy_open(struct elf_file *copy, struct elf_file *file, const uint64_t *addresses);

#endif
