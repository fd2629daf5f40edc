/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The running kernel's memory, through /proc/kcore. Threads may read it at once. */
#ifndef PTMOD_CAPTURE_COLLECT_KCORE_H
#define PTMOD_CAPTURE_COLLECT_KCORE_H

#include <elf.h>

#include "util/vec.h"

struct live_kcore {
	int fd; /* or -1 */
	VEC(Elf64_Phdr) segments;
};

/* Returns 0 or a negative errno. Call live_kcore_close() in either case. */
int live_kcore_open(struct live_kcore *kcore);
void live_kcore_close(struct live_kcore *kcore);

bool live_kcore_read(const struct live_kcore *kcore, uint64_t address, void *to, size_t size);

#endif
