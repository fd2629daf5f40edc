/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The parts of the collector. None takes a lock. Zeroed but for its output, each is empty. */
#ifndef PTMOD_CAPTURE_COLLECT_PARTS_H
#define PTMOD_CAPTURE_COLLECT_PARTS_H

#include <sys/stat.h>

#include "image/elf_file.h"
#include "recording/ptm/sideband_writer.h"
#include "util/pool.h"

/* files.c: programs, libraries and the vdso */

#define MAX_ROOTS 16

/* A file that is open and has its number. */
struct file_job {
	uint64_t number;
	int fd;
	int32_t pid;
	char *path;
};

struct files {
	struct output *output;
	struct map numbers; /* by build ID, or else by what stat() says */
	struct {
		int fd;
		dev_t device;
		ino_t inode;
	} roots[MAX_ROOTS]; /* of containers, for their processes that are gone */
	size_t nr_roots;
	uint64_t vdso[2];
	struct build_id vdso_id[2];
};

/* Tells files without a build ID apart, and one that has been rewritten from what it was. */
static inline uint64_t file_identity(const struct stat *file)
{
	uint64_t key[] = { file->st_dev, file->st_ino, file->st_size, file->st_mtim.tv_sec,
			   file->st_mtim.tv_nsec };

	return hash_bytes(key, sizeof(key), 0);
}

/* Stores a map. If its file is new, returns true and a job for file_job_run(). */
bool files_add_map(struct files *files, const struct sideband *map, struct file_job *job);

/* Opens the file that a map names, wherever it can still be reached: a descriptor or -errno. */
int files_open_mapped(struct files *files, const struct sideband *map);

/* Stores the file and its debug files, and frees the job. */
void file_job_run(struct output *output, struct file_job *job);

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

/* Stores the modules that have been loaded since the last call. */
void kernel_text_poll(struct kernel_text *kernel);

/* Stores a SIDEBAND_KSYMBOL with its code. This one may run beside kernel_text_poll(). */
void kernel_text_add_symbol(const struct kernel_text *kernel, const struct sideband *record);

void kernel_text_close(struct kernel_text *kernel);

#endif
