// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Every number here comes from the guest, and is used only as an address in the guest's own memory
 * or after a check of its range. Lists are followed for a bounded number of steps.
 */
#include "capture/guest/btf.h"
#include "capture/guest/kallsyms.h"
#include "capture/guest/linux.h"

#define MAX_CONSTANTS (96 << 20)
#define CONSTANTS_ALIGNMENT (2 << 20)
#define MAX_KALLSYMS (32 << 20)
#define MAX_PROCESSES 32768
#define MAX_DIRECT (1ull << 40) /* KASLR may put other areas right after a small direct map */
#define TOP_ENTRY_OF_KERNEL (511ull * 8)
#define ENTRY_ADDRESS 0x000ffffffffff000ull

/* Without CONFIG_RANDOMIZE_MEMORY. */
#define FIXED_DIRECT_MAP 0xffff888000000000ull
#define FIXED_PAGES 0xffffea0000000000ull

/* With page-table isolation, the user's top table lies a page above the kernel's. */
#define PTI_USER_TABLE 0x1000ull

/* Names that differ between versions have a row each. */
static const struct {
	const char *name;
	enum linux_symbol symbol;
} symbol_names[] = {
	{ "_etext", LINUX_TEXT_END },
	{ "init_top_pgt", LINUX_TOP_TABLE },
	{ "__start_BTF", LINUX_BTF },
	{ "__stop_BTF", LINUX_BTF_END },
	{ "page_offset_base", LINUX_DIRECT_MAP },
	{ "vmemmap_base", LINUX_PAGES },
	{ "init_task", LINUX_INIT_TASK },
	{ "modules", LINUX_MODULES },
	{ "poking_mm", LINUX_POKING_MM },
	{ "text_poke_mm", LINUX_POKING_MM },
	{ "text_mutex", LINUX_TEXT_MUTEX },
	{ "__switch_to", LINUX_SWITCH_TO },
	{ "__per_cpu_offset", LINUX_CPU_OFFSETS },
	{ "nr_cpu_ids", LINUX_NR_CPUS },
	{ "x86_cpu_to_apicid", LINUX_APIC_ID },
	{ "current_task", LINUX_CURRENT },
	{ "pcpu_hot", LINUX_CURRENT }, /* its first field */
	{ "runqueues", LINUX_RUN_QUEUES },
	{ "bpf_kallsyms", LINUX_BPF_SYMBOLS },
};

static const char *const field_paths[NR_LINUX_FIELDS][3] = {
	[TASK_LIST] = { "task_struct.tasks" },
	[TASK_PID] = { "task_struct.pid" },
	[TASK_TGID] = { "task_struct.tgid" },
	[TASK_NAME] = { "task_struct.comm" },
	[TASK_MM] = { "task_struct.mm" },
	[TASK_LEADER] = { "task_struct.group_leader" },
	[RQ_CURRENT] = { "rq.curr" },
	[RQ_SWITCHES] = { "rq.nr_switches" },
	[MM_TOP_TABLE] = { "mm_struct.pgd" },
	[MM_ID] = { "mm_struct.context.ctx_id" },
	[MM_FLUSHES] = { "mm_struct.context.tlb_gen" },
	[MM_CODE_START] = { "mm_struct.start_code" },
	[MM_CODE_END] = { "mm_struct.end_code" },
	[MM_OWNER] = { "mm_struct.owner" },
	[PAGE_STRUCT] = { "page" },
	[PAGE_MM] = { "ptdesc.pt_mm", "page.pt_mm" },
	[PAGE_HEAD] = { "page.compound_head", "page.compound_info" },
	[FOLIO_MAPPING] = { "folio.mapping", "page.mapping" },
	[FOLIO_INDEX] = { "folio.index", "page.index" },
	[MAPPING_INODE] = { "address_space.host" },
	[MAPPING_PAGES] = { "address_space.i_pages.xa_head" },
	[MAPPING_WRITERS] = { "address_space.i_mmap_writable" },
	[INODE_NUMBER] = { "inode.i_ino" },
	[INODE_SIZE] = { "inode.i_size" },
	[INODE_CHANGED] = { "inode.i_ctime_sec", "inode.__i_ctime", "inode.i_ctime" },
	[INODE_CHANGED_NS] = { "inode.i_ctime_nsec", "inode.__i_ctime.tv_nsec",
			       "inode.i_ctime.tv_nsec" },
	[INODE_DENTRIES] = { "inode.i_dentry" },
	[DENTRY_ALIAS] = { "dentry.d_u.d_alias", "dentry.d_alias" },
	[DENTRY_NAME] = { "dentry.d_name.name" },
	[XARRAY_SHIFT] = { "xa_node.shift" },
	[XARRAY_SLOTS] = { "xa_node.slots" },
	[MODULE_LIST] = { "module.list" },
	[MODULE_NAME] = { "module.name" },
	[MODULE_SYMBOLS] = { "module.kallsyms" },
	[SYMBOLS_TABLE] = { "mod_kallsyms.symtab" },
	[SYMBOLS_COUNT] = { "mod_kallsyms.num_symtab" },
	[SYMBOLS_STRINGS] = { "mod_kallsyms.strtab" },
	[BPF_LIST] = { "bpf_ksym.lnode" },
	[BPF_START] = { "bpf_ksym.start" },
	[BPF_END] = { "bpf_ksym.end" },
	[BPF_NAME] = { "bpf_ksym.name" },
};

/* The kernel's constants: the first stretch that is neither writable nor executable. */
struct constants {
	const struct guest_memory *memory;
	uint64_t address;
	VEC(uint8_t) bytes;
	bool saw_text;
};

static bool physical_of(const struct guest_linux *kernel, uint64_t address, uint64_t *physical)
{
	struct guest_place place;

	*physical = address - kernel->direct_map;
	if (kernel->direct_map && *physical < MAX_DIRECT)
		return true;
	if (!guest_translate(kernel->memory, &kernel->root, address, &place))
		return false;
	*physical = place.physical;
	return true;
}

bool linux_read(const struct guest_linux *kernel, uint64_t address, void *to, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		uint64_t physical;

		part = min_u64(size - done, GUEST_PAGE_SIZE - (address + done) % GUEST_PAGE_SIZE);
		if (!physical_of(kernel, address + done, &physical) ||
		    !guest_read(kernel->memory, physical, (uint8_t *)to + done, part))
			return false;
	}
	return true;
}

static uint64_t number_at(const struct guest_linux *kernel, uint64_t address, size_t size)
{
	uint64_t value = 0;

	return address && linux_read(kernel, address, &value, size) ? value : 0;
}

uint64_t linux_get(const struct guest_linux *kernel, uint64_t base, enum linux_field field,
		   size_t size)
{
	int32_t offset = kernel->fields[field];

	return base && offset >= 0 ? number_at(kernel, base + offset, size) : 0;
}

void linux_string(const struct guest_linux *kernel, uint64_t address, char *to, size_t size)
{
	size_t first = min_u64(size - 1, GUEST_PAGE_SIZE - address % GUEST_PAGE_SIZE);

	/* The next page need not exist if the string ends before it. */
	memset(to, 0, size);
	if (linux_read(kernel, address, to, first) && !memchr(to, 0, first))
		linux_read(kernel, address + first, to + first, size - 1 - first);
}

static bool take_constants(void *arg, const struct guest_place *place, uint64_t size)
{
	struct constants *constants = arg;
	size_t len = constants->bytes.len;

	constants->saw_text |= place->executable && !place->writable;
	if (place->writable || place->executable || !constants->saw_text)
		return !len;
	/* The gap after the text is free memory, which may have been made read-only too. */
	if (!len && place->address % CONSTANTS_ALIGNMENT)
		return true;
	if (!len)
		constants->address = place->address;
	if (place->address != constants->address + len || size > MAX_CONSTANTS - len ||
	    vec_reserve(&constants->bytes, size) ||
	    !guest_read(constants->memory, place->physical, constants->bytes.at + len, size))
		return false;
	constants->bytes.len += size;
	return true;
}

int guest_text_add_symbol(guest_text *text, uint64_t address, char type, const char *name)
{
	size_t length = strcspn(name, " \t\r\n");
	char *to;

	if (text->len > MAX_KALLSYMS)
		return 0;
	if (vec_reserve(text, length + sizeof("0123456789abcdef T \n")))
		return -ENOMEM;
	to = text->at + text->len;
	for (int shift = 60; shift >= 0; shift -= 4)
		*to++ = "0123456789abcdef"[address >> shift & 0xf];
	to = mempcpy(to, (char[]){ ' ', type, ' ' }, 3);
	to = mempcpy(to, name, length);
	*to++ = '\n';
	text->len = to - text->at;
	return 0;
}

static void take_symbol(void *arg, uint64_t address, char type, const char *name)
{
	struct guest_linux *kernel = arg;

	/* For lack of memory, functions go without names. */
	if (strchr("tTwW", type) && strncmp(name, "__pfx_", strlen("__pfx_")) != 0)
		guest_text_add_symbol(&kernel->kallsyms, address, type, name);
	for (size_t i = 0; i < ARRAY_SIZE(symbol_names); i++) {
		const char *wanted = symbol_names[i].name;

		if (name[0] == wanted[0] && name[1] == wanted[1] && !strcmp(name, wanted))
			kernel->symbols[symbol_names[i].symbol] = address;
	}
}

static void read_layouts(struct guest_linux *kernel, const struct constants *constants)
{
	uint64_t start = kernel->symbols[LINUX_BTF] - constants->address;
	uint64_t end = kernel->symbols[LINUX_BTF_END] - constants->address;
	struct btf btf = { 0 };

	kernel->has_btf = start < end && end <= constants->bytes.len &&
			  btf_open(&btf, constants->bytes.at + start, end - start);
	for (size_t field = 0; field < NR_LINUX_FIELDS; field++) {
		kernel->fields[field] = -1;
		for (size_t i = 0; kernel->has_btf && kernel->fields[field] < 0 &&
				   i < ARRAY_SIZE(*field_paths) && field_paths[field][i];
		     i++)
			kernel->fields[field] = btf_offset(&btf, field_paths[field][i]);
	}
	btf_close(&btf);
}

static bool open_through(struct guest_linux *kernel)
{
	struct constants constants = { .memory = kernel->memory };
	struct guest_walk walk = { LINUX_KERNEL_BASE, UINT64_MAX, take_constants, .arg = &constants,
				   .data = true };
	uint64_t top_table;
	bool found;

	guest_walk(kernel->memory, &kernel->root, &walk);
	found = constants.bytes.len && kallsyms_unpack(constants.bytes.at, constants.bytes.len,
						       constants.address, take_symbol, kernel);
	if (found)
		read_layouts(kernel, &constants);
	vec_free(&constants.bytes);
	if (!found)
		return false;
	/* The kernel's own table outlives those of processes. */
	if (physical_of(kernel, kernel->symbols[LINUX_TOP_TABLE], &top_table))
		kernel->root.cr3 = top_table & ENTRY_ADDRESS;
	kernel->pages = number_at(kernel, kernel->symbols[LINUX_PAGES], 8) ?: FIXED_PAGES;
	kernel->direct_map = number_at(kernel, kernel->symbols[LINUX_DIRECT_MAP], 8);
	if (!kernel->direct_map && kernel->has_btf)
		kernel->direct_map = FIXED_DIRECT_MAP;
	return true;
}

bool guest_linux_open(struct guest_linux *kernel, const struct guest_memory *memory,
		      const struct guest_root *root)
{
	*kernel = (struct guest_linux){ .memory = memory, .root = *root };
	if (root->paging != SIDEBAND_PAGING_4_LEVEL && root->paging != SIDEBAND_PAGING_5_LEVEL)
		return false;
	/* A user's table may map all of the constants, but never the kernel's variables. */
	kernel->root.cr3 &= ~PTI_USER_TABLE;
	if (open_through(kernel))
		return true;
	kernel->root = *root;
	return root->cr3 & PTI_USER_TABLE && open_through(kernel);
}

void guest_linux_close(struct guest_linux *kernel)
{
	vec_free(&kernel->kallsyms);
}

static uint64_t kernel_entry(const struct guest_linux *kernel, uint64_t table)
{
	uint64_t entry = 0;

	guest_read(kernel->memory, table + TOP_ENTRY_OF_KERNEL, &entry, sizeof(entry));
	return entry & ENTRY_ADDRESS;
}

bool linux_owns(const struct guest_linux *kernel, const struct guest_root *root)
{
	uint64_t ours = kernel_entry(kernel, kernel->root.cr3);

	return ours && root->paging == kernel->root.paging &&
	       (kernel_entry(kernel, root->cr3) == ours ||
		kernel_entry(kernel, root->cr3 & ~PTI_USER_TABLE) == ours);
}

bool linux_counts_patches(const struct guest_linux *kernel)
{
	return kernel->symbols[LINUX_POKING_MM] && kernel->symbols[LINUX_TEXT_MUTEX] &&
	       kernel->fields[MM_FLUSHES] >= 0;
}

/* text_poke() writes through an address space of its own, which it flushes each time. */
uint64_t linux_patches(const struct guest_linux *kernel)
{
	uint64_t mm = number_at(kernel, kernel->symbols[LINUX_POKING_MM], 8);

	if (!mm || number_at(kernel, kernel->symbols[LINUX_TEXT_MUTEX], 8))
		return 0;
	return linux_flushes(kernel, mm) + 1;
}

static uint64_t mm_of_table(const struct guest_linux *kernel, uint64_t table)
{
	uint64_t page = kernel->pages + table / GUEST_PAGE_SIZE * kernel->fields[PAGE_STRUCT];
	uint64_t mm = linux_get(kernel, page, PAGE_MM, 8);

	return linux_get(kernel, mm, MM_TOP_TABLE, 8) == kernel->direct_map + table ? mm : 0;
}

bool linux_find_space(const struct guest_linux *kernel, const struct guest_root *root,
		      struct linux_space *space)
{
	space->mm = mm_of_table(kernel, root->cr3);
	if (!space->mm && root->cr3 & PTI_USER_TABLE)
		space->mm = mm_of_table(kernel, root->cr3 & ~PTI_USER_TABLE);
	space->id = linux_get(kernel, space->mm, MM_ID, 8);
	space->code_start = linux_get(kernel, space->mm, MM_CODE_START, 8);
	space->code_end = linux_get(kernel, space->mm, MM_CODE_END, 8);
	return space->id;
}

int32_t linux_owner(const struct guest_linux *kernel, const struct linux_space *space,
		    char name[LINUX_NAME_SIZE])
{
	uint64_t task =
		linux_get(kernel, linux_get(kernel, space->mm, MM_OWNER, 8), TASK_LEADER, 8);

	linux_string(kernel, task + kernel->fields[TASK_NAME], name, LINUX_NAME_SIZE);
	return (int32_t)linux_get(kernel, task, TASK_TGID, 4);
}

int linux_list_spaces(const struct guest_linux *kernel, struct map *flushes)
{
	uint64_t first = kernel->symbols[LINUX_INIT_TASK], task = first;

	for (int i = 0; i < MAX_PROCESSES; i++) {
		uint64_t next = linux_get(kernel, task, TASK_LIST, 8), mm, id, *slot;

		task = next - kernel->fields[TASK_LIST];
		if (!next || task == first)
			break;
		mm = linux_get(kernel, task, TASK_MM, 8);
		id = linux_get(kernel, mm, MM_ID, 8);
		if (!id)
			continue;
		slot = map_insert(flushes, id, 0);
		if (!slot)
			return -ENOMEM;
		*slot = linux_flushes(kernel, mm);
	}
	return 0;
}

static void describe_cpu(const struct guest_linux *kernel, uint64_t area,
			 struct ptmod_vm_tasks *tasks, struct ptmod_guest_cpu *cpus)
{
	uint64_t queue = area + kernel->symbols[LINUX_RUN_QUEUES], id = 0, running, chosen,
		 switches;

	/* KVM's number for a vCPU is its APIC id, of which older kernels keep only 16 bits. */
	if (!linux_read(kernel, area + kernel->symbols[LINUX_APIC_ID], &id, 2) ||
	    id >= PTMOD_MAX_VCPUS || cpus[id].running ||
	    !physical_of(kernel, area + kernel->symbols[LINUX_CURRENT], &running) ||
	    !physical_of(kernel, queue + kernel->fields[RQ_CURRENT], &chosen) ||
	    !physical_of(kernel, queue + kernel->fields[RQ_SWITCHES], &switches))
		return;
	cpus[id] = (struct ptmod_guest_cpu){ running, chosen, switches };
	tasks->nr_cpus = max_u64(tasks->nr_cpus, id + 1);
}

bool linux_describe_tasks(const struct guest_linux *kernel, struct ptmod_vm_tasks *tasks,
			  struct ptmod_guest_cpu *cpus)
{
	uint64_t nr_cpus = number_at(kernel, kernel->symbols[LINUX_NR_CPUS], 4), image_base;

	for (int field = TASK_LIST; field <= MM_ID; field++) {
		if (kernel->fields[field] < 0)
			return false;
	}
	for (int symbol = LINUX_SWITCH_TO; symbol <= LINUX_RUN_QUEUES; symbol++) {
		if (!kernel->symbols[symbol])
			return false;
	}
	*tasks = (struct ptmod_vm_tasks){
		.size = sizeof(*tasks),
		.vm = kernel->root.vm,
		.cpus = (uintptr_t)cpus,
		.direct_map = kernel->direct_map,
		.image = kernel->symbols[LINUX_INIT_TASK],
		.pid = kernel->fields[TASK_TGID],
		.tid = kernel->fields[TASK_PID],
		.name = kernel->fields[TASK_NAME],
		.mm = kernel->fields[TASK_MM],
		.space = kernel->fields[MM_ID],
	};
	/* The first CPU's idle task is the only one that lies in the image. */
	if (!physical_of(kernel, tasks->image, &image_base))
		return false;
	tasks->image_base = image_base;
	for (uint64_t cpu = 0; cpu < min_u64(nr_cpus, PTMOD_MAX_VCPUS); cpu++)
		describe_cpu(kernel,
			     number_at(kernel, kernel->symbols[LINUX_CPU_OFFSETS] + 8 * cpu, 8),
			     tasks, cpus);
	return tasks->nr_cpus && linux_switch_address(kernel);
}

uint64_t linux_switch_address(const struct guest_linux *kernel)
{
	static const uint8_t endbr[] = { 0xf3, 0x0f, 0x1e, 0xfa },
			     nop5[] = { 0x0f, 0x1f, 0x44, 0, 0 };
	uint64_t address = kernel->symbols[LINUX_SWITCH_TO];
	uint8_t code[sizeof(endbr) + sizeof(nop5)];
	const uint8_t *at = code;

	if (!address || !linux_read(kernel, address, code, sizeof(code)))
		return 0;
	/* Past ftrace's place, which may become a call; the kernel makes a NOP of an unused ENDBR. */
	if (!memcmp(at, endbr, sizeof(endbr)) || !memcmp(at + sizeof(endbr), nop5, sizeof(nop5)) ||
	    ((at[0] == 0x66 || at[0] == 0x0f) && at[sizeof(endbr)] == 0xe8))
		at += sizeof(endbr);
	if (!memcmp(at, nop5, sizeof(nop5)) || *at == 0xe8)
		at += sizeof(nop5);
	return address + (at - code);
}
