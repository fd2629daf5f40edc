// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The public calls for names, lines and bytes. */
#include "image/functions.h"
#include "image/lines.h"

const char *ptmod_object_problem(const struct ptmod_object *object)
{
	object_load_code(object_of(object));
	return object_of(object)->problem;
}

const struct ptmod_function *ptmod_object_function(const struct ptmod_object *object, size_t index)
{
	return functions_get(object_of(object), index);
}

size_t ptmod_object_lines(const struct ptmod_object *object, const struct ptmod_line **lines)
{
	object_load_lines(object_of(object));
	*lines = object_of(object)->lines.at;
	return object_of(object)->lines.len;
}

static int get_bytes(struct object *object, const struct segment *segment, uint64_t skip,
		     struct ptmod_bytes *bytes)
{
	*bytes = (struct ptmod_bytes){
		.bytes = blob_get(&object->file.blob, segment->offset + skip, segment->size - skip),
		.address = segment->address + skip,
		.size = segment->size - skip,
		.offset = segment->offset + skip,
		.writable = segment->writable,
	};
	return bytes->bytes ? 0 : -ENOENT;
}

int ptmod_object_code(const struct ptmod_object *object, size_t index, struct ptmod_bytes *segment)
{
	object_load_code(object_of(object));
	vec_for_each(each, &object_of(object)->segments) {
		if (each->executable && !index--)
			return get_bytes(object_of(object), each, 0, segment);
	}
	return -ENOENT;
}

int ptmod_object_section(const struct ptmod_object *object, const char *name,
			 struct ptmod_bytes *section)
{
	struct object *owner = object_of(object);
	struct segment range;
	GElf_Shdr header;
	bool found;

	object_load_code(owner);
	pthread_mutex_lock(&owner->lock);
	found = elf_file_section(&owner->file, name, &header) && header.sh_type != SHT_NOBITS;
	pthread_mutex_unlock(&owner->lock);
	if (!found)
		return -ENOENT;
	range = (struct segment){ header.sh_addr, header.sh_offset, header.sh_size,
				  .writable = header.sh_flags & SHF_WRITE };
	return get_bytes(owner, &range, 0, section);
}

int ptmod_object_bytes(const struct ptmod_object *object, uint64_t address,
		       struct ptmod_bytes *bytes)
{
	const struct segment *segment;

	object_load_code(object_of(object));
	segment = object_segment(object_of(object), address);
	return segment ? get_bytes(object_of(object), segment, address - segment->address, bytes) :
			 -ENOENT;
}
