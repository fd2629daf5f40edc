// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The public calls for names and lines that take a trace. Its image has the answers. */
#include "image/copies.h"
#include "image/functions.h"
#include "image/lines.h"
#include "recording/reader.h"

const struct ptmod_object *ptmod_object_get(struct ptmod_trace *trace, uint32_t index)
{
	return image_object(trace->image, index);
}

const struct ptmod_mapping *ptmod_mapping_get(struct ptmod_trace *trace, uint32_t mapping)
{
	return mapping_get(trace->image, mapping);
}

const struct ptmod_guest_task *ptmod_trace_guest_task(const struct ptmod_trace *trace,
						      uint32_t number)
{
	return image_guest_task(trace->image, number);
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
	return object->gap_problem ?: image_has_copies(trace->image) ? CODE_IN_DOUBT : NULL;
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
	struct name_query query;
	size_t count = 0;

	if (name_query_init(&query, name))
		return 0;
	for (uint32_t i = 0; i < image_nr_objects(trace->image); i++)
		count = functions_find(object_of(image_object(trace->image, i)), &query, functions,
				       max, count);
	name_query_free(&query);
	return count;
}

int ptmod_trace_add_guest_symbols(struct ptmod_trace *trace,
				  const struct ptmod_guest_symbols_opts *opts,
				  struct ptmod_error *err)
{
	struct ptmod_guest_symbols_opts options;

	return sized_import(&options, sizeof(options), opts, err)	    ?:
		       image_add_guest_symbols(trace->image, &options, err) ?:
		       trace_commit(trace, err);
}
