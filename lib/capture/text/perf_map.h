/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Follows a process's /tmp/perf-PID.map. It gives names, and says nothing of the bytes. */
#ifndef PTMOD_CAPTURE_TEXT_PERF_MAP_H
#define PTMOD_CAPTURE_TEXT_PERF_MAP_H

#include <time.h>

#include "capture/text/output.h"

struct perf_map {
	int32_t pid, inner_pid; /* the latter is known once the folder is */
	int fd, folder_fd; /* or -1 */
	time_t not_before; /* an older file is that of an earlier process with this pid */
	uint64_t done; /* bytes that have been passed on */
	uint64_t read_tsc; /* the lines that follow were written after this */
};

/* Looks for the file, unless it is open. */
void perf_map_find(struct perf_map *map, bool process_gone);
void perf_map_close(struct perf_map *map);

/* Passes on the lines that are new. @tsc is a time before this call. */
void perf_map_read(struct perf_map *map, struct text_output *output, uint64_t tsc);

#endif
