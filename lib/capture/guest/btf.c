// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The bytes are the guest's. Opening checks that each type lies inside them, and a search visits a
 * bounded number of types, as they may refer to each other in a circle. libbpf makes neither
 * promise in the versions that distributions ship.
 */
#include <linux/btf.h>

#include "capture/guest/btf.h"
#include "util/pool.h"

#define MAX_DEPTH 16
#define MAX_VISITS 65536
#define KIND_ENUM64 19

struct search {
	const struct btf *btf;
	const char *name;
	size_t length, nr_visits;
	uint32_t type; /* of the field that was found */
};

static bool has_fields(const struct btf_type *type)
{
	return BTF_INFO_KIND(type->info) == BTF_KIND_STRUCT ||
	       BTF_INFO_KIND(type->info) == BTF_KIND_UNION;
}

static size_t size_of_entry(const struct btf_type *type)
{
	size_t count = BTF_INFO_VLEN(type->info);

	switch (BTF_INFO_KIND(type->info)) {
	case BTF_KIND_INT:
	case BTF_KIND_VAR:
	case BTF_KIND_DECL_TAG:
		return sizeof(*type) + sizeof(uint32_t);
	case BTF_KIND_ARRAY:
		return sizeof(*type) + sizeof(struct btf_array);
	case BTF_KIND_STRUCT:
	case BTF_KIND_UNION:
	case BTF_KIND_DATASEC:
	case KIND_ENUM64:
		return sizeof(*type) + count * sizeof(struct btf_member);
	case BTF_KIND_ENUM:
	case BTF_KIND_FUNC_PROTO:
		return sizeof(*type) + count * sizeof(struct btf_enum);
	default:
		return sizeof(*type);
	}
}

static const char *string_at(const struct btf *btf, uint32_t offset)
{
	return offset < btf->strings_size ? btf->strings + offset : "";
}

static bool index_type(struct btf *btf, const struct btf_type *type)
{
	const char *name = string_at(btf, type->name_off);
	uint64_t *slot;

	if (vec_push(&btf->offsets, (const uint8_t *)type - btf->types))
		return false;
	if (BTF_INFO_KIND(type->info) != BTF_KIND_STRUCT)
		return true;
	slot = map_insert(&btf->structs, hash_bytes(name, strnlen(name, UINT8_MAX), 0), 0);
	if (slot && !*slot)
		*slot = btf->offsets.len;
	return slot;
}

bool btf_open(struct btf *btf, const uint8_t *bytes, size_t size)
{
	struct btf_header header;

	*btf = (struct btf){ 0 };
	if (size < sizeof(header))
		return false;
	memcpy(&header, bytes, sizeof(header));
	if (header.magic != BTF_MAGIC ||
	    (uint64_t)header.hdr_len + header.type_off + header.type_len > size ||
	    (uint64_t)header.hdr_len + header.str_off + header.str_len > size || !header.str_len)
		return false;
	btf->types = bytes + header.hdr_len + header.type_off;
	btf->strings = (const char *)bytes + header.hdr_len + header.str_off;
	btf->strings_size = header.str_len;
	if ((uintptr_t)btf->types % sizeof(uint32_t) || btf->strings[header.str_len - 1])
		return false;
	for (size_t at = 0; header.type_len - at >= sizeof(struct btf_type);) {
		const struct btf_type *type = (const void *)(btf->types + at);

		at += size_of_entry(type);
		if (at > header.type_len || !index_type(btf, type))
			return false;
	}
	return true;
}

void btf_close(struct btf *btf)
{
	vec_free(&btf->offsets);
	map_free(&btf->structs);
}

/* Looks through typedefs and qualifiers. NULL for none. */
static const struct btf_type *resolve(const struct btf *btf, uint32_t id)
{
	for (int i = 0; i < MAX_DEPTH && id && id <= btf->offsets.len; i++) {
		const struct btf_type *type = (const void *)(btf->types + btf->offsets.at[id - 1]);
		uint32_t kind = BTF_INFO_KIND(type->info);

		if ((kind < BTF_KIND_TYPEDEF || kind > BTF_KIND_RESTRICT) &&
		    kind != BTF_KIND_TYPE_TAG)
			return type;
		id = type->type;
	}
	return NULL;
}

static uint32_t find_struct(const struct btf *btf, const char *name, size_t length)
{
	const uint64_t *id = map_find(&btf->structs, hash_bytes(name, length, 0), 0);

	return id ? *id : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH levels of unnamed structs */
static int64_t find_field(struct search *search, uint32_t id, int depth)
{
	const struct btf_type *type = resolve(search->btf, id);
	const struct btf_member *fields;

	if (!type || !has_fields(type) || depth == MAX_DEPTH)
		return -1;
	fields = (const void *)(type + 1);
	for (size_t i = 0; i < BTF_INFO_VLEN(type->info) && search->nr_visits++ < MAX_VISITS; i++) {
		const char *name = string_at(search->btf, fields[i].name_off);
		int64_t inner = *name ? -1 : find_field(search, fields[i].type, depth + 1);

		if (!strncmp(name, search->name, search->length) && !name[search->length]) {
			search->type = fields[i].type;
			inner = 0;
		}
		if (inner >= 0)
			return inner + BTF_MEMBER_BIT_OFFSET(fields[i].offset) / 8;
	}
	return -1;
}

int32_t btf_offset(const struct btf *btf, const char *path)
{
	struct search search = { .btf = btf, .name = path, .length = strcspn(path, ".") };
	const struct btf_type *type;
	int64_t offset = 0;

	search.type = find_struct(btf, path, search.length);
	type = resolve(btf, search.type);
	if (!path[search.length])
		return type && type->size <= INT32_MAX ? (int32_t)type->size : -1;
	while (search.name[search.length]) {
		int64_t inner;

		search.name += search.length + 1;
		search.length = strcspn(search.name, ".");
		inner = find_field(&search, search.type, 0);
		if (inner < 0)
			return -1;
		offset += inner;
	}
	return (int32_t)offset;
}
