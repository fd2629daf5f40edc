/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Stores what names a Linux guest's code: kallsyms, modules' symbols and programs' files. */
#ifndef PTMOD_CAPTURE_GUEST_FILES_H
#define PTMOD_CAPTURE_GUEST_FILES_H

#include "capture/guest/linux.h"
#include "capture/guest/pages.h"

struct cached_file;

/* Those of one boot. Zeroed but for the first three, it is empty. */
struct guest_files {
	const struct guest_linux *kernel;
	struct guest_store *store;
	int32_t pid;
	uint32_t kallsyms; /* its number */
	VEC(struct cached_file *) cached;
	struct map by_inode;
	size_t nr_copied; /* of @cached */
	struct map modules, module_pages; /* their numbers, by identity and by address */
};

enum guest_backing {
	GUEST_BACKING_CHANGEABLE, /* anonymous, or a file that is no program or can be written */
	GUEST_BACKING_KERNEL, /* as the vdso is */
	GUEST_BACKING_PROGRAM,
};

/* @switch_address is 0 unless the guest's tasks are known. */
void guest_files_add_kernel(struct guest_files *files, uint64_t switch_address);

/* Looks at the modules that are loaded now. */
void guest_files_list_modules(struct guest_files *files);

/* Says which symbols name a page of the kernel, and which file a page of a process is from. */
struct guest_origin guest_files_of_kernel(const struct guest_files *files, uint64_t address);
enum guest_backing guest_files_of_user(struct guest_files *files, uint64_t physical,
				       struct guest_origin *origin);

/* Stores what the page cache has of the new files, or with @again what it has gained of all. */
void guest_files_copy(struct guest_files *files, bool again);

void guest_files_free(struct guest_files *files);

#endif
