/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What a process has mapped: which code may be copied, and where the copies fit. */
#ifndef PTMOD_CAPTURE_RELOCATE_LAYOUT_H
#define PTMOD_CAPTURE_RELOCATE_LAYOUT_H

#include "capture/relocate/arena.h"

struct layout_entry {
	struct module module;
	char *code_path; /* NULL unless it is code that changes only by system calls */
};

struct layout {
	VEC(struct layout_entry) entries; /* by address */
};

/* Reads the maps of thread @tid: 0 or a negative errno. Free it in either case. */
int layout_read(struct layout *layout, int32_t tid);
void layout_free(struct layout *layout);

/* The mapping that holds @ip, or NULL. */
const struct layout_entry *layout_find(const struct layout *layout, uint64_t ip);

/* Where @size bytes are free within the reach of @module's operands, or 0. */
uint64_t layout_place(const struct layout *layout, const struct module *module, uint64_t size);

/* The address of two executable bytes that read as SYSCALL, or 0. */
uint64_t layout_find_syscall(const struct layout *layout, int memory_fd);

/* Whether the kernel is to restart some of its code by address, which it would not do in a copy. */
bool layout_has_rseq(const struct layout_entry *entry, int32_t tid);

#endif
