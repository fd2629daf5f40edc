// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* /proc/kcore is an ELF core whose segments are read once. It cannot be mapped. */
#include <fcntl.h>
#include <unistd.h>

#include "capture/collect/kcore.h"

int live_kcore_open(struct live_kcore *kcore)
{
	Elf64_Ehdr header;
	ssize_t size;

	*kcore = (struct live_kcore){ .fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC) };
	if (kcore->fd < 0)
		return -errno;
	if (pread(kcore->fd, &header, sizeof(header), 0) != sizeof(header))
		return -EIO;
	if (vec_reserve(&kcore->segments, header.e_phnum))
		return -ENOMEM;
	size = (ssize_t)(header.e_phnum * sizeof(Elf64_Phdr));
	if (pread(kcore->fd, kcore->segments.at, size, (off_t)header.e_phoff) != size)
		return -EIO;
	kcore->segments.len = header.e_phnum;
	return 0;
}

void live_kcore_close(struct live_kcore *kcore)
{
	if (kcore->fd >= 0)
		close(kcore->fd);
	vec_free(&kcore->segments);
}

bool live_kcore_read(const struct live_kcore *kcore, uint64_t address, void *to, size_t size)
{
	vec_for_each(segment, &kcore->segments) {
		uint64_t skip = address - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && skip < segment->p_filesz &&
		    size <= segment->p_filesz - skip)
			return pread(kcore->fd, to, size, (off_t)(segment->p_offset + skip)) ==
			       (ssize_t)size;
	}
	return false;
}
