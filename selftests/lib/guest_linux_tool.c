// SPDX-License-Identifier: GPL-2.0
/*
 * guest_linux_tool VMLINUX ROUNDS: lays a kernel out as a guest's memory, and prints what is found
 * in it. Then, for each seed below ROUNDS, it damages the tables and fills the rest of the memory
 * with pointers into itself, and looks again. That must end, and read nothing but the guest's.
 */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/guest/files.h"

#define PAGE ((uint64_t)GUEST_PAGE_SIZE)
#define MEMORY_SIZE (128 << 20)
#define TOP_TABLE 0x2000
#define HEAP 0x400000
#define HEAP_SIZE 0x4000
#define DIRECT_MAP 0xffff888000000000
#define PRESENT 0x1
#define WRITABLE 0x2
#define NO_EXECUTE (1ull << 63)
#define DAMAGES 40

static struct guest_memory memory;
static uint8_t *bytes;
static uint64_t free_page = 0x10000;

static void map_page(uint64_t address, uint64_t entry)
{
	uint64_t *table = (uint64_t *)(bytes + TOP_TABLE);

	for (int shift = 39; shift > 12; shift -= 9) {
		table += address >> shift & 511;
		if (!*table)
			*table = (free_page += PAGE) | PRESENT | WRITABLE;
		table = (uint64_t *)(bytes + (*table & -PAGE));
	}
	table[address >> 12 & 511] = entry;
}

static void load(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf64_Ehdr header;
	Elf64_Shdr section;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
		err(2, "%s", path);
	for (size_t i = 0; i < header.e_shnum; i++) {
		uint64_t at, rights;

		if (pread(fd, &section, sizeof(section), header.e_shoff + i * sizeof(section)) < 0)
			err(2, "%s", path);
		at = section.sh_addr - LINUX_KERNEL_BASE;
		if (at >= MEMORY_SIZE || section.sh_size > MEMORY_SIZE - at)
			continue;
		if (section.sh_type != SHT_NOBITS &&
		    pread(fd, bytes + at, section.sh_size, section.sh_offset) < 0)
			err(2, "%s", path);
		/* As the kernel leaves them: its text, and all that follows up to its data. */
		rights = section.sh_flags & SHF_EXECINSTR && i == 1 ? 0 : NO_EXECUTE;
		for (uint64_t page = at & -PAGE; page < at + section.sh_size + 2 * PAGE;
		     page += PAGE)
			map_page(LINUX_KERNEL_BASE + page, page | PRESENT | rights);
	}
	close(fd);
}

static bool open_kernel(struct guest_linux *kernel)
{
	const struct guest_root root = { 1, TOP_TABLE, SIDEBAND_PAGING_4_LEVEL };
	bool found = guest_linux_open(kernel, &memory, &root);

	/* The kernel fills in its own top table only as it boots. */
	kernel->root = root;
	kernel->direct_map = DIRECT_MAP;
	kernel->pages = DIRECT_MAP + HEAP;
	return found;
}

static uint64_t wild_word(const struct guest_linux *kernel)
{
	uint64_t pointer = DIRECT_MAP + HEAP + (random() % HEAP_SIZE & -8ul);
	uint64_t words[] = { pointer,
			     pointer,
			     pointer,
			     DIRECT_MAP + HEAP,
			     pointer | 2,
			     pointer | 1,
			     random() % 300,
			     (uint64_t)random() << 33 | random(),
			     kernel->symbols[LINUX_SWITCH_TO] };

	return words[random() % ARRAY_SIZE(words)];
}

static void store(uint64_t address, uint64_t value)
{
	if (address - LINUX_KERNEL_BASE < MEMORY_SIZE - 8)
		memcpy(bytes + (address - LINUX_KERNEL_BASE), &value, sizeof(value));
}

static void walk_heap(struct guest_linux *kernel, struct guest_store *records)
{
	static struct ptmod_guest_cpu cpus[PTMOD_MAX_VCPUS];
	struct guest_files files = { kernel, records, .pid = 1 };
	struct guest_origin origin;
	struct ptmod_vm_tasks tasks;
	struct map flushes = { 0 };

	for (uint64_t at = HEAP; at < HEAP + 2 * HEAP_SIZE; at += 8)
		*(uint64_t *)(bytes + at) = wild_word(kernel);
	store(kernel->symbols[LINUX_INIT_TASK] + kernel->fields[TASK_LIST], wild_word(kernel));
	store(kernel->symbols[LINUX_MODULES], wild_word(kernel));
	store(kernel->symbols[LINUX_POKING_MM], wild_word(kernel));
	store(kernel->symbols[LINUX_NR_CPUS], wild_word(kernel));
	linux_patches(kernel);
	linux_list_spaces(kernel, &flushes);
	linux_describe_tasks(kernel, &tasks, cpus);
	guest_files_list_modules(&files);
	for (uint64_t page = 0; page < HEAP_SIZE / 64; page++) {
		struct linux_space space;
		char name[LINUX_NAME_SIZE];

		guest_files_of_user(&files, page * PAGE, &origin);
		linux_find_space(kernel, &(struct guest_root){ 1, page * PAGE, 0 }, &space);
		space.mm = wild_word(kernel);
		linux_owner(kernel, &space, name);
	}
	guest_files_copy(&files, true);
	guest_files_free(&files);
	map_free(&flushes);
}

/* Returns whether the kernel is still found. */
static bool try_damage(const struct guest_linux *sound, uint64_t near, struct guest_store *records)
{
	uint64_t places[DAMAGES], kept[DAMAGES], count = 1 + random() % DAMAGES;
	struct guest_linux kernel;
	bool found;

	for (size_t i = 0; i < count; i++) {
		uint64_t reach = 1ul << (4 + random() % 19);

		places[i] = near - reach / 2 + random() % reach;
		kept[i] = load_le(bytes + (places[i] - LINUX_KERNEL_BASE), 8);
		store(places[i],
		      kept[i] ^ (random() % 2 ? 1ul << random() % 32 : (uint64_t)random()));
	}
	found = open_kernel(&kernel);
	while (count--)
		store(places[count], kept[count]);
	walk_heap(found ? &kernel : (struct guest_linux *)sound, records);
	guest_linux_close(&kernel);
	return found;
}

int main(int argc, char **argv)
{
	struct writer_opts opts = { memfd_create("out", 0), "out", .no_compression = true };
	static const char digits[] = "0\0001\0002\0003\0004\0005\0006\0007\0008\0009\0:";
	struct guest_slot slot = { .size = MEMORY_SIZE };
	struct guest_store records = { 0 };
	struct guest_linux kernel;
	const uint8_t *tokens;
	long found = 0;

	if (argc != 3)
		errx(2, "usage: guest_linux_tool VMLINUX ROUNDS");
	memory.fd = memfd_create("guest", 0);
	if (ftruncate(memory.fd, MEMORY_SIZE) || writer_open(&records.writer, &opts, NULL) ||
	    vec_push(&memory.slots, slot))
		err(2, "cannot set up");
	bytes = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory.fd, 0);
	load(argv[1]);
	if (!open_kernel(&kernel))
		errx(1, "no kernel is found");
	for (int i = 0; i < NR_LINUX_SYMBOLS; i++)
		printf("symbol %d %" PRIx64 "\n", i, kernel.symbols[i]);
	for (int i = 0; i < NR_LINUX_FIELDS; i++)
		printf("field %d %d\n", i, kernel.fields[i]);
	printf("btf %" PRIx64 "\n", kernel.symbols[LINUX_BTF]);
	fwrite(kernel.kallsyms.at, 1, kernel.kallsyms.len, stdout);
	tokens = memmem(bytes, MEMORY_SIZE, digits, sizeof(digits) - 2) ?: bytes + (16 << 20);
	for (long seed = 0; seed < strtol(argv[2], NULL, 0); seed++) {
		srandom(seed);
		found += try_damage(&kernel,
				    seed % 2 ? LINUX_KERNEL_BASE + (tokens - bytes) :
					       kernel.symbols[LINUX_BTF] + 16,
				    &records);
	}
	printf("survived %ld\n", found);
	return writer_close(records.writer, NULL, NULL) ? 2 : 0;
}
