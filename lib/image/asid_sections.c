// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Code that the user gives (--elf, --image), as libipt's sections: each may be bound to an ASID,
 * that is a VMCS and a CR3. It has no time. Values that no section is bound to count as 0, so the
 * number of spaces depends on the sections and not on the trace.
 */
#include "image/image_private.h"

#define PIP_MASK (~0x1full) /* a PIP packet lacks the low bits of CR3 */
#define PCID_MASK 0xfffull

enum key_kind {
	KEY_VMCS,
	KEY_CR3,
};

static int open_code(struct object *object, const struct ptmod_code_opts *code,
		     struct ptmod_error *err)
{
	struct blob *blob = &object->file.blob;
	const char *path = object->public.path;
	int ret = 0;

	if (code->path)
		ret = blob_load(blob, path);
	else if (code->bytes && code->elf)
		ret = blob_copy(blob, code->bytes, code->nr_bytes);
	else if (code->bytes)
		*blob = (struct blob){ .bytes = (uint8_t *)code->bytes, .size = code->nr_bytes };
	if (ret)
		return error_set(err, ret, "cannot read code from %s: %s; check the path", path,
				 ret == -EINVAL ? "it is no regular file" : strerror(-ret));
	if (!blob->size)
		return error_set(err, -ENODATA, "%s is empty; name a file that holds code", path);
	if (code->elf && !object_parse_elf(object))
		return error_set(err, -ENOEXEC,
				 "%s is not an ELF file; give flat code with --image FILE@0xADDR",
				 path);
	object->base = code->address;
	object_load_code(object);
	return 0;
}

static void warn_if_hidden(struct image *image, const struct ptmod_mapping *given)
{
	const struct ptmod_mapping *own;

	for (uint32_t i = 1; !given->vmcs && !given->cr3 && (own = mapping_get(image, i)); i++) {
		if (own->first <= given->last && given->first <= own->last &&
		    object_of(own->object)->stored && !ptmod_object_problem(own->object)) {
			warnings_add(image->warnings,
				     "%s is not used where %s has its own code, %s",
				     given->object->path, image->info->name, own->object->name);
			return;
		}
	}
}

static int add_segment(struct object *object, const struct ptmod_code_opts *code,
		       const struct segment *segment, uint64_t bias, struct ptmod_error *err)
{
	struct image *image = object->image;
	struct asid_section section = { .vmcs = code->vmcs, .cr3 = code->cr3 & PIP_MASK };
	struct ptmod_mapping mapping = {
		.object = &object->public,
		.first = segment->address + bias,
		.last = segment->address + bias + segment->size - 1,
		.offset = segment->offset,
		.cr3 = code->cr3,
		.vmcs = code->vmcs,
		.pid = -1,
		.vm = -1,
	};
	int number;

	if (mapping.last < mapping.first)
		return error_set(err, -ERANGE, "%s does not fit at %#lx; check the address",
				 object->public.path, mapping.first);
	if (image->info->kind == PTMOD_TRACE_RECORDING)
		warn_if_hidden(image, &mapping);
	number = mapping_add(image, &mapping, err);
	if (number < 0)
		return number;
	section.placement = placement_create(image, mapping.first, segment->size, number);
	if (!section.placement || vec_push(&image->sections, section) ||
	    (section.vmcs && !map_insert(&image->asid_keys, KEY_VMCS, section.vmcs)) ||
	    (section.cr3 && !map_insert(&image->asid_keys, KEY_CR3, section.cr3)))
		return error_nomem(err);
	return 0;
}

/* As in Intel's ptxed, a base is the address of the lowest segment. */
static uint64_t load_bias(const struct object *object, uint64_t base)
{
	uint64_t lowest = UINT64_MAX;

	vec_for_each(segment, &object->segments)
		lowest = min_u64(lowest, segment->address);
	return base ? base - lowest : 0;
}

int image_add_code(struct image *image, const struct ptmod_code_opts *code, struct ptmod_error *err)
{
	struct object *object =
		object_create(image, code->elf ? PTMOD_OBJECT_FILE : PTMOD_OBJECT_FLAT,
			      code->path ? code->path : "[memory]", err);
	size_t before = image->sections.len;
	uint64_t bias;
	int ret;

	if (!object)
		return -ENOMEM;
	ret = open_code(object, code, err);
	if (!ret && code->flags & PTMOD_CODE_SAME_BUILD)
		return given_elf_attach(object) ?
			       0 :
			       error_set(
				       err, -ENOENT,
				       "%s is not a build whose code and symbols %s holds; name the one that ran, and record with --kernel or perf's --kcore",
				       object->public.path, image->info->name);
	if (!ret && code->elf && image->maps.all.len && !code->address && !code->vmcs &&
	    !code->cr3) {
		if (given_elf_attach(object))
			return 0;
		/* perf.data lacks the code of guests, which may lie at its linked address. */
		if (image->info->kind == PTMOD_TRACE_RECORDING || !object->segments.len ||
		    !object->segments.at->address)
			return error_set(
				err, -ENOENT,
				"%s is not a build that %s has mapped; name the one that ran, or give its address",
				object->public.path, image->info->name);
	}
	bias = load_bias(object, code->address);
	vec_for_each(segment, &object->segments) {
		if (!ret && segment->executable)
			ret = add_segment(object, code, segment, bias, err);
	}
	if (!ret && image->sections.len == before)
		ret = error_set(err, -ENOEXEC,
				"%s has no executable segment; name the program or library itself",
				object->public.path);
	map_free(&image->asid_spaces);
	image->generation++;
	return ret;
}

static uint64_t known_key(const struct image *image, enum key_kind kind, uint64_t value)
{
	return map_find(&image->asid_keys, kind, value) ? value : 0;
}

/*
 * Which code hides which; -1 if it does not apply. The host runs with a guest's VMCS loaded, so
 * there the code that is bound to a VMCS comes last.
 */
static int rank(const struct asid_section *section, uint64_t vmcs, uint64_t cr3, bool guest)
{
	if ((section->vmcs && section->vmcs != vmcs) || (section->cr3 && section->cr3 != cr3))
		return -1;
	return (section->vmcs ? 4 * guest : 2) + !!section->cr3;
}

#define NR_RANKS 6

static struct space *make_space(struct image *image, uint64_t vmcs, uint64_t cr3, bool guest)
{
	struct space *space = space_create(image);

	if (!space || vec_reserve(&space->own_entries, image->sections.len))
		return NULL;
	space->is_given = true;
	for (int level = 0; level < NR_RANKS; level++) {
		vec_for_each(section, &image->sections) {
			if (rank(section, vmcs, cr3, guest) == level)
				space->own_entries.at[space->own_entries.len++] =
					(struct history_entry){ .pointer = section->placement };
		}
	}
	range_map_set(&space->maps, space->own_entries.at, space->own_entries.len);
	return space;
}

struct space *asid_space(struct image *image, const struct image_query *query)
{
	uint64_t vmcs = known_key(image, KEY_VMCS, query->vmcs);
	uint64_t cr3 = known_key(image, KEY_CR3, query->cr3 & PIP_MASK);
	bool guest = vmcs && query->guest;
	uint64_t *slot;

	if (!cr3)
		cr3 = known_key(image, KEY_CR3, query->cr3 & ~PCID_MASK);
	slot = image->sections.len ? map_insert(&image->asid_spaces, vmcs, cr3 | guest) : NULL;
	if (!slot)
		return NULL;
	if (!*slot) {
		const struct space *space = make_space(image, vmcs, cr3, guest);

		*slot = space ? space->number : SPACE_EMPTY;
	}
	return image->spaces.at[*slot];
}
