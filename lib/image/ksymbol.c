// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Code that has no file of its own: functions that the sideband carries with their names (perf's
 * KSYMBOL, and JIT code named by a perf map), text pokes, and a copy of /proc/kcore.
 */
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
	object->gap_problem =
		is_kernel ? "this code was made at run time, and was gone before it was copied" :
			    CODE_IN_DOUBT;
	object->loaded[OBJECT_CODE] = true;
	object->loaded[OBJECT_DEBUG_FILE] = true;
	object->loaded[OBJECT_FUNCTIONS] = true;
	return object;
}

int ksymbol_add(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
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
	if (!placed.map.size || placed.map.size > UINT32_MAX ||
	    placed.map.size > ~placed.map.address)
		return 0;
	object = object_for(image, &placed, err);
	if (!object)
		return -ENOMEM;
	placed.map.offset = object->base;
	if (record->nr_bytes)
		bytes = (const uint8_t *)pool_copy(&object->pool, record->bytes, record->nr_bytes);
	if ((record->nr_bytes && !bytes) ||
	    functions_append(object, pool_copy(&object->pool, name, strlen(name)), object->base,
			     placed.map.size))
		return error_nomem(err);
	number = image_map(object, is_kernel ? &image->maps : &image->jit, &placed, bytes, err);
	if (number < 0)
		return number;
	image->mappings.at[number - 1]->public.bias = placed.map.address - object->base;
	image->mappings.at[number - 1]->has_bias = true;
	object->base += placed.map.size;
	object->public.stored_bytes += record->nr_bytes;
	return 0;
}

/* Keeps the old bytes too: they are what ran before the poke, whenever the text was copied. */
int text_poke_add(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	struct sideband placed = { .pid = SIDEBAND_KERNEL_PID, .tsc = record->tsc };
	uint64_t limit = byte_limit_for(image->info, IMAGE_MAX_POKED);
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
	if (image->poked_bytes > limit)
		return error_too_many(image->info, "bytes of kernel patches", limit, err);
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

/* The copy lies under perf's own maps of the kernel, which have no bytes, and shows through. */
int image_add_kcore(struct image *image, const char *kcore, const char *kallsyms,
		    struct ptmod_error *err)
{
	struct object *object = object_create(image, PTMOD_OBJECT_KERNEL, "[kernel]", err);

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
	vec_for_each(segment, &object->segments) {
		struct sideband placed = {
			.pid = SIDEBAND_KERNEL_PID,
			.map = { .address = segment->address,
				 .size = segment->size,
				 .offset = segment->offset },
		};
		int number = image_map(object, &image->jit, &placed, NULL, err);

		if (number < 0)
			return number;
	}
	return 0;
}
