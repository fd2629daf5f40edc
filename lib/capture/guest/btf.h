/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Where the fields of a guest kernel's structs lie, by its BTF. */
#ifndef PTMOD_CAPTURE_GUEST_BTF_H
#define PTMOD_CAPTURE_GUEST_BTF_H

#include "util/map.h"
#include "util/vec.h"

struct btf {
	const uint8_t *types;
	const char *strings;
	uint32_t strings_size;
	VEC(uint32_t) offsets; /* in @types; type 1 is the first */
	struct map structs; /* their types, by the hash of the name */
};

/* @bytes must outlive @btf, and may hold anything. Call btf_close() even if this gives false. */
bool btf_open(struct btf *btf, const uint8_t *bytes, size_t size);
void btf_close(struct btf *btf);

/* The offset of a field such as "mm_struct.context.ctx_id", or the size of "page"; else -1. */
int32_t btf_offset(const struct btf *btf, const char *path);

#endif
