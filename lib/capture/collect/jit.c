// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A jitdump file grows while its process runs, so it is stored when that has ended. */
#include <signal.h>
#include <unistd.h>

#include "capture/collect/parts.h"
#include "image/builder.h"

void jit_poll(struct jit_process *process)
{
	process->gone = kill(process->pid, 0) && errno == ESRCH;
}

void jit_finish(struct output *output, struct jit_process *process)
{
	struct output_file file = { process->dump_number, process->dump_number,
				    .fd = process->dump_fd };
	struct stat status;

	if (file.fd < 0)
		return;
	if (!fstat(file.fd, &status)) {
		file.size = min_u64(status.st_size, IMAGE_MAX_FILE);
		file.nr_items = jitdump_count_placements(file.fd, file.size);
		output_file(output, &file);
	}
	close(file.fd);
}
