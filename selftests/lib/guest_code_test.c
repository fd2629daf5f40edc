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

#include "capture/guest/round.h"
#include "lib/draft.h"

#define NR_VMS 2
#define MEMORY_SIZE (1 << 20)
#define PAGE GUEST_PAGE_SIZE
#define PRESENT 0x1
#define WRITABLE 0x2
#define FLAGS 0xfff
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
	uint64_t free_page, rights;
};

static struct machine machines[NR_VMS], *const one = machines, *const two = machines + 1;
static struct guest_store store;
static struct ptmod_trace *trace;
static struct draft draft;
static uint64_t now;

/* Copies are made between two spans. */
static uint64_t read_clock(void)
{
	return now - 1;
}

static int set_up(void **state)
{
	(void)state;
	draft_begin(&draft, true);
	store = (struct guest_store){ .writer = draft.writer };
	now = 1ull << 40;
	for (int i = 0; i < NR_VMS; i++) {
		struct guest_slot slot = { .size = MEMORY_SIZE };
		int fd = memfd_create("vmm", 0);

		assert_int_equal(ftruncate(fd, MEMORY_SIZE), 0);
		machines[i] = (struct machine){
			.vm = { .id = i + 1,
				.pid = 100 * (i + 1),
				.memory.fd = fd,
				.store = &store,
				.clock = read_clock,
				.upper.root.vm = i + 1 },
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
			*entry = (machine->free_page += PAGE) | PRESENT |
				 (shift == 12 ? machine->rights : WRITABLE);
		if (shift == 12)
			return entry;
		table = *entry & ~FLAGS;
	}
}

static void load(struct machine *machine, uint64_t cr3, uint64_t address, size_t count)
{
	draft_code(machine->memory + (*entry_of(machine, cr3, address) & ~FLAGS), count);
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

	if (!machine->vm.nr_snapshots)
		guest_take_baseline(&machine->vm, &(struct guest_root){ machine->vm.id, 0, 0 },
				    now - 2);
	piece.entry.vcpu = machine->vcpu;
	draft_disable(&draft);
	draft_add(&draft, piece.entry);
	piece.trace = draft.packets;
	draft_span(&draft, piece.span);
	draft.packets = (struct trace_buffer){ 0 };
	now += SPAN_TICKS;
	guest_run_round(&machine->vm, &(struct guest_round){ &piece, 1, now - 2, false });
	guest_vm_flush(&machine->vm);
	assert_int_equal(store.error, 0);
	trace_buffer_free(&piece.trace);
}

static void run(struct machine *machine, uint64_t cr3, uint64_t ip)
{
	at(machine, 10, cr3, ip);
	leave(machine);
}

/* The VMs are gone before anything is decoded. */
static void finish(void)
{
	guest_store_free(&store);
	draft_end(&draft);
	for (int i = 0; i < NR_VMS; i++) {
		munmap(machines[i].memory, MEMORY_SIZE);
		guest_vm_free(&machines[i].vm);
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
	memcpy(one->memory + (entry_page & ~FLAGS), load_cr3, sizeof(load_cr3));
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

/* Each version is known only from the first copy that has it. */
static void change_code(uint64_t address, uint64_t rights, const char *flow)
{
	one->rights = rights;
	load(one, CR3_A, address, 3);
	run(one, CR3_A, address);
	load(one, CR3_A, address, 5);
	run(one, CR3_A, address);
	run(one, CR3_A, address);
	finish();
	assert_flow(flow);
}

static void constant_code_changes(void **state)
{
	(void)state;
	change_code(USER, 0, "400000+3 400000+2 gap 400000+5");
}

static void writable_code_changes(void **state)
{
	(void)state;
	change_code(USER, WRITABLE, "400000+3 400000+2 gap 400000+5");
}

static void kernel_code_changes(void **state)
{
	(void)state;
	change_code(KERNEL, 0, "ffffffff81000000+3 ffffffff81000000+2 gap ffffffff81000000+5");
}

/* It may have done so between the equal copies too, the earlier ones included. */
static void code_goes_back_and_forth(void **state)
{
	static const size_t counts[] = { 3, 3, 5, 5, 3, 3 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		memset(one->memory + (*entry_of(one, CR3_A, USER) & ~FLAGS), 0, PAGE);
		load(one, CR3_A, USER, counts[i]);
		run(one, CR3_A, USER);
	}
	finish();
	assert_flow(
		"400000+2 gap 400000+2 gap 400000+2 gap 400000+2 gap 400000+2 gap 400000+2 gap");
}

static void page_is_mapped_after_the_baseline(void **state)
{
	(void)state;
	load(one, CR3_A, USER, 3);
	run(one, CR3_A, USER);
	load(one, CR3_A, USER + PAGE, 5);
	run(one, CR3_A, USER + PAGE);
	run(one, CR3_A, USER + PAGE);
	finish();
	assert_flow("400000+3 gap 401000+5");
}

/* The same program is at the same CR3 again, so another may have run in between. */
static void cr3_is_used_again(void **state)
{
	const uint64_t stacks[] = { 0x7ffc00000000, 0x7ffd00000000 };
	uint64_t *top = (uint64_t *)(one->memory + CR3_A);

	(void)state;
	load(one, CR3_A, USER, 3);
	entry_of(one, CR3_A, stacks[0]);
	run(one, CR3_A, USER);
	top[stacks[0] >> 39] = 0;
	entry_of(one, CR3_A, stacks[1]);
	run(one, CR3_A, USER);
	run(one, CR3_A, USER);
	*entry_of(one, CR3_A, USER) = 0;
	run(one, CR3_A, USER);
	finish();
	assert_flow("400000+3 gap 400000+3 gap");
}

static void address_spaces_disagree_on_the_kernel(void **state)
{
	(void)state;
	load(one, CR3_A, KERNEL, 3);
	load(one, CR3_B, KERNEL, 5);
	run(one, CR3_A, KERNEL);
	run(one, CR3_B, KERNEL);
	finish();
	assert_flow("gap gap");
}

/* The PIP of a VM exit may be among the lost packets, and is not sent again. */
static void overflow_hides_the_side(void **state)
{
	static const uint8_t overflow[] = { 0x02, 0xf3, 0x7d, 0, 0, 0x40, 0, 0, 0 };

	(void)state;
	load(one, CR3_A, USER, 3);
	at(one, 10, CR3_A, USER);
	draft_bytes(&draft, overflow, sizeof(overflow));
	draft_tip(&draft, USER);
	at(one, 20, CR3_A, USER + 1);
	leave(one);
	finish();
	assert_flow("gap 400001+2");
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
	memcpy(one->memory + (*entry_of(one, CR3_A, ip) & ~FLAGS),
	       (const void *)(uintptr_t)(ip - ip % PAGE), PAGE);
	draft_code(two->memory + (*entry_of(two, CR3_A, ip) & ~FLAGS) + ip % PAGE, 3);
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
		TEST(constant_code_changes),
		TEST(writable_code_changes),
		TEST(kernel_code_changes),
		TEST(code_goes_back_and_forth),
		TEST(page_is_mapped_after_the_baseline),
		TEST(cr3_is_used_again),
		TEST(address_spaces_disagree_on_the_kernel),
		TEST(overflow_hides_the_side),
		TEST(kernel_of_an_ended_process),
		TEST(wild_tables_give_gaps),
		TEST(time_is_the_hosts),
		TEST(kallsyms_for_each_vm),
		TEST(program_is_found_where_it_was_loaded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
