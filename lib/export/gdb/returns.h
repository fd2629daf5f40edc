/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * After "finish", gdb reads the returned value from registers without asking whether it has them, and
 * prints 0. It does not if DWARF says that the function follows no calling convention.
 */
#ifndef PTMOD_EXPORT_GDB_RETURNS_H
#define PTMOD_EXPORT_GDB_RETURNS_H

#include "image/elf_file.h"

/* Says so of every function in @copy, which has @file's bytes and is replaced. */
void returns_make_unknown(struct blob *copy, struct elf_file *file);

#endif
