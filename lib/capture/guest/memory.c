// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The guest goes on running while its tables are walked, so any read may fail or be out of date.
 * Runs on the thread that finds the pages.
 */
#include <unistd.h>

#include "capture/guest/memory.h"

#define PAGE_SHIFT 12
#define ENTRY_PRESENT 0x1
#define ENTRY_LARGE 0x80
#define ENTRY_ADDRESS 0x000ffffffffff000ull

/* A 4 MiB page keeps bits 39:32 of its address in bits 20:13 of its entry. */
#define PSE36_BITS 0x1fe000ull
#define PSE36_SHIFT 19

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

bool guest_read(const struct guest_memory *memory, uint64_t address, void *to, size_t size)
{
	vec_for_each(slot, &memory->slots) {
		uint64_t skip = address - slot->guest_address;

		if (address >= slot->guest_address && skip < slot->size &&
		    size <= slot->size - skip)
			return pread(memory->fd, to, size, (off_t)(slot->host_address + skip)) ==
			       (ssize_t)size;
	}
	return false;
}

static bool is_canonical(const struct paging *mode, uint64_t address)
{
	int unused = 64 - mode->address_bits;

	if (mode->address_bits == 32)
		return address <= UINT32_MAX;
	return (uint64_t)((int64_t)(address << unused) >> unused) == address;
}

/* Access rights are not checked: the trace shows that the code ran. */
bool guest_translate(const struct guest_memory *memory, const struct guest_root *root,
		     uint64_t address, uint64_t *physical)
{
	const struct paging *mode = root->paging < ARRAY_SIZE(modes) ? &modes[root->paging] : NULL;
	uint64_t table = root->cr3;

	if (!mode || !is_canonical(mode, address))
		return false;
	*physical = address;
	for (int level = mode->levels - 1; level >= 0; level--) {
		int shift = PAGE_SHIFT + level * mode->index_bits;
		uint64_t index = address >> shift & ((1u << mode->index_bits) - 1);
		uint64_t entry = 0, inside = (1ull << shift) - 1;

		if (!guest_read(memory, table + index * mode->entry_size, &entry,
				mode->entry_size) ||
		    !(entry & ENTRY_PRESENT))
			return false;
		table = entry & ENTRY_ADDRESS;
		if (level && !(entry & ENTRY_LARGE && mode->large_levels >> level & 1))
			continue;
		*physical = (table & ~inside) | (address & inside);
		if (level && mode->entry_size == 4)
			*physical |= (entry & PSE36_BITS) << PSE36_SHIFT;
		break;
	}
	return true;
}
