// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* An ELF header does not change once it is loaded, so nothing here takes the object's lock. */
#include "image/object.h"
#include "image/peek.h"

static bool read_header(struct object *object, GElf_Ehdr *header)
{
	object_load_code(object);
	return object->file.elf && gelf_getehdr(object->file.elf, header);
}

bool object_peek(const struct ptmod_object *public, uint64_t address, uint64_t size,
		 struct function_code *code)
{
	struct object *object = object_of(public);
	const struct segment *segment;
	GElf_Ehdr header;
	bool narrow = read_header(object, &header) && header.e_machine == EM_386;

	segment = object_segment(object, address);
	if (!segment)
		return false;
	size = min_u64(min_u64(size, STACK_USE_MAX_CODE),
		       segment->size - (address - segment->address));
	*code = (struct function_code){
		.bytes = blob_get(&object->file.blob, segment->offset + address - segment->address,
				  size),
		.size = size,
		.address = address,
		.mode = narrow ? 32 : 64,
	};
	return code->bytes;
}

uint64_t object_entry(const struct ptmod_object *object)
{
	GElf_Ehdr header;

	return read_header(object_of(object), &header) ? header.e_entry : 0;
}
