/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The code of the kernel that perf traced. It is patched at boot, so no vmlinux matches it. */
#ifndef PTMOD_RECORDING_PERF_KCORE_H
#define PTMOD_RECORDING_PERF_KCORE_H

#include "image/elf_file.h"
#include "recording/reader.h"

#define PERF_KERNEL_NAME "[kernel.kallsyms]"

/* What the file says of it. A zeroed one is empty. */
struct perf_kernel {
	struct build_id id;
	char symbol[16]; /* such as "_text": its address tells one boot from another */
	uint64_t symbol_address;
	VEC(struct ptmod_range) ranges;
};

/* Takes note of a map, a symbol or a build ID of the kernel. Returns 0 or -ENOMEM. */
int perf_kernel_note(struct perf_kernel *kernel, const struct sideband *record);

/* Adds the code from beside the file, from perf's cache, or from the kernel if that still runs. */
int perf_kernel_add_code(const struct perf_kernel *kernel, struct ptmod_trace *trace,
			 struct ptmod_error *err);

#endif
