// SPDX-License-Identifier: GPL-2.0
/* Walking a guest's page tables, in each paging mode and whatever the guest has put in them. */
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "capture/guest/memory.h"

/* The VMM's memory. The guest has two slots of it, and the rest is the VMM's own. */
#define VMM_SIZE 0x50000
#define SLOT_SIZE 0x10000
#define LOW_SLOT 0x10000
#define HIGH_SLOT 0x30000
#define HIGH_MEMORY 0x100000000
#define SECRET 0x5a

#define TABLE 0x67
#define LARGE 0xe7
#define LARGE_PAT 0x1000
#define NO_EXECUTE 0x8000000000000000
#define UNMAPPED UINT64_MAX

static struct guest_memory memory;
static uint8_t *vmm;

static int set_up(void **state)
{
	struct guest_slot low = { 0, SLOT_SIZE, LOW_SLOT };
	struct guest_slot high = { HIGH_MEMORY, SLOT_SIZE, HIGH_SLOT };

	(void)state;
	memory.fd = memfd_create("vmm", 0);
	assert_int_equal(ftruncate(memory.fd, VMM_SIZE), 0);
	vmm = mmap(NULL, VMM_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory.fd, 0);
	memset(vmm, SECRET, VMM_SIZE);
	memset(vmm + LOW_SLOT, 0, SLOT_SIZE);
	memset(vmm + HIGH_SLOT, 0, SLOT_SIZE);
	return vec_push(&memory.slots, low) || vec_push(&memory.slots, high);
}

static int tear_down(void **state)
{
	(void)state;
	vec_free(&memory.slots);
	munmap(vmm, VMM_SIZE);
	return close(memory.fd);
}

static uint8_t *host_address(uint64_t physical)
{
	return vmm +
	       (physical < HIGH_MEMORY ? LOW_SLOT + physical : HIGH_SLOT + physical - HIGH_MEMORY);
}

static void set_32(uint64_t table, size_t index, uint32_t entry)
{
	((uint32_t *)host_address(table))[index] = entry;
}

static void set_64(uint64_t table, size_t index, uint64_t entry)
{
	((uint64_t *)host_address(table))[index] = entry;
}

static uint64_t walk(enum sideband_paging paging, uint64_t cr3, uint64_t address)
{
	struct guest_root root = { .cr3 = cr3, .paging = paging };
	struct guest_place place;

	return guest_translate(&memory, &root, address, &place) ? place.physical : UNMAPPED;
}

static void without_paging(void **state)
{
	(void)state;
	assert_int_equal(walk(SIDEBAND_PAGING_NONE, 0, 0xffff0), 0xffff0);
	assert_int_equal(walk(SIDEBAND_PAGING_NONE, 0, HIGH_MEMORY), UNMAPPED);
}

static void two_levels(void **state)
{
	(void)state;
	set_32(0x1000, 0x300, 0x2000 | TABLE);
	set_32(0x2000, 0x3ff, 0x7000 | TABLE);
	assert_int_equal(walk(SIDEBAND_PAGING_32, 0x1000, 0xc03ff123), 0x7123);
	assert_int_equal(walk(SIDEBAND_PAGING_32_PSE, 0x1000, 0xc03ff123), 0x7123);
	assert_int_equal(walk(SIDEBAND_PAGING_32, 0x1000, 0xc03fe123), UNMAPPED);

	/* Without CR4.PSE, the size bit is ignored. */
	set_32(0x1000, 0x300, 0x2000 | LARGE);
	assert_int_equal(walk(SIDEBAND_PAGING_32, 0x1000, 0xc03ff123), 0x7123);
	assert_int_equal(walk(SIDEBAND_PAGING_32_PSE, 0x1000, 0xc03ff123), 0x1003ff123);
	set_32(0x1000, 1, 0x80400000 | LARGE_PAT | LARGE);
	assert_int_equal(walk(SIDEBAND_PAGING_32_PSE, 0x1000, 0x512345), 0x80512345);
}

static void pae(void **state)
{
	(void)state;
	set_64(0x1fe0, 3, HIGH_MEMORY | 1);
	set_64(HIGH_MEMORY, 1, 0x3000 | TABLE);
	set_64(HIGH_MEMORY, 2, 0x800200000 | LARGE_PAT | LARGE);
	set_64(0x3000, 0x1ff, NO_EXECUTE | 0x7000 | TABLE);
	assert_int_equal(walk(SIDEBAND_PAGING_PAE, 0x1fe0, 0xc03ff123), 0x7123);
	assert_int_equal(walk(SIDEBAND_PAGING_PAE, 0x1fe0, 0xc0412345), 0x800212345);
	assert_int_equal(walk(SIDEBAND_PAGING_PAE, 0x1000, 0xc03ff123), UNMAPPED);
}

static void four_and_five_levels(void **state)
{
	(void)state;
	set_64(0x5000, 0x1ff, 0x1000 | TABLE);
	set_64(0x5000, 0x12, 0x1000 | TABLE);
	set_64(0x1000, 0x1ff, NO_EXECUTE | HIGH_MEMORY | TABLE);
	set_64(HIGH_MEMORY, 0x1fe, 0x3000 | TABLE);
	set_64(HIGH_MEMORY, 0x1ff, 0x4c0000000 | LARGE_PAT | LARGE);
	set_64(0x3000, 8, 0x4000 | TABLE);
	set_64(0x3000, 9, 0x600000 | LARGE_PAT | LARGE);
	/* In the last level, the size bit is the PAT bit. */
	set_64(0x4000, 1, 0x7ff0000000007000 | LARGE);
	for (int five = 0; five < 2; five++) {
		enum sideband_paging mode = SIDEBAND_PAGING_4_LEVEL + five;
		uint64_t cr3 = five ? 0x5000 : 0x1000;

		assert_int_equal(walk(mode, cr3, 0xffffffff81001234), 0x7234);
		assert_int_equal(walk(mode, cr3, 0xffffffff81312345), 0x712345);
		assert_int_equal(walk(mode, cr3, 0xffffffffc2340678), 0x4c2340678);
		assert_int_equal(walk(mode, cr3, 0xffffffff81002234), UNMAPPED);
		assert_int_equal(walk(mode, cr3, 0x0012ffff81001234), five ? 0x7234 : UNMAPPED);
		assert_int_equal(walk(mode, cr3, 0x7fffffff81001234), UNMAPPED);
	}
}

static void unknown_modes(void **state)
{
	(void)state;
	/* Every known mode would find a page here. */
	set_64(0x1000, 0, 0x1000 | TABLE);
	assert_int_equal(walk(SIDEBAND_PAGING_4_LEVEL, 0x1000, 0), 0x1000);
	assert_int_equal(walk(SIDEBAND_PAGING_NESTED, 0x1000, 0), UNMAPPED);
	assert_int_equal(walk(15, 0x1000, 0), UNMAPPED);
}

static void table_that_maps_itself(void **state)
{
	(void)state;
	for (size_t i = 0; i < 512; i++)
		set_64(0x1000, i, 0x1000 | TABLE);
	assert_int_equal(walk(SIDEBAND_PAGING_5_LEVEL, 0x1000, 0xfffffffffffff008), 0x1008);
}

static void tables_outside_the_guest(void **state)
{
	static const uint64_t wild[] = { SLOT_SIZE, HIGH_MEMORY - 0x1000, HIGH_MEMORY + SLOT_SIZE,
					 0xffffffffff000 };

	(void)state;
	/* What lies around the slots would pass for entries. */
	for (size_t at = 0; at < VMM_SIZE; at += sizeof(uint64_t))
		*(uint64_t *)(vmm + at) = LARGE;
	for (size_t i = 0; i < ARRAY_SIZE(wild); i++) {
		set_64(0x1000, 0, wild[i] | TABLE);
		assert_int_equal(walk(SIDEBAND_PAGING_4_LEVEL, 0x1000, 0), UNMAPPED);
		assert_int_equal(walk(SIDEBAND_PAGING_4_LEVEL, wild[i], 0), UNMAPPED);
	}
}

static void reads_end_with_the_slot(void **state)
{
	uint8_t bytes[16];

	(void)state;
	assert_true(guest_read(&memory, SLOT_SIZE - sizeof(bytes), bytes, sizeof(bytes)));
	assert_false(guest_read(&memory, SLOT_SIZE - sizeof(bytes) + 1, bytes, sizeof(bytes)));
	assert_false(guest_read(&memory, HIGH_MEMORY - 1, bytes, sizeof(bytes)));
	assert_false(guest_read(&memory, UINT64_MAX - 7, bytes, sizeof(bytes)));
}

static void random_tables_show_only_the_guest(void **state)
{
	unsigned int seed = 1, nr_read = 0, nr_refused = 0;

	(void)state;
	for (uint64_t at = 0; at < SLOT_SIZE; at += sizeof(uint64_t)) {
		set_64(at, 0, (rand_r(&seed) & 0x1f081) | (rand_r(&seed) & 1));
		set_64(HIGH_MEMORY + at, 0, (rand_r(&seed) & 0x1f081) | HIGH_MEMORY);
	}
	for (int i = 0; i < 20000; i++) {
		uint64_t cr3 = (rand_r(&seed) & 0xf000) | (i & 1 ? HIGH_MEMORY : 0);
		uint64_t address = rand_r(&seed) & (i & 2 ? 0x1f000 : 0x7ffff000);
		uint64_t physical = walk(rand_r(&seed) % SIDEBAND_PAGING_NESTED, cr3, address);
		uint8_t page[GUEST_PAGE_SIZE];

		if (physical != UNMAPPED && guest_read(&memory, physical, page, sizeof(page))) {
			assert_null(memchr(page, SECRET, sizeof(page)));
			nr_read++;
		} else {
			nr_refused++;
		}
	}
	assert_true(nr_read > 1000 && nr_refused > 1000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(without_paging),
		TEST(two_levels),
		TEST(pae),
		TEST(four_and_five_levels),
		TEST(unknown_modes),
		TEST(table_that_maps_itself),
		TEST(tables_outside_the_guest),
		TEST(reads_end_with_the_slot),
		TEST(random_tables_show_only_the_guest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
