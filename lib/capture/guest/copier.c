// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A trace's clock lags behind, so the time of a copy alone does not say which trace came before it.
 * Each round therefore takes the time and then has the driver flush, which puts a TSC packet into
 * every stream: whatever has an earlier time ran before the round's copies.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "capture/guest/copier.h"
#include "capture/host.h"
#include "capture/proc.h"
#include "util/system.h"

#define PAUSE_MS 8
#define FLIGHT_PAUSE_MS 200
#define DRAIN_US 2000
#define TELL_NS 250000000

struct known_vm {
	struct guest_vm vm;
	struct ptmod_vm state;
	bool has_tasks;
};

struct guest_copier {
	struct guest_copier_opts opts;
	int holder_fd, stop_fd;
	pthread_t thread;
	struct guest_store store;
	VEC(struct known_vm *) vms; /* number 1 is the first */
	struct guest_batch batch;
	uint64_t told_ns;
};

enum sideband_paging guest_paging_of(uint32_t flags)
{
	if (flags & PTMOD_VM_NESTED)
		return SIDEBAND_PAGING_NESTED;
	if (!(flags & PTMOD_VM_PAGING))
		return SIDEBAND_PAGING_NONE;
	if (flags & PTMOD_VM_LONG)
		return flags & PTMOD_VM_LA57 ? SIDEBAND_PAGING_5_LEVEL : SIDEBAND_PAGING_4_LEVEL;
	if (flags & PTMOD_VM_PAE)
		return SIDEBAND_PAGING_PAE;
	return flags & PTMOD_VM_PSE ? SIDEBAND_PAGING_32_PSE : SIDEBAND_PAGING_32;
}

static void clear_batch(struct guest_batch *batch)
{
	vec_for_each(piece, &batch->pieces)
		trace_buffer_free(&piece->trace);
	batch->pieces.len = batch->sightings.len = 0;
}

void guest_batch_free(struct guest_batch *batch)
{
	clear_batch(batch);
	vec_free(&batch->pieces);
	vec_free(&batch->sightings);
}

/* Asks for a VM's state and slots. False if there is no such VM. */
static bool update_vm(struct guest_copier *copier, struct known_vm *known)
{
	struct ptmod_vm_slot slots[PTMOD_MAX_VM_SLOTS];
	struct ptmod_vm state = { sizeof(state), known->vm.id, (uintptr_t)slots,
				  .nr_slots = ARRAY_SIZE(slots) };
	struct guest_memory *memory = &known->vm.memory;

	if (device_call(copier->opts.device, PTMOD_IOC_GET_VM, &state))
		return false;
	known->state = state;
	memory->slots.len = 0;
	for (size_t i = 0; i < min_u64(state.nr_slots, ARRAY_SIZE(slots)); i++) {
		if (vec_push(&memory->slots,
			     (struct guest_slot){ slots[i].guest_address, slots[i].length,
						  slots[i].host_address }))
			copier->store.error = -ENOMEM;
	}
	return true;
}

/* Once the VMM has left its memory, its pid may name another. So that is asked afterwards. */
static void open_memory(struct guest_copier *copier, struct known_vm *known)
{
	struct guest_vm *vm = &known->vm;
	char path[32];
	int error;

	vm->pid = (int32_t)known->state.pid;
	snprintf(path, sizeof(path), "/proc/%d/mem", proc_live_thread(vm->pid));
	vm->memory.fd = open(path, O_RDONLY | O_CLOEXEC);
	error = errno;
	if (!update_vm(copier, known) || known->state.state & PTMOD_VM_STATE_LEFT) {
		close_fd(&vm->memory.fd);
		error = ESRCH;
	}
	if (vm->memory.fd < 0)
		guest_store_warn(&copier->store,
				 "the guest of VMM %d has no code in the recording, as its memory "
				 "could not be opened: %s",
				 vm->pid, strerror(error));
}

static void update_vms(struct guest_copier *copier)
{
	vec_for_each(known, &copier->vms) {
		if (!((*known)->state.state & PTMOD_VM_STATE_LEFT))
			update_vm(copier, *known);
	}
	for (;;) {
		struct known_vm *known = calloc(1, sizeof(*known));

		if (!known)
			return;
		known->vm = (struct guest_vm){ .id = copier->vms.len + 1,
					       .store = &copier->store,
					       .memory.fd = -1,
					       .upper.root.vm = copier->vms.len + 1,
					       .clock = host_tsc };
		if (!update_vm(copier, known) || vec_push(&copier->vms, known)) {
			guest_vm_free(&known->vm);
			free(known);
			return;
		}
		open_memory(copier, known);
	}
}

/* Tells the driver where the guest keeps its tasks, or that this is not known any more. */
static void watch_tasks(struct guest_copier *copier, struct known_vm *known)
{
	struct ptmod_guest_cpu *cpus = calloc(PTMOD_MAX_VCPUS, sizeof(*cpus));
	struct ptmod_vm_tasks tasks;

	known->has_tasks =
		cpus && known->vm.is_linux && linux_describe_tasks(&known->vm.kernel, &tasks, cpus);
	if (!known->has_tasks)
		tasks = (struct ptmod_vm_tasks){ .size = sizeof(tasks), .vm = known->vm.id };
	if (device_call(copier->opts.device, PTMOD_IOC_SET_VM_TASKS, &tasks))
		known->has_tasks = false;
	free(cpus);
}

/* Returns a time before which all trace has run by now. */
static uint64_t flush(struct guest_copier *copier)
{
	uint64_t tsc = host_tsc();

	device_call(copier->opts.device, PTMOD_IOC_FLUSH, NULL);
	return tsc;
}

static bool waits(const struct known_vm *known)
{
	return known->state.state & PTMOD_VM_STATE_WAITS;
}

static void take_baseline(struct guest_copier *copier, struct known_vm *known)
{
	struct guest_root root =
		guest_root_of(known->vm.id, known->state.cr3, guest_paging_of(known->state.flags));

	if (known->vm.memory.fd >= 0 && guest_take_baseline(&known->vm, &root, flush(copier)))
		watch_tasks(copier, known);
}

static int compare_pieces(const void *left, const void *right)
{
	const struct guest_piece *a = left, *b = right;

	return compare_u64(a->span.tsc, b->span.tsc) ?: compare_u64(a->span.offset, b->span.offset);
}

static void take_trace(struct guest_copier *copier)
{
	struct guest_batch *batch = &copier->batch;

	/* So that a process that has just begun is found in this round. */
	if (!copier->opts.is_flight) {
		flush(copier);
		usleep(DRAIN_US);
	}
	copier->opts.take(copier->opts.arg, batch);
	vec_sort(&batch->pieces, compare_pieces);
	vec_for_each(sighting, &batch->sightings) {
		if (sighting->vm - 1ul < copier->vms.len)
			guest_note_space(&copier->vms.at[sighting->vm - 1]->vm, sighting->space,
					 sighting->tsc);
	}
}

static void run_round(struct guest_copier *copier, bool is_last)
{
	struct guest_round round = { .is_last = is_last };
	bool tells = is_last || monotonic_ns() - copier->told_ns > TELL_NS;

	update_vms(copier);
	if (!copier->vms.len)
		return;
	vec_for_each(known, &copier->vms) {
		if (waits(*known))
			take_baseline(copier, *known);
	}
	take_trace(copier);
	round.pieces = copier->batch.pieces.at;
	round.nr_pieces = copier->batch.pieces.len;
	round.tsc = flush(copier);
	vec_for_each(each, &copier->vms) {
		struct known_vm *known = *each;
		struct ptmod_vm_release release = { sizeof(release), known->vm.id,
						    .request = known->state.request };

		if (known->vm.memory.fd >= 0 && (guest_run_round(&known->vm, &round) ||
						 (known->has_tasks && !known->vm.is_linux)))
			watch_tasks(copier, known);
		if (waits(known))
			device_call(copier->opts.device, PTMOD_IOC_RELEASE_VM, &release);
		known->state.state &= ~PTMOD_VM_STATE_WAITS;
		if (tells)
			guest_vm_flush(&known->vm);
	}
	if (tells)
		copier->told_ns = monotonic_ns();
	clear_batch(&copier->batch);
}

static void *copy_guests(void *arg)
{
	struct guest_copier *copier = arg;
	struct pollfd fds[] = {
		{ .fd = copier->stop_fd, .events = POLLIN },
		{ .fd = copier->holder_fd, .events = POLLIN },
	};
	int pause_ms = copier->opts.is_flight ? FLIGHT_PAUSE_MS : PAUSE_MS;

	while (!fds[0].revents) {
		poll(fds, ARRAY_SIZE(fds), copier->vms.len ? pause_ms : -1);
		run_round(copier, fds[0].revents);
	}
	return NULL;
}

static void free_copier(struct guest_copier *copier)
{
	close_fd(&copier->holder_fd);
	close_fd(&copier->stop_fd);
	vec_for_each(known, &copier->vms) {
		guest_vm_free(&(*known)->vm);
		free(*known);
	}
	vec_free(&copier->vms);
	guest_batch_free(&copier->batch);
	guest_store_free(&copier->store);
	free(copier);
}

int guest_copier_start(struct guest_copier **started, const struct guest_copier_opts *opts,
		       struct ptmod_error *err)
{
	struct guest_copier *copier = calloc(1, sizeof(*copier));
	int ret;

	if (!copier)
		return error_nomem(err);
	copier->opts = *opts;
	copier->store.writer = opts->writer;
	copier->stop_fd = eventfd(0, EFD_CLOEXEC);
	ret = copier->stop_fd < 0 ? -errno : device_call(opts->device, PTMOD_IOC_HOLD_VMS, NULL);
	copier->holder_fd = ret < 0 ? -1 : ret;
	if (ret >= 0)
		ret = host_thread(&copier->thread, "ptmod-guests", copy_guests, copier, err);
	else if (ret != -EPERM && ret != -ENOENT)
		error_set(err, ret, "cannot watch for guests: %s; %s", strerror(-ret),
			  ret == -ENOTTY ? "load the ptmod.ko of this version" : "raise the limit");
	if (ret)
		free_copier(copier);
	else
		*started = copier;
	return ret == -EPERM || ret == -ENOENT ? 0 : ret;
}

static void warn_of_tasks(struct guest_copier *copier, const struct known_vm *known)
{
	const char *reason = "no Linux kernel with kallsyms was found in it";

	if (known->has_tasks || known->vm.memory.fd < 0)
		return;
	if (known->vm.is_linux)
		reason = known->vm.kernel.has_btf ?
				 "its kernel keeps its tasks in a way that is unknown here" :
				 "its kernel lacks CONFIG_DEBUG_INFO_BTF or CONFIG_KALLSYMS_ALL";
	guest_store_warn(&copier->store, "the processes of guest VM %d are known only by CR3: %s",
			 known->vm.pid, reason);
}

int guest_copier_finish(struct guest_copier *copier, struct ptmod_error *err)
{
	int ret;

	if (!copier)
		return 0;
	eventfd_write(copier->stop_fd, 1);
	pthread_join(copier->thread, NULL);
	vec_for_each(known, &copier->vms)
		warn_of_tasks(copier, *known);
	/* The writer tells of its own errors. */
	ret = copier->store.error == -ENOMEM ? error_nomem(err) : 0;
	free_copier(copier);
	return ret;
}
