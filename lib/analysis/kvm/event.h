/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What KVM's tracepoints say, the same for every architecture and kernel. */
#ifndef PTMOD_ANALYSIS_KVM_EVENT_H
#define PTMOD_ANALYSIS_KVM_EVENT_H

#include "recording/kvm.h"
#include "sideband/tracepoint.h"
#include "util/map.h"
#include "util/vec.h"

#define KVM_NAME_MAX 96

enum kvm_point {
	KVM_ENTRY,
	KVM_EXIT,
	KVM_MMIO,
	KVM_PIO,
	KVM_MSR,
	KVM_TRAP_ENTER,
	KVM_TRAP_EXIT,
	NR_KVM_POINTS,
};

/* How a code is to be read. */
enum kvm_space {
	KVM_NO_CODE,
	KVM_VMX_REASON,
	KVM_SVM_REASON,
	KVM_ARM_EXCEPTION,
	KVM_ARM_CLASS,
	KVM_OTHER_REASON, /* of an ISA that is not known, which is in the upper half */
	KVM_READ,
	KVM_WRITE,
	KVM_PORT_IN,
	KVM_PORT_OUT,
};

struct kvm_event {
	uint64_t time;
	uint64_t code; /* a reason, class, address, port or MSR */
	uint64_t ip; /* of an exit */
	uint32_t thread; /* its index */
	int16_t vcpu; /* or -1 */
	uint8_t point; /* enum kvm_point */
	uint8_t space; /* enum kvm_space */
};

struct kvm_format {
	char *text; /* NULL if the file lacks this tracepoint */
	uint64_t id;
	struct tracepoint_field code, variant, ip, vcpu;
	size_t min_size; /* of a record that has all of them */
};

/* A zeroed one is empty. */
struct kvm_formats {
	struct kvm_format of[NR_KVM_POINTS];
	struct map symbols; /* by space and code: the name in a format's text */
	bool arm;
};

/* Ignores other tracepoints. Returns 0 or -ENOMEM. */
int kvm_formats_add(struct kvm_formats *formats, const char *text);
void kvm_formats_free(struct kvm_formats *formats);

const char *kvm_point_name(enum kvm_point point);

/* NR_KVM_POINTS if it is none of ours. */
enum kvm_point kvm_point_of(const struct kvm_formats *formats, uint64_t id);

/* Fills all but the thread. Returns false if the record is too short. */
bool kvm_event_parse(const struct kvm_formats *formats, enum kvm_point point,
		     const struct kvm_sample *sample, struct kvm_event *event);

/* Notes the names that a format's text gives to codes. Returns 0 or -ENOMEM. */
int kvm_names_add(struct kvm_formats *formats, const char *text);

/* Stores at most KVM_NAME_MAX bytes with the NUL. */
void kvm_code_name(const struct kvm_formats *formats, enum kvm_space space, uint64_t code,
		   char *name);

#endif
