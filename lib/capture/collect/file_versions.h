/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Knows which content each mapped file had when, and has each content stored once. It says in
 * SIDEBAND_FILE_CHANGE records when a file's content was other than its maps name, or unknown.
 * Threads may call at once.
 */
#ifndef PTMOD_CAPTURE_COLLECT_FILE_VERSIONS_H
#define PTMOD_CAPTURE_COLLECT_FILE_VERSIONS_H

#include "capture/collect/open_mapped.h"

/* One content of a file, to be read from @fd. */
struct file_copy {
	uint64_t number, size;
	int fd;
	int32_t pid; /* a process that has it mapped */
	const char *path;
};

/* Where they go: into a recording, or to a live decoder. None of these may call back. */
struct file_store {
	uint64_t (*new_number)(void *arg); /* not 0 */
	void (*copy)(void *arg, const struct file_copy *copy);
	void (*record)(void *arg, const struct sideband *record);
	void *arg;
};

struct file_versions;
struct tracked_file;

/* NULL for lack of memory. */
struct file_versions *file_versions_open(const struct file_store *store);

/* Call file_versions_check() before, with @thorough, once all trace has been taken. */
void file_versions_close(struct file_versions *versions);

/* From a SIDEBAND_CLOCK on, change times tell since when a file has been as it is. */
void file_versions_set_clock(struct file_versions *versions, const struct sideband *clock);

/*
 * Passes on a SIDEBAND_MAP of a file, with the number of its content. If the file is new, returns
 * it, and the caller has to give it to file_versions_copy() soon, on any thread.
 */
struct tracked_file *file_versions_add_map(struct file_versions *versions,
					   const struct sideband *map);
void file_versions_copy(struct file_versions *versions, struct tracked_file *file);

/* As open_mapped(). */
int file_versions_open_mapped(struct file_versions *versions, const struct sideband *map);

/*
 * Reports the changes so far, and copies what has come to rest. Without @thorough, files that take
 * long to check are left for a later call.
 */
void file_versions_check(struct file_versions *versions, bool thorough);

#endif
