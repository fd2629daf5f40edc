/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Putting values into bytes and taking them out, as they lie in memory. A failure sticks. */
#ifndef PTMOD_UTIL_BYTES_H
#define PTMOD_UTIL_BYTES_H

#include "util/map.h"
#include "util/vec.h"

/* A zeroed one is empty. */
struct byte_writer {
	VEC(uint8_t) bytes;
	bool failed; /* for lack of memory */
};

struct byte_reader {
	const uint8_t *at, *end;
	bool failed; /* it ran out, or the caller found nonsense */
	bool no_memory;
};

void bytes_put(struct byte_writer *writer, const void *from, size_t size);
void bytes_put_u64(struct byte_writer *writer, uint64_t value);
void bytes_put_map(struct byte_writer *writer, const struct map *map);

#define bytes_put_vec(writer, vec)          \
	(bytes_put_u64(writer, (vec)->len), \
	 bytes_put(writer, (vec)->at, (vec)->len * sizeof(*(vec)->at)))

static inline struct byte_reader bytes_reader(const struct byte_writer *written)
{
	return (struct byte_reader){ .at = written->bytes.at,
				     .end = written->bytes.at + written->bytes.len };
}

/* After a failure these give zeros, and nothing. */
void bytes_get(struct byte_reader *reader, void *to, size_t size);
uint64_t bytes_get_u64(struct byte_reader *reader);
void bytes_get_map(struct byte_reader *reader, struct map *map);

/* A number of items, for which there must be bytes left. */
size_t bytes_get_count(struct byte_reader *reader, size_t item_size);

void bytes_get_items(struct byte_reader *reader, void *items, size_t *len, size_t *cap,
		     size_t item_size);

/* Replaces what @vec holds. */
#define bytes_get_vec(reader, vec) \
	bytes_get_items(reader, &(vec)->at, &(vec)->len, &(vec)->cap, sizeof(*(vec)->at))

/* 0, -ENOMEM or -EBADMSG. */
static inline int bytes_status(const struct byte_reader *reader)
{
	return reader->no_memory ? -ENOMEM : reader->failed ? -EBADMSG : 0;
}

#endif
