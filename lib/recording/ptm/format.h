/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The layout of a recording, as Documentation/format.md tells it. All is little-endian. */
#ifndef PTMOD_RECORDING_PTM_FORMAT_H
#define PTMOD_RECORDING_PTM_FORMAT_H

#include "recording/reader.h"

#define PTM_MAGIC "\x89PTMOD\r\n"
#define PTM_VERSION 2

struct ptm_header {
	char magic[8];
	uint32_t version;
	uint32_t version_inverted;
};

#define PTM_CHUNK_MAGIC 0x6b6863f5
#define PTM_MAX_CHUNK (2 << 20) /* unpacked */
#define PTM_UNPACKED_BASE (256ull << 20) /* of stored files, in memory */
#define PTM_UNPACKED_PER_BYTE 32 /* more, for each byte of the recording */
#define PTM_MAX_CHUNKS (4 << 20) /* or, if that is more, one for this much of the file: */
#define PTM_BYTES_PER_CHUNK 64
#define PTM_MAX_SIDEBAND (640ull << 20) /* all of it, unpacked; see SIDEBAND_PER_FILE_BYTE */
#define PTM_TRACE_CHUNK (256 << 10) /* the most trace in one */

enum ptm_chunk_kind {
	PTM_SIDEBAND = 1, /* records; @key numbers these chunks, and a repeat is a spare copy */
	PTM_SPANS = 2, /* of stream @key, for the bytes from @offset that the next chunk holds */
	PTM_TRACE = 3, /* bytes of stream @key from @offset */
	PTM_FILE = 4, /* bytes of stored file @key from @offset */
	PTM_ATTACHMENT = 5, /* on channel @key */
	PTM_END = 6, /* the length of each stream; @key is the number of sideband chunks */
	PTM_PADDING = 7, /* makes the file large enough for what it holds */
};

enum ptm_packing {
	PTM_PLAIN,
	PTM_ZSTD,
};

struct ptm_chunk {
	uint32_t magic;
	uint16_t kind; /* enum ptm_chunk_kind */
	uint16_t packing; /* enum ptm_packing */
	uint32_t stored_size, size;
	uint64_t key, offset;
	uint64_t payload_sum; /* XXH64 of the stored bytes */
	uint64_t header_sum; /* XXH64 of the fields above, seeded with their place in the file */
};

#define PTM_SPAN_MIDWAY 0x1
#define PTM_SPAN_CONTINUED 0x2 /* more of the stream's last span */

struct ptm_span {
	uint64_t size;
	uint64_t tsc, end_tsc;
	uint64_t lost_bytes;
	int32_t pid, tid;
	uint32_t setup;
	uint8_t loss, flags;
	uint16_t reserved;
};

/* The name, with its NUL, and the bytes follow. */
struct ptm_record {
	uint16_t type, flags;
	int32_t cpu, pid, tid;
	uint64_t tsc;
	uint64_t words[5];
	uint32_t name_size, nr_bytes;
};

_Static_assert(sizeof(struct ptm_chunk) == 48 && sizeof(struct ptm_span) == 48 &&
		       sizeof(struct ptm_record) == 72 && sizeof(struct ptmod_cpu) == 80 &&
		       __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	       "these structs are the file format");

/* A chunk's header, and where it is in the file. */
struct ptm_place {
	struct ptm_chunk chunk;
	uint64_t position;
};

uint64_t ptm_header_sum(const struct ptm_chunk *chunk, uint64_t position);

/*
 * Finds the first sound header at or after @position: 1, or 0 if there is none. Its payload may
 * be cut off.
 */
int ptm_find_chunk(const struct trace_file *file, uint64_t position, struct ptm_place *place,
		   struct ptmod_error *err);

/* Checks a payload, and unpacks it unless @to is NULL. Damage gives -EBADMSG. */
int ptm_read_chunk(const struct trace_file *file, const struct ptm_place *place, void *to,
		   struct ptmod_error *err);

#endif
