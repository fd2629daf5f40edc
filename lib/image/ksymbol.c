// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Code that the sideband itself carries: functions made at run time, and patches to the kernel. */
#include "image/functions.h"
#include "image/image_private.h"

static const char *object_name(const struct sideband *record)
{
	if (record->type == SIDEBAND_CODE)
		return "[jit]";
	return record->name && !strncmp(record->name, "bpf_", strlen("bpf_")) ? "[bpf]" :
										"[kernel]";
}

/*
 * All such functions of one process share an object, in which they lie one after another. So each
 * has an address of its own there, even if they took turns at one place in memory.
 */
static struct object *object_for(struct image *image, const struct sideband *record,
				 struct ptmod_error *err)
{
	const char *name = object_name(record);
	bool is_kernel = record->type == SIDEBAND_KSYMBOL;
	uint64_t *slot = map_insert(&image->object_index, UINT64_MAX,
				    hash_bytes(name, strlen(name), (uint32_t)record->pid));
	struct object *object;

	if (!slot) {
		error_nomem(err);
		return NULL;
	}
	if (*slot)
		return image->objects.at[*slot - 1];
	object =
		object_create(image, is_kernel ? PTMOD_OBJECT_KERNEL : PTMOD_OBJECT_JIT, name, err);
	if (!object)
		return NULL;
	*slot = image->objects.len;
	object->pid = record->pid;
	object->gap_problem = "this code was made at run time, and was gone before it was copied";
	object->loaded[OBJECT_CODE] = true;
	object->loaded[OBJECT_DEBUG_FILE] = true;
	object->loaded[OBJECT_FUNCTIONS] = true;
	return object;
}

int named_add_code(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	struct ptmod_mapping mapping = { .first = record->map.address, .vm = -1 };
	bool is_kernel = record->type == SIDEBAND_KSYMBOL;
	const char *name = record->name ? record->name : "";
	struct sideband placed = *record;
	const uint8_t *bytes = NULL;
	struct object *object;
	int number;

	if (is_kernel)
		placed.pid = SIDEBAND_KERNEL_PID;
	if (record->nr_bytes)
		placed.map.size = record->nr_bytes;
	if (!placed.map.size || placed.map.size > UINT32_MAX || placed.map.size > ~mapping.first)
		return 0;
	object = object_for(image, &placed, err);
	if (!object)
		return -ENOMEM;
	mapping.object = &object->public;
	mapping.last = mapping.first + placed.map.size - 1;
	mapping.offset = object->base;
	mapping.pid = placed.pid;
	number = mapping_add(image, &mapping, err);
	if (number < 0)
		return number;
	image->mappings.at[number - 1]->public.bias = mapping.first - mapping.offset;
	image->mappings.at[number - 1]->has_bias = true;
	if (record->nr_bytes)
		bytes = (const uint8_t *)pool_copy(&object->pool, record->bytes, record->nr_bytes);
	if ((record->nr_bytes && !bytes) ||
	    functions_append(object, pool_copy(&object->pool, name, strlen(name)), object->base,
			     placed.map.size) ||
	    image_place(image, is_kernel ? &image->maps : &image->jit, &placed, number, bytes))
		return error_nomem(err);
	object->base += placed.map.size;
	object->public.stored_bytes += record->nr_bytes;
	return 0;
}

int named_add_poke(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	struct sideband placed = { .pid = SIDEBAND_KERNEL_PID, .tsc = record->tsc };
	size_t old_size = record->poke.old_size;
	const uint8_t *old = record->bytes;
	uint8_t *bytes;
	size_t size;

	if (old_size >= record->nr_bytes)
		return 0;
	size = record->nr_bytes - old_size;
	if (size > ~record->poke.address)
		return 0;
	image->poked_bytes += size;
	if (image->poked_bytes > IMAGE_MAX_POKED)
		return error_too_many(image->info, "bytes of kernel patches", IMAGE_MAX_POKED, err);
	bytes = pool_alloc(&image->pool, 2 * size);
	if (!bytes)
		return error_nomem(err);
	/* New code has no old bytes; nothing ran there before. */
	memcpy(bytes, old + old_size, size);
	memcpy(bytes + size, old + old_size, size);
	memcpy(bytes + size, old, min_u64(old_size, size));
	placed.map.address = record->poke.address;
	placed.map.size = size;
	return image_place(image, &image->pokes, &placed, 0, bytes) ? error_nomem(err) : 0;
}

static int add_kcore_segment(struct object *object, const struct segment *segment,
			     struct ptmod_error *err)
{
	struct sideband placed = {
		.pid = SIDEBAND_KERNEL_PID,
		.map = { .address = segment->address, .size = segment->size },
	};
	struct ptmod_mapping mapping = {
		.object = &object->public,
		.first = segment->address,
		.last = segment->address + min_u64(segment->size - 1, ~segment->address),
		.offset = segment->offset,
		.pid = SIDEBAND_KERNEL_PID,
		.vm = -1,
	};
	struct image *image = object->image;
	int number = mapping_add(image, &mapping, err);

	if (number < 0)
		return number;
	return image_place(image, &image->jit, &placed, number, NULL) ? error_nomem(err) : 0;
}

/* The copy lies under perf's own maps of the kernel, which have no bytes, and shows through. */
int image_add_kcore(struct image *image, const char *kcore, const char *kallsyms,
		    struct ptmod_error *err)
{
	struct object *object = object_create(image, PTMOD_OBJECT_KERNEL, "[kernel]", err);
	int ret = 0;

	if (!object)
		return -ENOMEM;
	if (blob_map(&object->file.blob, kcore) || !elf_file_parse(&object->file)) {
		warnings_add(image->warnings,
			     "cannot read the kernel's code from %s; check its permissions", kcore);
		return 0;
	}
	if (blob_map(&object->debug.blob, kallsyms))
		warnings_add(image->warnings, "cannot read the kernel's names from %s", kallsyms);
	object->loaded[OBJECT_DEBUG_FILE] = true;
	object_load_code(object);
	vec_for_each(segment, &object->segments)
		ret = ret ? ret : add_kcore_segment(object, segment, err);
	return ret;
}
