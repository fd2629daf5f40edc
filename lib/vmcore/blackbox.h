/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The black box in a kernel's memory, on its way into a recording. */
#ifndef PTMOD_VMCORE_BLACKBOX_H
#define PTMOD_VMCORE_BLACKBOX_H

#include "capture/guest/linux.h"
#include "recording/writer.h"
#include "uapi/blackbox.h"

#define BLACKBOX_MAX_CPUS 8192

struct blackbox {
	const char *name; /* of the dump */
	struct guest_linux kernel;
	struct ptmod_blackbox header; /* its sizes and its state are checked */
	struct ptmod_blackbox_cpu *cpus;
	struct writer *writer;
};

/* A page past the end of a dump reads as zeros, which no page of code or of a ring is. */
static inline bool page_is_all(const uint8_t *page, uint8_t value)
{
	return page[0] == value && !memcmp(page, page + 1, GUEST_PAGE_SIZE - 1);
}

/*
 * Writes the black box of the kernel that @root maps to @fd, as a recording. The memory may hold
 * anything. @name is for messages.
 */
int blackbox_convert(const struct guest_memory *memory, const struct guest_root *root,
		     const char *name, const char *release, int fd, struct ptmod_error *err);

/* rings.c: the trace, and who ran. */
int blackbox_add_rings(const struct blackbox *box, struct ptmod_error *err);
void blackbox_add_name(const struct blackbox *box, uint32_t pid, uint32_t tid, uint64_t tsc,
		       const uint8_t name[LINUX_NAME_SIZE]);

/* code.c: the kernel's code and its names, each for the time in which it is known. */
int blackbox_add_code(const struct blackbox *box, struct ptmod_error *err);

#endif
