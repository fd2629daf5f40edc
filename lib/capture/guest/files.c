// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A page of a program leads by its struct page to its file, and that to the file's other pages in
 * the guest's page cache. What is not cached stays out, and reads as zeros. Without memory, or if
 * the guest's structures make no sense, code goes without names.
 */
#include <elf.h>
#include <stdio.h>

#include "capture/guest/files.h"
#include "capture/guest/modules.h"

#define MAX_FILES 16384
#define MAX_FILE_SIZE (256 << 20)
#define MAX_WHOLE_SIZE (4 << 20) /* of a larger file, the code is left out */
#define MAX_STORED (256 << 20)
#define MAX_LOOKED_AT (4ull << 30)
#define MAX_NAME 256

#define XARRAY_LEVELS 6
#define XARRAY_SLOT_MASK 63
#define XARRAY_TAG_MASK 3
#define XARRAY_INTERNAL 2 /* a node, or below 256 the slot that holds a large folio */
#define MAPPING_FLAGS 3 /* set for anonymous memory */

struct cached_file {
	uint64_t mapping, identity, size;
	uint32_t number; /* 0 if it is no program */
	uint8_t *copied; /* a bit for each page */
};

static void add_part(struct guest_files *files, struct sideband record, const void *bytes,
		     size_t size)
{
	record.type = SIDEBAND_GUEST_FILE;
	record.pid = record.tid = files->pid;
	record.guest_file.vm = files->kernel->root.vm;
	for (size_t done = 0; done < size; done += record.nr_bytes) {
		record.bytes = (const uint8_t *)bytes + done;
		record.nr_bytes = min_u64(size - done, SIDEBAND_MAX_BYTES);
		guest_store_add(files->store, &record);
		record.guest_file.offset += record.nr_bytes;
	}
	files->store->file_bytes += size;
}

static uint32_t add_symbols(struct guest_files *files, const char *name, const guest_text *text,
			    uint64_t switch_address)
{
	struct sideband record = {
		.flags = SIDEBAND_KALLSYMS,
		.name = name,
		.guest_file = { .size = text->len, .switch_address = switch_address },
	};

	if (!text->len || files->store->file_bytes > MAX_STORED)
		return 0;
	record.guest_file.number = ++files->store->nr_files;
	add_part(files, record, text->at, text->len);
	return record.guest_file.number;
}

void guest_files_add_kernel(struct guest_files *files, uint64_t switch_address)
{
	files->kallsyms =
		add_symbols(files, "[guest kernel]", &files->kernel->kallsyms, switch_address);
}

static uint32_t store_module(struct guest_files *files, const struct linux_module *module)
{
	guest_text text = { 0 };
	uint32_t number;

	linux_module_symbols(files->kernel, module, &text);
	number = add_symbols(files, module->name, &text, 0);
	vec_free(&text);
	return number;
}

static uint32_t number_module(void *arg, const struct linux_module *module)
{
	struct guest_files *files = arg;
	uint64_t *number = map_insert(
		&files->modules, hash_bytes(module->name, strlen(module->name), 0),
		hash_bytes(module->symbols, module->nr_symbols * sizeof(*module->symbols), 0));

	if (number && !*number)
		*number = store_module(files, module);
	return number ? *number : 0;
}

void guest_files_list_modules(struct guest_files *files)
{
	map_free(&files->module_pages);
	linux_list_modules(files->kernel, number_module, files, &files->module_pages);
}

struct guest_origin guest_files_of_kernel(const struct guest_files *files, uint64_t address)
{
	const uint64_t *module = map_find(&files->module_pages, address / GUEST_PAGE_SIZE, 0);

	if (address < files->kernel->symbols[LINUX_TEXT_END])
		return (struct guest_origin){ .file = files->kallsyms };
	return (struct guest_origin){ .file = module ? *module : 0 };
}

static uint64_t xarray_slot(const struct guest_linux *kernel, uint64_t node, uint64_t slot)
{
	return linux_get(kernel, node + 8 * (slot & XARRAY_SLOT_MASK), XARRAY_SLOTS, 8);
}

static bool read_cached(const struct guest_linux *kernel, uint64_t mapping, uint64_t index,
			uint8_t *bytes)
{
	uint64_t entry = linux_get(kernel, mapping, MAPPING_PAGES, 8), shift = 0, first;

	for (int i = 0; i < XARRAY_LEVELS && (entry & XARRAY_TAG_MASK) == XARRAY_INTERNAL; i++) {
		uint64_t node = entry - XARRAY_INTERNAL;

		shift = linux_get(kernel, node, XARRAY_SHIFT, 1) & 63;
		if (!i && index >> shift > XARRAY_SLOT_MASK)
			return false;
		entry = xarray_slot(kernel, node, index >> shift);
		if ((entry & XARRAY_TAG_MASK) == XARRAY_INTERNAL && entry >> 2 <= XARRAY_SLOT_MASK)
			entry = xarray_slot(kernel, node, entry >> 2);
	}
	if (entry & XARRAY_TAG_MASK || linux_get(kernel, entry, FOLIO_MAPPING, 8) != mapping)
		return false;
	first = linux_get(kernel, entry, FOLIO_INDEX, 8);
	/* A file with one cached page has no node. */
	if (first > index || (entry == linux_get(kernel, mapping, MAPPING_PAGES, 8) && index))
		return false;
	return guest_read(kernel->memory,
			  ((entry - kernel->pages) / kernel->fields[PAGE_STRUCT] + index - first) *
				  GUEST_PAGE_SIZE,
			  bytes, GUEST_PAGE_SIZE) &&
	       linux_get(kernel, entry, FOLIO_MAPPING, 8) == mapping;
}

static uint64_t identify(const struct guest_linux *kernel, uint64_t mapping, uint64_t *size)
{
	uint64_t inode = linux_get(kernel, mapping, MAPPING_INODE, 8);
	uint64_t facts[] = { linux_get(kernel, inode, INODE_SIZE, 8),
			     linux_get(kernel, inode, INODE_NUMBER, 8),
			     linux_get(kernel, inode, INODE_CHANGED, 8),
			     linux_get(kernel, inode, INODE_CHANGED_NS, 4) & ((1u << 30) - 1) };

	*size = facts[0];
	return hash_bytes(facts, sizeof(facts), 0);
}

static const struct cached_file *find_file(struct guest_files *files, uint64_t mapping)
{
	uint64_t size, identity = identify(files->kernel, mapping, &size);
	const uint64_t *known = map_find(&files->by_inode, mapping, identity);
	uint8_t first[GUEST_PAGE_SIZE];
	struct cached_file *file;
	uint64_t *slot;

	if (known || files->cached.len == MAX_FILES)
		return known ? files->cached.at[*known] : NULL;
	file = calloc(1, sizeof(*file));
	if (!file || vec_push(&files->cached, file)) {
		free(file);
		return NULL;
	}
	*file = (struct cached_file){ .mapping = mapping, .identity = identity, .size = size };
	if (size <= MAX_FILE_SIZE && read_cached(files->kernel, mapping, 0, first) &&
	    !memcmp(first, ELFMAG, SELFMAG))
		file->number = ++files->store->nr_files;
	slot = map_insert(&files->by_inode, mapping, identity);
	if (slot)
		*slot = files->cached.len - 1;
	return file;
}

enum guest_backing guest_files_of_user(struct guest_files *files, uint64_t physical,
				       struct guest_origin *origin)
{
	const struct guest_linux *kernel = files->kernel;
	int32_t size = kernel->fields[PAGE_STRUCT];
	uint64_t page = kernel->pages + physical / GUEST_PAGE_SIZE * size;
	uint64_t head = linux_get(kernel, page, PAGE_HEAD, 8), folio = head & 1 ? head - 1 : page;
	uint64_t mapping = linux_get(kernel, folio, FOLIO_MAPPING, 8);
	const struct cached_file *file;

	*origin = (struct guest_origin){ 0 };
	if (size <= 0 || kernel->fields[FOLIO_MAPPING] < 0 || kernel->fields[PAGE_HEAD] < 0 ||
	    mapping & MAPPING_FLAGS)
		return GUEST_BACKING_CHANGEABLE;
	if (!mapping)
		return folio == page ? GUEST_BACKING_KERNEL : GUEST_BACKING_CHANGEABLE;
	file = find_file(files, mapping);
	if (!file || !file->number)
		return GUEST_BACKING_CHANGEABLE;
	origin->file = file->number;
	origin->page = linux_get(kernel, folio, FOLIO_INDEX, 8) + (page - folio) / size;
	return (int32_t)linux_get(kernel, mapping, MAPPING_WRITERS, 4) > 0 ?
		       GUEST_BACKING_CHANGEABLE :
		       GUEST_BACKING_PROGRAM;
}

/* The largest stretch of a large file that holds nothing but code. */
static struct ptmod_range find_code(const uint8_t *first)
{
	struct ptmod_range code = { 0 };
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	memcpy(&header, first, sizeof(header));
	for (uint64_t i = 0, at = header.e_phoff;
	     i < header.e_phnum && at <= GUEST_PAGE_SIZE - sizeof(segment);
	     i++, at += sizeof(segment)) {
		memcpy(&segment, first + at, sizeof(segment));
		/* One that starts the file has the dynamic symbols too. */
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && segment.p_offset &&
		    segment.p_filesz > max_u64(code.last - code.first, MAX_WHOLE_SIZE))
			code = (struct ptmod_range){ segment.p_offset + MAX_WHOLE_SIZE / 16,
						     segment.p_offset + segment.p_filesz };
	}
	return code;
}

static void name_file(const struct guest_linux *kernel, uint64_t mapping, char name[MAX_NAME])
{
	uint64_t inode = linux_get(kernel, mapping, MAPPING_INODE, 8);
	uint64_t alias = linux_get(kernel, inode, INODE_DENTRIES, 8);
	uint64_t dentry = alias ? alias - kernel->fields[DENTRY_ALIAS] : 0;

	linux_string(kernel, linux_get(kernel, dentry, DENTRY_NAME, 8), name, MAX_NAME);
	if (!*name)
		snprintf(name, MAX_NAME, "[guest file]");
}

static void copy_file(struct guest_files *files, struct cached_file *file)
{
	struct sideband record = { .guest_file = { .number = file->number, .size = file->size } };
	struct guest_store *store = files->store;
	uint8_t bytes[GUEST_PAGE_SIZE];
	struct ptmod_range code;
	char name[MAX_NAME];
	uint64_t size;

	if (!file->number || identify(files->kernel, file->mapping, &size) != file->identity ||
	    !read_cached(files->kernel, file->mapping, 0, bytes))
		return;
	code = find_code(bytes);
	name_file(files->kernel, file->mapping, name);
	record.name = name;
	file->copied = file->copied ?: calloc(1, file->size / GUEST_PAGE_SIZE / 8 + 1);
	for (uint64_t page = 0, at = 0;
	     file->copied && at < file->size && store->file_bytes < MAX_STORED &&
	     store->file_bytes_seen < MAX_LOOKED_AT;
	     page++, at += GUEST_PAGE_SIZE) {
		store->file_bytes_seen += GUEST_PAGE_SIZE;
		if (file->copied[page / 8] >> page % 8 & 1 ||
		    (at >= code.first && at + GUEST_PAGE_SIZE <= code.last) ||
		    !read_cached(files->kernel, file->mapping, page, bytes))
			continue;
		file->copied[page / 8] |= 1 << page % 8;
		record.guest_file.offset = at;
		add_part(files, record, bytes, min_u64(file->size - at, sizeof(bytes)));
		record.name = NULL;
	}
}

void guest_files_copy(struct guest_files *files, bool again)
{
	for (size_t i = again ? 0 : files->nr_copied; i < files->cached.len; i++)
		copy_file(files, files->cached.at[i]);
	files->nr_copied = files->cached.len;
}

void guest_files_free(struct guest_files *files)
{
	vec_for_each(file, &files->cached) {
		free((*file)->copied);
		free(*file);
	}
	vec_free(&files->cached);
	map_free(&files->by_inode);
	map_free(&files->modules);
	map_free(&files->module_pages);
}
