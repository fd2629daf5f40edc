// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A path may lead to another file by now, or may always have in another mount namespace. So each
 * file that is found is held against the device, inode and generation of the map.
 */
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "capture/collect/open_mapped.h"
#include "capture/proc.h"
#include "util/system.h"

#define DELETED " (deleted)"

struct attempt {
	const struct sideband *map;
	bool own_view; /* the path is resolved as the process would */
	int fd; /* or the most telling error so far */
};

bool file_parse_elf(struct elf_file *elf, int fd)
{
	return !blob_read_fd(&elf->blob, fd) && elf->blob.size <= IMAGE_MAX_FILE &&
	       elf_file_parse(elf);
}

struct build_id file_build_id(int fd)
{
	struct elf_file file = { 0 };
	struct build_id id = { 0 };

	if (file_parse_elf(&file, fd))
		id = elf_file_build_id(&file);
	elf_file_close(&file);
	return id;
}

static uint32_t file_system(int fd)
{
	struct statfs status;

	return fstatfs(fd, &status) ? 0 : status.f_type;
}

/* A remote file system would pass the request on, and answer with the server's number. */
uint32_t file_generation(int fd)
{
	long generation = 0;

	return file_changes_unseen(fd) || ioctl(fd, FS_IOC_GETVERSION, &generation) ? 0 :
										      generation;
}

bool file_changes_unseen(int fd)
{
	switch (file_system(fd)) {
	case EXT4_SUPER_MAGIC:
	case XFS_SUPER_MAGIC:
	case BTRFS_SUPER_MAGIC:
	case F2FS_SUPER_MAGIC:
	case TMPFS_MAGIC:
	case RAMFS_MAGIC:
	case SQUASHFS_MAGIC:
		return false;
	default:
		return true;
	}
}

/*
 * stat() gives a device for each subvolume of btrfs. For overlayfs it also gives other inodes than
 * perf does, so there only the process's own view counts; a file that has been put in its place
 * since gives itself away by its change time.
 */
static bool is_mapped_inode(const struct attempt *attempt, int fd)
{
	const struct sideband *map = attempt->map;
	uint32_t type = file_system(fd), generation;
	struct stat status;

	if (fstat(fd, &status))
		return false;
	if (status.st_ino != map->map.inode)
		return type == OVERLAYFS_SUPER_MAGIC && attempt->own_view &&
		       timespec_ns(&status.st_ctim) <= map->origin.wall_ns;
	if (map->origin.device && map->origin.device != status.st_dev &&
	    type != OVERLAYFS_SUPER_MAGIC && type != BTRFS_SUPER_MAGIC)
		return false;
	generation = map->origin.generation ? file_generation(fd) : 0;
	return !generation || generation == map->origin.generation;
}

static bool is_mapped_file(const struct attempt *attempt, int fd)
{
	const struct sideband *map = attempt->map;
	struct build_id wanted = build_id_from(map->bytes, map->nr_bytes), found;

	if (map->map.inode && !is_mapped_inode(attempt, fd))
		return false;
	found = wanted.size ? file_build_id(fd) : wanted;
	return !wanted.size || build_id_equal(&wanted, &found);
}

static __printf(2, 3) bool try_path(struct attempt *attempt, const char *format, ...)
{
	char path[PATH_MAX + 64];
	va_list args;
	int fd;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	fd = open_regular(path);
	if (fd >= 0 && !is_mapped_file(attempt, fd)) {
		close(fd);
		fd = -ESTALE;
	}
	if (fd != -ENOENT && fd != -EPERM)
		attempt->fd = fd;
	return fd >= 0;
}

void roots_remember(struct roots *roots, int32_t pid)
{
	struct stat status;
	char path[64];
	size_t slot;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/root", pid);
	if (stat(path, &status))
		return;
	for (size_t i = 0; i < min_u64(roots->count, MAX_ROOTS); i++) {
		if (roots->at[i].device == status.st_dev && roots->at[i].inode == status.st_ino)
			return;
	}
	fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return;
	slot = roots->count % MAX_ROOTS;
	if (roots->count++ >= MAX_ROOTS)
		close(roots->at[slot].fd);
	roots->at[slot].fd = fd;
	roots->at[slot].device = status.st_dev;
	roots->at[slot].inode = status.st_ino;
}

void roots_free(struct roots *roots)
{
	for (size_t i = 0; i < min_u64(roots->count, MAX_ROOTS); i++)
		close(roots->at[i].fd);
}

int mapped_path_length(const char *name)
{
	size_t length = strnlen(name, PATH_MAX), suffix = strlen(DELETED);

	return (int)(length > suffix && !strcmp(name + length - suffix, DELETED) ? length - suffix :
										   length);
}

int open_mapped(const struct roots *roots, const struct sideband *map)
{
	struct attempt attempt = { map, true, -ENOENT };
	bool can_check = map->nr_bytes || map->map.inode;
	int length = mapped_path_length(map->name);
	int32_t pid = proc_live_thread(map->pid);

	if (try_path(&attempt, "/proc/%d/root%.*s", pid, length, map->name))
		return attempt.fd;
	attempt.own_view = false;
	if (try_path(&attempt, "/proc/%d/map_files/%lx-%lx", pid, map->map.address,
		     map->map.address + map->map.size) ||
	    try_path(&attempt, "%.*s", length, map->name) ||
	    (can_check && try_path(&attempt, "/proc/%d/exe", pid)))
		return attempt.fd;
	for (size_t i = 0; can_check && i < min_u64(roots->count, MAX_ROOTS); i++) {
		if (try_path(&attempt, "/proc/self/fd/%d%.*s", roots->at[i].fd, length, map->name))
			break;
	}
	return attempt.fd;
}
