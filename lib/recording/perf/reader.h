/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A trace that is read from perf.data. */
#ifndef PTMOD_RECORDING_PERF_READER_H
#define PTMOD_RECORDING_PERF_READER_H

#include "recording/perf/holes.h"
#include "recording/perf/kcore.h"
#include "recording/perf/losses.h"

/* An address filter on a file, which gets its addresses when the file is mapped. */
struct perf_filter {
	uint64_t offset, size;
	char *path;
};

struct perf_trace {
	struct ptmod_trace *trace;
	struct perf_file file;
	struct aux aux;
	struct holes holes;
	struct perf_losses losses;
	struct perf_kernel kernel;

	bool has_pt;
	bool has_foreign_aux, has_aux_samples;
	struct perf_pt_info info;
	struct ptmod_cpu cpu;
	VEC(struct perf_filter) filters;
	struct sideband clock;
	bool with_kernel, lost_records;
	bool follows_tasks; /* the trace has been seen to stop at a switch */
	bool timed; /* both the records and the packets have times */

	struct map pid_of_tid;
	struct map departures; /* by CPU and enum departure: times of the last task to leave it */
	uint64_t switch_event; /* the id of sched_switch, in a file that goes by that */
	struct tracepoint_field next_tid;
	uint64_t snapshot, snapshot_tsc; /* the one being read */
};

void perf_warn_unfinished(const struct perf_trace *perf);

/* Takes in AUXTRACE_INFO, which comes before the trace and the kernel's records. */
int perf_read_setup(struct perf_trace *perf, const struct perf_record *record,
		    struct ptmod_error *err);
void perf_place_filters(struct perf_trace *perf, const struct sideband *map);

/* Turns one of the kernel's records into sideband. */
int perf_read_sideband(struct perf_trace *perf, struct perf_record *record,
		       struct ptmod_error *err);

/* A perf_visitor; @arg is the struct perf_trace. */
int perf_read_build_id(void *arg, struct perf_record *record, struct ptmod_error *err);

#endif
