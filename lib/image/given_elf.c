// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * An ELF file that the user gives for a trace with mappings of its own. It supplies the names, and
 * any missing code, of each object that is the same build, wherever that was mapped.
 */
#include "image/image_private.h"
#include "image/kernel_debug.h"

static bool has_same_code(struct object *object, struct object *given)
{
	bool any = false;

	object_load_code(object);
	vec_for_each(segment, &given->segments) {
		const uint8_t *ours = blob_get(&object->file.blob, segment->offset, segment->size);
		const uint8_t *theirs = blob_get(&given->file.blob, segment->offset, segment->size);

		if (!segment->executable)
			continue;
		if (!ours || !theirs || memcmp(ours, theirs, segment->size))
			return false;
		any = true;
	}
	return any;
}

static bool is_same_build(struct object *object, struct object *given)
{
	const struct ptmod_object *a = &object->public, *b = &given->public;
	struct build_id ran = build_id_from(a->build_id, a->build_id_size);
	struct build_id offered = build_id_from(b->build_id, b->build_id_size);

	if (a->kind == PTMOD_OBJECT_KERNEL)
		return kernel_debug_fits(object, &given->file);
	if (object == given || a->kind != PTMOD_OBJECT_FILE || object->given)
		return false;
	if (!a->build_id_size)
		return has_same_code(object, given);
	return build_id_equal(&ran, &offered);
}

static void borrow(struct elf_file *file, const struct object *given)
{
	elf_file_close(file);
	file->blob =
		(struct blob){ .bytes = given->file.blob.bytes, .size = given->file.blob.size };
	elf_file_parse(file);
}

bool given_elf_attach(struct object *given)
{
	bool used = false;

	vec_for_each(slot, &given->image->objects) {
		struct object *object = *slot;

		if (!is_same_build(object, given))
			continue;
		used = true;
		object->given = given;
		if (object->public.kind == PTMOD_OBJECT_KERNEL) {
			if (!strcmp(object->public.name, "[kernel]"))
				given->image->vmlinux = given->public.path;
			continue;
		}
		object_load_code(object);
		if (object->problem && !object->file.blob.bytes) {
			object->problem = NULL;
			object->loaded[OBJECT_CODE] = false;
			borrow(&object->file, given);
		}
	}
	return used;
}

bool given_elf_open_names(struct object *object)
{
	GElf_Shdr header;

	if (!object->given || !elf_file_section(&object->given->file, ".symtab", &header))
		return false;
	borrow(&object->debug, object->given);
	return true;
}
