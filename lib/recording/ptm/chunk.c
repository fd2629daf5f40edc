// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds, checks and unpacks single chunks. A header's sum is seeded with its position, so the
 * search for the next header after damage is not misled by a recording stored inside this one.
 */
#include <zstd.h>

#include "recording/ptm/format.h"
#include "util/pool.h"

#define SCAN_SIZE (32 << 10)

uint64_t ptm_header_sum(const struct ptm_chunk *chunk, uint64_t position)
{
	return hash_bytes(chunk, offsetof(struct ptm_chunk, header_sum), position);
}

static bool take_header(const uint8_t *bytes, uint64_t position, struct ptm_place *place)
{
	const struct ptm_chunk *chunk = &place->chunk;

	if (load_le(bytes, sizeof(chunk->magic)) != PTM_CHUNK_MAGIC)
		return false;
	memcpy(&place->chunk, bytes, sizeof(*chunk));
	place->position = position;
	return chunk->header_sum == ptm_header_sum(chunk, position);
}

int ptm_find_chunk(const struct trace_file *file, uint64_t position, struct ptm_place *place,
		   struct ptmod_error *err)
{
	size_t size = sizeof(place->chunk); /* at first, since the header is nearly always there */
	uint8_t bytes[SCAN_SIZE];

	while (position + sizeof(place->chunk) <= file->size) {
		int ret;

		size = min_u64(size, file->size - position);
		ret = trace_file_read(file, position, bytes, size, err);
		if (ret)
			return ret;
		for (size_t at = 0; at + sizeof(place->chunk) <= size; at++, position++) {
			if (take_header(bytes + at, position, place))
				return 1;
		}
		size = sizeof(bytes);
	}
	return 0;
}

static bool unpack(const struct ptm_chunk *chunk, const void *stored, void *to)
{
	if (hash_bytes(stored, chunk->stored_size, 0) != chunk->payload_sum)
		return false;
	if (chunk->packing == PTM_PLAIN || !to)
		return true;
	return ZSTD_decompress(to, chunk->size, stored, chunk->stored_size) == chunk->size;
}

static int report_damage(const struct trace_file *file, const struct ptm_place *place,
			 struct ptmod_error *err)
{
	return error_set(err, -EBADMSG,
			 "%s is damaged in the %u bytes from byte %lu; copy it again", file->name,
			 place->chunk.stored_size, place->position + sizeof(place->chunk));
}

int ptm_read_chunk(const struct trace_file *file, const struct ptm_place *place, void *to,
		   struct ptmod_error *err)
{
	const struct ptm_chunk *chunk = &place->chunk;
	bool plain = chunk->packing == PTM_PLAIN;
	void *stored;
	int ret;

	if (chunk->size > PTM_MAX_CHUNK || chunk->stored_size > chunk->size ||
	    (plain ? chunk->stored_size != chunk->size : chunk->packing != PTM_ZSTD))
		return report_damage(file, place, err);
	stored = plain && to ? to : malloc(chunk->stored_size + 1);
	if (!stored)
		return error_nomem(err);
	ret = trace_file_read(file, place->position + sizeof(*chunk), stored, chunk->stored_size,
			      err);
	if (!ret && !unpack(chunk, stored, to))
		ret = report_damage(file, place, err);
	if (stored != to)
		free(stored);
	return ret;
}
