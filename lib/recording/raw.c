// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The reader of raw PT bytes: one stream of one span. It takes what no other reader knows, so it
 * is here that a file which is no trace at all is refused. A file is read and not mapped, as it
 * may shrink.
 */
#include "recording/trace_private.h"

#define SCAN_SIZE (64 << 10)
#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PSB_SIZE (sizeof(PSB) - 1)

struct raw {
	const struct trace_file *file;
	const uint8_t *bytes; /* or NULL */
};

/* Files that are easily given in error, and may hold a PSB's bytes by chance or as data. */
static const struct {
	const char *magic, *what;
} foreign_files[] = {
	{ "\177ELF", "an ELF file; name the trace, and give code with --elf" },
	{ "\x1f\x8b\x08", "compressed with gzip; unpack it first" },
	{ "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first" },
	{ "\3757zXZ", "compressed with xz; unpack it first" },
	{ "!<arch>\n", "an archive; name a trace file" },
};

static int raw_read(void *state, uint32_t stream, uint64_t offset, size_t size,
		    struct trace_buffer *buffer, const uint8_t **bytes, struct ptmod_error *err)
{
	const struct raw *raw = state;

	(void)stream;
	if (raw->bytes) {
		*bytes = raw->bytes + offset;
		return 0;
	}
	buffer->bytes.len = 0;
	if (vec_reserve(&buffer->bytes, size))
		return error_nomem(err);
	*bytes = buffer->bytes.at;
	return trace_file_read(raw->file, offset, buffer->bytes.at, size, err);
}

static int require_trace(const struct trace_file *file, struct ptmod_error *err)
{
	uint8_t bytes[SCAN_SIZE];
	size_t size = min_u64(file->size, TRACE_PROBE_SIZE);
	int ret = trace_file_read(file, 0, bytes, size, err);

	for (size_t i = 0; !ret && i < ARRAY_SIZE(foreign_files); i++) {
		const char *magic = foreign_files[i].magic;

		if (size >= strlen(magic) && !memcmp(bytes, magic, strlen(magic)))
			return error_set(err, -ENOEXEC, "%s is not a trace: it is %s", file->name,
					 foreign_files[i].what);
	}
	for (uint64_t offset = 0; !ret && !memmem(bytes, size, PSB, PSB_SIZE);) {
		if (offset + size == file->size)
			return error_set(
				err, -ENOEXEC,
				"%s is not a trace: it is no ptmod recording, no perf.data, "
				"and has no PSB packet as raw Intel PT does; name a file "
				"from ptdump record or perf record -e intel_pt//",
				file->name);
		offset += size - PSB_SIZE;
		size = min_u64(file->size - offset, sizeof(bytes));
		ret = trace_file_read(file, offset, bytes, size, err);
	}
	return ret;
}

int raw_open(struct ptmod_trace *trace, void **state, const void *bytes, uint64_t size,
	     const struct ptmod_trace_opts *opts, struct ptmod_error *err)
{
	uint64_t end = opts->to ? min_u64(opts->to, size) : size;
	struct trace_span span = {
		.offset = opts->from,
		.size = end - opts->from,
		.pid = -1,
		.tid = -1,
		.starts_midway = opts->from != 0,
	};
	struct raw *raw;
	int ret;

	if (opts->from && opts->from >= end)
		return error_set(err, -ERANGE,
				 "the range starts at %#lx, but %s has no bytes from %#lx on",
				 opts->from, ptmod_trace_info(trace)->name, end);
	*state = raw = calloc(1, sizeof(*raw));
	if (!raw)
		return error_nomem(err);
	raw->file = trace_file(trace);
	raw->bytes = bytes;
	ret = trace_add_setup(trace, &opts->cpu, err);
	if (ret >= 0)
		ret = trace_add_stream(trace, -1, err);
	if (ret < 0)
		return ret;
	return size ? trace_add_span(trace, 0, &span, err) : 0;
}

static int raw_open_file(struct ptmod_trace *trace, void **state,
			 const struct ptmod_trace_opts *opts, struct ptmod_error *err)
{
	const struct trace_file *file = trace_file(trace);
	int ret = opts->without_psb ? 0 : require_trace(file, err);

	return ret ?: raw_open(trace, state, NULL, file->size, opts, err);
}

const struct trace_reader raw_reader = {
	.kind = PTMOD_TRACE_RAW,
	.open = raw_open_file,
	.read = raw_read,
	.close = free,
};
