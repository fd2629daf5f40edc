/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The parts behind kernel_text.c. Only the collector's thread uses them. */
#ifndef PTMOD_CAPTURE_COLLECT_KERNEL_H
#define PTMOD_CAPTURE_COLLECT_KERNEL_H

#include "capture/collect/kcore.h"
#include "recording/ptm/sideband_writer.h"
#include "util/map.h"

#define KERNEL_PAGE 4096ull
/* The kernel's text, and the area of modules and of all the code that it generates. */
#define KERNEL_CODE_START 0xffffffff80000000ull
#define KERNEL_CODE_SIZE 0x7f000000ull

struct bytes {
	VEC(char) all;
};

/* kernel_output.c: what the recording says of the kernel's memory */

/* From @tsc on, the function @name lies there. Without @bytes, its code is unknown. */
void kernel_put_function(struct output *output, const char *name, uint64_t address, uint64_t size,
			 const void *bytes, uint64_t tsc);

/* Whatever else is said of that range, it is unknown in [@since, @until). */
void kernel_hide(struct output *output, uint64_t address, uint64_t size, uint64_t since,
		 uint64_t until);

/* A stored file in the making: the kernel's text or a module's, and its lines of kallsyms. */
struct kernel_file {
	char name[80];
	uint64_t number; /* 0 until the first map */
	uint64_t tsc;
	struct bytes code, names;
};

/* Maps the @size bytes that the caller has put after the end of @file->code. */
void kernel_file_map(struct output *output, struct kernel_file *file, uint64_t address,
		     uint64_t size, uint16_t flags);

/* Stores it, and leaves it zeroed. */
void kernel_file_finish(struct output *output, struct kernel_file *file);

/* kernel_pages.c: executable memory that nobody announces */

struct kernel_page;

/* Zeroed but for the first two, it is empty. */
struct kernel_pages {
	struct output *output;
	const struct live_kcore *kcore;
	bool bpf_is_announced;
	VEC(struct ptmod_range) executable; /* the caller's latest list, by address */
	VEC(struct kernel_page *) all;
	struct map index;
	bool out_of_memory;
};

/* The pages that lie wholly in this range are a module's or the like: pokes tell their changes. */
void kernel_pages_announce(struct kernel_pages *pages, uint64_t address, uint64_t size,
			   uint64_t tsc);

/* These bytes have been stored by other means. With @is_bpf their pages may be new. */
void kernel_pages_write(struct kernel_pages *pages, uint64_t address, const void *bytes,
			uint64_t size, uint64_t tsc, bool is_bpf);

/* Nothing is known any more of the pages that begin in this range. */
void kernel_pages_forget(struct kernel_pages *pages, uint64_t address, uint64_t size, uint64_t tsc);

/* A check is these two, with all announcements up to @read_tsc taken in between. */
void kernel_pages_read(struct kernel_pages *pages);
void kernel_pages_compare(struct kernel_pages *pages, uint64_t listed_tsc, uint64_t read_tsc);

/* The executable range that holds @address, or NULL. */
const struct ptmod_range *kernel_pages_range(const struct kernel_pages *pages, uint64_t address);

/* What to call a page of such code. */
const char *kernel_page_name(const uint8_t *bytes);

void kernel_pages_free(struct kernel_pages *pages);

/* kernel_snapshot.c: stores all code that is there now, as of @tsc. */
int kernel_snapshot(struct kernel_pages *pages, uint64_t tsc, struct ptmod_error *err);

#endif
