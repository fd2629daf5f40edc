// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Only what cannot have changed is served: code, and the segments of files that are not writable.
 * A file's first bytes of data would pass for a variable's value.
 */
#include "analysis/hits.h"
#include "export/gdb/memory.h"
#include "export/gdb/window.h"

#define CACHE_LINE 64 /* gdb reads code in whole lines */
#define MAX_EARLIER 4096
#define MAX_FILES 16384

static void read_headers(struct loaded_file *file)
{
	GElf_Phdr segment;

	for (size_t i = 0; elf_file_segment(&file->object->file, i, &segment); i++) {
		uint64_t into = file->header.e_phoff - segment.p_offset;

		if (segment.p_type == PT_DYNAMIC)
			file->dynamic = file->bias + segment.p_vaddr;
		if (segment.p_type == PT_LOAD && into < segment.p_filesz)
			file->headers = file->bias + segment.p_vaddr + into;
	}
}

static int add_file(struct gdb_memory *memory, const struct ptmod_mapping *mapping)
{
	struct loaded_file file = { object_of(mapping->object), mapping->object->path,
				    .bias = mapping->bias };

	vec_for_each(known, &memory->files) {
		if (known->object == file.object && known->bias == file.bias)
			return 0;
	}
	if (memory->files.len == MAX_FILES || !gelf_getehdr(file.object->file.elf, &file.header))
		return 0;
	if (*file.path != '/')
		file.path = pool_format(&file.object->pool, "/%s", file.path);
	read_headers(&file);
	return file.path ? vec_push(&memory->files, file) : -ENOMEM;
}

static const char *interpreter_of(const struct loaded_file *file)
{
	GElf_Phdr segment;

	for (size_t i = 0; elf_file_segment(&file->object->file, i, &segment); i++) {
		const uint8_t *path;

		if (segment.p_type != PT_INTERP || !segment.p_filesz)
			continue;
		path = blob_get(&file->object->file.blob, segment.p_offset, segment.p_filesz);
		return path && *path == '/' && !path[segment.p_filesz - 1] ? (const char *)path :
									     NULL;
	}
	return NULL;
}

/* The C library names an interpreter too. */
static int likeness_to_program(const struct loaded_file *file)
{
	return 4 * (file->header.e_type == ET_EXEC) + 2 * is_program(&file->object->public) +
	       !!interpreter_of(file);
}

/* gdb opens the interpreter by the path in the program, which is often a link. */
static void find_program(struct gdb_memory *memory)
{
	const char *path;

	vec_for_each(file, &memory->files) {
		if (*file->object->public.path == '/' &&
		    (!memory->program ||
		     likeness_to_program(file) > likeness_to_program(memory->program)))
			memory->program = file;
	}
	path = memory->program ? interpreter_of(memory->program) : NULL;
	vec_for_each(file, &memory->files) {
		if (path && !memory->interpreter && file != memory->program &&
		    is_interpreter(&file->object->public)) {
			file->path = path;
			memory->interpreter = file;
		}
	}
}

int memory_open(struct gdb_memory *memory)
{
	struct image_code code;

	for (uint64_t ip = 0; !is_kernel_address(ip); ip = code.last + 1) {
		const struct ptmod_mapping *mapping;

		image_code(memory->image, memory->space, ip, memory->tsc, &code);
		mapping = mapping_get(memory->image, code.mapping);
		if (mapping && mapping->object->kind == PTMOD_OBJECT_FILE &&
		    object_of(mapping->object)->file.elf) {
			if (add_file(memory, mapping))
				return -ENOMEM;
			code.last = max_u64(code.last, mapping->last);
		}
		if (code.last == UINT64_MAX)
			break;
	}
	find_program(memory);
	return 0;
}

void memory_close(struct gdb_memory *memory)
{
	vec_free(&memory->files);
	vec_free(&memory->earlier);
	markers_free(&memory->markers);
}

static bool holds(const struct image_code *code, uint64_t ip)
{
	return code->bytes && ip >= code->first && ip <= code->last;
}

/* Returns whether there is code at @ip. If not, @memory->served is the hole around it. */
static bool find_code(struct gdb_memory *memory, uint64_t ip)
{
	struct image_code *served = &memory->served;

	if (holds(served, ip) || !image_code(memory->image, memory->space, ip, memory->tsc, served))
		return true;
	vec_for_each(code, &memory->earlier) {
		if (holds(code, ip)) {
			*served = *code;
			return true;
		}
		if (code->last < ip)
			served->first = max_u64(served->first, code->last + 1);
		else
			served->last = min_u64(served->last, code->first - 1);
	}
	return false;
}

static size_t read_constants(struct gdb_memory *memory, uint64_t address, uint8_t *to, size_t size)
{
	vec_for_each(file, &memory->files) {
		const struct segment *segment = object_segment(file->object, address - file->bias);
		const uint8_t *bytes;
		uint64_t into;

		if (!segment || segment->writable || segment->executable)
			continue;
		into = address - file->bias - segment->address;
		size = min_u64(size, segment->size - into);
		bytes = blob_get(&file->object->file.blob, segment->offset + into, size);
		if (!bytes)
			return 0;
		memcpy(to, bytes, size);
		return size;
	}
	return 0;
}

size_t memory_read(struct gdb_memory *memory, uint64_t address, uint8_t *to, size_t size)
{
	const struct image_code *code = &memory->served;
	size_t done = markers_read(&memory->markers, address, to, size), part;

	for (; done < size && !is_kernel_address(address + done); done += part) {
		uint64_t ip = address + done;

		if (find_code(memory, ip)) {
			part = min_u64(size - done - 1, code->last - ip) + 1;
			memcpy(to + done, code->bytes + (ip - code->first), part);
		} else {
			part = read_constants(memory, ip, to + done, size - done);
		}
		if (!part)
			break;
	}
	return done;
}

static bool find_as_it_ran(struct gdb_memory *memory, uint64_t ip, uint64_t tsc)
{
	struct image_code *ran = &memory->ran;

	return (holds(ran, ip) && tsc >= ran->valid_from && tsc < ran->valid_until) ||
	       !image_code(memory->image, memory->space, ip, tsc, ran);
}

/* Fills the hole in @memory->served with what ran. Returns 1 if it has. */
static int serve_earlier(struct gdb_memory *memory)
{
	struct image_code code = memory->ran;

	if (memory->earlier.len == MAX_EARLIER)
		return 0;
	code.first = max_u64(code.first, memory->served.first);
	code.last = min_u64(code.last, memory->served.last);
	code.bytes += code.first - memory->ran.first;
	memory->served = code;
	return vec_push(&memory->earlier, code) ?: 1;
}

int memory_offer(struct gdb_memory *memory, uint64_t ip, size_t size, uint64_t tsc)
{
	const struct image_code *served = &memory->served, *ran = &memory->ran;
	uint64_t last = ip + size - 1, end;

	for (uint64_t at = ip & -CACHE_LINE; at <= (last | (CACHE_LINE - 1)); at = end + 1) {
		if (!find_code(memory, at)) {
			int status = find_as_it_ran(memory, at, tsc) ? serve_earlier(memory) : 0;

			if (status <= 0)
				return status;
		}
		end = min_u64(served->last, last | (CACHE_LINE - 1));
	}
	for (uint64_t at = ip; at <= last; at = end + 1) {
		if (!find_code(memory, at) || !find_as_it_ran(memory, at, tsc))
			return 0;
		end = min_u64(last, min_u64(served->last, ran->last));
		if (memcmp(served->bytes + (at - served->first), ran->bytes + (at - ran->first),
			   end - at + 1))
			return 0;
	}
	return 1;
}
