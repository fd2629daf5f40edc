// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A line has no time, so it holds from the last read that did not find it. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/proc.h"
#include "capture/text/perf_map.h"
#include "image/builder.h"
#include "image/text_symbols.h"

#define READ_SIZE (2 * SIDEBAND_MAX_NAME)

/* The pid by which the process knows itself. */
static int32_t innermost_pid(int32_t pid)
{
	char line[256];
	FILE *status;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);
	status = fopen(line, "re");
	while (status && fgets(line, sizeof(line), status)) {
		if (!strncmp(line, "NSpid:\t", strlen("NSpid:\t")))
			pid = (int32_t)strtol(strrchr(line, '\t'), NULL, 10);
	}
	if (status)
		fclose(status);
	return pid;
}

/* The folder is kept, as a map is often written at exit, when /proc no longer leads there. */
static void find_folder(struct perf_map *map)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/root/tmp", map->pid);
	fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 && map->folder_fd < 0) {
		snprintf(path, sizeof(path), "/proc/%d/root/tmp", proc_live_thread(map->pid));
		fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	if (fd < 0)
		return;
	if (map->folder_fd < 0)
		map->inner_pid = innermost_pid(map->pid);
	close_fd(&map->folder_fd);
	map->folder_fd = fd;
}

/* Anyone can write to /tmp, so no link is followed there. */
void perf_map_find(struct perf_map *map, bool process_gone)
{
	struct stat status;
	char path[32];

	if (map->fd >= 0)
		return;
	if (!process_gone)
		find_folder(map);
	if (map->folder_fd >= 0)
		snprintf(path, sizeof(path), "perf-%d.map", map->inner_pid);
	else
		snprintf(path, sizeof(path), "/tmp/perf-%d.map", map->pid);
	if (!fstatat(map->folder_fd, path, &status, AT_SYMLINK_NOFOLLOW) &&
	    S_ISREG(status.st_mode) && status.st_mtime >= map->not_before)
		map->fd = openat(map->folder_fd, path,
				 O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

void perf_map_close(struct perf_map *map)
{
	close_fd(&map->fd);
	close_fd(&map->folder_fd);
}

static void pass_names(const struct perf_map *map, struct text_output *output, struct text text)
{
	struct text_symbol symbol;

	while (perf_map_next(&text, &symbol)) {
		char *name = strndup(symbol.name.start, symbol.name.length);

		text_output_record(output, &(struct sideband){ .type = SIDEBAND_CODE,
							       .pid = map->pid,
							       .tsc = map->read_tsc,
							       .map.address = symbol.address,
							       .map.size = symbol.size,
							       .name = name });
		free(name);
	}
}

void perf_map_read(struct perf_map *map, struct text_output *output, uint64_t tsc)
{
	char buffer[READ_SIZE];

	if (map->fd < 0)
		return;
	while (map->done < IMAGE_MAX_FILE) {
		ssize_t got = pread(map->fd, buffer, sizeof(buffer), (off_t)map->done);
		const char *end = got > 0 ? memrchr(buffer, '\n', got) : NULL;

		if (!end && got != sizeof(buffer))
			break;
		/* What is left of too long a line is no symbol, and is passed over. */
		map->done += end ? end + 1 - buffer : got;
		pass_names(map, output, (struct text){ buffer, end ? end + 1 - buffer : got });
	}
	map->read_tsc = tsc;
}
