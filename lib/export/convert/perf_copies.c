// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Code that changed in memory, as perf's maps. What a copy holds is mapped from one file for all
 * of them, and what is unknown becomes anonymous memory, where perf reports an error.
 */
#include <sys/mman.h>

#include "export/convert/perf.h"
#include "image/object.h"
#include "recording/trace.h"

#define ANONYMOUS "//anon"

static void write_piece(struct perf_export *perf, const struct perf_origin *origin,
			const struct placement *piece, const char *path, uint64_t offset)
{
	struct perf_mmap2 body = {
		.map = { origin->pid, origin->tid, piece->first, piece->last - piece->first + 1,
			 offset },
		.prot = PROT_READ | PROT_EXEC,
		.flags = MAP_PRIVATE,
	};

	perf_export_record(
		perf, &(struct perf_new_record){ PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &body,
						 path, sizeof(body), strlen(path) + 1, origin });
}

void perf_export_unknown(struct perf_export *perf, const struct placement *placement,
			 const struct perf_origin *origin)
{
	write_piece(perf, origin, placement, ANONYMOUS, 0);
}

/* The records are written twice, and the bytes only the first time. */
static int write_copy(struct perf_export *perf, const struct perf_origin *origin,
		      const struct placement *piece, struct ptmod_error *err)
{
	uint64_t size = piece->last - piece->first + 1;
	int status;

	if (!piece->bytes || !perf->files.directory) {
		perf_export_unknown(perf, piece, origin);
		return 0;
	}
	status = perf->copies.name ? 0 :
				     code_file_create(&perf->files, "changed", &perf->copies, err);
	if (status)
		return status;
	if (perf->copies_offset == outbuf_size(&perf->copies))
		outbuf_write(&perf->copies, piece->bytes, size);
	write_piece(perf, origin, piece, perf->copies.name, perf->copies_offset);
	perf->copies_offset += size;
	return 0;
}

/* Narrows @piece to where the answer holds. */
static bool is_as_mapped(struct image *image, struct placement *piece)
{
	const struct ptmod_mapping *mapping = mapping_get(image, piece->mapping);
	struct image_code range = { .first = piece->first, .last = piece->last };
	const uint8_t *own = mapping ? mapping_bytes(mapping, piece->first, &range) : NULL;

	piece->last = range.last;
	if (!own || !piece->bytes)
		return !own && !piece->bytes;
	return own == piece->bytes || !memcmp(own, piece->bytes, piece->last - piece->first + 1);
}

/* Leaves are cut wherever anything ever changed, and most go on where the one before ends. */
static struct placement find_piece(struct image *image, uint32_t space, uint64_t tsc,
				   uint64_t first, uint64_t last)
{
	struct placement piece = { .first = first };
	struct image_code code;

	image_code(image, space, first, tsc, &code);
	piece.mapping = code.mapping;
	piece.bytes = code.bytes ? code.bytes + (first - code.first) : NULL;
	do {
		piece.last = min_u64(code.last, last);
		if (piece.last == last)
			break;
		image_code(image, space, piece.last + 1, tsc, &code);
	} while (code.mapping == piece.mapping &&
		 code.bytes == (piece.bytes ? piece.bytes + (code.first - first) : NULL));
	return piece;
}

int perf_export_copies(struct perf_export *perf, const struct image_change *change,
		       const struct perf_origin *origin, struct ptmod_error *err)
{
	struct image_query query = { .tsc = change->tsc, .pid = change->pid, .tid = change->pid };
	struct image *image = perf->job.trace->image;
	struct placement piece = { .last = change->placement->first - 1 };
	struct image_context context;
	int status = 0;

	image_resolve(image, &query, &context);
	do {
		piece = find_piece(image, context.spaces[0], change->tsc, piece.last + 1,
				   change->placement->last);
		if (!is_as_mapped(image, &piece)) {
			status = write_copy(perf, origin, &piece, err);
		} else if (change->type == IMAGE_CHANGE_MAP &&
			   piece.mapping == change->placement->mapping) {
			continue;
		} else if (piece.bytes) {
			piece.bytes = NULL;
			status = perf_export_map(perf, &piece, origin, err);
		} else {
			perf_export_unknown(perf, &piece, origin);
		}
	} while (!status && piece.last != change->placement->last);
	return status;
}
