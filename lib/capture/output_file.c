// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A new recording is written under a temporary name in the same folder, so that a rename can commit
 * it. Runs on the caller's thread.
 */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/output_file.h"

static int refuse(const struct output_file *output, int error, struct ptmod_error *err)
{
	return error_set(err, -error, "cannot write %s: %s; name a writable file with -o",
			 output->name, strerror(error));
}

static int check_directory(const struct output_file *output, struct ptmod_error *err)
{
	char copy[PATH_MAX];

	memcpy(copy, output->path, sizeof(copy));
	if (faccessat(AT_FDCWD, dirname(copy), W_OK | X_OK, AT_EACCESS))
		return refuse(output, errno, err);
	return 0;
}

static int check_old(const struct output_file *output, struct ptmod_error *err)
{
	char old[sizeof(output->draft)];
	struct stat file;

	snprintf(old, sizeof(old), "%s.old", output->path);
	if (!lstat(old, &file) && S_ISDIR(file.st_mode))
		return error_set(
			err, -EISDIR,
			"cannot keep %s as %s, which is a directory; name another file with -o",
			output->name, old);
	return check_directory(output, err);
}

static bool is_stdout(const struct stat *file)
{
	struct stat out;

	return !S_ISCHR(file->st_mode) && !fstat(STDOUT_FILENO, &out) &&
	       out.st_dev == file->st_dev && out.st_ino == file->st_ino;
}

int output_file_check(struct output_file *output, const char *name, struct ptmod_error *err)
{
	size_t length = strlen(name);
	struct stat file;

	*output = (struct output_file){ .name = name, .fd = -1 };
	if (!strcmp(name, "-")) {
		output->name = "standard output";
		output->in_place = true;
		output->is_stdout = true;
		if (isatty(STDOUT_FILENO))
			return error_set(err, -EINVAL,
					 "a recording is not for a terminal; redirect the output");
		return 0;
	}
	if (!length || length >= sizeof(output->path))
		return refuse(output, length ? ENAMETOOLONG : ENOENT, err);
	memcpy(output->path, name, length + 1);
	if (stat(name, &file)) {
		if (errno != ENOENT || name[length - 1] == '/')
			return refuse(output, errno, err);
		return check_directory(output, err);
	}
	if (S_ISDIR(file.st_mode))
		return refuse(output, EISDIR, err);
	output->in_place = !S_ISREG(file.st_mode) || !file.st_size;
	output->is_stdout = output->in_place && is_stdout(&file);
	if (output->in_place)
		return faccessat(AT_FDCWD, name, W_OK, AT_EACCESS) ? refuse(output, errno, err) : 0;
	if (!realpath(name, output->path))
		return refuse(output, errno, err);
	return check_old(output, err);
}

int output_file_create(struct output_file *output, struct ptmod_error *err)
{
	if (!output->path[0]) {
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	} else if (output->in_place) {
		output->fd = open(output->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	} else {
		snprintf(output->draft, sizeof(output->draft), "%s.XXXXXX", output->path);
		output->fd = mkostemp(output->draft, O_CLOEXEC);
		/* Some file systems have no owners, and the recording is good all the same. */
		if (output->fd >= 0 && output->uid)
			(void)!fchown(output->fd, output->uid, output->gid);
	}
	if (output->fd >= 0)
		return 0;
	output->draft[0] = '\0';
	return refuse(output, errno, err);
}

int output_file_commit(struct output_file *output, struct ptmod_error *err)
{
	char old[sizeof(output->draft)];
	int status = 0;

	if (!output->draft[0])
		return 0;
	snprintf(old, sizeof(old), "%s.old", output->path);
	if (rename(output->path, old) && errno != ENOENT)
		status = error_set(err, -errno, "cannot keep %s as %s: %s; the new recording is %s",
				   output->name, old, strerror(errno), output->draft);
	else if (rename(output->draft, output->path))
		status = error_set(err, -errno, "cannot create %s: %s; the new recording is %s",
				   output->name, strerror(errno), output->draft);
	output->draft[0] = '\0';
	return status;
}

int output_file_close(struct output_file *output, struct ptmod_error *err)
{
	int fd = output->fd;

	if (output->draft[0])
		unlink(output->draft);
	output->draft[0] = '\0';
	output->fd = -1;
	return fd >= 0 && close(fd) ? refuse(output, errno, err) : 0;
}
