// SPDX-License-Identifier: GPL-2.0
/*
 * Recordings. No mutation would get past a checksum, so a chunk whose header's sum is 0 is sealed
 * here: it reaches up to the next chunk, and gets the right sizes and sums.
 */
#include <stdlib.h>

#include "fuzz/fuzz.h"
#include "recording/ptm/format.h"
#include "util/pool.h"

static size_t find_chunk(const uint8_t *file, size_t size, size_t from)
{
	static const uint32_t magic = PTM_CHUNK_MAGIC;
	const uint8_t *found = memmem(file + from, size - from, &magic, sizeof(magic));

	return found ? (size_t)(found - file) : size;
}

static void seal(uint8_t *file, size_t size)
{
	struct ptm_chunk chunk;

	for (size_t at = find_chunk(file, size, 0), next; at + sizeof(chunk) <= size; at = next) {
		size_t payload = at + sizeof(chunk);

		next = find_chunk(file, size, payload);
		memcpy(&chunk, file + at, sizeof(chunk));
		if (chunk.header_sum)
			continue;
		chunk.stored_size = next - payload;
		if (chunk.packing == PTM_PLAIN)
			chunk.size = chunk.stored_size;
		chunk.payload_sum = hash_bytes(file + payload, chunk.stored_size, 0);
		chunk.header_sum = ptm_header_sum(&chunk, at);
		memcpy(file + at, &chunk, sizeof(chunk));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t *file;

	if (ptmod_trace_kind_of(data, size) != PTMOD_TRACE_RECORDING)
		return 0;
	file = fuzz_copy(data, size);
	seal(file, size);
	fuzz_trace_file(fuzz_file("trace.ptm", file, size), hash_bytes(data, size, 0));
	free(file);
	return 0;
}
