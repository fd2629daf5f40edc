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

static bool is_whole(struct dump *dump, uint64_t address)
{
	uint8_t page[GUEST_PAGE_SIZE];
	size_t size = sizeof(page);

	return map_find(&dump->whole, address, 0) ||
	       (!kdump_read(dump->context, KDUMP_MACHPHYSADDR, address, page, &size) &&
		!is_cut(dump, page) && map_insert(&dump->whole, address, 0));
}

static bool read_dumped(void *arg, uint64_t address, void *to, size_t size)
{
	struct dump *dump = arg;

	for (size_t done = 0, part; done < size; done += part) {
		uint64_t skip = (address + done) % GUEST_PAGE_SIZE, first = address + done - skip;

		part = min_u64(size - done, GUEST_PAGE_SIZE - skip);
		if (!is_whole(dump, first) || kdump_read(dump->context, KDUMP_MACHPHYSADDR,
							 first + skip, (uint8_t *)to + done, &part))
			return false;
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
	char *info = NULL;

	if (!ret && !memcmp(magic, DUMP_FLATTENED, sizeof(magic))) {
		fd = dump_unflatten(file, err);
		dump->copy = fd;
	}
	if (ret || fd < 0)
		return ret ?: fd;
	dump->context = kdump_new();
	if (!dump->context)
		return error_nomem(err);
	/* A mapped file that is cut off would raise SIGBUS. */
	if (kdump_set_number_attr(dump->context, KDUMP_ATTR_FILE_MMAP_POLICY, KDUMP_MMAP_NEVER) ||
	    kdump_open_fd(dump->context, fd))
		return error_set(err, -EBADMSG,
				 "%s is damaged, or no kernel's dump: %s; save it again",
				 dump->name, kdump_get_err(dump->context));
	dump->memory.read = read_dumped;
	dump->memory.arg = dump;
	keep_ending(dump, fd);
	/* This fails where libkdumpfile cannot translate addresses, which it need not. */
	kdump_set_string_attr(dump->context, KDUMP_ATTR_OSTYPE, "linux");
	kdump_vmcoreinfo_raw(dump->context, &info);
	ret = take_vmcoreinfo(dump, info ?: "", err);
	free(info);
	return ret;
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
	if (dump->context)
		kdump_free(dump->context);
	if (dump->copy >= 0)
		close(dump->copy);
	map_free(&dump->whole);
	guest_memory_free(&dump->memory);
}
