// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The guest goes on running while its tables are walked, so any read may fail or be out of date.
 * Nothing outside the guest's slots is ever read.
 */
#include <unistd.h>

#include "capture/guest/memory.h"

#define PAGE_SHIFT 12
#define ENTRY_PRESENT 0x1
#define ENTRY_WRITABLE 0x2
#define ENTRY_USER 0x4
#define ENTRY_LARGE 0x80
#define ENTRY_ADDRESS 0x000ffffffffff000ull
#define ENTRY_NO_EXECUTE (1ull << 63)

/* A 4 MiB page keeps bits 39:32 of its address in bits 20:13 of its entry. */
#define PSE36_BITS 0x1fe000ull
#define PSE36_SHIFT 19

#define PAE_TOP_LEVEL 2 /* its four entries have no access rights */

static const struct paging {
	uint8_t levels, index_bits, entry_size, address_bits;
	uint8_t large_levels; /* a mask of those that may map a page; the last level is bit 0 */
} modes[] = {
	[SIDEBAND_PAGING_NONE] = { 0, 0, 0, 32, 0 },
	[SIDEBAND_PAGING_32] = { 2, 10, 4, 32, 0 },
	[SIDEBAND_PAGING_32_PSE] = { 2, 10, 4, 32, 0x2 },
	[SIDEBAND_PAGING_PAE] = { 3, 9, 8, 32, 0x2 },
	[SIDEBAND_PAGING_4_LEVEL] = { 4, 9, 8, 48, 0x6 },
	[SIDEBAND_PAGING_5_LEVEL] = { 5, 9, 8, 57, 0x6 },
};

static bool read_snapshot(const struct guest_memory *memory, uint64_t address, void *to,
			  size_t size)
{
	uint64_t skip = address % GUEST_PAGE_SIZE;
	const uint64_t *page = map_find(&memory->pages, address - skip, 0);

	if (!page || size > GUEST_PAGE_SIZE - skip)
		return false;
	memcpy(to, (const uint8_t *)(uintptr_t)*page + skip, size);
	return true;
}

bool guest_read(const struct guest_memory *memory, uint64_t address, void *to, size_t size)
{
	if (memory->read)
		return memory->read(memory->arg, address, to, size);
	if (memory->fd < 0)
		return read_snapshot(memory, address, to, size);
	vec_for_each(slot, &memory->slots) {
		uint64_t skip = address - slot->guest_address;

		if (address >= slot->guest_address && skip < slot->size &&
		    size <= slot->size - skip)
			return pread(memory->fd, to, size, (off_t)(slot->host_address + skip)) ==
			       (ssize_t)size;
	}
	return false;
}

static uint64_t canonical(const struct paging *mode, uint64_t address)
{
	int unused = 64 - mode->address_bits;

	if (mode->address_bits == 32)
		return (uint32_t)address;
	return (uint64_t)((int64_t)(address << unused) >> unused);
}

static int shift_of(const struct paging *mode, int level)
{
	return PAGE_SHIFT + level * mode->index_bits;
}

static struct guest_place top_of(const struct guest_root *root)
{
	return (struct guest_place){ .physical = root->cr3, .writable = true, .executable = true };
}

/* Moves @place from a table to what its @entry names. Returns whether that is a page. */
static bool descend(const struct paging *mode, int level, uint64_t entry, struct guest_place *place)
{
	bool is_page = !level || (entry & ENTRY_LARGE && mode->large_levels >> level & 1);

	place->tables = (place->tables + place->physical + 1) * 0x9e3779b97f4a7c15ull;
	place->writable &= entry & ENTRY_WRITABLE ||
			   (mode == &modes[SIDEBAND_PAGING_PAE] && level == PAE_TOP_LEVEL);
	place->executable &= !(entry & ENTRY_NO_EXECUTE);
	place->physical = entry & ENTRY_ADDRESS;
	if (!is_page)
		return false;
	place->user = entry & ENTRY_USER;
	place->physical &= ~((1ull << shift_of(mode, level)) - 1);
	if (level && mode->entry_size == 4)
		place->physical |= (entry & PSE36_BITS) << PSE36_SHIFT;
	return true;
}

bool guest_translate(const struct guest_memory *memory, const struct guest_root *root,
		     uint64_t address, struct guest_place *place)
{
	const struct paging *mode = root->paging < ARRAY_SIZE(modes) ? &modes[root->paging] : NULL;

	if (!mode || canonical(mode, address) != address)
		return false;
	*place = top_of(root);
	place->address = address;
	for (int level = mode->levels - 1; level >= 0; level--) {
		int shift = shift_of(mode, level);
		uint64_t index = address >> shift & ((1u << mode->index_bits) - 1), entry = 0;

		if (!guest_read(memory, place->physical + index * mode->entry_size, &entry,
				mode->entry_size) ||
		    !(entry & ENTRY_PRESENT))
			return false;
		if (descend(mode, level, entry, place)) {
			place->physical |= address & ((1ull << shift) - 1);
			return true;
		}
	}
	place->physical = address;
	return true;
}

struct walker {
	const struct guest_memory *memory;
	const struct paging *mode;
	const struct guest_walk *walk;
	size_t nr_tables;
};

/* NOLINTNEXTLINE(misc-no-recursion): at most five levels */
static bool walk_table(struct walker *walker, int level, const struct guest_place *table)
{
	const struct paging *mode = walker->mode;
	const struct guest_walk *walk = walker->walk;
	int shift = shift_of(mode, level);
	size_t count = 1ul << min_u64(mode->index_bits, mode->address_bits - shift);
	uint8_t entries[GUEST_PAGE_SIZE];

	if (walker->nr_tables++ == GUEST_MAX_TABLES)
		return false;
	if (!guest_read(walker->memory, table->physical, entries, count * mode->entry_size))
		return true;
	if (walk->table)
		walk->table(walk->arg, hash_bytes(&table->physical, 8, table->address + level));
	for (size_t i = 0; i < count; i++) {
		uint64_t entry = mode->entry_size == 4 ? load_le(entries + 4 * i, 4) :
							 load_le(entries + 8 * i, 8);
		struct guest_place place;

		if (!(entry & ENTRY_PRESENT) || (entry & ENTRY_NO_EXECUTE && !walk->data))
			continue;
		place = *table;
		place.address = canonical(mode, table->address | (uint64_t)i << shift);
		if (place.address > walk->last ||
		    place.address + ((1ull << shift) - 1) < walk->first)
			continue;
		if (descend(mode, level, entry, &place) ?
			    !walk->page(walk->arg, &place, 1ull << shift) :
			    !walk_table(walker, level - 1, &place))
			return false;
	}
	return true;
}

void guest_walk(const struct guest_memory *memory, const struct guest_root *root,
		const struct guest_walk *walk)
{
	struct walker walker = { .memory = memory, .walk = walk };
	struct guest_place top = top_of(root);

	if (root->paging >= ARRAY_SIZE(modes))
		return;
	walker.mode = &modes[root->paging];
	if (walker.mode->levels)
		walk_table(&walker, walker.mode->levels - 1, &top);
	else if (walk->first <= UINT32_MAX)
		walk->page(walk->arg, &top, 1ull << 32);
}

/* The lowest address from @address on that a slot holds, or UINT64_MAX. */
static uint64_t next_in_slot(const struct guest_memory *memory, uint64_t address)
{
	uint64_t next = UINT64_MAX;

	vec_for_each(slot, &memory->slots) {
		if (slot->guest_address + slot->size > address)
			next = min_u64(next, max_u64(slot->guest_address, address));
	}
	return next;
}

int guest_snapshot(const struct guest_memory *memory, uint64_t size, struct pool *pool,
		   struct guest_memory *snapshot)
{
	uint64_t address = next_in_slot(memory, 0);

	*snapshot = (struct guest_memory){ .fd = -1 };
	for (; size >= GUEST_PAGE_SIZE && address < UINT64_MAX - GUEST_PAGE_SIZE;
	     size -= GUEST_PAGE_SIZE, address = next_in_slot(memory, address + GUEST_PAGE_SIZE)) {
		uint8_t bytes[GUEST_PAGE_SIZE];
		const char *kept;
		uint64_t *slot;

		if (!guest_read(memory, address, bytes, sizeof(bytes)))
			continue;
		kept = pool_intern(pool, bytes, sizeof(bytes));
		slot = kept ? map_insert(&snapshot->pages, address, 0) : NULL;
		if (!slot)
			return -ENOMEM;
		*slot = (uintptr_t)kept;
	}
	return 0;
}

void guest_memory_free(struct guest_memory *memory)
{
	if (memory->fd >= 0)
		close(memory->fd);
	vec_free(&memory->slots);
	map_free(&memory->pages);
	memory->fd = -1;
}
