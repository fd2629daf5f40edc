// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * An arena goes 1 GiB below its module. Linux fills the space below a library from the top down, so
 * the program's own mappings get their usual addresses until it has mapped that much.
 */
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "capture/collect/open_mapped.h"
#include "capture/proc.h"
#include "capture/relocate/layout.h"
#include "image/elf_file.h"

#define DISTANCE (1ull << 30)
#define REACH (7ull << 28) /* leaves room for the module's data */

/* A JIT may write to a file there, or to a deleted one such as a memfd, while it is mapped. */
static bool is_scratch_file(const char *path)
{
	return starts_with(path, "/dev/shm/") || path[mapped_path_length(path)];
}

static int add_entry(void *arg, const struct proc_mapping *mapping)
{
	struct layout *layout = arg;
	struct layout_entry entry = { .module = { .start = mapping->start,
						  .end = mapping->end,
						  .offset = mapping->offset,
						  .device = mapping->device,
						  .inode = mapping->inode } };

	if (vec_reserve(&layout->entries, 1))
		return -ENOMEM;
	if (!strcmp(mapping->rights, "r-xp") && !is_anonymous(mapping->path) &&
	    !is_scratch_file(mapping->path)) {
		entry.code_path = strdup(mapping->path);
		if (!entry.code_path)
			return -ENOMEM;
	}
	layout->entries.at[layout->entries.len++] = entry;
	return 0;
}

int layout_read(struct layout *layout, int32_t tid)
{
	int status = proc_each_mapping(tid, add_entry, layout);

	return status ?: layout->entries.len ? 0 : -ESRCH;
}

void layout_free(struct layout *layout)
{
	vec_for_each(entry, &layout->entries)
		free(entry->code_path);
	vec_free(&layout->entries);
}

const struct layout_entry *layout_find(const struct layout *layout, uint64_t ip)
{
	vec_for_each(entry, &layout->entries) {
		if (ip >= entry->module.start && ip < entry->module.end)
			return entry;
	}
	return NULL;
}

/* The highest place in [@low, @high), with a free page on each side so that nothing merges with it. */
static uint64_t find_hole(const struct layout *layout, uint64_t low, uint64_t high, uint64_t size)
{
	size += 2 * ARENA_PAGE;
	for (size_t i = layout->entries.len; i--;) {
		const struct module *taken = &layout->entries.at[i].module;

		if (taken->start >= high)
			continue;
		if (taken->end + size <= high)
			break;
		high = taken->start;
	}
	return high >= low + size ? high - size + ARENA_PAGE : 0;
}

uint64_t layout_place(const struct layout *layout, const struct module *module, uint64_t size)
{
	/* A program at a fixed address has only its heap above it. */
	if (module->end <= RUNTIME_CODE)
		return find_hole(layout, module->end, RUNTIME_CODE, size);
	return find_hole(layout, module->end - REACH, module->start - DISTANCE, size) ?:
		       find_hole(layout, module->end - REACH, module->start, size);
}

uint64_t layout_find_syscall(const struct layout *layout, int memory_fd)
{
	uint8_t page[ARENA_PAGE];

	for (size_t i = layout->entries.len; i--;) {
		const struct layout_entry *entry = &layout->entries.at[i];

		for (uint64_t at = entry->module.start; entry->code_path && at < entry->module.end;
		     at += sizeof(page)) {
			ssize_t got = pread(memory_fd, page, sizeof(page), (off_t)at);
			const uint8_t *found = got > 0 ? memmem(page, got, "\x0f\x05", 2) : NULL;

			if (found)
				return at + (found - page);
		}
	}
	return 0;
}

/* By convention, which librseq and TCMalloc keep, the critical sections are listed there. */
bool layout_has_rseq(const struct layout_entry *entry, int32_t tid)
{
	struct elf_file file = { 0 };
	char path[PATH_MAX + 32];
	GElf_Shdr header;
	bool found;

	snprintf(path, sizeof(path), "/proc/%d/root%s", tid, entry->code_path);
	found = !blob_map(&file.blob, path) && elf_file_parse(&file) &&
		elf_file_section(&file, "__rseq_cs", &header);
	elf_file_close(&file);
	return found;
}
