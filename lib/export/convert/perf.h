/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Writing perf.data. All is written twice, first only to count: the header has the sizes. */
#ifndef PTMOD_EXPORT_CONVERT_PERF_H
#define PTMOD_EXPORT_CONVERT_PERF_H

#include "export/convert/code_files.h"
#include "export/convert/conversion.h"
#include "recording/perf/format.h"

#define PERF_EXPORT_EVENT_ID 1
/* perf needs a process; this stands in where the trace names none. */
#define PERF_EXPORT_DEFAULT_PID 1

struct perf_export {
	struct conversion job;
	struct image_changes changes;
	struct code_files files;
	struct ptmod_range kernel_text; /* empty without kernel code */
	/* With time, there is a queue for each CPU. Without, perf needs one for each thread. */
	bool timed;
	bool discontinuous; /* some range does not go on from the one before */
	struct map queues; /* their numbers, and their sizes so far */
	struct map names; /* by tid, the last one written */
	struct outbuf copies; /* code that is in no file; it has no name until there is some */
	uint64_t copies_offset;
};

/* Who made a record, and when. */
struct perf_origin {
	int32_t pid, tid, cpu;
	uint64_t tsc;
};

static inline int32_t perf_export_id(int32_t id)
{
	return id < 0 ? PERF_EXPORT_DEFAULT_PID : id;
}

uint64_t perf_export_sample_type(const struct perf_export *perf);

/* A record of @body and then @tail, padded. The kernel's kind needs an @origin. */
struct perf_new_record {
	uint32_t type;
	uint16_t misc;
	const void *body, *tail;
	size_t size, tail_size;
	const struct perf_origin *origin;
};

void perf_export_record(struct perf_export *perf, const struct perf_new_record *record);

int perf_export_map(struct perf_export *perf, const struct placement *placement,
		    const struct perf_origin *origin, struct ptmod_error *err);

/* Hides whatever perf takes to be at those addresses. */
void perf_export_unknown(struct perf_export *perf, const struct placement *placement,
			 const struct perf_origin *origin);

/* After a map or new bytes: what the process has at those addresses, where perf would not know. */
int perf_export_copies(struct perf_export *perf, const struct image_change *change,
		       const struct perf_origin *origin, struct ptmod_error *err);

/* Maps, threads and switches. */
int perf_export_sideband(struct perf_export *perf, struct ptmod_error *err);

#endif
