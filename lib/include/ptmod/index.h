/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * An index holds the call stacks at many places in a trace, and which functions run between them.
 * With one, a run of calls decodes only the parts that its time or function needs. It never
 * changes an answer.
 *
 * To decode from some time on with the right stacks: ptmod_index_load() or ptmod_index_build(),
 * and then, as often as needed, ptmod_calls_set_time() and ptmod_calls_run().
 */
#ifndef PTMOD_INDEX_H
#define PTMOD_INDEX_H

#include <ptmod/calls.h>

#define PTMOD_INDEX_SUFFIX ".idx"

struct ptmod_index_info {
	size_t size;
	uint64_t checkpoints; /* places at which decoding can begin, the start among them */
	uint64_t file_bytes;
};

/* Decodes the whole trace, and keeps its index in @calls, which must have no time window. */
PTMOD_API int ptmod_index_build(struct ptmod_calls *calls, struct ptmod_error *err);

/*
 * Writes the index of @calls, which must have no filters, to the trace's name with
 * PTMOD_INDEX_SUFFIX. Nobody can read it who cannot read the trace. @info may be NULL.
 */
PTMOD_API int ptmod_index_save(struct ptmod_calls *calls, struct ptmod_index_info *info,
			       struct ptmod_error *err);

/*
 * Reads that file, before the first run of @calls. That must have no filter but time or, with a start
 * time, a process or thread (-EINVAL). After any failure @calls works as before, without an
 * index: -ENOENT means that there is none, -ESTALE that the trace, its code, its symbols or
 * the library have changed since, and -EBADMSG that it is damaged.
 */
PTMOD_API int ptmod_index_load(struct ptmod_calls *calls, struct ptmod_error *err);

#endif
