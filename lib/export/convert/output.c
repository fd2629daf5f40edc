// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause

#include "export/convert/output.h"
#include "util/system.h"

#define HELD_SIZE (128 << 10)

static void write_through(struct outfile *out, const uint8_t *bytes, size_t size)
{
	if (!out->error)
		out->error = write_all(out->fd, bytes, size);
}

static void flush(struct outfile *out)
{
	write_through(out, out->held.at, out->held.len);
	out->held.len = 0;
}

void outfile_write(struct outfile *out, const void *bytes, size_t size)
{
	out->size += size;
	if (out->fd < 0 || !size)
		return;
	if (out->held.len + size > HELD_SIZE)
		flush(out);
	if (size > HELD_SIZE) {
		write_through(out, bytes, size);
	} else if (vec_reserve(&out->held, size)) {
		out->error = -ENOMEM;
	} else {
		memcpy(out->held.at + out->held.len, bytes, size);
		out->held.len += size;
	}
}

void outfile_zeros(struct outfile *out, uint64_t size)
{
	static const uint8_t zeros[4096];

	for (uint64_t part; size && !out->error; size -= part) {
		part = min_u64(size, sizeof(zeros));
		outfile_write(out, zeros, part);
	}
}

int outfile_finish(struct outfile *out, struct ptmod_error *err)
{
	flush(out);
	vec_free(&out->held);
	if (!out->error)
		return 0;
	return error_set(err, out->error,
			 "cannot write to %s: %s; free some space, or write elsewhere", out->name,
			 strerror(-out->error));
}
