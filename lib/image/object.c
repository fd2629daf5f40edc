// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Objects and mappings. Both are made only while the image is being filled, and never move. An
 * object's parts are loaded on first use, by whichever thread asks, and do not change after that.
 */
#include "image/debug_file.h"
#include "image/debuginfod.h"
#include "image/image_private.h"

struct object *object_create(struct image *image, enum ptmod_object_kind kind, const char *path,
			     struct ptmod_error *err)
{
	pthread_mutexattr_t recursive;
	struct object *object;
	const char *slash;

	if (image->objects.len == limit_for(image->info, IMAGE_MAX_OBJECTS)) {
		error_too_many(image->info, "files of code", image->objects.len, err);
		return NULL;
	}
	path = pool_intern(&image->pool, path, strlen(path));
	object = pool_alloc(&image->pool, sizeof(*object));
	if (!path || !object || vec_push(&image->objects, object)) {
		error_nomem(err);
		return NULL;
	}
	slash = strrchr(path, '/');
	object->public.path = path;
	object->public.name = slash && slash[1] ? slash + 1 : path;
	object->public.index = image->objects.len - 1;
	object->public.kind = kind;
	object->image = image;
	object->pid = -1;
	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&object->lock, &recursive);
	pthread_mutexattr_destroy(&recursive);
	return object;
}

void object_load(struct object *object, enum object_part part, void (*load)(struct object *))
{
	/* Pairs with the release below: who sees the flag sees all that @load wrote. */
	if (__atomic_load_n(&object->loaded[part], __ATOMIC_ACQUIRE))
		return;
	pthread_mutex_lock(&object->lock);
	if (!object->loaded[part]) {
		load(object);
		__atomic_store_n(&object->loaded[part], true, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&object->lock);
}

void object_set_build_id(struct object *object, const struct build_id *id)
{
	object->public.build_id_size = id->size;
	memcpy(object->public.build_id, id->bytes, sizeof(id->bytes));
}

static int read_segments(struct object *object)
{
	uint64_t file_size = object->file.blob.size;
	GElf_Phdr header;

	if (!object->file.elf)
		return vec_push(&object->segments,
				(struct segment){ object->base, 0, file_size, true, false });
	for (size_t i = 0; i < OBJECT_MAX_SEGMENTS && elf_file_segment(&object->file, i, &header);
	     i++) {
		struct segment segment = {
			.address = header.p_vaddr,
			.offset = header.p_offset,
			.size = min_u64(header.p_filesz, file_size - header.p_offset),
			.executable = header.p_flags & PF_X,
			.writable = header.p_flags & PF_W,
		};

		if (header.p_type == PT_LOAD && segment.size && segment.offset < file_size &&
		    vec_push(&object->segments, segment))
			return -ENOMEM;
	}
	return 0;
}

static void load_code(struct object *object)
{
	if (!object->file.blob.bytes && !object->problem)
		object_locate(object);
	if (object->file.blob.bytes && !object->segments.len && read_segments(object))
		object->problem = "there is not enough memory for its segments; raise the limit";
}

void object_load_code(struct object *object)
{
	object_load(object, OBJECT_CODE, load_code);
}

static void load_debug_file(struct object *object)
{
	struct build_id id;

	object_load_code(object);
	object_locate_debug_file(object);
	if (object->debug.blob.bytes || elf_file_has_dwarf(&object->file))
		return;
	id = elf_file_build_id(&object->file);
	debuginfod_open(&object->debug, &id, object);
}

bool object_parse_elf(struct object *object)
{
	struct build_id id;

	if (!elf_file_parse(&object->file))
		return false;
	id = elf_file_build_id(&object->file);
	object_set_build_id(object, &id);
	return true;
}

const char *ptmod_object_problem(const struct ptmod_object *object)
{
	object_load_code(object_of(object));
	return object_of(object)->problem;
}

void object_load_debug_file(struct object *object)
{
	object_load(object, OBJECT_DEBUG_FILE, load_debug_file);
}

const struct segment *object_segment(const struct object *object, uint64_t address)
{
	vec_for_each(segment, &object->segments) {
		if (address - segment->address < segment->size)
			return segment;
	}
	return NULL;
}

static uint64_t mapping_hash(const struct ptmod_mapping *mapping)
{
	const uint64_t key[] = { mapping->first, mapping->last, mapping->offset,
				 mapping->cr3,	 mapping->vmcs, mapping->vm };

	return hash_bytes(key, sizeof(key), 0);
}

uint32_t mapping_find(const struct image *image, const struct ptmod_mapping *mapping)
{
	const uint64_t *slot =
		map_find(&image->mapping_index, mapping->object->index, mapping_hash(mapping));

	return slot ? *slot : 0;
}

int mapping_add(struct image *image, const struct ptmod_mapping *mapping, struct ptmod_error *err)
{
	uint64_t *slot =
		map_insert(&image->mapping_index, mapping->object->index, mapping_hash(mapping));
	struct mapping *added;

	if (!slot)
		return error_nomem(err);
	if (*slot)
		return (int)*slot;
	if (image->mappings.len == limit_for(image->info, IMAGE_MAX_MAPPINGS))
		return error_too_many(image->info, "mappings", image->mappings.len, err);
	added = pool_alloc(&image->pool, sizeof(*added));
	if (!added || vec_push(&image->mappings, added))
		return error_nomem(err);
	added->public = *mapping;
	*slot = image->mappings.len;
	return (int)*slot;
}

/* Segments can share a page of the file, so the executable one that is mapped comes first. */
static uint64_t find_bias(const struct object *object, const struct ptmod_mapping *mapping)
{
	const struct segment *best = NULL;

	vec_for_each(segment, &object->segments) {
		bool mapped =
			segment->offset < mapping->offset ?
				mapping->offset - segment->offset < segment->size :
				segment->offset - mapping->offset <= mapping->last - mapping->first;

		if (mapped && (!best || segment->executable > best->executable))
			best = segment;
	}
	return best ? mapping->first - mapping->offset - (best->address - best->offset) : 0;
}

const struct ptmod_mapping *mapping_get(struct image *image, uint32_t number)
{
	struct mapping *mapping;
	struct object *object;

	if (!number || number > image->mappings.len)
		return NULL;
	mapping = image->mappings.at[number - 1];
	/* Pairs with the release below. The bias needs the file, which most mappings never do. */
	if (__atomic_load_n(&mapping->has_bias, __ATOMIC_ACQUIRE))
		return &mapping->public;
	object = object_of(mapping->public.object);
	object_load_code(object);
	pthread_mutex_lock(&object->lock);
	if (!mapping->has_bias)
		mapping->public.bias = find_bias(object, &mapping->public);
	__atomic_store_n(&mapping->has_bias, true, __ATOMIC_RELEASE);
	pthread_mutex_unlock(&object->lock);
	return &mapping->public;
}

/* Narrows @code to @below bytes before @ip and @above bytes after it. */
static void narrow(struct image_code *code, uint64_t ip, uint64_t below, uint64_t above)
{
	code->first = ip - min_u64(ip - code->first, below);
	code->last = ip + min_u64(code->last - ip, above);
}

const uint8_t *mapping_bytes(const struct ptmod_mapping *mapping, uint64_t ip,
			     struct image_code *code)
{
	struct blob *blob = &object_of(mapping->object)->file.blob;
	uint64_t offset = mapping->offset + (ip - mapping->first);
	uint64_t in_piece = offset % IMAGE_PIECE_SIZE;

	if (!blob->bytes)
		return NULL;
	if (offset >= blob->size) {
		narrow(code, ip, offset - blob->size, UINT64_MAX - offset);
		return NULL;
	}
	narrow(code, ip, offset, blob->size - 1 - offset);
	if (blob->pieces)
		narrow(code, ip, in_piece, IMAGE_PIECE_SIZE - 1 - in_piece);
	return blob_get(blob, offset, 1);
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

/* A slice leaves pieces out, so these bytes may end before the segment does. */
static int get_stored_bytes(struct object *object, const struct segment *segment, uint64_t skip,
			    struct ptmod_bytes *bytes)
{
	uint64_t end = segment->offset + skip;
	struct segment stored = *segment;

	if (!get_bytes(object, segment, skip, bytes))
		return 0;
	while (end < segment->offset + segment->size && blob_get(&object->file.blob, end, 1))
		end = (end | (IMAGE_PIECE_SIZE - 1)) + 1;
	stored.size = min_u64(end - segment->offset, segment->size);
	return stored.size > skip ? get_bytes(object, &stored, skip, bytes) : -ENOENT;
}

int ptmod_object_code(const struct ptmod_object *object, size_t index, struct ptmod_bytes *segment)
{
	object_load_code(object_of(object));
	vec_for_each(each, &object_of(object)->segments) {
		if (each->executable && !index--)
			return get_stored_bytes(object_of(object), each, 0, segment);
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
	return segment ? get_stored_bytes(object_of(object), segment, address - segment->address,
					  bytes) :
			 -ENOENT;
}
