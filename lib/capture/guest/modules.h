/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The modules that a Linux kernel has loaded, from its memory. */
#ifndef PTMOD_CAPTURE_GUEST_MODULES_H
#define PTMOD_CAPTURE_GUEST_MODULES_H

#include <elf.h>

#include "capture/guest/linux.h"

#define LINUX_MODULE_NAME_SIZE 56

struct linux_module {
	char name[LINUX_MODULE_NAME_SIZE + 2]; /* in brackets */
	const Elf64_Sym *symbols;
	size_t nr_symbols;
	uint64_t strings;
};

/* Returns a number for @module, which lasts only for the call. */
typedef uint32_t linux_module_fn(void *arg, const struct linux_module *module);

/*
 * Calls @take for each module, and puts its number in @pages for the number of each page that one
 * of its functions touches. Without BTF, there are none.
 */
void linux_list_modules(const struct guest_linux *kernel, linux_module_fn *take, void *arg,
			struct map *pages);

/* Appends the functions to @text, as /proc/kallsyms lists them. */
void linux_module_symbols(const struct guest_linux *kernel, const struct linux_module *module,
			  guest_text *text);

#endif
