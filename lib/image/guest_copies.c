// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Guest code that the recorder has bracketed. A byte is known at a time if its page's record for
 * that time has it, and a check of its address space covers the time.
 */
#include <sys/mman.h>

#include "image/image_private.h"
#include "util/search.h"

#define PAGE_MASK ((uint64_t)GUEST_PAGE_SIZE - 1)
#define UPPER_HALF (1ull << 63)
#define MAX_FILE_SIZE (256 << 20)
#define MAX_FILE_BYTES (16ull << 30) /* of address space: only the parts that came take memory */

static int find_half(struct image *image, const struct sideband *record, struct guest_root root,
		     bool is_upper, struct guest_half **half, struct ptmod_error *err)
{
	struct guest_vm_image *vm;
	int ret = guest_find_vm(image, root.vm, record->pid, &vm, err);

	if (ret)
		return ret;
	*half = vm->upper;
	ret = is_upper ? 0 : guest_find_half(image, vm, &root, half, err);
	if (!ret)
		(*half)->is_bracketed = image->changed = true;
	return ret;
}

int guest_add_copy(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	uint64_t address = record->guest_code.address & ~PAGE_MASK, *place;
	struct guest_copy_image *copy = pool_alloc(&image->pool, sizeof(*copy));
	struct history_entry entry = { record->tsc, ++image->order, .pointer = copy };
	size_t skip = record->nr_bytes >= GUEST_PAGE_SIZE ? GUEST_PAGE_SIZE : 0;
	struct guests *guests = &image->guests;
	struct guest_half *half;
	int ret = find_half(image, record,
			    guest_root_of(record->guest_code.vm, record->guest_code.cr3,
					  record->guest_code.paging),
			    address >= UPPER_HALF, &half, err);

	if (!ret)
		ret = guest_add_content(image, half, record->guest_code.content,
					skip ? record->bytes : NULL, err);
	if (ret)
		return ret;
	half->vm->has_user_code |= record->flags & SIDEBAND_USER_PAGE;
	place = copy ? map_insert(&guests->places, (uintptr_t)half, address) : NULL;
	if (!place)
		return error_nomem(err);
	*place = *place ?: guests->places.len;
	*copy = (struct guest_copy_image){ .placement = { address, .last = address + PAGE_MASK },
					   .half = half,
					   .content = record->guest_code.content,
					   .file = record->guest_code.file,
					   .file_page = record->guest_code.file_page };
	if (record->nr_bytes == skip + 2ul * GUEST_MASK_SIZE)
		copy->unknown = (uint8_t *)pool_copy(
			&image->pool, (const uint8_t *)record->bytes + skip, 2ul * GUEST_MASK_SIZE);
	if (record->nr_bytes != skip && !copy->unknown)
		copy->content = 0;
	return histories_add(&guests->copies, *place, entry) ? error_nomem(err) : 0;
}

int guest_add_check(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	struct history_entry entry = { record->guest_check.since, record->tsc,
				       .number = record->tsc };
	struct guest_half *half;
	int ret = find_half(image, record,
			    guest_root_of(record->guest_check.vm, record->guest_check.cr3,
					  record->guest_check.paging),
			    record->guest_check.is_upper, &half, err);

	/* Of those with one start, the longest sorts last. */
	if (!ret && (histories_add(&image->guests.checks, (uintptr_t)half, entry) ||
		     image_note_change(image, entry.tsc)))
		return error_nomem(err);
	return ret;
}

static int add_object(struct image *image, const struct sideband *record, struct guest_file *file,
		      struct ptmod_error *err)
{
	uint64_t size = record->guest_file.size;
	struct blob *blob;
	void *bytes;

	if (!size || size > MAX_FILE_SIZE || image->guests.file_bytes + size > MAX_FILE_BYTES)
		return 0;
	file->object =
		object_create(image, PTMOD_OBJECT_GUEST, record->name ?: "[guest file]", err);
	if (!file->object)
		return -ENOMEM;
	file->is_kallsyms = record->flags & SIDEBAND_KALLSYMS;
	file->switch_address = record->guest_file.switch_address;
	file->object->gap_problem = GUEST_NO_CODE;
	file->object->loaded[OBJECT_CODE] = file->object->loaded[OBJECT_DEBUG_FILE] = true;
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (bytes == MAP_FAILED)
		return error_nomem(err);
	blob = file->is_kallsyms ? &file->object->debug.blob : &file->object->file.blob;
	*blob = (struct blob){ .bytes = bytes, .size = size, .mapped = true };
	image->guests.file_bytes += size;
	return 0;
}

int guest_add_file(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	uint64_t *slot = map_insert(&image->guests.files, record->guest_file.number, 0);
	uint64_t offset = record->guest_file.offset;
	struct guest_file *file;
	struct blob *blob;
	int ret;

	if (slot && !*slot)
		*slot = (uintptr_t)pool_alloc(&image->pool, sizeof(*file));
	file = slot ? (struct guest_file *)(uintptr_t)*slot : NULL;
	if (!file)
		return error_nomem(err);
	ret = file->object ? 0 : add_object(image, record, file, err);
	if (ret || !file->object || file->object->file.elf)
		return ret;
	blob = file->is_kallsyms ? &file->object->debug.blob : &file->object->file.blob;
	if (record->nr_bytes && offset < blob->size && record->nr_bytes <= blob->size - offset) {
		memcpy(blob->bytes + offset, record->bytes, record->nr_bytes);
		file->object->public.stored_bytes += record->nr_bytes;
	}
	return 0;
}

/* Gives @copy the mapping of the file that names it. */
static int name_copy(struct image *image, struct guest_copy_image *copy, struct ptmod_error *err)
{
	const uint64_t *slot = map_find(&image->guests.files, copy->file, 0);
	const struct guest_file *file = slot ? (const struct guest_file *)(uintptr_t)*slot : NULL;
	struct ptmod_mapping mapping = { .first = UPPER_HALF, .last = UINT64_MAX };
	struct object *object = file ? file->object : NULL;
	int number;

	if (!object || copy->placement.mapping)
		return 0;
	if (!file->is_kallsyms && !object->file.elf) {
		if (!object_parse_elf(object))
			return 0;
		object->loaded[OBJECT_CODE] = object->loaded[OBJECT_DEBUG_FILE] = false;
	}
	if (!file->is_kallsyms) {
		mapping.first = copy->placement.first - (uint64_t)copy->file_page * GUEST_PAGE_SIZE;
		mapping.last = mapping.first + (object->file.blob.size - 1);
	}
	if (mapping.first > copy->placement.first || mapping.last < copy->placement.first)
		return 0;
	mapping.object = &object->public;
	mapping.pid = mapping.vm = copy->half->vm->pid;
	number = mapping_add(image, &mapping, err);
	copy->placement.mapping = number < 0 ? 0 : number;
	copy->switch_address = file->switch_address;
	return number < 0 ? number : 0;
}

/* Bytes that later prove restless are unknown back to where the page was last absent. */
static int spread_restless(struct image *image, const struct history *history)
{
	uint8_t restless[2 * GUEST_MASK_SIZE] = { 0 };
	bool any = false;

	for (size_t i = history->entries.len; i--;) {
		struct guest_copy_image *copy = history->entries.at[i].pointer;

		if (!copy->content && any)
			memset(restless, 0, sizeof(restless));
		any &= copy->content != 0;
		if (any && !copy->unknown)
			copy->unknown = pool_alloc(&image->pool, sizeof(restless));
		if (any && !copy->unknown)
			return -ENOMEM;
		for (size_t at = 0; copy->unknown && at < GUEST_MASK_SIZE; at++) {
			restless[at] |= copy->unknown[GUEST_MASK_SIZE + at];
			copy->unknown[at] |= restless[at];
			any |= restless[at];
		}
	}
	return 0;
}

static int complete_copy(struct image *image, const struct history_entry *entry,
			 struct ptmod_error *err)
{
	struct guest_copy_image *copy = entry->pointer;
	const uint64_t *bytes = map_find(&image->guests.contents, copy->content, 0);

	if (!copy->content || !bytes || copy->placement.bytes)
		return 0;
	copy->placement.bytes = (const uint8_t *)(uintptr_t)*bytes;
	/* Files that the user gives are held against these. */
	if (histories_add(&image->guests.pages, (uintptr_t)copy->half, *entry))
		return error_nomem(err);
	return name_copy(image, copy, err);
}

int guest_commit_copies(struct image *image, struct ptmod_error *err)
{
	struct guests *guests = &image->guests;
	int ret = 0;

	histories_sort(&guests->copies);
	histories_sort(&guests->checks);
	vec_for_each(history, &guests->copies.all) {
		if (!ret && spread_restless(image, history))
			ret = error_nomem(err);
		vec_for_each(entry, &history->entries)
			ret = ret ?: complete_copy(image, entry, err);
	}
	return ret;
}

/* The last entry at or before @tsc, or NULL. Narrows @code's time to where that is so. */
static const struct history_entry *entry_at(const struct history *history, uint64_t tsc,
					    struct image_code *code)
{
	size_t rank = history ? history_rank(history, tsc, UINT64_MAX) : 0;

	if (history && rank < history->entries.len)
		code->valid_until = min_u64(code->valid_until, history->entries.at[rank].tsc);
	if (!rank)
		return NULL;
	code->valid_from = max_u64(code->valid_from, history->entries.at[rank - 1].tsc);
	return &history->entries.at[rank - 1];
}

static bool is_checked(const struct guests *guests, const struct guest_half *half, uint64_t tsc,
		       struct image_code *code)
{
	const struct history_entry *check =
		entry_at(histories_find(&guests->checks, (uintptr_t)half), tsc, code);

	if (check && tsc < check->number)
		code->valid_until = min_u64(code->valid_until, check->number);
	else if (check)
		code->valid_from = max_u64(code->valid_from, check->number);
	return check && tsc < check->number;
}

static bool is_unknown(const struct guest_copy_image *copy, uint64_t address, uint64_t hole)
{
	uint64_t at = address & PAGE_MASK;

	return address == hole || (copy->unknown && copy->unknown[at / 8] >> at % 8 & 1);
}

/* Narrows @code to the bytes around @ip that are known, or unknown, as that is. */
static bool is_known(const struct guest_copy_image *copy, uint64_t ip, uint64_t hole,
		     struct image_code *code)
{
	bool unknown = is_unknown(copy, ip, hole);
	uint64_t first = ip, last = ip;

	if (!copy->unknown && (hole < code->first || hole > code->last))
		return true;
	while (first > code->first && is_unknown(copy, first - 1, hole) == unknown)
		first--;
	while (last < code->last && is_unknown(copy, last + 1, hole) == unknown)
		last++;
	code->first = first;
	code->last = last;
	return !unknown;
}

static const struct guest_copy_image *copy_at(const struct guests *guests,
					      const struct guest_half *half, uint64_t ip,
					      uint64_t tsc, struct image_code *code)
{
	const uint64_t *place = map_find(&guests->places, (uintptr_t)half, ip & ~PAGE_MASK);
	const struct history_entry *entry;

	code->first = max_u64(code->first, ip & ~PAGE_MASK);
	code->last = min_u64(code->last, ip | PAGE_MASK);
	if (!place || !is_checked(guests, half, tsc, code))
		return NULL;
	entry = entry_at(histories_find(&guests->copies, *place), tsc, code);
	return entry ? entry->pointer : NULL;
}

const uint8_t *guest_copied_code(struct image *image, const struct guest_half *half, uint64_t ip,
				 uint64_t tsc, struct image_code *code)
{
	const struct guest_half *owner = half->shows ?: half;
	const struct guest_copy_image *copy = copy_at(&image->guests, owner, ip, tsc, code);
	const uint8_t *page = copy ? copy->placement.bytes : NULL;
	uint64_t hole = ~ip;

	code->mapping = owner->mapping;
	if (!page)
		return NULL;
	/* What the user gives may know more, such as source lines. */
	code->mapping = guest_names_at(image, owner, ip, page, code) ?:
				copy->placement.mapping		     ?:
								       owner->mapping;
	if (copy->switch_address && half->vm->has_tasks && !half->shows)
		hole = copy->switch_address;
	return is_known(copy, ip, hole, code) ? page + (ip & PAGE_MASK) : NULL;
}
