// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Only physical memory is taken from libkdumpfile; addresses are translated as a guest's are, with
 * its bounds. /proc/kcore is read directly, since libkdumpfile would cache pages that change.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/collect/kcore.h"
#include "capture/guest/linux.h"
#include "recording/open.h"
#include "vmcore/dump.h"

#define MAX_NOTES (64 << 10)
#define NR_CACHED 251
/* Damaged tables can name any number of pages. A sound dump lacks only some free ones. */
#define MAX_MISSING 16384

struct cached_page {
	uint64_t number_plus_one;
	bool good;
	uint8_t bytes[GUEST_PAGE_SIZE];
};

/* What follows "@key=" in a line of VMCOREINFO, or NULL. */
static const char *find_value(const char *info, const char *key)
{
	for (const char *line = info; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (!strncmp(line, key, strlen(key)) && line[strlen(key)] == '=')
			return line + strlen(key) + 1;
	}
	return NULL;
}

static int take_vmcoreinfo(struct dump *dump, const char *info, struct ptmod_error *err)
{
	const char *table = find_value(info, "SYMBOL(init_top_pgt)");
	const char *base = find_value(info, "NUMBER(phys_base)");
	const char *five_levels = find_value(info, "NUMBER(pgtable_l5_enabled)");
	const char *release = find_value(info, "OSRELEASE") ?: "";

	if (!table || !base)
		return error_set(
			err, -ENOEXEC,
			"%s has no VMCOREINFO of an x86-64 kernel: it is another kind of core "
			"file, or is cut off; name a vmcore that kdump has saved",
			dump->name);
	dump->root.cr3 = strtoull(table, NULL, 16) - LINUX_KERNEL_BASE + strtoull(base, NULL, 10);
	dump->root.paging = five_levels && *five_levels == '1' ? SIDEBAND_PAGING_5_LEVEL :
								 SIDEBAND_PAGING_4_LEVEL;
	snprintf(dump->release, sizeof(dump->release), "%.*s", (int)strcspn(release, "\n"),
		 release);
	return 0;
}

static size_t without_last_zeros(const uint8_t *bytes, size_t size)
{
	while (size && !bytes[size - 1])
		size--;
	return size;
}

/* libkdumpfile reads zeros past the end of a file. The page that it ends in begins as that ends. */
static bool is_cut(const struct dump *dump, const uint8_t *page)
{
	size_t size = without_last_zeros(page, GUEST_PAGE_SIZE);

	return size && size < dump->ending_size &&
	       !memcmp(page, dump->ending + dump->ending_size - size, size);
}

/* Page tables and strings are read a few bytes at a time. NULL if the dump lacks the page. */
static const uint8_t *get_page(struct dump *dump, uint64_t number)
{
	struct cached_page *page = &dump->cache[number % NR_CACHED];

	if (page->number_plus_one != number + 1) {
		page->number_plus_one = number + 1;
		page->good =
			dump->nr_missing < MAX_MISSING &&
			page_server_read(&dump->server, number * GUEST_PAGE_SIZE, page->bytes) &&
			!is_cut(dump, page->bytes);
		dump->nr_missing += !page->good;
	}
	return page->good ? page->bytes : NULL;
}

static bool read_dumped(void *dump, uint64_t address, void *to, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		const uint8_t *page = get_page(dump, (address + done) / GUEST_PAGE_SIZE);
		uint64_t skip = (address + done) % GUEST_PAGE_SIZE;

		if (!page)
			return false;
		part = min_u64(size - done, GUEST_PAGE_SIZE - skip);
		memcpy((uint8_t *)to + done, page + skip, part);
	}
	return true;
}

static void keep_ending(struct dump *dump, int fd)
{
	off_t size = lseek(fd, 0, SEEK_END) - (off_t)sizeof(dump->ending);

	if (size >= 0 && pread(fd, dump->ending, sizeof(dump->ending), size) > 0)
		dump->ending_size = without_last_zeros(dump->ending, sizeof(dump->ending));
}

static int open_dumped(struct dump *dump, const struct trace_file *file, struct ptmod_error *err)
{
	char magic[sizeof(DUMP_FLATTENED)];
	int fd = file->fd, ret = trace_file_read(file, 0, magic, sizeof(magic), err);
	char text[SERVED_SIZE];

	if (!ret && !memcmp(magic, DUMP_FLATTENED, sizeof(magic))) {
		fd = dump_unflatten(file, err);
		dump->copy = fd;
	}
	if (ret || fd < 0)
		return ret ?: fd;
	dump->cache = calloc(NR_CACHED, sizeof(*dump->cache));
	if (!dump->cache)
		return error_nomem(err);
	ret = page_server_start(&dump->server, fd, text);
	if (ret == -EBADMSG)
		return error_set(err, ret, "%s is damaged, or no kernel's dump: %s; save it again",
				 dump->name, text);
	if (ret)
		return error_set(err, ret,
				 "cannot start a process to read %s: %s; raise 'ulimit -u'",
				 dump->name, strerror(-ret));
	dump->memory.read = read_dumped;
	dump->memory.arg = dump;
	keep_ending(dump, fd);
	return take_vmcoreinfo(dump, text, err);
}

static int take_live_notes(struct dump *dump, const Elf64_Phdr *segment, struct ptmod_error *err)
{
	size_t size = min_u64(segment->p_filesz, MAX_NOTES);
	char *notes = calloc(1, size + 1);
	const char *info = NULL;
	int ret;

	if (!notes)
		return error_nomem(err);
	/* The other notes tell of the reader's own task. */
	if (pread(dump->memory.fd, notes, size, (off_t)segment->p_offset) == (ssize_t)size)
		info = memmem(notes, size, "VMCOREINFO\0\0", strlen("VMCOREINFO") + 2);
	ret = take_vmcoreinfo(dump, info ? info + strlen("VMCOREINFO") + 2 : "", err);
	free(notes);
	return ret;
}

static int open_live(struct dump *dump, struct ptmod_error *err)
{
	struct live_kcore kcore;
	int ret = live_kcore_open(&kcore);

	if (ret)
		error_set(err, ret, "cannot read %s: %s; run as root", dump->name, strerror(-ret));
	dump->is_live = true;
	dump->memory.fd = kcore.fd;
	vec_for_each(segment, &kcore.segments) {
		struct guest_slot slot = { segment->p_paddr, segment->p_filesz, segment->p_offset };

		if (!ret && segment->p_type == PT_NOTE)
			ret = take_live_notes(dump, segment, err);
		/* Only the direct map: the image's has holes, whose pages are in use elsewhere. */
		if (!ret && segment->p_type == PT_LOAD && segment->p_paddr != UINT64_MAX &&
		    segment->p_vaddr < LINUX_KERNEL_BASE && vec_push(&dump->memory.slots, slot))
			ret = error_nomem(err);
	}
	vec_free(&kcore.segments);
	return ret;
}

static bool is_kcore(const struct trace_file *file)
{
	struct stat ours, kcore;

	return !fstat(file->fd, &ours) && !stat("/proc/kcore", &kcore) &&
	       ours.st_dev == kcore.st_dev && ours.st_ino == kcore.st_ino;
}

int dump_open(struct dump *dump, const struct trace_file *file, struct ptmod_error *err)
{
	*dump = (struct dump){ .name = file->name, .memory.fd = -1, .copy = -1 };
	return is_kcore(file) ? open_live(dump, err) : open_dumped(dump, file, err);
}

void dump_close(struct dump *dump)
{
	page_server_stop(&dump->server);
	if (dump->copy >= 0)
		close(dump->copy);
	free(dump->cache);
	guest_memory_free(&dump->memory);
}
