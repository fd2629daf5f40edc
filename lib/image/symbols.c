// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The public calls for names, lines and bytes. */
#include "image/functions.h"
#include "image/lines.h"
#include "image/space.h"
#include "recording/trace.h"

const struct ptmod_object *ptmod_object_get(struct ptmod_trace *trace, uint32_t index)
{
	return index < trace->image->objects.len ? &trace->image->objects.at[index]->public : NULL;
}

const struct ptmod_mapping *ptmod_mapping_get(struct ptmod_trace *trace, uint32_t mapping)
{
	return mapping_get(trace->image, mapping);
}

const char *ptmod_object_problem(const struct ptmod_object *object)
{
	object_load_code(object_of(object));
	return object_of(object)->problem;
}

static const char *unmapped_problem(const struct ptmod_trace *trace)
{
	switch (ptmod_trace_info(trace)->kind) {
	case PTMOD_TRACE_RAW:
		return "no code was given for this address; add it with --elf or --image";
	case PTMOD_TRACE_PERF:
		return "the file has no mapping at this address; for kernel code, record with "
		       "perf record --kcore";
	default:
		return "no code was recorded at this address; it may have come and gone too fast "
		       "to be copied";
	}
}

const char *ptmod_mapping_problem(struct ptmod_trace *trace, uint32_t mapping)
{
	const struct ptmod_mapping *found = mapping_get(trace->image, mapping);
	struct object *object = found ? object_of(found->object) : NULL;

	if (!object)
		return unmapped_problem(trace);
	if (object->problem)
		return object->problem;
	if (__atomic_load_n(&object->file.blob.damaged, __ATOMIC_RELAXED))
		return "the recording is damaged or cut off where it holds this code; copy or "
		       "record it again";
	return object->gap_problem;
}

/* The object behind @mapping, or NULL; turns *@ip into the object's own address. */
static struct object *object_at(struct ptmod_trace *trace, uint32_t mapping, uint64_t *ip)
{
	const struct ptmod_mapping *found = mapping_get(trace->image, mapping);

	if (!found)
		return NULL;
	*ip -= found->bias;
	return object_of(found->object);
}

const struct ptmod_function *ptmod_function_at(struct ptmod_trace *trace, uint32_t mapping,
					       uint64_t ip)
{
	struct object *object = object_at(trace, mapping, &ip);

	return object ? functions_at(object, ip) : NULL;
}

int ptmod_source_at(struct ptmod_trace *trace, uint32_t mapping, uint64_t ip,
		    struct ptmod_source *source)
{
	struct object *object = object_at(trace, mapping, &ip);

	return object ? object_source_at(object, ip, source) : -ENOENT;
}

size_t ptmod_inlines_at(struct ptmod_trace *trace, uint32_t mapping, uint64_t ip,
			struct ptmod_source *frames, size_t max_frames)
{
	struct object *object = object_at(trace, mapping, &ip);

	return object ? object_inlines_at(object, ip, frames, max_frames) : 0;
}

size_t ptmod_function_find(struct ptmod_trace *trace, const char *name,
			   const struct ptmod_function **functions, size_t max)
{
	size_t count = 0;

	vec_for_each(object, &trace->image->objects)
		count = functions_find(*object, name, functions, max, count);
	return count;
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
