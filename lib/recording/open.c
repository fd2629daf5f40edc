// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Opens the input and picks its reader by content, never by name. Readers always get a regular
 * file that is not empty.
 */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording/open.h"
#include "recording/trace_private.h"
#include "util/system.h"

/* The first whose probe() agrees reads the file. What none knows is raw trace. */
static const struct trace_reader *const readers[] = {
	&perf_reader,
	&ptm_reader,
};

static const struct trace_reader *reader_for(const uint8_t *head)
{
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		if (readers[i]->probe(head))
			return readers[i];
	}
	return &raw_reader;
}

static bool is_dump(const uint8_t *head)
{
	return !memcmp(head, DUMP_COMPRESSED, strlen(DUMP_COMPRESSED)) ||
	       !memcmp(head, DUMP_FLATTENED, sizeof(DUMP_FLATTENED)) ||
	       (!memcmp(head, ELFMAG, SELFMAG) &&
		load_le(head + offsetof(Elf64_Ehdr, e_type), sizeof(Elf64_Half)) == ET_CORE);
}

enum ptmod_trace_kind ptmod_trace_kind_of(const void *bytes, size_t size)
{
	uint8_t head[TRACE_PROBE_SIZE] = { 0 };

	memcpy(head, bytes, min_u64(size, sizeof(head)));
	return is_dump(head) ? PTMOD_TRACE_VMCORE : reader_for(head)->kind;
}

static const char *temporary_directory(void)
{
	const char *directory = secure_getenv("TMPDIR");

	return directory && *directory ? directory : "/tmp";
}

int trace_temporary_file(void)
{
	char path[4096];
	int fd;

	snprintf(path, sizeof(path), "%s/ptmod-XXXXXX", temporary_directory());
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	unlink(path);
	return fd;
}

int trace_cannot_copy(const struct trace_file *file, int code, struct ptmod_error *err)
{
	return error_set(err, code, "cannot copy %s to %s: %s; set TMPDIR to a directory with room",
			 file->name, temporary_directory(), strerror(-code));
}

/* Readers seek, so a pipe is copied to a file without a name. */
static int spool(struct trace_file *file, struct ptmod_error *err)
{
	int fd = trace_temporary_file();
	int ret = fd < 0 ? fd : copy_all(file->fd, fd);

	close(file->fd);
	file->fd = fd;
	return ret ? trace_cannot_copy(file, ret, err) : 0;
}

static int enter_directory(struct trace_file *file, struct ptmod_error *err)
{
	int fd = openat(file->fd, "data", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;

	close(file->fd);
	file->fd = fd;
	file->directory = file->name;
	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode))
		return error_set(err, -EISDIR,
				 "%s is a directory, and not one from perf record --kcore; "
				 "name the trace file itself",
				 file->name);
	return 0;
}

static int open_file(struct trace_file *file, const char *path, struct ptmod_error *err)
{
	struct stat status;
	int ret = 0;

	file->fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) :
				       fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
	if (file->fd < 0 || fstat(file->fd, &status))
		return error_set(err, -errno, "cannot open %s: %m; %s", file->name,
				 errno == ENOENT ? "check the name, or make it with ptdump record" :
						   "check the path and its permissions");
	if (S_ISDIR(status.st_mode))
		ret = enter_directory(file, err);
	else if (S_ISCHR(status.st_mode))
		return error_set(err, -EINVAL,
				 "%s is a device or a terminal; name a trace file, or pipe one in",
				 file->name);
	else if (!S_ISREG(status.st_mode) || lseek(file->fd, 0, SEEK_CUR))
		ret = spool(file, err);
	if (ret)
		return ret;
	file->size = fstat(file->fd, &status) ? 0 : status.st_size;
	if (!file->size)
		return error_set(err, -ENODATA, "%s is empty; record it again", file->name);
	return 0;
}

static int read_trace(struct trace_private *priv, const char *path, trace_convert_fn *convert,
		      const struct ptmod_trace_opts *opts, struct ptmod_error *err)
{
	const char *name = strcmp(path, "-") ? path : "standard input";
	struct trace_file *file = &priv->file;
	uint8_t head[TRACE_PROBE_SIZE] = { 0 };
	struct stat status;
	int ret;

	file->name = pool_copy(&priv->pool, name, strlen(name));
	if (!file->name)
		return error_nomem(err);
	ret = open_file(file, path, err);
	if (!ret)
		ret = trace_file_read(file, 0, head, min_u64(sizeof(head), file->size), err);
	if (!ret && is_dump(head)) {
		/* An index knows a dump by its own size. One in /proc has none that means anything. */
		if (!fstat(file->fd, &status) && status.st_blocks)
			priv->info.file_bytes = file->size;
		ret = convert(file, err);
	}
	if (ret)
		return ret;
	priv->reader = is_dump(head) ? &ptm_reader : reader_for(head);
	priv->info.kind = priv->reader->kind;
	priv->info.name = file->name;
	priv->info.file_bytes = priv->info.file_bytes ?: file->size;
	return priv->reader->open(&priv->trace, &priv->state, opts, err);
}

/* Opens @path, or without one the raw @bytes. */
static int open_trace(struct ptmod_trace **trace, const char *path, trace_convert_fn *convert,
		      const void *bytes, size_t size, const struct ptmod_trace_opts *opts,
		      struct ptmod_error *err)
{
	struct ptmod_trace_opts options;
	int ret = trace_create(trace, &raw_reader, NULL, opts, err);

	if (ret)
		return ret;
	sized_import(&options, sizeof(options), opts, NULL);
	options.size = sizeof(options);
	if (path)
		ret = read_trace(trace_private(*trace), path, convert, &options, err);
	else
		ret = raw_open(*trace, &trace_private(*trace)->state, bytes, size, &options, err);
	if (!ret)
		ret = trace_commit(*trace, err);
	if (ret) {
		ptmod_trace_close(*trace);
		*trace = NULL;
	}
	return ret;
}

int trace_open(struct ptmod_trace **trace, const char *path, trace_convert_fn *convert,
	       const struct ptmod_trace_opts *opts, struct ptmod_error *err)
{
	return open_trace(trace, path ? path : "", convert, NULL, 0, opts, err);
}

int ptmod_trace_open_raw(struct ptmod_trace **trace, const void *bytes, size_t size,
			 const struct ptmod_trace_opts *opts, struct ptmod_error *err)
{
	return open_trace(trace, NULL, NULL, bytes ? bytes : "", bytes ? size : 0, opts, err);
}
