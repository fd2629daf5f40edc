/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The trace chunks last unpacked, shared by all threads so that none is unpacked twice. */
#ifndef PTMOD_RECORDING_PTM_CHUNK_CACHE_H
#define PTMOD_RECORDING_PTM_CHUNK_CACHE_H

#include "recording/ptm/format.h"

struct chunk_cache;

struct chunk_cache *chunk_cache_create(const struct trace_file *file, size_t nr_streams);
void chunk_cache_destroy(struct chunk_cache *cache);

/* Copies part of a chunk. The address of @place is its key. */
int chunk_cache_read(struct chunk_cache *cache, const struct ptm_place *place, size_t skip,
		     void *to, size_t size, struct ptmod_error *err);

/* How many times a chunk was unpacked. */
uint64_t chunk_cache_loads(struct chunk_cache *cache);

#endif
