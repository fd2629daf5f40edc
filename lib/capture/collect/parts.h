/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The parts of the collector. The caller serializes the calls of each. */
#ifndef PTMOD_CAPTURE_COLLECT_PARTS_H
#define PTMOD_CAPTURE_COLLECT_PARTS_H

#include <sys/stat.h>

#include "capture/collect/file_versions.h"
#include "recording/ptm/sideband_writer.h"
#include "util/pool.h"

/* files.c: programs, libraries and the vdso */

struct files {
	struct output *output;
	struct file_versions *versions;
	uint64_t vdso[2];
	struct build_id vdso_id[2];
};

int files_init(struct files *files, struct output *output);

/* Stores a map. If its file is new, returns that for file_versions_copy(). */
struct tracked_file *files_add_map(struct files *files, const struct sideband *map);

/* Opens the file that a map names, wherever it can still be reached: a descriptor or -errno. */
int files_open_mapped(struct files *files, const struct sideband *map);

/* Checks each file a last time. */
void files_free(struct files *files);

/* jit.c: jitdump files */

struct jit_process {
	int32_t pid;
	int dump_fd; /* or -1 */
	uint64_t dump_number;
	bool gone;
};

/* Finds out whether it is gone. */
void jit_poll(struct jit_process *process);

/* Stores the file, and closes it. */
void jit_finish(struct output *output, struct jit_process *process);

/* kernel_text.c */

struct kernel_text;

int kernel_text_open(struct kernel_text **opened, struct output *output, struct ptmod_error *err);

/* Stores what has changed since the call before. */
void kernel_text_poll(struct kernel_text *kernel, bool last);

/* Keeps a SIDEBAND_KSYMBOL, _TEXT_POKE or _LOST for the next poll, beside which it may run. */
void kernel_text_add(struct kernel_text *kernel, const struct sideband *record);

void kernel_text_close(struct kernel_text *kernel);

#endif
