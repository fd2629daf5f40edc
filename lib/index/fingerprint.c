// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A file is known by its inode, size and times, as reading it would take longer than the questions
 * that an index is for. No write leaves the time of the last change as it was.
 */
#include "callstack/saved_stacks.h"
#include "index/fingerprint.h"
#include "recording/trace.h"

/* Asking for a mapping opens its file. A trace with more has them from its own sideband. */
#define MAX_MAPPINGS 256

static void mix(uint64_t *hash, uint64_t value)
{
	*hash = (*hash ^ *hash >> 29 ^ value) * 0x9e3779b97f4a7c15ull + 1;
}

static void mix_bytes(uint64_t *hash, const void *bytes, size_t size)
{
	mix(hash, size);
	for (size_t i = 0; i < size; i += sizeof(uint64_t))
		mix(hash, load_le((const char *)bytes + i, min_u64(size - i, sizeof(uint64_t))));
}

static void mix_file(uint64_t *hash, const struct stat *file)
{
	mix(hash, file->st_ino);
	mix(hash, file->st_size);
	mix_bytes(hash, &file->st_mtim, sizeof(file->st_mtim));
	mix_bytes(hash, &file->st_ctim, sizeof(file->st_ctim));
}

static uint64_t hash_of_trace(const struct ptmod_trace *trace, const struct stat *file)
{
	uint64_t hash = 0;

	mix_file(&hash, file);
	mix_bytes(&hash, trace->setups.at, trace->setups.len * sizeof(*trace->setups.at));
	vec_for_each(stream, &trace->streams) {
		mix(&hash, stream->spans.len);
		vec_for_each(span, &stream->spans) {
			mix(&hash, span->offset);
			mix(&hash, span->size);
		}
	}
	return hash;
}

/* Code that the recording does not hold may have changed on the disk, or turned up. */
static void mix_object(uint64_t *hash, const struct ptmod_object *object)
{
	struct stat file;

	mix_bytes(hash, object->name, strlen(object->name));
	mix_bytes(hash, object->build_id, object->build_id_size);
	if (object->stored_bytes)
		return;
	mix(hash, !ptmod_object_problem(object));
	if (!object->build_id_size && !stat(object->path, &file) && S_ISREG(file.st_mode))
		mix_file(hash, &file);
}

static uint64_t hash_of_code(struct ptmod_trace *trace)
{
	const struct ptmod_mapping *mapping;
	const struct ptmod_object *object;
	uint64_t hash = 0;

	for (uint32_t i = 0; (object = ptmod_object_get(trace, i)); i++)
		mix_object(&hash, object);
	for (uint32_t i = 1; i <= MAX_MAPPINGS && (mapping = ptmod_mapping_get(trace, i)); i++) {
		mix(&hash, mapping->first);
		mix(&hash, mapping->last);
		mix(&hash, mapping->cr3 ^ mapping->vmcs << 1);
	}
	return hash;
}

struct fingerprint fingerprint_of(struct ptmod_trace *trace, const struct stat *file)
{
	struct fingerprint fingerprint = { saved_stacks_layout(), hash_of_trace(trace, file),
					   hash_of_code(trace) };

	mix_bytes(&fingerprint.library, ptmod_version(), strlen(ptmod_version()));
	mix(&fingerprint.library, sizeof(struct ptmod_totals));
	return fingerprint;
}

/* A debug file that has turned up may add functions, and leave those that ran as they were. */
static void mix_symbols(uint64_t *hash, const struct ptmod_object *object)
{
	const struct ptmod_function *function;

	for (size_t i = 0; (function = ptmod_object_function(object, i)); i++)
		mix(hash, function->address ^ function->size << 40);
}

uint64_t fingerprint_of_routines(const struct routines *routines)
{
	struct map objects = { 0 };
	uint64_t hash = 0;

	vec_for_each(each, &routines->all) {
		const struct ptmod_routine *routine = &(*each)->public;
		uint64_t *seen = map_insert(&objects, (uintptr_t)routine->object, 0);

		mix_bytes(&hash, routine->name, strlen(routine->name));
		mix(&hash, routine->ip);
		mix(&hash, (*each)->traits);
		if (routine->object && !(seen && (*seen)++))
			mix_symbols(&hash, routine->object);
	}
	map_free(&objects);
	return hash;
}
