// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Turns KVM's tracepoints into events. Their layouts differ between kernels and architectures, so
 * fields are found by name in the formats that come with the samples.
 */
#include "analysis/kvm/event.h"

#define ISA_VMX 1
#define ISA_SVM 2
#define VMX_REASON_BITS 0x8000ffffu /* the basic reason, and whether the entry failed */
#define ARM_EXCEPTION_TRAP 2
#define ARM_SERROR_PENDING 0x80000000u
#define MMIO_READ 1
#define MMIO_WRITE 2

/* The fields that hold the code, and that tell how to read it. */
static const struct {
	const char *name, *code, *variant;
} points[NR_KVM_POINTS] = {
	[KVM_ENTRY] = { "kvm_entry", NULL, NULL },
	[KVM_EXIT] = { "kvm_exit", "exit_reason", "isa" },
	[KVM_MMIO] = { "kvm_mmio", "gpa", "type" },
	[KVM_PIO] = { "kvm_pio", "port", "rw" },
	[KVM_MSR] = { "kvm_msr", "ecx", "write" },
	[KVM_TRAP_ENTER] = { "kvm_trap_enter", "esr_ec", NULL },
	[KVM_TRAP_EXIT] = { "kvm_trap_exit", NULL, NULL },
};

const char *kvm_point_name(enum kvm_point point)
{
	return points[point].name;
}

static struct tracepoint_field find_field(struct kvm_format *format, const char *name)
{
	struct tracepoint_field field = { 0 };

	if (name)
		field = tracepoint_field(format->text, name);
	format->min_size = max_u64(format->min_size, field.offset + field.size);
	return field;
}

static void find_fields(struct kvm_formats *formats, enum kvm_point point)
{
	struct kvm_format *format = &formats->of[point];

	format->code = find_field(format, points[point].code);
	format->variant = find_field(format, points[point].variant);
	format->vcpu = find_field(format, "vcpu_id");
	if (point != KVM_EXIT)
		return;
	format->ip = find_field(format, "guest_rip");
	if (format->code.size && format->variant.size)
		return;
	format->code = find_field(format, "esr_ec");
	format->variant = find_field(format, "ret");
	format->ip = find_field(format, "vcpu_pc");
	formats->arm = format->code.size && format->variant.size;
	/* Another architecture's reasons would be masked and named as x86's or arm64's. */
	if (!formats->arm)
		format->code.size = 0;
}

int kvm_formats_add(struct kvm_formats *formats, const char *text)
{
	for (enum kvm_point point = 0; point < NR_KVM_POINTS; point++) {
		struct kvm_format *format = &formats->of[point];

		if (format->text || !tracepoint_is(text, points[point].name) ||
		    !tracepoint_id(text, &format->id))
			continue;
		format->text = strdup(text);
		if (!format->text)
			return -ENOMEM;
		find_fields(formats, point);
		formats->arm |= point == KVM_TRAP_ENTER;
		if (point == KVM_EXIT || point == KVM_TRAP_ENTER)
			return kvm_names_add(formats, format->text);
	}
	return 0;
}

void kvm_formats_free(struct kvm_formats *formats)
{
	for (enum kvm_point point = 0; point < NR_KVM_POINTS; point++)
		free(formats->of[point].text);
	map_free(&formats->symbols);
}

enum kvm_point kvm_point_of(const struct kvm_formats *formats, uint64_t id)
{
	enum kvm_point point = 0;

	while (point < NR_KVM_POINTS && (formats->of[point].id != id || !formats->of[point].text))
		point++;
	return point;
}

static void classify_exit(struct kvm_event *event, uint32_t variant, bool arm)
{
	if (arm && (variant & ~ARM_SERROR_PENDING) == ARM_EXCEPTION_TRAP) {
		event->space = KVM_ARM_CLASS;
	} else if (arm) {
		event->space = KVM_ARM_EXCEPTION;
		event->code = variant & ~ARM_SERROR_PENDING;
	} else if (variant == ISA_SVM) {
		event->space = KVM_SVM_REASON;
		event->code = (uint32_t)event->code;
	} else if (variant == ISA_VMX) {
		event->space = KVM_VMX_REASON;
		event->code &= VMX_REASON_BITS;
	} else {
		event->space = KVM_OTHER_REASON;
		event->code = (uint64_t)variant << 32 | (uint32_t)event->code;
	}
}

bool kvm_event_parse(const struct kvm_formats *formats, enum kvm_point point,
		     const struct kvm_sample *sample, struct kvm_event *event)
{
	const struct kvm_format *format = &formats->of[point];
	uint64_t variant = tracepoint_read(format->variant, sample->raw, sample->raw_size);
	uint64_t vcpu = tracepoint_read(format->vcpu, sample->raw, sample->raw_size);

	*event = (struct kvm_event){
		.time = sample->time,
		.code = tracepoint_read(format->code, sample->raw, sample->raw_size),
		.ip = tracepoint_read(format->ip, sample->raw, sample->raw_size),
		.vcpu = format->vcpu.size && vcpu <= INT16_MAX ? (int16_t)vcpu : -1,
		.point = point,
	};
	if (point == KVM_EXIT)
		classify_exit(event, variant, formats->arm);
	else if (point == KVM_MMIO && (variant == MMIO_READ || variant == MMIO_WRITE))
		event->space = variant == MMIO_WRITE ? KVM_WRITE : KVM_READ;
	else if (point == KVM_PIO)
		event->space = variant ? KVM_PORT_OUT : KVM_PORT_IN;
	else if (point == KVM_MSR)
		event->space = variant ? KVM_WRITE : KVM_READ;
	else if (point == KVM_TRAP_ENTER)
		event->space = KVM_ARM_CLASS;
	return sample->raw_size >= format->min_size;
}
