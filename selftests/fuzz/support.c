// SPDX-License-Identifier: GPL-2.0
/* Files and memory for the targets. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <sanitizer/asan_interface.h>

#include "fuzz/fuzz.h"

#define PAGE_BYTES 4096

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: ERROR: this does not hold: %s\n", file, line, condition);
	abort();
}

void fuzz_take(const uint8_t **data, size_t *left, void *to, size_t size)
{
	size_t taken = min_u64(size, *left);

	memset(to, 0, size);
	memcpy(to, *data, taken);
	*data += taken;
	*left -= taken;
}

void *fuzz_copy(const void *bytes, size_t size)
{
	void *copy = malloc(max_u64(size, 1));

	REQUIRE(copy);
	return memcpy(copy, bytes, size);
}

void fuzz_touch(const void *bytes, size_t size)
{
	REQUIRE(!bytes || !__asan_region_is_poisoned((void *)bytes, size));
}

void fuzz_touch_text(const char *text)
{
	if (text)
		fuzz_touch(text, strlen(text) + 1);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	return remove(path);
}

static void remove_folder(void)
{
	nftw(fuzz_folder(), remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_folder(void)
{
	static char folder[PATH_MAX / 2];

	if (!*folder) {
		snprintf(folder, sizeof(folder), "%s/ptmod-fuzz.XXXXXX",
			 getenv("TMPDIR") ?: "/tmp");
		REQUIRE(mkdtemp(folder));
		atexit(remove_folder);
	}
	return folder;
}

const char *fuzz_file(const char *name, const void *bytes, size_t size)
{
	static char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", fuzz_folder(), name);
	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	REQUIRE(fd >= 0 && write(fd, bytes, size) == (ssize_t)size);
	close(fd);
	return path;
}

/* The library maps files. With these two, ASan sees a read past the end of one in its last page. */
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;

void *__wrap_mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
	char *bytes = __real_mmap(hint, size, protection, flags, fd, offset);

	if (bytes != MAP_FAILED)
		__asan_poison_memory_region(bytes + size, -size % PAGE_BYTES);
	return bytes;
}

int __wrap_munmap(void *bytes, size_t size)
{
	__asan_unpoison_memory_region((char *)bytes + size, -size % PAGE_BYTES);
	return __real_munmap(bytes, size);
}
