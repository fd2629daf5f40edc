// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Code made at run time. A jitdump file holds it all. A perf map holds only names, so the code
 * that it lists is copied from the process as the lines appear.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "image/text_symbols.h"
#include "capture/collect/parts.h"

#define READ_SIZE (64 << 10)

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

/* Anyone can write to /tmp, so no link is followed there. */
static int open_perf_map(const struct jit_process *process)
{
	struct stat status;
	char path[96];

	if (process->gone)
		snprintf(path, sizeof(path), "/tmp/perf-%d.map", process->pid);
	else
		snprintf(path, sizeof(path), "/proc/%d/root/tmp/perf-%d.map", process->pid,
			 innermost_pid(process->pid));
	if (lstat(path, &status) || !S_ISREG(status.st_mode) || status.st_mtime < process->started)
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

static void copy_function(struct output *output, const struct jit_process *process,
			  const struct text_symbol *symbol)
{
	size_t size = min_u64(symbol->size, SIDEBAND_MAX_BYTES);
	struct iovec from = { (void *)(uintptr_t)symbol->address, size };
	struct iovec to = { malloc(size), size };
	struct sideband record = {
		.type = SIDEBAND_CODE,
		.pid = process->pid,
		.tsc = process->polled_tsc,
		.map = { .address = symbol->address, .size = size },
		.name = strndup(symbol->name.start, symbol->name.length),
		.bytes = to.iov_base,
		.nr_bytes = size,
	};

	if (to.iov_base && process_vm_readv(process->pid, &to, 1, &from, 1, 0) == (ssize_t)size)
		output_record(output, &record);
	free((void *)record.name);
	free(to.iov_base);
}

static void copy_new_functions(struct output *output, struct jit_process *process)
{
	char buffer[READ_SIZE];

	for (;;) {
		ssize_t got =
			pread(process->map_fd, buffer, sizeof(buffer), (off_t)process->map_done);
		const char *end = got > 0 ? memrchr(buffer, '\n', got) : NULL;
		struct text text = { buffer, end ? end + 1 - buffer : 0 };
		struct text_symbol symbol;

		if (!end || process->map_done > IMAGE_MAX_FILE)
			return;
		process->map_done += text.length;
		while (perf_map_next(&text, &symbol))
			copy_function(output, process, &symbol);
	}
}

void jit_poll(struct output *output, struct jit_process *process)
{
	uint64_t tsc = tsc_now();

	process->gone = kill(process->pid, 0) && errno == ESRCH;
	if (process->map_fd < 0)
		process->map_fd = open_perf_map(process);
	if (process->map_fd >= 0 && process->dump_fd < 0 && !process->gone)
		copy_new_functions(output, process);
	process->polled_tsc = tsc;
}

static void store_and_close(struct output *output, struct output_file file)
{
	struct stat status;

	if (file.fd < 0)
		return;
	if (!fstat(file.fd, &status)) {
		file.size = min_u64(status.st_size, IMAGE_MAX_FILE);
		output_file(output, &file);
	}
	close(file.fd);
}

void jit_finish(struct output *output, struct jit_process *process)
{
	/* A process that has exited, and not been waited for, has no root either. */
	process->gone = true;
	if (process->map_fd < 0)
		process->map_fd = open_perf_map(process);
	store_and_close(output, (struct output_file){ process->dump_number, process->dump_number,
						      .fd = process->dump_fd });
	store_and_close(output, (struct output_file){ output_new_file(output), process->pid,
						      .role = SIDEBAND_ROLE_PERF_MAP,
						      .fd = process->map_fd });
}
