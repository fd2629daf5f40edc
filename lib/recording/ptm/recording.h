/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A recording that is open for reading. */
#ifndef PTMOD_RECORDING_PTM_RECORDING_H
#define PTMOD_RECORDING_PTM_RECORDING_H

#include "recording/ptm/chunk_cache.h"
#include "util/map.h"

struct recording_stream {
	VEC(uint32_t) chunks; /* of trace, in order */
	uint64_t end; /* of its spans so far */
};

struct recording {
	struct ptmod_trace *trace;
	const struct trace_file *file;
	VEC(struct ptm_place) chunks;
	VEC(struct recording_stream) streams;
	struct map pieces; /* the chunk for each file and offset */
	uint64_t unpacked_bytes; /* of stored files; a relaxed atomic, as it is only a budget */
	struct chunk_cache *cache;
};

/* Lists the chunks, and hands sideband and spans to the trace. */
int recording_load(struct recording *recording, struct ptmod_error *err);

typedef int record_fn(void *arg, const struct sideband *record);

/* Reads the records of an open recording again, but for those of streams and set-ups. */
int recording_replay(struct ptmod_trace *trace, record_fn *take, void *arg,
		     struct ptmod_error *err);

/* Reads a piece of a stored file, and keeps nothing: 0, or a negative errno if it is not there. */
int recording_read_piece(const struct ptmod_trace *trace, uint64_t file, uint64_t offset, void *to,
			 size_t size);

void recording_warn_damaged(const struct recording *recording, uint64_t position);

#endif
