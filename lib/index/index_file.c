// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * An index tells what a program did, so it gets the owner, group and mode of its trace, or less.
 * It also decides what commands answer, so one from a stranger is not read.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <zstd.h>

#include <ptmod/index.h>

#include "index/index_file.h"
#include "util/system.h"

#define MAGIC "PTMODIDX"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define MAX_CONTENT ((size_t)256 << 20)
#define ACCESS_ACL "system.posix_acl_access"

int index_refuse(const char *name, int code, const char *what, struct ptmod_error *err)
{
	return error_set(err, code,
			 "%s" PTMOD_INDEX_SUFFIX
			 " is not used: it is %s; 'ptdump index' writes it anew",
			 name, what);
}

/* The draft is the writer's alone until this. With an ACL, a mode does not say who may read. */
static int share_like(int fd, const char *name, const struct stat *trace)
{
	mode_t mode = (trace->st_mode & 0044) | 0600;

	if (fchown(fd, trace->st_uid, trace->st_gid) && fchown(fd, -1, trace->st_gid))
		mode = 0600;
	if (getxattr(name, ACCESS_ACL, NULL, 0) > 0 ||
	    (fremovexattr(fd, ACCESS_ACL) && errno != ENODATA && errno != EOPNOTSUPP))
		mode = 0600;
	return fchmod(fd, mode) && errno != EPERM ? -errno : 0;
}

static int compress(const struct byte_writer *content, struct byte_writer *file)
{
	size_t room = ZSTD_compressBound(content->bytes.len), size = 0;
	ZSTD_CCtx *packer = ZSTD_createCCtx();

	bytes_put(file, MAGIC, MAGIC_SIZE);
	if (packer && !file->failed && !vec_reserve(&file->bytes, room)) {
		ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1);
		size = ZSTD_compress2(packer, file->bytes.at + MAGIC_SIZE, room, content->bytes.at,
				      content->bytes.len);
	}
	ZSTD_freeCCtx(packer);
	if (!size || ZSTD_isError(size))
		return -ENOMEM;
	file->bytes.len += size;
	return 0;
}

static int replace(const char *name, const struct stat *trace, const struct byte_writer *file)
{
	char path[PATH_MAX], draft[PATH_MAX + sizeof(".XXXXXX")];
	int fd, status;

	if (snprintf(path, sizeof(path), "%s" PTMOD_INDEX_SUFFIX, name) >= PATH_MAX)
		return -ENAMETOOLONG;
	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	status = write_all(fd, file->bytes.at, file->bytes.len) ?: share_like(fd, name, trace);
	if ((close(fd) || (!status && rename(draft, path))) && !status)
		status = -errno;
	if (status)
		unlink(draft);
	return status;
}

int index_file_write(const char *name, const struct stat *trace, const struct byte_writer *content,
		     uint64_t *file_bytes, struct ptmod_error *err)
{
	struct byte_writer file = { 0 };
	int status = content->bytes.len > MAX_CONTENT ? -EFBIG : compress(content, &file);

	status = status ?: replace(name, trace, &file);
	*file_bytes = file.bytes.len;
	vec_free(&file.bytes);
	if (!status)
		return 0;
	return error_set(err, status,
			 "cannot write %s" PTMOD_INDEX_SUFFIX
			 ": %s; put the trace, or a symbolic link to it, where you can write",
			 name, strerror(-status));
}

static int read_whole(int fd, const struct stat *trace, struct byte_writer *file)
{
	struct stat status;
	ssize_t size = 1;

	if (fstat(fd, &status))
		return -errno;
	if (status.st_uid && status.st_uid != trace->st_uid && status.st_uid != geteuid())
		return -EPERM;
	if (!S_ISREG(status.st_mode) || (size_t)status.st_size > ZSTD_compressBound(MAX_CONTENT))
		return -EBADMSG;
	if (vec_reserve(&file->bytes, (size_t)status.st_size))
		return -ENOMEM;
	while (size > 0 && file->bytes.len < (size_t)status.st_size) {
		size = read(fd, file->bytes.at + file->bytes.len, status.st_size - file->bytes.len);
		file->bytes.len += size > 0 ? size : 0;
	}
	return size < 0 ? -errno : 0;
}

/* In a frame's fifth byte. Without this check, damage to it would turn the checksum off. */
#define FRAME_HAS_CHECKSUM 0x04

static int decompress(const struct byte_writer *file, struct byte_writer *content)
{
	size_t left = file->bytes.len - MAGIC_SIZE;
	unsigned long long size;
	const uint8_t *frame;

	if (file->bytes.len <= MAGIC_SIZE + 4 || memcmp(file->bytes.at, MAGIC, MAGIC_SIZE))
		return -EBADMSG;
	frame = file->bytes.at + MAGIC_SIZE;
	size = ZSTD_getFrameContentSize(frame, left);
	if (!size || size > MAX_CONTENT || !(frame[4] & FRAME_HAS_CHECKSUM))
		return -EBADMSG;
	if (vec_reserve(&content->bytes, size))
		return -ENOMEM;
	if (ZSTD_decompress(content->bytes.at, size, frame, left) != size)
		return -EBADMSG;
	content->bytes.len = size;
	return 0;
}

int index_file_read(const char *name, const struct stat *trace, struct byte_writer *content,
		    struct ptmod_error *err)
{
	struct byte_writer file = { 0 };
	char path[PATH_MAX];
	int fd, status;

	if (snprintf(path, sizeof(path), "%s" PTMOD_INDEX_SUFFIX, name) >= PATH_MAX)
		return error_set(err, -ENOENT, "%s has no index", name);
	/* A FIFO must not stall the command. */
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 && (errno == ENOENT || errno == ENAMETOOLONG))
		return error_set(err, -ENOENT, "%s has no index; 'ptdump index' writes one", name);
	status = fd < 0 ? -errno : read_whole(fd, trace, &file) ?: decompress(&file, content);
	if (fd >= 0)
		close(fd);
	vec_free(&file.bytes);
	if (status == -ENOMEM)
		return error_nomem(err);
	if (status == -EPERM)
		return index_refuse(name, status, "neither yours nor that of the trace's owner",
				    err);
	if (status)
		return index_refuse(name, status, status == -EBADMSG ? "damaged" : "unreadable",
				    err);
	return 0;
}
