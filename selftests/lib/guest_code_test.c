// SPDX-License-Identifier: GPL-2.0
/*
 * From a guest's memory and its trace to a recording, and back. The traces are written here, for
 * what the virtual PT machine cannot do or be made to do: PCIDs, five levels, TSC scaling, and a
 * VMCS or a page that is used again at a given time.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include <ptmod/symbols.h>

#include "capture/guest/pages.h"
#include "lib/draft.h"

#define NR_VMS 2
#define MEMORY_SIZE (1 << 20)
#define PAGE GUEST_PAGE_SIZE
#define PRESENT 0x1
#define SAME_RATE (1ull << 48)
#define SPAN_TICKS 100000

#define VMCS 0x7654000
#define CR3_A 0x2000
#define CR3_B 0x3000
#define USER 0x400000
#define KERNEL 0xffffffff81000000

struct machine {
	struct guest_vm vm;
	struct sideband_vcpu vcpu;
	uint8_t *memory;
	uint64_t free_page;
};

static struct machine machines[NR_VMS], *const one = machines, *const two = machines + 1;
static struct guest_pages pages;
static struct ptmod_trace *trace;
static struct draft draft;
static uint64_t now;

static int set_up(void **state)
{
	(void)state;
	draft_begin(&draft, true);
	pages = (struct guest_pages){ .writer = draft.writer };
	now = 1ull << 40;
	for (int i = 0; i < NR_VMS; i++) {
		struct guest_slot slot = { .size = MEMORY_SIZE };
		int fd = memfd_create("vmm", 0);

		assert_int_equal(ftruncate(fd, MEMORY_SIZE), 0);
		machines[i] = (struct machine){
			.vm = { .id = i + 1, .pid = 100 * (i + 1), .memory.fd = fd },
			.vcpu = { 0, 0, SAME_RATE, i + 1, SIDEBAND_PAGING_4_LEVEL },
			.memory =
				mmap(NULL, MEMORY_SIZE, PROT_WRITE | PROT_READ, MAP_SHARED, fd, 0),
			.free_page = 0x10000,
		};
		assert_int_equal(vec_push(&machines[i].vm.memory.slots, slot), 0);
	}
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	ptmod_trace_close(trace);
	trace = NULL;
	draft_free(&draft);
	return 0;
}

/* The last-level entry for @address, with the tables that lead to it. */
static uint64_t *entry_of(struct machine *machine, uint64_t cr3, uint64_t address)
{
	int shift = machine->vcpu.paging == SIDEBAND_PAGING_5_LEVEL ? 48 : 39;

	for (uint64_t table = cr3;; shift -= 9) {
		uint64_t *entry = (uint64_t *)(machine->memory + table) + (address >> shift & 511);

		if (!*entry)
			*entry = (machine->free_page += PAGE) | PRESENT;
		if (shift == 12)
			return entry;
		table = *entry & ~PRESENT;
	}
}

static void load(struct machine *machine, uint64_t cr3, uint64_t address, size_t count)
{
	draft_code(machine->memory + (*entry_of(machine, cr3, address) & ~PRESENT), count);
}

static uint64_t guest_tsc(const struct machine *machine, uint64_t tsc)
{
	return (uint64_t)((unsigned __int128)tsc * machine->vcpu.tsc_ratio >> 48) +
	       machine->vcpu.tsc_offset;
}

static void at(const struct machine *machine, uint64_t ticks, uint64_t cr3, uint64_t ip)
{
	draft_psb(&draft,
		  (struct draft_state){ guest_tsc(machine, now + ticks), ip, cr3, VMCS, true });
}

/* Ends the span, and looks its code up as the recorder does. */
static void leave(struct machine *machine)
{
	int32_t pid = machine->vm.pid, tid = pid + 1 + machine->vcpu.id;
	struct guest_piece piece = {
		.entry = { .type = SIDEBAND_VM_ENTRY, .pid = pid, .tid = tid, .tsc = now },
		.span = { .tsc = now, .end_tsc = now + SPAN_TICKS - 1, .pid = pid, .tid = tid },
	};
	struct guest_batch batch = { 0 };

	piece.entry.vcpu = machine->vcpu;
	draft_disable(&draft);
	draft_add(&draft, piece.entry);
	piece.trace = draft.packets;
	draft_span(&draft, piece.span);
	draft.packets = (struct trace_buffer){ 0 };
	assert_int_equal(vec_push(&batch.pieces, piece), 0);
	assert_int_equal(vec_push(&batch.vms, &machine->vm), 0);
	assert_int_equal(guest_pages_collect(&pages, &batch), 0);
	vec_free(&batch.pieces);
	vec_free(&batch.vms);
	now += SPAN_TICKS;
}

static void run(struct machine *machine, uint64_t cr3, uint64_t ip)
{
	at(machine, 10, cr3, ip);
	leave(machine);
}

/* The VMs are gone before anything is decoded. */
static void finish(void)
{
	guest_pages_free(&pages);
	draft_end(&draft);
	for (int i = 0; i < NR_VMS; i++) {
		munmap(machines[i].memory, MEMORY_SIZE);
		close(machines[i].vm.memory.fd);
		vec_free(&machines[i].vm.memory.slots);
	}
	trace = draft_open(&draft);
}

#define assert_flow(text, ...) \
	assert_string_equal(   \
		draft_flow(trace, (struct ptmod_decode_opts){ .jobs = 1, __VA_ARGS__ }), text)

static void later_vm_has_the_same_vmcs(void **state)
{
	(void)state;
	load(one, CR3_A, USER, 3);
	load(two, CR3_A, USER, 5);
	run(one, CR3_A, USER);
	run(two, CR3_A, USER);
	finish();
	assert_flow("400000+3 400000+5");
	assert_flow("400000+5", .vm = two->vm.pid);
	assert_flow("", .side = PTMOD_SIDE_HOST);
}

static void later_vm_has_the_same_threads_too(void **state)
{
	(void)state;
	two->vm.pid = one->vm.pid;
	load(one, CR3_A, KERNEL, 3);
	load(two, CR3_A, KERNEL, 5);
	run(one, CR3_A, KERNEL);
	run(two, CR3_A, KERNEL);
	finish();
	assert_flow("ffffffff81000000+3 ffffffff81000000+5");
}

static void pcids_name_no_other_space(void **state)
{
	(void)state;
	load(one, CR3_A, USER, 3);
	load(one, CR3_B, USER, 5);
	run(one, CR3_A | 0x020, USER);
	run(one, CR3_B | 0x020, USER);
	one->vcpu.id = 1;
	run(one, CR3_A | 0xfe0, USER);
	finish();
	assert_flow("400000+3 400000+5 400000+3");
	assert_flow("400000+3 400000+3", .cr3 = CR3_A);
	assert_flow("400000+5", .cr3 = CR3_B | 0x7);
	assert_flow("400000+3", .vcpu_plus_one = 2);
}

/* As in Linux: the user's table lies a page up, has PCID bit 11, and maps only the entry code. */
static void page_table_isolation(void **state)
{
	static const uint8_t load_cr3[] = { 0x0f, 0x22, 0xdc, 0xe9, 0xf8, 0x0f, 0, 0 };
	uint64_t entry_page = *entry_of(one, CR3_A, KERNEL);

	(void)state;
	memcpy(one->memory + (entry_page & ~PRESENT), load_cr3, sizeof(load_cr3));
	*entry_of(one, CR3_B, KERNEL) = entry_page;
	load(one, CR3_A, KERNEL + PAGE, 7);
	load(one, CR3_B, USER, 3);
	at(one, 10, CR3_B | 0x800, USER);
	draft_tip(&draft, KERNEL);
	draft_pip(&draft, CR3_A, true);
	draft_tip(&draft, KERNEL + PAGE + 1);
	leave(one);
	finish();
	assert_flow("400000+3 ffffffff81000000+2 ffffffff81001000+7 ffffffff81001001+6");
	assert_flow("400000+3 ffffffff81000000+2 ffffffff81001000+7 ffffffff81001001+6",
		    .cr3 = CR3_A);
	assert_flow("400000+3 ffffffff81000000+1", .cr3 = CR3_B);
}

static void five_levels(void **state)
{
	(void)state;
	one->vcpu.paging = SIDEBAND_PAGING_5_LEVEL;
	load(one, CR3_A, 0x12000000400000, 3);
	load(one, CR3_A, USER, 5);
	at(one, 10, CR3_A, 0x12000000400000);
	draft_tip(&draft, USER);
	leave(one);
	finish();
	assert_flow("12000000400000+3 400000+5");
}

static void code_changes_between_runs(void **state)
{
	(void)state;
	for (size_t count = 3; count < 6; count++) {
		load(one, CR3_A, USER, count);
		load(one, CR3_A, KERNEL, 10 - count);
		at(one, 10, CR3_A, USER);
		draft_tip(&draft, KERNEL);
		leave(one);
	}
	finish();
	assert_flow("400000+3 ffffffff81000000+7 400000+4 ffffffff81000000+6 "
		    "400000+5 ffffffff81000000+5");
}

static void kernel_of_an_ended_process(void **state)
{
	(void)state;
	load(one, CR3_A, KERNEL, 3);
	load(one, CR3_A, KERNEL + PAGE, 5);
	load(one, CR3_A, USER, 7);
	run(one, CR3_A, KERNEL);
	run(one, CR3_B, KERNEL + PAGE);
	run(one, CR3_B, USER);
	finish();
	assert_flow("ffffffff81000000+3 ffffffff81001000+5 gap");
}

static void wild_tables_give_gaps(void **state)
{
	(void)state;
	load(one, CR3_A, USER, 3);
	*entry_of(one, CR3_A, USER + PAGE) = MEMORY_SIZE | PRESENT;
	run(one, CR3_A, USER + PAGE);
	run(one, 0xffffffffff000, USER);
	run(one, CR3_A, USER);
	one->vcpu.paging = SIDEBAND_PAGING_NESTED;
	run(one, CR3_A, USER);
	finish();
	assert_flow("gap gap 400000+3 gap");
}

static void time_is_the_hosts(void **state)
{
	static const struct sideband_vcpu clocks[] = {
		{ .tsc_offset = -(1ull << 40), .tsc_ratio = SAME_RATE },
		{ .tsc_offset = 1ull << 62, .tsc_ratio = SAME_RATE },
		{ .tsc_offset = -(1ull << 39), .tsc_ratio = SAME_RATE / 2 },
		{ .tsc_offset = 12345, .tsc_ratio = SAME_RATE * 3 },
	};
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	uint64_t start = now;
	size_t count = 0;

	(void)state;
	load(one, CR3_A, USER, 3);
	for (size_t i = 0; i < ARRAY_SIZE(clocks); i++) {
		one->vcpu.tsc_offset = clocks[i].tsc_offset;
		one->vcpu.tsc_ratio = clocks[i].tsc_ratio;
		at(one, 5000, CR3_A, USER);
		leave(one);
	}
	finish();
	assert_int_equal(ptmod_flow_open(&flow, trace, NULL, NULL), 0);
	while (ptmod_flow_next(flow, &step, NULL) > 0) {
		if (!step->nr_blocks)
			continue;
		assert_int_equal(step->tsc, start + count++ * SPAN_TICKS + 5000);
		assert_true(step->context->guest);
		assert_int_equal(step->context->vm, one->vm.pid);
		assert_int_equal(step->context->vcpu, 0);
		assert_int_equal(step->context->vmcs, VMCS);
		assert_int_equal(step->context->cr3, CR3_A);
	}
	ptmod_flow_close(flow);
	assert_int_equal(count, ARRAY_SIZE(clocks));
}

static int add_kallsyms(const char *text, int32_t vm, struct ptmod_error *err)
{
	struct ptmod_guest_symbols_opts opts = { .size = sizeof(opts), .vm = vm };
	int fd = memfd_create("kallsyms", 0), ret;
	char path[32];

	dprintf(fd, "%s", text);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	opts.kallsyms = path;
	ret = ptmod_trace_add_guest_symbols(trace, &opts, err);
	close(fd);
	return ret;
}

static void kallsyms_for_each_vm(void **state)
{
	struct ptmod_error err;

	(void)state;
	for (int i = 0; i < NR_VMS; i++) {
		load(&machines[i], CR3_A, KERNEL, 3);
		run(&machines[i], CR3_A, KERNEL);
	}
	finish();
	assert_int_equal(add_kallsyms("0000000000000000 T hidden\n", 0, &err), -ENODATA);
	assert_non_null(strstr(err.message, "as root"));
	assert_int_equal(add_kallsyms("no symbols\n", 0, &err), -ENOEXEC);
	assert_int_equal(add_kallsyms("ffffffff81000000 T _stext\nffffffff81000000 T first\n",
				      one->vm.pid, NULL),
			 0);
	assert_flow("ffffffff81000000+3:first ffffffff81000000+3");
	assert_int_equal(add_kallsyms("\357\273\277FFFFFFFF81000000 t second\t[module]\r\n",
				      two->vm.pid, NULL),
			 0);
	assert_flow("ffffffff81000000+3:first ffffffff81000000+3:second");
	assert_null(ptmod_trace_warning(trace, 0));
	assert_int_equal(add_kallsyms("ffffffff9a000000 T other_boot\n", 0, NULL), 0);
	assert_non_null(strstr(ptmod_trace_warning(trace, 0), "same boot"));
}

extern const uint8_t guest_function[];
asm(".pushsection .text\n"
    ".balign 16\n"
    ".type guest_function, @function\n"
    "guest_function: clc; jmp *%rax\n"
    ".popsection");

/* The first VM runs a page of this very program. The second has other code at that address. */
static void program_is_found_where_it_was_loaded(void **state)
{
	struct ptmod_guest_symbols_opts opts = { .size = sizeof(opts), .elf = "/proc/self/exe" };
	uint64_t ip = (uintptr_t)guest_function;
	char wanted[128];

	(void)state;
	memcpy(one->memory + (*entry_of(one, CR3_A, ip) & ~PRESENT),
	       (const void *)(uintptr_t)(ip - ip % PAGE), PAGE);
	draft_code(two->memory + (*entry_of(two, CR3_A, ip) & ~PRESENT) + ip % PAGE, 3);
	run(one, CR3_A, ip);
	run(two, CR3_A, ip);
	finish();
	assert_int_equal(ptmod_trace_add_guest_symbols(trace, &opts, NULL), 0);
	snprintf(wanted, sizeof(wanted), "%lx+2:guest_function %lx+3", ip, ip);
	assert_flow(wanted);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(later_vm_has_the_same_vmcs),
		TEST(later_vm_has_the_same_threads_too),
		TEST(pcids_name_no_other_space),
		TEST(page_table_isolation),
		TEST(five_levels),
		TEST(code_changes_between_runs),
		TEST(kernel_of_an_ended_process),
		TEST(wild_tables_give_gaps),
		TEST(time_is_the_hosts),
		TEST(kallsyms_for_each_vm),
		TEST(program_is_found_where_it_was_loaded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
