// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The flattened format, which makedumpfile writes to a pipe and Debian's kdump-tools saves: a
 * header, and then pieces of the real file, each after its big-endian offset and size. libkdumpfile
 * reads it only from 0.5.3 on. A file that is cut off, as by a full disk, gives what it has.
 */
#include <endian.h>
#include <unistd.h>

#include "recording/open.h"
#include "util/system.h"
#include "vmcore/dump.h"

#define HEADER_SIZE 4096
#define END_MARK UINT64_MAX
#define COPY_SIZE (256 << 10)
/* Only padding is left out, and the table of pages that a cut-off file never came to. */
#define MAX_HOLES (1ull << 30)

static int copy_piece(const struct trace_file *file, uint64_t from, uint64_t size, int fd,
		      uint8_t *buffer, struct ptmod_error *err)
{
	for (uint64_t done = 0, part; done < size; done += part) {
		int ret;

		part = min_u64(size - done, COPY_SIZE);
		ret = trace_file_read(file, from + done, buffer, part, err);
		if (ret)
			return ret;
		ret = write_all(fd, buffer, part);
		if (ret)
			return trace_cannot_copy(file, ret, err);
	}
	return 0;
}

static int copy_pieces(const struct trace_file *file, int fd, uint8_t *buffer,
		       struct ptmod_error *err)
{
	uint64_t piece[2], size;
	int ret = 0;

	for (uint64_t at = HEADER_SIZE; !ret && at + sizeof(piece) <= file->size; at += size) {
		ret = trace_file_read(file, at, piece, sizeof(piece), err);
		if (ret || piece[0] == END_MARK)
			break;
		if (!piece[1] || be64toh(piece[0]) > file->size + MAX_HOLES)
			return error_set(err, -EBADMSG, "%s is damaged at byte %lu; copy it again",
					 file->name, at);
		at += sizeof(piece);
		size = min_u64(be64toh(piece[1]), file->size - at);
		lseek(fd, (off_t)be64toh(piece[0]), SEEK_SET);
		ret = copy_piece(file, at, size, fd, buffer, err);
	}
	return ret;
}

int dump_unflatten(const struct trace_file *file, struct ptmod_error *err)
{
	int fd = trace_temporary_file(), ret;
	uint8_t *buffer;

	if (fd < 0)
		return trace_cannot_copy(file, fd, err);
	buffer = malloc(COPY_SIZE);
	ret = buffer ? copy_pieces(file, fd, buffer, err) : error_nomem(err);
	free(buffer);
	if (ret)
		close(fd);
	return ret ?: fd;
}
