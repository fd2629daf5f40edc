// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Copies of the vdso, which has no file. The 32-bit one is mapped in no 64-bit process, so a
 * short-lived child fetches it.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "image/vdso.h"
#include "util/base.h"

#define MAX_VDSO (64 << 10)

int vdso_of_process(struct blob *blob, const struct sideband *map)
{
	const char *magic = map->map.address <= UINT32_MAX ? "\177ELF\1" : "\177ELF\2";
	uint8_t bytes[MAX_VDSO];
	struct iovec to = { bytes, min_u64(map->map.size, sizeof(bytes)) };
	struct iovec from = { (void *)(uintptr_t)map->map.address, to.iov_len };

	if (to.iov_len < strlen(magic) ||
	    process_vm_readv(map->pid, &to, 1, &from, 1, 0) != (ssize_t)to.iov_len ||
	    memcmp(bytes, magic, strlen(magic)))
		return -ENOENT;
	return blob_copy(blob, bytes, to.iov_len);
}

#ifdef __x86_64__

#include <asm/prctl.h>

#define VDSO_32_HINT 0x20000000

struct own_vdso {
	struct ptmod_range code;
	struct ptmod_range data[4]; /* [vvar] and the like */
	size_t nr_data;
};

struct copy {
	size_t size;
	uint8_t bytes[MAX_VDSO];
};

static int find_own(struct own_vdso *own)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL, *rest;
	size_t room = 0;

	if (!maps)
		return -errno;
	while (getline(&line, &room, maps) > 0) {
		struct ptmod_range range = { .first = strtoull(line, &rest, 16) };

		range.last = strtoull(rest + 1, NULL, 16) - 1;
		if (strchr(line, '/'))
			continue;
		if (strstr(line, " [vdso]"))
			own->code = range;
		else if (strstr(line, " [vvar") && own->nr_data < ARRAY_SIZE(own->data))
			own->data[own->nr_data++] = range;
	}
	free(line);
	fclose(maps);
	return own->code.first ? 0 : -ENOENT;
}

static size_t size_of(const struct ptmod_range *range)
{
	return range->last - range->first + 1;
}

/*
 * A process that has no vdso may ask for the 32-bit one. The kernel puts its data pages at the
 * hint and the code after them, and returns the size of the code.
 */
static void copy_in_child(const struct own_vdso *own, struct copy *copy)
{
	const uint8_t *code = (const uint8_t *)VDSO_32_HINT;
	long size;

	munmap((void *)(uintptr_t)own->code.first, size_of(&own->code));
	for (size_t i = 0; i < own->nr_data; i++) {
		munmap((void *)(uintptr_t)own->data[i].first, size_of(&own->data[i]));
		code += size_of(&own->data[i]);
	}
	size = syscall(SYS_arch_prctl, ARCH_MAP_VDSO_32, VDSO_32_HINT);
	if (size > 0 && size <= MAX_VDSO && !msync((void *)code, size, MS_ASYNC)) {
		memcpy(copy->bytes, code, size);
		copy->size = size;
	}
	syscall(SYS_exit_group, 0);
}

/* The child sends no SIGCHLD, so the program that uses the library never learns of it. */
static int copy_32_bit(struct blob *blob, const struct own_vdso *own)
{
	struct copy *copy = mmap(NULL, sizeof(*copy), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	long child;
	int ret;

	if (copy == MAP_FAILED)
		return -errno;
	child = syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
	if (!child)
		copy_in_child(own, copy);
	while (child > 0 && waitpid((pid_t)child, NULL, __WCLONE) < 0 && errno == EINTR)
		;
	ret = -ENOENT;
	if (copy->size && !memcmp(copy->bytes, "\177ELF\1", 5))
		ret = blob_copy(blob, copy->bytes, copy->size);
	munmap(copy, sizeof(*copy));
	return ret;
}

int vdso_copy(struct blob *blob, bool is_32_bit)
{
	struct own_vdso own = { 0 };
	int ret = find_own(&own);

	if (ret)
		return ret;
	if (is_32_bit)
		return copy_32_bit(blob, &own);
	return blob_copy(blob, (const void *)(uintptr_t)own.code.first, size_of(&own.code));
}

#else

int vdso_copy(struct blob *blob, bool is_32_bit)
{
	(void)blob;
	(void)is_32_bit;
	return -ENOENT;
}

#endif
