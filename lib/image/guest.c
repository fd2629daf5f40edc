// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Guests' address spaces. A VMCS address says little by itself, as it can serve one VM after
 * another. The record at the start of a span says which vCPU its VMCS stands for, and the guest's
 * PIP packets then pick one of that VM's address spaces.
 */
#include "image/image_private.h"

#define PAGE_MASK ((uint64_t)GUEST_PAGE_SIZE - 1)
#define PAE_TABLE_MASK 0xffffffe0ull
#define UPPER_HALF (1ull << 63)

void image_set_guest_source(struct image *image, guest_page_fn *fetch, void *arg)
{
	image->guests.fetch = fetch;
	image->guests.fetch_arg = arg;
}

struct guest_root guest_root_of(uint64_t vm, uint64_t cr3, uint64_t paging)
{
	struct guest_root root = { vm, cr3 & ~PAGE_MASK & ~UPPER_HALF, paging & 0xf };

	if (paging == SIDEBAND_PAGING_NONE)
		root.cr3 = 0;
	else if (paging == SIDEBAND_PAGING_PAE)
		root.cr3 = cr3 & PAE_TABLE_MASK;
	return root;
}

static struct guest_half *add_half(struct image *image, struct guest_vm_image *vm,
				   const struct guest_root *root)
{
	struct guest_half *half = pool_alloc(&image->pool, sizeof(*half));

	if (!half || vec_push(&image->guests.halves, half))
		return NULL;
	half->root = *root;
	half->vm = vm;
	half->space = space_create(image);
	if (!half->space)
		return NULL;
	half->space->guest = half;
	return half;
}

static int map_half(struct image *image, struct guest_half *half, struct object *object,
		    struct ptmod_error *err)
{
	struct ptmod_mapping mapping = {
		.object = &object->public,
		.first = half->is_upper ? UPPER_HALF : 0,
		.last = half->is_upper ? UINT64_MAX : UPPER_HALF - 1,
		.cr3 = half->root.cr3,
		.pid = half->vm->pid,
		.vm = half->vm->pid,
	};
	int number = mapping_add(image, &mapping, err);

	half->mapping = number < 0 ? 0 : number;
	return number < 0 ? number : 0;
}

static struct object *add_object(struct image *image, const char *name, struct ptmod_error *err)
{
	struct object *object = object_create(image, PTMOD_OBJECT_GUEST, name, err);

	if (object) {
		object->loaded[OBJECT_CODE] = true;
		object->gap_problem = GUEST_NO_CODE;
	}
	return object;
}

int guest_find_vm(struct image *image, uint64_t id, int32_t pid, struct guest_vm_image **found,
		  struct ptmod_error *err)
{
	uint64_t *slot = map_insert(&image->guests.vms, id, 0);
	struct guest_root root = { .vm = id };
	struct guest_vm_image *vm;
	struct object *kernel;

	*found = slot ? (struct guest_vm_image *)(uintptr_t)*slot : NULL;
	if (*found)
		return 0;
	if (image->guests.vms.len > GUEST_MAX_VMS)
		return error_too_many(image->info, "VMs", GUEST_MAX_VMS, err);
	vm = slot ? pool_alloc(&image->pool, sizeof(*vm)) : NULL;
	if (!vm)
		return error_nomem(err);
	vm->pid = pid;
	vm->upper = add_half(image, vm, &root);
	vm->unknown = add_half(image, vm, &root);
	vm->switching = add_half(image, vm, &root);
	if (!vm->upper || !vm->unknown || !vm->switching)
		return error_nomem(err);
	vm->switching->shows = vm->upper;
	vm->upper->is_upper = true;
	vm->object = add_object(image, "[guest]", err);
	kernel = add_object(image, "[guest kernel]", err);
	if (!vm->object || !kernel)
		return -ENOMEM;
	*slot = (uintptr_t)vm;
	*found = vm;
	return map_half(image, vm->upper, kernel, err) ?:
		       map_half(image, vm->unknown, vm->object, err);
}

int guest_add_entry(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	struct history_entry entry = { .tsc = record->tsc, .order = ++image->order };
	struct guest_vm_image *vm;
	int ret = guest_find_vm(image, record->vcpu.vm, record->pid, &vm, err);

	if (ret)
		return ret;
	/* A vCPU's thread gets a record at each context switch, and nearly all are alike. */
	entry.pointer = (void *)pool_intern(&image->pool, &record->vcpu, sizeof(record->vcpu));
	image->changed = true;
	if (!entry.pointer || histories_add(&image->guests.entries, record->tid, entry))
		return error_nomem(err);
	return 0;
}

static struct guest_half *find_half(struct image *image, struct guest_vm_image *vm,
				    const struct guest_root *root, bool add)
{
	struct map *roots = &image->guests.roots;
	uint64_t key = root->cr3 | root->paging;
	uint64_t *slot = add ? map_insert(roots, root->vm, key) : map_find(roots, root->vm, key);

	if (slot && !*slot && add)
		*slot = (uintptr_t)add_half(image, vm, root);
	return slot ? (struct guest_half *)(uintptr_t)*slot : NULL;
}

int guest_find_half(struct image *image, struct guest_vm_image *vm, const struct guest_root *root,
		    struct guest_half **found, struct ptmod_error *err)
{
	*found = find_half(image, vm, root, true);
	if (!*found && image->spaces.len == limit_for(image->info, IMAGE_MAX_SPACES))
		return error_too_many(image->info, "address spaces", image->spaces.len, err);
	if (!*found)
		return error_nomem(err);
	return (*found)->mapping ? 0 : map_half(image, *found, vm->object, err);
}

int guest_add_content(struct image *image, struct guest_half *half, uint64_t number,
		      const void *bytes, struct ptmod_error *err)
{
	size_t max_pages = limit_for(image->info, GUEST_MAX_PAGES);
	struct map *contents = &image->guests.contents;
	uint64_t *slot;
	void *copy;

	if (image->guests.nr_pages++ == max_pages)
		return error_too_many(image->info, "places of guest pages", max_pages, err);
	if (!bytes || map_find(contents, number, 0))
		return 0;
	if (contents->len == byte_limit_for(image->info, GUEST_MAX_CONTENT_BYTES) / GUEST_PAGE_SIZE)
		return error_too_many(image->info, "guest pages", contents->len, err);
	copy = pool_copy(&image->pool, bytes, GUEST_PAGE_SIZE);
	slot = copy ? map_insert(contents, number, 0) : NULL;
	if (!slot)
		return error_nomem(err);
	*slot = (uintptr_t)copy;
	object_of(image->mappings.at[half->mapping - 1]->public.object)->public.stored_bytes +=
		GUEST_PAGE_SIZE;
	return 0;
}

static int place_page(struct image *image, struct guest_half *half, const struct sideband *record,
		      const uint8_t *bytes)
{
	uint64_t address = record->page.address & ~PAGE_MASK;
	struct placement *page = placement_create(image, address, GUEST_PAGE_SIZE, 0);
	struct history_entry entry = { record->tsc, ++image->order, .pointer = page };
	struct guests *guests = &image->guests;
	uint64_t *shared;

	if (!page || histories_add(&guests->pages, (uintptr_t)half, entry))
		return -ENOMEM;
	page->bytes = bytes;
	if (address < UPPER_HALF)
		return 0;
	shared = map_insert(&guests->upper_contents, half->root.vm, address);
	if (!shared)
		return -ENOMEM;
	if (*shared == (uintptr_t)bytes)
		return 0;
	half->vm->upper_differs |= *shared != 0;
	*shared = (uintptr_t)bytes;
	return histories_add(&guests->pages, (uintptr_t)half->vm->upper, entry);
}

/* A recording of version 1 has no checks: each page holds until the next at its address. */
int guest_add_page(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	struct guest_root root =
		guest_root_of(record->page.vm, record->page.cr3, record->page.paging);
	struct guest_vm_image *vm;
	struct guest_half *half;
	const uint64_t *bytes;
	int ret = guest_find_vm(image, root.vm, record->pid, &vm, err);

	if (!ret)
		ret = guest_find_half(image, vm, &root, &half, err);
	if (!ret)
		ret = guest_add_content(image, record->page.address < UPPER_HALF ? half : vm->upper,
					record->page.content,
					record->nr_bytes == GUEST_PAGE_SIZE ? record->bytes : NULL,
					err);
	bytes = map_find(&image->guests.contents, record->page.content, 0);
	if (ret || !bytes)
		return ret;
	image->changed = true;
	return place_page(image, half, record, (const uint8_t *)(uintptr_t)*bytes) ?
		       error_nomem(err) :
		       0;
}

int guest_commit(struct image *image, struct ptmod_error *err)
{
	struct guests *guests = &image->guests;
	int ret = guest_commit_copies(image, err);

	guest_commit_tasks(image);
	histories_sort(&guests->entries);
	histories_sort(&guests->pages);
	vec_for_each(pages, &guests->pages.all) {
		const struct guest_half *half = (const struct guest_half *)(uintptr_t)pages->key;

		range_map_set(&half->space->maps, pages->entries.at, pages->entries.len);
	}
	return ret;
}

void guest_free(struct guests *guests)
{
	vec_for_each(half, &guests->halves)
		vec_free(&(*half)->names);
	vec_free(&guests->halves);
	histories_free(&guests->entries);
	histories_free(&guests->pages);
	histories_free(&guests->copies);
	histories_free(&guests->checks);
	histories_free(&guests->turns);
	histories_free(&guests->task_names);
	vec_free(&guests->tasks);
	map_free(&guests->task_index);
	map_free(&guests->places);
	map_free(&guests->files);
	map_free(&guests->vms);
	map_free(&guests->roots);
	map_free(&guests->contents);
	map_free(&guests->upper_contents);
}

/* Page-table isolation gives a process two top tables. The lower one maps none of its code. */
static uint64_t space_of(struct image *image, struct guest_vm_image *vm, struct guest_root root)
{
	uint64_t cr3 = root.cr3;

	if (!vm->has_user_code)
		return 0;
	root.cr3 &= ~(uint64_t)GUEST_PAGE_SIZE;
	return root.paging < SIDEBAND_PAGING_4_LEVEL || find_half(image, vm, &root, false) ?
		       cr3 :
		       root.cr3;
}

void guest_resolve(struct image *image, const struct image_query *query,
		   struct image_context *context)
{
	const struct history *entries = histories_find(&image->guests.entries, context->tid);
	const struct history_entry *entry;
	const struct sideband_vcpu *vcpu;
	const struct guest_half *half;
	struct guest_vm_image *vm;
	struct guest_root root;

	if (!entries)
		return;
	entry = history_at(entries, query->tsc, NULL);
	vcpu = entry->pointer;
	context->tsc_ratio = vcpu->tsc_ratio;
	context->tsc_offset = vcpu->tsc_offset;
	if (!query->guest)
		return;
	vm = (struct guest_vm_image *)(uintptr_t)*map_find(&image->guests.vms, vcpu->vm, 0);
	root = guest_root_of(vcpu->vm, query->cr3, vcpu->paging);
	/* With a source of pages, this look-up adds to the roots and the spaces. */
	pthread_mutex_lock(&image->lock);
	half = find_half(image, vm, &root, image->guests.fetch);
	context->guest_space = space_of(image, vm, root);
	pthread_mutex_unlock(&image->lock);
	if (!half)
		half = vm->unknown;
	context->vm = vm->pid;
	context->vcpu = (int32_t)vcpu->id;
	context->turn = guest_turn_at(image, context->tid, entry->tsc);
	context->switch_space = vm->has_tasks ? vm->switching->space->number : 0;
	context->spaces[0] = context->spaces[1] = half->space->number;
	if (!vm->upper_differs && !image->guests.fetch && root.paging != SIDEBAND_PAGING_NESTED)
		context->spaces[1] = vm->upper->space->number;
}

const uint8_t *guest_code(struct image *image, const struct guest_half *half, uint64_t ip,
			  const uint8_t *bytes, struct image_code *code)
{
	const struct guests *guests = &image->guests;
	const uint8_t *page = bytes ? bytes - (ip & PAGE_MASK) : NULL;

	code->first = max_u64(code->first, ip & ~PAGE_MASK);
	code->last = min_u64(code->last, ip | PAGE_MASK);
	if (guests->fetch)
		page = guests->fetch(guests->fetch_arg, &half->root, ip & ~PAGE_MASK);
	if (ip >= UPPER_HALF)
		half = half->vm->upper;
	code->mapping = guest_names_at(image, half, ip, page, code) ?: half->mapping;
	return page ? page + (ip & PAGE_MASK) : NULL;
}
