/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Opening a trace: a ptmod recording, a perf.data file or raw PT bytes. */
#ifndef PTMOD_TRACE_H
#define PTMOD_TRACE_H

#include <ptmod/base.h>

/* An open trace. Any number of threads may decode it at once. */
struct ptmod_trace;

/* An address range, both ends inside it. */
struct ptmod_range {
	uint64_t first, last;
};

#define PTMOD_MAX_FILTERS 4

/* What a decoder must know of the CPU and its set-up. Zero means unknown. */
struct ptmod_cpu {
	uint16_t family;
	uint8_t model, stepping;
	uint8_t mtc_freq; /* RTIT_CTL.MTCFreq */
	uint8_t nom_freq; /* the maximum non-turbo ratio */
	uint8_t nr_filters;
	uint8_t reserved;
	uint32_t cpuid_15_eax, cpuid_15_ebx;
	struct ptmod_range filters[PTMOD_MAX_FILTERS]; /* the address filters in force */
};

struct ptmod_trace_opts {
	size_t size;
	const char *sysroot; /* where to look for code that the file does not hold */
	struct ptmod_cpu cpu; /* for raw traces */
	uint64_t from, to; /* raw traces: use these bytes only; to == 0 is the end */
};

/* Code for a raw trace. */
struct ptmod_code_opts {
	size_t size;
	const char *path; /* a file, or NULL with @bytes */
	const void *bytes; /* must outlive the trace */
	size_t nr_bytes;
	uint64_t address; /* where flat code lies, or the base of an ELF file */
	uint64_t vmcs, cr3; /* bind the code to these; 0 matches any */
	bool elf;
};

/* Opens @path, "-" being standard input. The kind of file is told from its content. */
PTMOD_API int ptmod_trace_open(struct ptmod_trace **trace, const char *path,
			       const struct ptmod_trace_opts *opts, struct ptmod_error *err);

/* Opens raw PT bytes, which must outlive the trace. With none, it serves to hold code. */
PTMOD_API int ptmod_trace_open_raw(struct ptmod_trace **trace, const void *bytes, size_t size,
				   const struct ptmod_trace_opts *opts, struct ptmod_error *err);

/* Adds code, before decoding starts. Where two overlap, the later one wins. */
PTMOD_API int ptmod_trace_add_code(struct ptmod_trace *trace, const struct ptmod_code_opts *opts,
				   struct ptmod_error *err);

PTMOD_API void ptmod_trace_close(struct ptmod_trace *trace);

#endif
