/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Reports on memory references. All counts are exact; a reference counts for each line it touches. */
#ifndef PTMOD_LOCALITY_H
#define PTMOD_LOCALITY_H

#include <ptmod/mem.h>

#define PTMOD_LINE_BYTES 64
#define PTMOD_PAGE_BYTES 4096

/* A report that needs to count more lines, pages, intervals or sites than this is refused. */
#define PTMOD_LOCALITY_MAX (3 << 20)

enum ptmod_locality_report {
	PTMOD_LOCALITY_LINES, /* most references first */
	PTMOD_LOCALITY_PAGES,
	PTMOD_LOCALITY_WORKING_SET, /* in time order; intervals without references are left out */
	PTMOD_LOCALITY_SHARING, /* lines that several threads write; most handovers first */
};

struct ptmod_locality_opts {
	size_t size;
	uint32_t report; /* enum ptmod_locality_report */
	uint32_t limit; /* of rows, but not for the working set; 0 is 20 */
	uint64_t interval_ticks; /* 0 is a 20th of the trace; without time, 100,000 references */
	uint64_t min_writes; /* for a thread to count as sharing a line; 0 is 16 */
	bool true_sharing; /* also lines whose writers all have bytes in common */
	const char *object; /* as in struct ptmod_mem_opts */
	struct ptmod_range range;
};

/* An instruction's part in a row. This struct never grows. */
struct ptmod_locality_site {
	uint64_t ip;
	uint64_t references;
	uint64_t bytes; /* sharing: a bit for each byte of the line that it wrote */
	uint32_t mapping;
	int32_t tid; /* sharing; else -1 */
};

struct ptmod_locality_row {
	uint64_t reads, writes; /* sharing counts only writes */
	/* Most references first. The working set has only the first. */
	const struct ptmod_locality_site *sites;
	size_t nr_sites;

	/* A line or a page. */
	uint64_t address;
	int32_t pid;
	uint32_t nr_writers; /* sharing: threads with at least min_writes */
	uint64_t handovers; /* sharing: writes that followed another thread's */
	bool false_sharing; /* two of the writers have no byte in common */

	/* An interval of the working set. */
	uint64_t tsc;
	uint64_t lines, pages;
	uint64_t new_lines; /* that no earlier interval touched */
};

struct ptmod_locality;

/* Decodes the trace, twice where rows have sites. */
PTMOD_API int ptmod_locality_build(struct ptmod_locality **locality, struct ptmod_trace *trace,
				   const struct ptmod_decode_opts *decode,
				   const struct ptmod_locality_opts *opts, struct ptmod_error *err);

/* All that these return lasts until the report is freed. A row past the last is NULL. */
PTMOD_API const struct ptmod_locality_row *ptmod_locality_row(const struct ptmod_locality *locality,
							      size_t index);
PTMOD_API const struct ptmod_mem_totals *ptmod_locality_mem_totals(
	const struct ptmod_locality *locality);
PTMOD_API const struct ptmod_totals *ptmod_locality_totals(const struct ptmod_locality *locality);

PTMOD_API void ptmod_locality_free(struct ptmod_locality *locality);

#endif
