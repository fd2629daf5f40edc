/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A kernel's physical memory and page tables: from a vmcore, or from /proc/kcore. */
#ifndef PTMOD_VMCORE_DUMP_H
#define PTMOD_VMCORE_DUMP_H

#include "capture/guest/memory.h"
#include "recording/reader.h"
#include "vmcore/page_server.h"

#define DUMP_MAX_RELEASE 65

struct dump {
	const char *name; /* for messages */
	struct guest_memory memory;
	struct guest_root root;
	char release[DUMP_MAX_RELEASE]; /* of the kernel */
	bool is_live;
	struct page_server server; /* unless it is live */
	struct cached_page *cache;
	size_t nr_missing; /* of the pages that were asked for */
	int copy; /* of a flattened file, put in order; or -1 */
	uint8_t ending[GUEST_PAGE_SIZE]; /* of the file */
	size_t ending_size; /* without the zeros at its end */
};

/* Call dump_close() even if this fails. @dump must not move, and @file must outlive it. */
int dump_open(struct dump *dump, const struct trace_file *file, struct ptmod_error *err);
void dump_close(struct dump *dump);

/* flattened.c: returns a descriptor of what makedumpfile -F stands for, or a negative errno. */
int dump_unflatten(const struct trace_file *file, struct ptmod_error *err);

#endif
