// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A blob's bytes never move, so pointers into it last until it is closed. A stored file is an
 * anonymous mapping that fills piece by piece. Each piece is read at most once, and one that is
 * damaged stays so: every thread gets the same answer.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "image/blob.h"
#include "util/base.h"
#include "util/system.h"

enum piece_state {
	PIECE_UNREAD,
	PIECE_READ,
	PIECE_DAMAGED,
};

int open_regular(const char *path)
{
	struct stat status;
	int fd;

	if (stat(path, &status))
		return -errno;
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	return fd < 0 ? -errno : fd;
}

/* Writable, since libelf updates the header of a section that it unpacks. */
static int map_private(struct blob *blob, uint64_t size, int fd)
{
	int flags = MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
	void *bytes = size ? mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0) : NULL;

	if (bytes == MAP_FAILED)
		return -errno;
	*blob = (struct blob){ .bytes = bytes, .size = size, .mapped = size != 0 };
	return 0;
}

int blob_map_fd(struct blob *blob, int fd)
{
	struct stat status;

	return fstat(fd, &status) ? -errno : map_private(blob, status.st_size, fd);
}

int blob_map(struct blob *blob, const char *path)
{
	int fd = open_regular(path), ret;

	if (fd < 0)
		return fd;
	ret = blob_map_fd(blob, fd);
	close(fd);
	return ret;
}

int blob_load(struct blob *blob, const char *path)
{
	struct stat status;
	int from, to, ret;

	/* The files of /proc claim to be empty. */
	if (stat(path, &status) ||
	    !(S_ISFIFO(status.st_mode) || (S_ISREG(status.st_mode) && !status.st_size)))
		return blob_map(blob, path);
	from = open(path, O_RDONLY | O_CLOEXEC);
	if (from < 0)
		return -errno;
	to = memfd_create("ptmod", MFD_CLOEXEC);
	ret = to < 0 ? -errno : copy_all(from, to) ?: blob_map_fd(blob, to);
	close(from);
	if (to >= 0)
		close(to);
	return ret;
}

int blob_allocate(struct blob *blob, uint64_t size)
{
	return map_private(blob, size, -1);
}

int blob_copy(struct blob *blob, const void *bytes, size_t size)
{
	int ret = map_private(blob, size, -1);

	if (!ret && blob->bytes)
		memcpy(blob->bytes, bytes, size);
	return ret;
}

int blob_open_stored(struct blob *blob, image_read_fn *read, void *arg, uint64_t file,
		     uint64_t size)
{
	int ret = map_private(blob, size, -1);

	if (ret)
		return ret;
	blob->pieces = calloc(size / IMAGE_PIECE_SIZE + 1, 1);
	if (!blob->pieces) {
		blob_close(blob);
		return -ENOMEM;
	}
	pthread_mutex_init(&blob->lock, NULL);
	blob->read = read;
	blob->arg = arg;
	blob->file = file;
	return 0;
}

static int read_from_fd(void *unused, uint64_t fd, uint64_t offset, void *to, size_t size)
{
	(void)unused;
	return pread((int)fd, to, size, (off_t)offset) == (ssize_t)size ? 0 : -EIO;
}

int blob_read_fd(struct blob *blob, int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return -errno;
	return blob_open_stored(blob, read_from_fd, NULL, fd, status.st_size);
}

/* The release of a piece's state pairs with the acquire: who sees PIECE_READ sees its bytes. */
static bool load_piece(struct blob *blob, uint64_t piece)
{
	uint8_t state = __atomic_load_n(&blob->pieces[piece], __ATOMIC_ACQUIRE);
	uint64_t offset = piece * IMAGE_PIECE_SIZE;
	size_t size = min_u64(blob->size - offset, IMAGE_PIECE_SIZE);

	if (state != PIECE_UNREAD)
		return state == PIECE_READ;
	pthread_mutex_lock(&blob->lock);
	state = blob->pieces[piece];
	if (state == PIECE_UNREAD) {
		state = PIECE_READ;
		if (blob->read(blob->arg, blob->file, offset, blob->bytes + offset, size)) {
			state = PIECE_DAMAGED;
			__atomic_store_n(&blob->damaged, true, __ATOMIC_RELAXED);
		}
		__atomic_store_n(&blob->pieces[piece], state, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&blob->lock);
	return state == PIECE_READ;
}

const uint8_t *blob_get(struct blob *blob, uint64_t offset, uint64_t size)
{
	if (!blob->bytes || offset > blob->size || size > blob->size - offset)
		return NULL;
	for (uint64_t piece = offset / IMAGE_PIECE_SIZE;
	     blob->pieces && size && piece <= (offset + size - 1) / IMAGE_PIECE_SIZE; piece++) {
		if (!load_piece(blob, piece))
			return NULL;
	}
	return blob->bytes + offset;
}

void blob_close(struct blob *blob)
{
	if (blob->mapped)
		munmap(blob->bytes, blob->size);
	free(blob->pieces);
	*blob = (struct blob){ 0 };
}
