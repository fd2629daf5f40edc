// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A count is held against the bytes that are left, so no input takes much more memory than itself. */
#include "util/bytes.h"

void bytes_put(struct byte_writer *writer, const void *from, size_t size)
{
	writer->failed = writer->failed || vec_reserve(&writer->bytes, size);
	if (writer->failed || !size)
		return;
	memcpy(writer->bytes.at + writer->bytes.len, from, size);
	writer->bytes.len += size;
}

void bytes_put_u64(struct byte_writer *writer, uint64_t value)
{
	bytes_put(writer, &value, sizeof(value));
}

void bytes_put_map(struct byte_writer *writer, const struct map *map)
{
	bytes_put_u64(writer, map->len);
	for (size_t i = 0; i < map->cap; i++) {
		const struct map_slot *slot = &map->slots[i];
		const uint64_t entry[] = { slot->key1, slot->key2, slot->value };

		if (slot->used)
			bytes_put(writer, entry, sizeof(entry));
	}
}

void bytes_get(struct byte_reader *reader, void *to, size_t size)
{
	reader->failed |= size > (size_t)(reader->end - reader->at);
	if (!size)
		return;
	if (reader->failed) {
		memset(to, 0, size);
		return;
	}
	memcpy(to, reader->at, size);
	reader->at += size;
}

uint64_t bytes_get_u64(struct byte_reader *reader)
{
	uint64_t value;

	bytes_get(reader, &value, sizeof(value));
	return value;
}

size_t bytes_get_count(struct byte_reader *reader, size_t item_size)
{
	uint64_t count = bytes_get_u64(reader);

	reader->failed |= count > (size_t)(reader->end - reader->at) / item_size;
	return reader->failed ? 0 : count;
}

void bytes_get_map(struct byte_reader *reader, struct map *map)
{
	uint64_t entry[3];

	for (size_t count = bytes_get_count(reader, sizeof(entry)); count; count--) {
		uint64_t *value;

		bytes_get(reader, entry, sizeof(entry));
		value = map_insert(map, entry[0], entry[1]);
		if (!value) {
			reader->failed = reader->no_memory = true;
			return;
		}
		*value = entry[2];
	}
}

void bytes_get_items(struct byte_reader *reader, void *items, size_t *len, size_t *cap,
		     size_t item_size)
{
	size_t count = bytes_get_count(reader, item_size);
	void *at;

	*len = 0;
	if (count > *cap && vec_grow(items, cap, count, item_size)) {
		reader->failed = reader->no_memory = true;
		return;
	}
	memcpy(&at, items, sizeof(at));
	bytes_get(reader, at, count * item_size);
	*len = count;
}
