/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The vmlinux or .ko file that has the DWARF for kernel code, whose names come from kallsyms. */
#ifndef PTMOD_IMAGE_KERNEL_DEBUG_H
#define PTMOD_IMAGE_KERNEL_DEBUG_H

#include "image/object.h"

/* A zeroed one is closed. */
struct kernel_debug {
	struct elf_file file;
	uint64_t bias; /* of the kernel, from KASLR */
	uint64_t *sections; /* of a module, the address of each, or 0; NULL for the kernel */
};

/* Whether @object is kernel code, and each of its functions lies where @file has it. */
bool kernel_debug_fits(struct object *object, struct elf_file *file);

/* Opens the file that the user gave, or else that of a debug package: false if none fits. */
bool kernel_debug_open(struct kernel_debug *debug, struct object *object);
void kernel_debug_close(struct kernel_debug *debug);

#endif
