// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs on whichever thread reads the ring. A VM's slots are passed on once for each generation of
 * its memory map, and before the entry that needs them.
 */
#include "capture/host.h"
#include "capture/vcpus.h"

#define SIDEBAND_TSC_SHIFT 48

/* In KVM's host/guest mode, the CPU turns the host's tracing off at each VM entry. */
static int check_pt_mode(struct ptmod_error *err)
{
	char mode[8];

	if (!host_read(mode, sizeof(mode), "/sys/module/kvm_intel/parameters/pt_mode") ||
	    strcmp(mode, "1") != 0)
		return 0;
	return error_set(
		err, -EOPNOTSUPP,
		"KVM gives Intel PT to its guests, so the host cannot trace them; load kvm_intel with pt_mode=0");
}

int vcpus_open_consumer(struct ptmod_capture *capture, struct ptmod_error *err)
{
	int status = capture->opts.nr_vms ? check_pt_mode(err) : 0;

	if (!status)
		status = guest_consumer_open(&capture->guests, capture->file.writer, err);
	if (status)
		return status;
	capture->consumers.at[capture->consumers.len++] =
		(struct consumer){ &guest_consumer_ops, capture->guests };
	for (size_t i = 0; i < capture->opts.nr_vms; i++)
		guest_consumer_expect(capture->guests, capture->opts.vms[i]);
	for (size_t i = 0; i < capture->opts.nr_pids; i++)
		guest_consumer_expect(capture->guests, capture->opts.pids[i]);
	return 0;
}

static int pass_slots(struct ptmod_capture *capture, const struct ptmod_record *entry, uint64_t tsc,
		      struct ptmod_error *err)
{
	struct ptmod_vm_slot slots[PTMOD_MAX_VM_SLOTS];
	struct ptmod_vm vm = {
		.size = sizeof(vm),
		.vm = entry->vm.vm,
		.slots = (uintptr_t)slots,
		.nr_slots = ARRAY_SIZE(slots),
	};
	struct sideband record = {
		.type = SIDEBAND_VM_SLOT,
		.cpu = -1,
		.pid = (int32_t)entry->pid,
		.tid = (int32_t)entry->tid,
		.tsc = tsc,
		.slot.vm = entry->vm.vm,
	};
	int status = 0;

	/* Without its memory, the VM's code is reported as missing when it is decoded. */
	if (device_call(&capture->device, PTMOD_IOC_GET_VM, &vm))
		return 0;
	for (size_t i = 0; !status && i < min_u64(vm.nr_slots, ARRAY_SIZE(slots)); i++) {
		record.slot.guest_address = slots[i].guest_address;
		record.slot.size = slots[i].length;
		record.slot.host_address = slots[i].host_address;
		status = consumers_call(&capture->consumers, sideband, &record, err);
	}
	return status;
}

/* The lock is held throughout, so that no other CPU's trace of this VM gets ahead of its slots. */
static int note_memory(struct ptmod_capture *capture, const struct ptmod_record *entry,
		       uint64_t tsc, struct ptmod_error *err)
{
	uint64_t *seen;
	int status = 0;

	pthread_mutex_lock(&capture->lock);
	seen = map_insert(&capture->vm_generations, entry->vm.vm, entry->vm.generation);
	if (!seen)
		status = error_nomem(err);
	else if (!(*seen)++)
		status = pass_slots(capture, entry, tsc, err);
	pthread_mutex_unlock(&capture->lock);
	return status;
}

static uint64_t common_ratio(const struct ptmod_record *record)
{
	unsigned int shift = record->vm.tsc_shift;

	return shift <= SIDEBAND_TSC_SHIFT ? record->vm.tsc_ratio << (SIDEBAND_TSC_SHIFT - shift) :
					     record->vm.tsc_ratio >> (shift - SIDEBAND_TSC_SHIFT);
}

static enum sideband_paging paging_of(uint16_t flags)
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

/* The entry gets the time of the span that it opens, which is how the two are matched. */
int vcpus_note_entry(struct ring *ring, const struct ptmod_record *record, struct ptmod_error *err)
{
	struct ptmod_capture *capture = ring->capture;
	struct sideband entry = {
		.type = SIDEBAND_VM_ENTRY,
		.cpu = ring->spans.cpu,
		.pid = (int32_t)record->pid,
		.tid = (int32_t)record->tid,
		.tsc = ring->begin_tsc,
		.vcpu = { record->vm.vcpu, record->vm.tsc_offset, common_ratio(record),
			  record->vm.vm, paging_of(record->vm.flags) },
	};
	int status = note_memory(capture, record, entry.tsc, err);

	return status ?: consumers_call(&capture->consumers, sideband, &entry, err);
}
