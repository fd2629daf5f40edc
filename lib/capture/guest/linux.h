/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What a guest's memory tells if it runs 64-bit Linux: symbols, struct layouts and processes. */
#ifndef PTMOD_CAPTURE_GUEST_LINUX_H
#define PTMOD_CAPTURE_GUEST_LINUX_H

#include "capture/guest/memory.h"
#include "uapi/ptmod.h"

/* The image, and above it the modules. */
#define LINUX_KERNEL_BASE 0xffffffff80000000ull
#define LINUX_NAME_SIZE 16

enum linux_symbol {
	LINUX_TEXT_END,
	LINUX_TOP_TABLE,
	LINUX_BTF,
	LINUX_BTF_END,
	LINUX_DIRECT_MAP,
	LINUX_PAGES,
	LINUX_INIT_TASK,
	LINUX_MODULES,
	LINUX_POKING_MM,
	LINUX_TEXT_MUTEX,
	LINUX_SWITCH_TO,
	LINUX_CPU_OFFSETS,
	LINUX_NR_CPUS,
	LINUX_APIC_ID,
	LINUX_CURRENT,
	LINUX_RUN_QUEUES,
	LINUX_BPF_SYMBOLS,
	NR_LINUX_SYMBOLS,
};

/* Offsets of fields, and the size of struct page. */
enum linux_field {
	TASK_LIST,
	TASK_PID,
	TASK_TGID,
	TASK_NAME,
	TASK_MM,
	TASK_LEADER,
	RQ_CURRENT,
	RQ_SWITCHES,
	MM_TOP_TABLE,
	MM_ID,
	MM_FLUSHES,
	MM_CODE_START,
	MM_CODE_END,
	MM_OWNER,
	PAGE_STRUCT,
	PAGE_MM,
	PAGE_HEAD,
	FOLIO_MAPPING,
	FOLIO_INDEX,
	MAPPING_INODE,
	MAPPING_PAGES,
	MAPPING_WRITERS,
	INODE_NUMBER,
	INODE_SIZE,
	INODE_CHANGED,
	INODE_CHANGED_NS,
	INODE_DENTRIES,
	DENTRY_ALIAS,
	DENTRY_NAME,
	XARRAY_SHIFT,
	XARRAY_SLOTS,
	MODULE_LIST,
	MODULE_NAME,
	MODULE_SYMBOLS,
	SYMBOLS_TABLE,
	SYMBOLS_COUNT,
	SYMBOLS_STRINGS,
	BPF_LIST,
	BPF_START,
	BPF_END,
	BPF_NAME,
	NR_LINUX_FIELDS,
};

typedef VEC(char) guest_text;

struct guest_linux {
	const struct guest_memory *memory;
	struct guest_root root; /* that maps the kernel */
	uint64_t symbols[NR_LINUX_SYMBOLS]; /* 0 if absent */
	int32_t fields[NR_LINUX_FIELDS]; /* -1 if absent */
	uint64_t direct_map, pages; /* where all memory, and its struct pages, are mapped */
	guest_text kallsyms; /* the functions, as /proc/kallsyms lists them */
	bool has_btf;
};

/* An address space, as its kernel knows it. */
struct linux_space {
	uint64_t mm;
	uint64_t id; /* no other has had it since the boot */
	uint64_t code_start, code_end; /* of its program */
};

/* False if @root maps no Linux. The time that it takes is bounded, whatever the memory holds. */
bool guest_linux_open(struct guest_linux *kernel, const struct guest_memory *memory,
		      const struct guest_root *root);
void guest_linux_close(struct guest_linux *kernel);

/* Reads at one of the kernel's addresses. */
bool linux_read(const struct guest_linux *kernel, uint64_t address, void *to, size_t size);

/* A field of up to 8 bytes; 0 if @base is 0 or it cannot be read. */
uint64_t linux_get(const struct guest_linux *kernel, uint64_t base, enum linux_field field,
		   size_t size);

/* Reads at most @size - 1 bytes of a string, and ends it. */
void linux_string(const struct guest_linux *kernel, uint64_t address, char *to, size_t size);

/* Whether @root is, or once was, an address space of this kernel. */
bool linux_owns(const struct guest_linux *kernel, const struct guest_root *root);

/* A number that changes whenever the kernel patches its text; 0 while it does, or if unknown. */
uint64_t linux_patches(const struct guest_linux *kernel);

/* Whether linux_patches() can tell. */
bool linux_counts_patches(const struct guest_linux *kernel);

/* False if no process has @root now. */
bool linux_find_space(const struct guest_linux *kernel, const struct guest_root *root,
		      struct linux_space *space);

/* A number that changes whenever a page of @mm is unmapped, replaced or protected. */
static inline uint64_t linux_flushes(const struct guest_linux *kernel, uint64_t mm)
{
	return linux_get(kernel, mm, MM_FLUSHES, 8);
}

/* The process that owns @space, or 0. */
int32_t linux_owner(const struct guest_linux *kernel, const struct linux_space *space,
		    char name[LINUX_NAME_SIZE]);

/* Puts linux_flushes() of each process in @flushes, by the id of its space. 0 or -ENOMEM. */
int linux_list_spaces(const struct guest_linux *kernel, struct map *flushes);

/* Where the driver finds the running tasks. @cpus has PTMOD_MAX_VCPUS entries. False if unknown. */
bool linux_describe_tasks(const struct guest_linux *kernel, struct ptmod_vm_tasks *tasks,
			  struct ptmod_guest_cpu *cpus);

/* An instruction that runs once in each switch of tasks and is no branch, or 0. */
uint64_t linux_switch_address(const struct guest_linux *kernel);

/* Appends a line of kallsyms. 0 or -ENOMEM. */
int guest_text_add_symbol(guest_text *text, uint64_t address, char type, const char *name);

#endif
