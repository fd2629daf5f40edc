// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * An arena goes 1 GiB below its module. Linux fills the space below a library from the top down, so
 * the program's own mappings get their usual addresses until it has mapped that much.
 */
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "capture/relocate/layout.h"
#include "image/builder.h"

#define DISTANCE (1ull << 30)
#define REACH (7ull << 28) /* leaves room for the module's data */

static bool parse(char *line, struct layout_entry *entry, const char **path)
{
	struct module *module = &entry->module;
	unsigned int major, minor;
	char rights[5];
	int length = 0;

	line[strcspn(line, "\n")] = '\0';
	/* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers */
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &module->start, &module->end, rights, &module->offset, &major, &minor,
		   &module->inode, &length) != 7)
		return false;
	module->device = makedev(major, minor);
	*path = line + length;
	entry->copyable = !strcmp(rights, "r-xp") && !is_anonymous(*path);
	return true;
}

static FILE *open_maps(int32_t tid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/maps", tid);
	return fopen(path, "re");
}

int layout_read(struct layout *layout, int32_t tid)
{
	FILE *file = open_maps(tid);
	char *line = NULL;
	size_t size = 0;
	int status = 0;

	if (!file)
		return -errno;
	while (!status && getline(&line, &size, file) > 0) {
		struct layout_entry entry;
		const char *path;

		if (parse(line, &entry, &path))
			status = vec_push(&layout->entries, entry);
	}
	free(line);
	fclose(file);
	return status;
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

		for (uint64_t at = entry->module.start; entry->copyable && at < entry->module.end;
		     at += sizeof(page)) {
			ssize_t got = pread(memory_fd, page, sizeof(page), (off_t)at);
			const uint8_t *found = got > 0 ? memmem(page, got, "\x0f\x05", 2) : NULL;

			if (found)
				return at + (found - page);
		}
	}
	return 0;
}

static bool has_section(int fd, const char *wanted)
{
	Elf *elf = elf_version(EV_CURRENT) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
	Elf_Scn *section = NULL;
	bool found = false;
	size_t names;

	if (elf && !elf_getshdrstrndx(elf, &names)) {
		while (!found && (section = elf_nextscn(elf, section))) {
			GElf_Shdr header;
			const char *name = gelf_getshdr(section, &header) ?
						   elf_strptr(elf, names, header.sh_name) :
						   NULL;

			found = name && !strcmp(name, wanted);
		}
	}
	elf_end(elf);
	return found;
}

/* By convention, which librseq and TCMalloc keep, the critical sections are listed there. */
bool module_has_rseq(const struct module *module, int32_t tid)
{
	FILE *file = module->inode ? open_maps(tid) : NULL;
	char *line = NULL, rooted[PATH_MAX + 32];
	bool found = false;
	size_t size = 0;
	int fd = -1;

	if (!file)
		return false;
	while (getline(&line, &size, file) > 0) {
		struct layout_entry entry;
		const char *path;

		if (!parse(line, &entry, &path) || entry.module.start != module->start)
			continue;
		snprintf(rooted, sizeof(rooted), "/proc/%d/root%s", tid, path);
		fd = open(rooted, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		break;
	}
	free(line);
	fclose(file);
	if (fd >= 0) {
		found = has_section(fd, "__rseq_cs");
		close(fd);
	}
	return found;
}
