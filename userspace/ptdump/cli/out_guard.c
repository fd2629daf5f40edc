// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Files are compared by device and inode, and told by content: names prove nothing. */
#include <elf.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ptmod/trace.h>

#include "cli/cli.h"
#include "cli/out_guard.h"

#define PERF_HEADER_SIZE 104
#define PERF_FEATURES_OFFSET 72
#define PERF_FEATURE_COMMAND 11

static VEC(struct stat) inputs;
static size_t nr_traces, nr_public_traces;

/* perf notes its command line in every file that has a full header, and our export does not. */
static bool is_perf_export(const uint8_t *head)
{
	return load_le(head + 8, 8) == PERF_HEADER_SIZE &&
	       load_le(head + PERF_FEATURES_OFFSET, 8) &&
	       !(load_le(head + PERF_FEATURES_OFFSET, 8) & 1 << PERF_FEATURE_COMMAND);
}

enum file_kind file_kind_of(const char *path)
{
	static const char psb[] = "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202";
	uint8_t head[4096] = { 0 };
	struct stat status;
	int fd;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return FILE_OTHER;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		(void)!read(fd, head, sizeof(head));
		close(fd);
	}
	switch (ptmod_trace_kind_of(head, sizeof(head))) {
	case PTMOD_TRACE_RECORDING:
		return FILE_RECORDING;
	case PTMOD_TRACE_PERF:
		return is_perf_export(head) ? FILE_PERF_EXPORT : FILE_PERF_RECORDING;
	case PTMOD_TRACE_VMCORE:
		return FILE_DUMP;
	default:
		if (!memcmp(head, ELFMAG, SELFMAG))
			return FILE_ELF;
		return memmem(head, sizeof(head), psb, strlen(psb)) ? FILE_RAW_TRACE : FILE_OTHER;
	}
}

static bool find_file(const char *path, int standard_fd, struct stat *status)
{
	return !(path && strcmp(path, "-") ? stat(path, status) : fstat(standard_fd, status));
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void out_guard_input(const char *path)
{
	struct stat status;

	if (find_file(path, STDIN_FILENO, &status) && S_ISREG(status.st_mode))
		cli_push(&inputs, status);
}

/* What comes through a pipe may be from any file. */
void out_guard_trace(const char *path)
{
	size_t before = inputs.len;
	struct stat status;
	char *data = cli_format("%s/data", path);

	out_guard_input(!stat(path, &status) && S_ISDIR(status.st_mode) ? data : path);
	nr_traces++;
	nr_public_traces += inputs.len > before && inputs.at[before].st_mode & S_IROTH;
	free(data);
}

mode_t out_guard_mode(void)
{
	return nr_traces && nr_public_traces == nr_traces ? 0777 : 0700;
}

void out_guard_check(const char *option, const char *path, enum file_kind own_kind)
{
	static const char *const names[] = {
		[FILE_ELF] = "a program or a library",
		[FILE_RECORDING] = "a recording",
		[FILE_PERF_RECORDING] = "a recording of perf's",
		[FILE_PERF_EXPORT] = "a trace",
		[FILE_RAW_TRACE] = "a raw trace",
		[FILE_DUMP] = "a core dump",
	};
	bool is_stdout = !path || !strcmp(path, "-");
	enum file_kind kind = is_stdout ? FILE_OTHER : file_kind_of(path);
	struct stat status;

	if (!find_file(path, STDOUT_FILENO, &status))
		return;
	vec_for_each(file, &inputs) {
		if (is_same_file(file, &status))
			cli_usage_error(
				"%s %s would replace the trace or another input; choose another name",
				is_stdout ? "standard" : option, is_stdout ? "output" : path);
	}
	if (kind != FILE_OTHER && kind != own_kind)
		cli_usage_error("%s %s would replace %s; choose another name, or remove it first",
				option, path, names[kind]);
}

/* Links are followed even if they lead to nothing yet, as open() would. */
static char *resolve(const char *path)
{
	char *name = cli_need(strdup(path)), *resolved, *folder, target[PATH_MAX];
	ssize_t size;

	for (int i = 0; i < 40 && (size = readlink(name, target, sizeof(target))) > 0; i++) {
		resolved = cli_format("%s/%.*s", *target == '/' ? "" : dirname(name), (int)size,
				      target);
		free(name);
		name = resolved;
	}
	resolved = cli_need(strdup(basename(name)));
	folder = realpath(dirname(name), NULL);
	free(name);
	name = cli_format("%s/%s", folder ?: "", resolved);
	free(folder);
	free(resolved);
	return name;
}

void out_guard_apart(const char *option, const char *path, const char *recording)
{
	struct stat one, other;
	char *ours, *theirs, *old;
	bool same;

	if (!path || !recording)
		return;
	if (find_file(path, STDOUT_FILENO, &one) && find_file(recording, STDOUT_FILENO, &other)) {
		same = is_same_file(&one, &other) && !S_ISCHR(one.st_mode);
	} else {
		ours = resolve(path);
		theirs = resolve(recording);
		old = cli_format("%s.old", theirs);
		same = !strcmp(ours, theirs) || !strcmp(ours, old);
		free(ours);
		free(theirs);
		free(old);
	}
	if (same)
		cli_usage_error("%s %s would replace the recording; choose another name", option,
				path);
}
