// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A page is the same in two scans if the same tables lead to the same physical page, in the same
 * process. Otherwise it is unknown between them. A page that is seen for the first time is known
 * from then on, and earlier only on the evidence of a snapshot or of the guest's kernel.
 *
 * Pages that can be both written and run may be all of the guest's memory. They are left alone
 * until the trace shows that they hold code.
 */
#include "capture/guest/scan.h"
#include "util/search.h"

#define UPPER_HALF (1ull << 63)
#define MAX_SPACES (1 << 17)
#define MAX_PAGES_IN_SCAN 65536
#define MAX_PAGES_IN_SPACE (1 << 18)
#define MAX_UPPER_ROOTS 16
#define REREADS_IN_ROUND 32
#define ENTRY_ACCESSED 0x20ull

struct scan {
	struct guest_vm *vm;
	struct guest_space *space;
	struct guest_root root; /* through which it is read */
	size_t nr_pages;
	uint64_t tables; /* a digest of all the pages' places */
	bool counts_patches; /* the pages are those of a kernel that does */
	bool patched; /* since the last round */
	uint64_t unpatched_since; /* then: when the count was read that the scan is to confirm */
	uint64_t trusted_below; /* pages under this address are as they were */
	bool has_modules; /* they have been listed */
	struct map files; /* as in the space, for those that are still mapped */
	VEC(uint64_t) digests;
};

struct guest_space *guest_space_get(struct guest_vm *vm, const struct guest_root *root)
{
	const uint64_t *known = map_find(&vm->by_root, root->cr3, root->paging);
	struct guest_space *space;
	uint64_t *slot;

	if (known || vm->spaces.len == MAX_SPACES)
		return known ? (struct guest_space *)(uintptr_t)*known : NULL;
	space = calloc(1, sizeof(*space));
	if (!space || vec_push(&vm->spaces, space)) {
		free(space);
		return NULL;
	}
	space->root = *root;
	slot = map_insert(&vm->by_root, root->cr3, root->paging);
	if (slot)
		*slot = (uintptr_t)space;
	return slot ? space : NULL;
}

void guest_space_free(struct guest_space *space)
{
	vec_for_each(page, &space->pages) {
		free((*page)->changes);
		free(*page);
	}
	vec_free(&space->pages);
	vec_free(&space->tables);
	map_free(&space->by_address);
	map_free(&space->files);
}

void guest_space_tell(struct guest_vm *vm, struct guest_space *space)
{
	struct sideband record = {
		.type = SIDEBAND_GUEST_CHECK,
		.pid = vm->pid,
		.tid = vm->pid,
		.tsc = space->until,
		.guest_check = { space->since, space->root.cr3, vm->id, space->root.paging,
				 space == &vm->upper },
	};

	if (space->pages.len && space->until > max_u64(space->since, space->told))
		guest_store_add(vm->store, &record);
	space->told = space->until;
}

void guest_space_forget(struct guest_vm *vm, struct guest_space *space)
{
	guest_space_tell(vm, space);
	vec_for_each(page, &space->pages)
		guest_page_end(vm->store, *page, false);
	guest_space_free(space);
	space->flushes_since = 0;
	space->reused = true;
}

static struct guest_page *page_at(struct scan *scan, uint64_t address)
{
	struct guest_space *space = scan->space;
	const uint64_t *known = map_find(&space->by_address, address, 0);
	struct guest_page *page;
	uint64_t *slot;

	if (known || space->pages.len == MAX_PAGES_IN_SPACE)
		return known ? (struct guest_page *)(uintptr_t)*known : NULL;
	page = calloc(1, sizeof(*page));
	if (!page || vec_push(&space->pages, page)) {
		free(page);
		return NULL;
	}
	*page = (struct guest_page){ .root = &space->root,
				     .address = address,
				     .pid = scan->vm->pid };
	slot = map_insert(&space->by_address, address, 0);
	if (slot)
		*slot = (uintptr_t)page;
	return slot ? page : NULL;
}

/* All roots share the upper half, each through its own top table. */
static uint64_t tables_of(const struct guest_place *place)
{
	return place->address < UPPER_HALF ? place->tables : 0;
}

static bool is_same_place(const struct guest_page *page, const struct guest_place *place)
{
	return page->physical == place->physical && page->tables == tables_of(place);
}

/* Takes the snapshots as the page's first copies. Returns whether the last one had it. */
static bool begin_in_snapshots(struct scan *scan, struct guest_page *page)
{
	struct guest_vm *vm = scan->vm;

	for (size_t i = 0; !page->round && !scan->space->reused && i < vm->nr_snapshots; i++) {
		const struct guest_snapshot *snapshot = &vm->snapshots[i];
		uint8_t bytes[GUEST_PAGE_SIZE];
		struct guest_copy copy = { bytes, snapshot->before, snapshot->after };
		struct guest_place place;

		if (!guest_translate(&snapshot->memory, &scan->root, page->address, &place) ||
		    !is_same_place(page, &place) ||
		    !guest_read(&snapshot->memory, place.physical, bytes, sizeof(bytes)))
			guest_page_end(vm->store, page, false);
		else if (page->content)
			guest_page_compare(vm->store, page, &copy);
		else
			guest_page_begin(vm->store, page, &copy, 0);
	}
	return page->content;
}

static uint64_t earliest(uint64_t a, uint64_t b)
{
	return a && b ? min_u64(a, b) : a | b;
}

static uint64_t base_of(const struct guest_page *page)
{
	return page->address - (uint64_t)page->origin.page * GUEST_PAGE_SIZE;
}

/* Returns since when the page's file has been mapped there, if an earlier scan found it. */
static uint64_t note_file(struct scan *scan, const struct guest_page *page, uint64_t now)
{
	const uint64_t *since = map_find(&scan->space->files, page->origin.file, base_of(page));
	uint64_t *slot = map_insert(&scan->files, page->origin.file, base_of(page));

	if (slot && !*slot)
		*slot = since ? *since : now;
	return since ? *since : 0;
}

/*
 * A page of a process is mapped when it first runs, so no scan can have come before. But one that
 * nobody can write was there all along if its file was, or if nothing has been unmapped.
 */
static uint64_t known_in_process(struct scan *scan, struct guest_page *page, bool writable,
				 uint64_t now)
{
	struct guest_vm *vm = scan->vm;
	struct guest_space *space = scan->space;
	const struct linux_space *process = &space->process;
	enum guest_backing backing = guest_files_of_user(&vm->files, page->physical, &page->origin);
	const uint64_t *born = map_find(&vm->births, (uint32_t)process->id, 0);
	uint64_t since = 0;

	if (writable || backing == GUEST_BACKING_CHANGEABLE)
		return 0;
	if (linux_flushes(&vm->kernel, process->mm) == space->flushes)
		since = space->flushes_since;
	if (backing == GUEST_BACKING_PROGRAM)
		since = earliest(since, note_file(scan, page, now));
	if (backing != GUEST_BACKING_PROGRAM || page->address >= process->code_end ||
	    page->address + GUEST_PAGE_SIZE <= process->code_start)
		return since;
	/* The program itself is mapped by the exec, and cannot be written while it runs. */
	if (map_find(&vm->first_flushes, process->id, 0))
		return vm->linux_tsc;
	return earliest(since, born ? *born : 0);
}

static void end_page(struct scan *scan, struct guest_page *page)
{
	/* The last round would have noticed a patch or other tables, even without a copy. */
	if (scan->counts_patches && scan->space->until > page->after) {
		page->before = scan->space->until;
		page->is_new = page->unconfirmed = false;
	}
	guest_page_end(scan->vm->store, page, false);
}

static void begin_page(struct scan *scan, struct guest_page *page, const struct guest_place *place,
		       const struct guest_copy *copy)
{
	struct guest_vm *vm = scan->vm;
	uint64_t since = 0, last = page->after;

	end_page(scan, page);
	page->first_round = vm->round;
	page->user = place->user;
	page->physical = place->physical;
	page->tables = tables_of(place);
	if (scan->space->process.id) {
		since = known_in_process(scan, page, place->writable, copy->after);
	} else if (vm->is_linux && scan->space == &vm->upper) {
		if (page->address >= vm->kernel.symbols[LINUX_TEXT_END] && !scan->has_modules) {
			guest_files_list_modules(&vm->files);
			scan->has_modules = true;
		}
		page->origin = guest_files_of_kernel(&vm->files, page->address);
		if (page->address < vm->kernel.symbols[LINUX_TEXT_END])
			since = scan->unpatched_since;
	} else if (begin_in_snapshots(scan, page)) {
		guest_page_compare(vm->store, page, copy);
		return;
	}
	guest_page_begin(vm->store, page, copy, since ? max_u64(since, last + 1) : 0);
}

/* Whether a page of the kernel's image may go unread in this round. They take turns. */
static bool may_skip(const struct scan *scan, const struct guest_page *page,
		     const struct guest_place *place)
{
	return page->address < scan->trusted_below && !page->watched && page->content &&
	       is_same_place(page, place) &&
	       scan->nr_pages - scan->vm->next_reread >= REREADS_IN_ROUND;
}

static void observe(struct scan *scan, struct guest_page *page, const struct guest_place *place)
{
	struct guest_vm *vm = scan->vm;
	uint8_t bytes[GUEST_PAGE_SIZE];
	struct guest_copy copy = { .bytes = bytes, .before = vm->round_tsc };
	bool is_same = page->content && is_same_place(page, place);

	/* Two roots disagree, and the recording has one upper half for both. */
	if (page->round == vm->round && page->physical != place->physical) {
		guest_page_end(vm->store, page, true);
		page->conflicts = true;
	}
	if (page->conflicts || page->round == vm->round)
		return;
	if (may_skip(scan, page, place)) {
		page->round = vm->round;
		return;
	}
	if (!guest_read(&vm->memory, place->physical, bytes, sizeof(bytes)))
		return;
	copy.after = vm->clock();
	if (is_same && scan->patched)
		is_same = !memcmp(guest_page_bytes(page), bytes, sizeof(bytes));
	if (!is_same)
		begin_page(scan, page, place, &copy);
	else
		guest_page_compare(vm->store, page, &copy);
	if (is_same && page->origin.file && scan->space->process.id)
		note_file(scan, page, copy.after);
	page->round = vm->round;
}

static bool take_page(void *arg, const struct guest_place *first, uint64_t size)
{
	struct scan *scan = arg;
	struct guest_place place = *first;

	scan->space->has_writable_code |= place.writable;
	for (; !place.writable && size; size -= GUEST_PAGE_SIZE) {
		struct guest_page *page = page_at(scan, place.address);

		if (!page || ++scan->nr_pages > MAX_PAGES_IN_SCAN)
			return false;
		observe(scan, page, &place);
		place.address += GUEST_PAGE_SIZE;
		place.physical += GUEST_PAGE_SIZE;
	}
	return true;
}

static void observe_watched(struct scan *scan, struct guest_page *page)
{
	struct guest_place place;

	if (page->watched && guest_translate(&scan->vm->memory, &scan->root, page->address, &place))
		observe(scan, page, &place);
}

static void scan_range(struct scan *scan, uint64_t first, uint64_t last)
{
	guest_walk(&scan->vm->memory, &scan->root,
		   &(struct guest_walk){ first, last, take_page, .arg = scan });
	vec_for_each(page, &scan->space->pages)
		observe_watched(scan, *page);
}

static void end_scan(struct scan *scan)
{
	struct guest_vm *vm = scan->vm;

	vec_for_each(page, &scan->space->pages) {
		if ((*page)->round != vm->round)
			end_page(scan, *page);
	}
	scan->space->until = vm->round_tsc;
}

static bool pass_page(void *arg, const struct guest_place *place, uint64_t size)
{
	struct scan *scan = arg;

	scan->tables = hash_bytes(place, offsetof(struct guest_place, tables), scan->tables + size);
	return true;
}

static void take_table(void *arg, uint64_t digest)
{
	struct scan *scan = arg;

	if (vec_push(&scan->digests, digest))
		scan->vm->store->error = -ENOMEM;
}

static int compare_digests(const void *left, const void *right)
{
	return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A process gains tables, but the next one at its CR3 seldom has them all in the same places. */
static bool keeps_tables(struct scan *scan, const struct guest_memory *memory)
{
	struct guest_walk walk = { 0, UPPER_HALF - 1, pass_page, take_table, scan, true };
	struct guest_space *space = scan->space;
	size_t at = 0;
	bool kept = true;

	scan->digests.len = 0;
	guest_walk(memory, &scan->root, &walk);
	vec_sort(&scan->digests, compare_digests);
	vec_for_each(digest, &space->tables) {
		at = partition_point(i, at, scan->digests.len, scan->digests.at[i] < *digest);
		kept &= at < scan->digests.len && scan->digests.at[at] == *digest;
	}
	return kept;
}

static void keep_tables(struct scan *scan)
{
	vec_free(&scan->space->tables);
	memcpy(&scan->space->tables, &scan->digests, sizeof(scan->digests));
	memset(&scan->digests, 0, sizeof(scan->digests));
}

static void identify_by_tables(struct scan *scan)
{
	size_t nr_snapshots = scan->vm->nr_snapshots;

	if (nr_snapshots && !scan->space->until) {
		keeps_tables(scan, &scan->vm->snapshots[nr_snapshots - 1].memory);
		keep_tables(scan);
	}
	if (!keeps_tables(scan, &scan->vm->memory))
		guest_space_forget(scan->vm, scan->space);
	keep_tables(scan);
}

static void name_process(struct guest_vm *vm, const struct linux_space *process)
{
	char name[LINUX_NAME_SIZE];
	struct sideband record = {
		.type = SIDEBAND_GUEST_TASK,
		.pid = vm->pid,
		.tid = -1,
		.tsc = vm->round_tsc,
		.name = name,
		.guest_task.vm = vm->id,
	};

	record.guest_task.pid = record.guest_task.tid = linux_owner(&vm->kernel, process, name);
	if (record.guest_task.pid > 0)
		guest_store_add(vm->store, &record);
}

static void identify(struct scan *scan)
{
	struct guest_space *space = scan->space;
	struct guest_vm *vm = scan->vm;
	struct linux_space process = { 0 };
	const uint64_t *flushes;

	if (vm->is_linux && linux_owns(&vm->kernel, &space->root))
		linux_find_space(&vm->kernel, &space->root, &process);
	if (process.id != space->process.id) {
		guest_space_forget(vm, space);
		flushes = map_find(&vm->first_flushes, process.id, 0);
		space->flushes = flushes ? *flushes : 0;
		space->flushes_since = flushes ? vm->linux_tsc : 0;
		if (process.id)
			name_process(vm, &process);
	}
	space->process = process;
	if (!process.id)
		identify_by_tables(scan);
}

void guest_scan_lower(struct guest_vm *vm, struct guest_space *space)
{
	struct scan scan = { .vm = vm, .space = space, .root = space->root };
	struct linux_space after;
	uint64_t flushes, now;

	identify(&scan);
	flushes = space->process.id ? linux_flushes(&vm->kernel, space->process.mm) : 0;
	now = vm->clock();
	space->has_writable_code = false;
	scan_range(&scan, 0, UPPER_HALF - 1);
	map_free(&space->files);
	space->files = scan.files;
	if (flushes != space->flushes || !space->flushes_since) {
		space->flushes = flushes;
		space->flushes_since = now;
	}
	/* If it has ended in the meantime, some of the pages may be those of the next. */
	if (space->process.id && (!linux_find_space(&vm->kernel, &space->root, &after) ||
				  after.id != space->process.id)) {
		vec_for_each(page, &space->pages)
			guest_page_end(vm->store, *page, (*page)->first_round == vm->round);
	}
	end_scan(&scan);
}

/* A digest of the upper half of a top table, or 0 if that is empty. */
static uint64_t upper_entries(const struct guest_vm *vm, const struct guest_root *root)
{
	uint64_t entries[GUEST_PAGE_SIZE / 2 / sizeof(uint64_t)], any = 0;

	if ((root->paging != SIDEBAND_PAGING_4_LEVEL && root->paging != SIDEBAND_PAGING_5_LEVEL) ||
	    !guest_read(&vm->memory, root->cr3 + sizeof(entries), entries, sizeof(entries)))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		any |= entries[i] &= ~ENTRY_ACCESSED;
	return any ? hash_bytes(entries, sizeof(entries), 0) : 0;
}

/* A process that has ended has no tables any more, but it had the same kernel as the others. */
static void scan_any_kernel(struct scan *scan)
{
	struct guest_vm *vm = scan->vm;
	uint64_t seen[MAX_UPPER_ROOTS];
	size_t nr_seen = 0, most = 0;

	for (size_t i = 0; i <= vm->running.len && nr_seen < MAX_UPPER_ROOTS; i++) {
		size_t known = 0;

		scan->root = i ? vm->running.at[i - 1]->root : vm->upper_root;
		seen[nr_seen] = upper_entries(vm, &scan->root);
		while (seen[known] != seen[nr_seen])
			known++;
		if (known < nr_seen || !seen[nr_seen])
			continue;
		nr_seen++;
		scan->nr_pages = 0;
		scan_range(scan, UPPER_HALF, UINT64_MAX);
		if (scan->nr_pages >= most) {
			most = scan->nr_pages;
			vm->upper_root = scan->root;
		}
	}
}

/* Linux counts its patches, which shows even one that was undone before the next copy. */
static void scan_linux(struct scan *scan, bool is_last)
{
	struct guest_walk walk = { LINUX_KERNEL_BASE, UINT64_MAX, pass_page, .arg = scan };
	struct guest_vm *vm = scan->vm;
	uint64_t patches = linux_patches(&vm->kernel), now = vm->clock();

	scan->root = vm->kernel.root;
	guest_walk(&vm->memory, &scan->root, &walk);
	scan->patched = !patches || patches != vm->patches;
	scan->counts_patches = true;
	scan->unpatched_since = scan->patched ? now : 0;
	if (!scan->patched && !is_last)
		scan->trusted_below = scan->tables == vm->kernel_tables ?
					      UINT64_MAX :
					      vm->kernel.symbols[LINUX_TEXT_END];
	vm->kernel_tables = scan->tables;
	if (patches)
		scan_range(scan, LINUX_KERNEL_BASE, UINT64_MAX);
	vm->next_reread = (vm->next_reread + REREADS_IN_ROUND) % (scan->nr_pages + 1);
	vm->patches = linux_patches(&vm->kernel) == patches ? patches : 0;
	if (scan->patched || !vm->patches) {
		guest_space_tell(vm, scan->space);
		scan->space->since = vm->patches ? now : vm->clock();
	}
	if (patches)
		end_scan(scan);
}

void guest_scan_upper(struct guest_vm *vm, bool is_last)
{
	struct scan scan = { .vm = vm, .space = &vm->upper };

	vm->upper.has_writable_code = false;
	if (vm->is_linux && linux_counts_patches(&vm->kernel)) {
		scan_linux(&scan, is_last);
		return;
	}
	scan_any_kernel(&scan);
	end_scan(&scan);
}

const uint8_t *guest_scan_watch(struct guest_vm *vm, const struct guest_root *root,
				uint64_t address)
{
	struct scan scan = { .vm = vm, .root = *root };
	struct guest_page *page;

	scan.space = address < UPPER_HALF ? guest_space_get(vm, root) : &vm->upper;
	page = scan.space ? page_at(&scan, address) : NULL;
	if (!page)
		return NULL;
	if (page->round != vm->round) {
		page->watched = true;
		observe_watched(&scan, page);
	}
	if (page->round != vm->round && address >= UPPER_HALF) {
		scan.root = vm->upper_root;
		observe_watched(&scan, page);
	}
	map_free(&scan.files);
	return guest_page_bytes(page);
}
