// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The PIP packets say which address spaces have run, and those are scanned. The trace is decoded
 * only where code can be written, to learn which of those pages hold any.
 */
#include "capture/guest/extract.h"
#include "capture/guest/round.h"
#include "capture/guest/scan.h"
#include "decode/sched/count_worker.h"
#include "image/builder.h"
#include "packet/packet.h"
#include "recording/reader.h"

#define SNAPSHOT_SIZE (16 << 20)
#define MAX_RUNNING 4096
#define MAX_BIRTHS (1 << 20)
#define MAX_SEARCHES 24
#define MAX_STRANGE_ROUNDS 16

/* Calls @take for the root of each PIP in a guest. One that is no packet costs only a scan. */
static bool any_root(struct guest_vm *vm, const struct guest_piece *piece,
		     bool (*take)(struct guest_vm *vm, const struct guest_root *root))
{
	static const uint8_t pip[] = { 0x02, 0x43 };
	const uint8_t *at = piece->trace.bytes.at, *end = at + piece->trace.bytes.len;
	uint64_t last = UINT64_MAX;

	for (; piece->entry.vcpu.vm == vm->id && at && at < end; at++) {
		struct ptmod_packet packet;
		struct guest_root root;

		at = memmem(at, end - at, pip, sizeof(pip));
		if (!at)
			break;
		if (packet_parse(at, end, &packet) < 0 || packet.value == last ||
		    !(packet.flags & PTMOD_PACKET_F_NON_ROOT))
			continue;
		last = packet.value;
		root = guest_root_of(vm->id, packet.value, piece->entry.vcpu.paging);
		if (take(vm, &root))
			return true;
	}
	return false;
}

static bool note_running(struct guest_vm *vm, const struct guest_root *root)
{
	struct guest_space *space;
	uint8_t byte;

	if (!map_find(&vm->by_root, root->cr3, root->paging) && root->paging &&
	    !guest_read(&vm->memory, root->cr3, &byte, 1))
		return false;
	space = guest_space_get(vm, root);
	if (!space || space->round == vm->round || vm->running.len == MAX_RUNNING ||
	    vec_push(&vm->running, space))
		return false;
	space->round = vm->round;
	return false;
}

static bool has_writable_code(struct guest_vm *vm, const struct guest_root *root)
{
	const uint64_t *space = map_find(&vm->by_root, root->cr3, root->paging);

	return vm->upper.has_writable_code ||
	       (space && ((struct guest_space *)(uintptr_t)*space)->has_writable_code);
}

static const uint8_t *fetch(void *arg, const struct guest_root *root, uint64_t address)
{
	return guest_scan_watch(arg, root, address);
}

static int decode_piece(struct count_worker *counter, const struct ptmod_trace *trace,
			const struct guest_piece *from, struct trace_buffer *guest_only)
{
	int ret = guest_extract(from->trace.bytes.at, from->trace.bytes.len, guest_only);
	struct trace_span span = from->span;
	struct work_unit piece = {
		.trace = trace,
		.cpu = from->entry.cpu,
		.spans = &span,
		.nr_spans = 1,
		.to = guest_only->bytes.len,
		.memory = guest_only->bytes.at,
		.setup = &from->setup,
	};

	span.offset = 0;
	span.size = piece.to;
	return ret > 0 ? count_worker_add(counter, &piece, NULL) : ret;
}

typedef VEC(const struct guest_piece *) piece_list;

static int decode_pieces(struct guest_vm *vm, const piece_list *pieces, struct ptmod_trace *trace)
{
	struct count_worker *counter = malloc(sizeof(*counter));
	struct trace_buffer guest_only = { 0 };
	struct ptmod_decode_opts opts;
	int ret = counter ? decode_opts_import(&opts, NULL, NULL) : -ENOMEM;

	image_set_guest_source(trace->image, fetch, vm);
	vec_for_each(piece, pieces)
		ret = ret ? ret : trace_add(trace, &(*piece)->entry, NULL);
	if (!ret)
		ret = trace_commit(trace, NULL);
	if (!ret)
		ret = count_worker_init(counter, trace->image, &opts);
	if (!ret) {
		vec_for_each(piece, pieces)
			ret = ret ? ret : decode_piece(counter, trace, *piece, &guest_only);
		count_worker_fini(counter);
	}
	trace_buffer_free(&guest_only);
	free(counter);
	return ret;
}

static int watch_writable_code(struct guest_vm *vm, const struct guest_round *round)
{
	static const struct trace_reader no_file = { .kind = PTMOD_TRACE_RECORDING };
	struct ptmod_trace *trace = NULL;
	piece_list pieces = { 0 };
	int ret = 0;

	for (size_t i = 0; !ret && i < round->nr_pieces; i++) {
		if (any_root(vm, &round->pieces[i], has_writable_code))
			ret = vec_push(&pieces, &round->pieces[i]);
	}
	if (!ret && pieces.len)
		ret = trace_create(&trace, &no_file, NULL, NULL, NULL) ?:
			      decode_pieces(vm, &pieces, trace);
	ptmod_trace_close(trace);
	vec_free(&pieces);
	return ret;
}

static void drop_snapshots(struct guest_vm *vm)
{
	while (vm->nr_snapshots)
		guest_memory_free(&vm->snapshots[--vm->nr_snapshots].memory);
	pool_free(&vm->snapshot_pool);
}

static void drop_linux(struct guest_vm *vm)
{
	guest_files_free(&vm->files);
	guest_linux_close(&vm->kernel);
	map_free(&vm->first_flushes);
	map_free(&vm->births);
	vm->is_linux = false;
}

/* After a boot, ids and names mean other things. */
static void forget_all(struct guest_vm *vm)
{
	guest_space_forget(vm, &vm->upper);
	vec_for_each(space, &vm->spaces) {
		guest_space_forget(vm, *space);
		(*space)->process.id = 0;
	}
}

static bool find_linux(struct guest_vm *vm, const struct guest_root *root)
{
	if (!guest_linux_open(&vm->kernel, &vm->memory, root)) {
		guest_linux_close(&vm->kernel);
		return false;
	}
	forget_all(vm);
	drop_snapshots(vm);
	vm->is_linux = true;
	vm->patches = 0;
	vm->nr_searches = vm->nr_strange_rounds = 0;
	vm->files = (struct guest_files){ &vm->kernel, vm->store, .pid = vm->pid };
	guest_files_add_kernel(&vm->files, linux_switch_address(&vm->kernel));
	vec_free(&vm->kernel.kallsyms);
	if (linux_list_spaces(&vm->kernel, &vm->first_flushes))
		vm->store->error = -ENOMEM;
	vm->linux_tsc = vm->clock();
	vm->round++;
	guest_scan_upper(vm, false);
	return true;
}

static bool has_kernel_text(const struct guest_vm *vm)
{
	vec_for_each(page, &vm->upper.pages) {
		if ((*page)->address >= LINUX_KERNEL_BASE && (*page)->content && !(*page)->watched)
			return true;
	}
	return false;
}

/* A search reads megabytes, so one that fails is repeated ever more seldom. */
static bool search_for_linux(struct guest_vm *vm)
{
	if (vm->nr_searches == MAX_SEARCHES || vm->round < vm->next_search || !has_kernel_text(vm))
		return false;
	vm->next_search = vm->round + (1ull << vm->nr_searches++);
	return find_linux(vm, &vm->upper_root);
}

/* Whether the trace is of the kernel that was found. It may also be all of ended processes. */
static bool runs_known_kernel(struct guest_vm *vm)
{
	bool known = !vm->running.len, reset = false;

	vec_for_each(space, &vm->running) {
		known = known || linux_owns(&vm->kernel, &(*space)->root);
		reset |= (*space)->root.paging != vm->kernel.root.paging;
	}
	if (vm->running.len)
		vm->nr_strange_rounds = known ? 0 : vm->nr_strange_rounds + 1;
	if (reset || vm->nr_strange_rounds == MAX_STRANGE_ROUNDS) {
		forget_all(vm);
		drop_linux(vm);
		vm->next_search = 0;
	}
	return vm->is_linux && !vm->nr_strange_rounds;
}

bool guest_run_round(struct guest_vm *vm, const struct guest_round *round)
{
	bool known;
	int ret;

	vm->round++;
	vm->round_tsc = round->tsc;
	vm->running.len = 0;
	for (size_t i = 0; i < round->nr_pieces; i++)
		any_root(vm, &round->pieces[i], note_running);
	known = vm->is_linux && runs_known_kernel(vm);
	vec_for_each(space, &vm->running)
		guest_scan_lower(vm, *space);
	/* Linux is looked at even while no trace comes, to keep its patches apart in time. */
	if (known || (!vm->is_linux && vm->running.len))
		guest_scan_upper(vm, round->is_last);
	ret = watch_writable_code(vm, round);
	vm->store->error = vm->store->error ?: ret;
	if (!vm->is_linux)
		return vm->running.len && search_for_linux(vm);
	guest_files_copy(&vm->files, round->is_last);
	return false;
}

bool guest_take_baseline(struct guest_vm *vm, const struct guest_root *root, uint64_t tsc)
{
	struct guest_snapshot *snapshot = &vm->snapshots[vm->nr_snapshots];

	if (vm->is_linux)
		return false;
	if (find_linux(vm, root))
		return true;
	if (vm->nr_snapshots == GUEST_MAX_SNAPSHOTS)
		return false;
	vm->nr_snapshots++;
	snapshot->before = tsc;
	if (guest_snapshot(&vm->memory, SNAPSHOT_SIZE, &vm->snapshot_pool, &snapshot->memory))
		vm->store->error = -ENOMEM;
	snapshot->after = vm->clock();
	return false;
}

void guest_note_space(struct guest_vm *vm, uint32_t id, uint64_t tsc)
{
	uint64_t *born;

	if (vm->births.len == MAX_BIRTHS)
		map_free(&vm->births);
	born = map_insert(&vm->births, id, 0);
	if (born && (!*born || tsc < *born))
		*born = tsc;
}

void guest_vm_flush(struct guest_vm *vm)
{
	guest_space_tell(vm, &vm->upper);
	vec_for_each(space, &vm->spaces)
		guest_space_tell(vm, *space);
}

void guest_vm_free(struct guest_vm *vm)
{
	drop_linux(vm);
	drop_snapshots(vm);
	vec_for_each(space, &vm->spaces) {
		guest_space_free(*space);
		free(*space);
	}
	guest_space_free(&vm->upper);
	vec_free(&vm->spaces);
	vec_free(&vm->running);
	map_free(&vm->by_root);
	guest_memory_free(&vm->memory);
}
