/* SPDX-License-Identifier: GPL-2.0 */
/* Builds perf.data files, for forms and machines that cannot be recorded here. */
#ifndef SELFTESTS_PERF_BUILDER_H
#define SELFTESTS_PERF_BUILDER_H

#include <stdbool.h>
#include <stdio.h>

#include "recording/perf/format.h"

#define BUILDER_SAMPLE_TYPE \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

struct builder_origin {
	int32_t pid, tid;
	uint64_t time;
	int32_t cpu, reserved;
};

/* Zero it, and set the first three if wanted. Any failure ends the program. */
struct perf_builder {
	bool piped;
	uint32_t compression; /* the type of record that holds the kernel's, or 0 */
	bool in_bulk; /* compress as tightly as perf does, not in small parts */

	FILE *file;
	struct perf_header header;
	struct {
		void *bytes;
		size_t size;
	} features[PERF_NR_FEATURES];
	struct ZSTD_CCtx_s *zstd;
};

/* Before builder_begin(). */
void builder_feature(struct perf_builder *builder, enum perf_feature feature, const void *bytes,
		     size_t size);
void builder_text_feature(struct perf_builder *builder, enum perf_feature feature,
			  const char *text);
void builder_tracing_data(struct perf_builder *builder, const char *system,
			  const char *const *formats, size_t nr_formats);

/* The events get the ids 1, 2 and so on. */
void builder_begin(struct perf_builder *builder, const char *path,
		   const struct perf_event_attr *events, size_t nr_events);

/* With an @origin, it ends in the first event's sample id. */
void builder_record(struct perf_builder *builder, uint32_t type, uint16_t misc, const void *body,
		    size_t size, const struct builder_origin *origin);
void builder_sample(struct perf_builder *builder, uint64_t id, const struct builder_origin *origin,
		    const void *raw, uint32_t size);
void builder_auxtrace(struct perf_builder *builder, struct perf_auxtrace record, const void *bytes);

void builder_end(struct perf_builder *builder);

#endif
