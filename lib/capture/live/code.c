// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Files are added by the threads that pass sideband and read by the workers. None is unmapped
 * before the end, so its bytes can be read outside the lock.
 */
#include <sys/uio.h>
#include <unistd.h>

#include "capture/collect/parts.h"
#include "capture/host.h"
#include "capture/live/code.h"

enum key_kind {
	KEY_BUILD_ID,
	KEY_INODE,
	KEY_MISSING,
};

void live_code_init(struct live_code *code)
{
	*code = (struct live_code){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void live_code_fini(struct live_code *code)
{
	vec_for_each(blob, &code->files)
		blob_close(blob);
	vec_free(&code->files);
	map_free(&code->numbers);
}

static uint64_t *number_of(struct live_code *code, const struct sideband *map, int fd)
{
	uint64_t id = hash_bytes(map->bytes, map->nr_bytes, 0);
	struct stat file;

	if (fd < 0 || fstat(fd, &file))
		return map_insert(&code->numbers, KEY_MISSING,
				  hash_bytes(map->name, strlen(map->name), id));
	if (map->nr_bytes)
		return map_insert(&code->numbers, KEY_BUILD_ID, id);
	return map_insert(&code->numbers, KEY_INODE, file_identity(&file));
}

static int add_opened(struct live_code *code, struct sideband *map, int fd, struct sideband *file)
{
	uint64_t *number = number_of(code, map, fd);
	struct blob blob = { 0 };
	bool is_new = number && !*number;

	if (!number || vec_reserve(&code->files, 1))
		return -ENOMEM;
	if (is_new) {
		*file = (struct sideband){ .type = SIDEBAND_FILE };
		if (fd < 0 || blob_map_fd(&blob, fd))
			file->name =
				"a program or library was gone before it could be opened, so its code is missing";
		code->files.at[code->files.len++] = blob;
		*number = code->files.len;
		file->file.number = *number;
		file->file.owner = *number;
		file->file.size = blob.size;
	}
	map->map.object = *number;
	return is_new;
}

static int add_locked(struct live_code *code, struct sideband *map, struct sideband *file)
{
	const uint64_t *known =
		map_find(&code->numbers, KEY_BUILD_ID, hash_bytes(map->bytes, map->nr_bytes, 0));
	int fd, status;

	if (known) {
		map->map.object = *known;
		return 0;
	}
	fd = files_open_mapped(&(struct files){ 0 }, map);
	status = add_opened(code, map, fd, file);
	close_fd(&fd);
	return status;
}

int live_code_add(struct live_code *code, struct sideband *map, struct sideband *file)
{
	int status;

	if (map->type != SIDEBAND_MAP || *map->name == '[' || is_anonymous(map->name) ||
	    is_jitdump(map->name))
		return 0;
	pthread_mutex_lock(&code->lock);
	status = add_locked(code, map, file);
	pthread_mutex_unlock(&code->lock);
	return status;
}

int live_code_read(void *arg, uint64_t file, uint64_t offset, void *to, size_t size)
{
	struct iovec from = { .iov_len = size }, into = { to, size };
	struct live_code *code = arg;
	ssize_t got;

	pthread_mutex_lock(&code->lock);
	from.iov_base = code->files.at[file - 1].bytes + offset;
	pthread_mutex_unlock(&code->lock);
	/* Unlike a load, this raises no SIGBUS if the file has been truncated. */
	got = process_vm_readv(getpid(), &into, 1, &from, 1, 0);
	if (got >= 0 || errno == EFAULT)
		return got == (ssize_t)size ? 0 : -EIO;
	memcpy(to, from.iov_base, size);
	return 0;
}
