/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* MiniDebugInfo: an ELF file with the symbols that .dynsym lacks, packed into .gnu_debugdata. */
#ifndef PTMOD_IMAGE_MINI_DEBUG_H
#define PTMOD_IMAGE_MINI_DEBUG_H

#include "image/elf_file.h"

/* Opens that of @file as @mini: false if there is none, or it is damaged or too large. */
bool mini_debug_open(struct elf_file *mini, struct elf_file *file);

#endif
