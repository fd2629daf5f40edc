// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Runs on whichever thread reads the ring. Records get the time of the span that they describe. */
#include "capture/guest/copier.h"
#include "capture/host.h"
#include "capture/vcpus.h"
#include "image/guest.h"

#define SIDEBAND_TSC_SHIFT 48

_Static_assert(PTMOD_MAX_VMS < GUEST_MAX_VMS, "a reader must take all VMs that the driver numbers");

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
		status = guest_consumer_open(&capture->guests, capture->file.writer,
					     &capture->device, capture_is_flight(capture), err);
	if (!status)
		capture->consumers.at[capture->consumers.len++] =
			(struct consumer){ &guest_consumer_ops, capture->guests };
	return status;
}

static uint64_t common_ratio(const struct ptmod_record *record)
{
	unsigned int shift = record->vm.tsc_shift;

	return shift <= SIDEBAND_TSC_SHIFT ? record->vm.tsc_ratio << (SIDEBAND_TSC_SHIFT - shift) :
					     record->vm.tsc_ratio >> (shift - SIDEBAND_TSC_SHIFT);
}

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
			  record->vm.vm, guest_paging_of(record->vm.flags) },
	};

	ring->vm = record->vm.vm;
	return consumers_call(&capture->consumers, sideband, &entry, err);
}

int vcpus_note_task(struct ring *ring, const struct ptmod_record *record, struct ptmod_error *err)
{
	char name[sizeof(record->guest_task.name) + 1] = "";
	struct sideband task = {
		.type = SIDEBAND_GUEST_TASK,
		.cpu = ring->spans.cpu,
		.pid = (int32_t)record->pid,
		.tid = (int32_t)record->tid,
		.tsc = ring->begin_tsc,
		.guest_task = { ring->vm, (int32_t)record->guest_task.pid,
				(int32_t)record->guest_task.tid, record->guest_task.switches,
				record->guest_task.space },
		.name = name,
	};

	memcpy(name, record->guest_task.name, sizeof(record->guest_task.name));
	return consumers_call(&ring->capture->consumers, sideband, &task, err);
}
