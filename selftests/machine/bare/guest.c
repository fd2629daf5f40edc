// SPDX-License-Identifier: GPL-2.0
/* A KVM guest that goes from real mode up to long mode, and exits on the way. */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "bare.h"

#define START 0x1000
#define PAGE_TABLES 0x2000
#define LAST_PORT 0x11

extern const uint8_t guest_start[], guest_end[];

asm(".pushsection .rodata\n"
    ".macro exercise\n"
    "	mov $1000, %ecx\n"
    "1:	call 2f\n"
    "	dec %ecx\n"
    "	jnz 1b\n"
    "	cpuid\n"
    "	out %al, $0x10\n"
    "	jmp 3f\n"
    "2:	add $0x12345, %eax\n"
    "	ret\n"
    "3:\n"
    ".endm\n"
    ".code16\n"
    "guest_start:\n"
    "	mov $0x8000, %esp\n"
    "	exercise\n"
    "	lgdtl 0x1000 + 8f - guest_start\n"
    "	mov $0x11, %eax; mov %eax, %cr0\n"
    "	ljmp $0x20, $0x1000 + 4f - guest_start\n"
    "4:	exercise\n"
    "	ljmp $0x08, $0x1000 + 5f - guest_start\n"
    ".code32\n"
    "5:	mov $0x10, %eax; mov %eax, %ss\n"
    "	exercise\n"
    "	mov $0x20, %eax; mov %eax, %cr4\n"
    "	mov $0x2000, %eax; mov %eax, %cr3\n"
    "	mov $0xc0000080, %ecx; mov $0x100, %eax; xor %edx, %edx; wrmsr\n"
    "	mov $0x80000011, %eax; mov %eax, %cr0\n"
    "	ljmp $0x18, $0x1000 + 6f - guest_start\n"
    ".code64\n"
    "6:	exercise\n"
    "	mov %cr3, %rax; mov %rax, %cr3\n"
    "	exercise\n"
    "	out %al, $0x11\n"
    ".balign 8\n"
    "7:	.quad 0, 0xcf9b000000ffff, 0xcf93000000ffff, 0xaf9b000000ffff, 0x009b000000ffff\n"
    "8:	.word 39; .long 0x1000 + 7b - guest_start\n"
    "guest_end:\n"
    ".popsection");

uint8_t *guest_memory;

static struct kvm_run *run;
static int vcpu;

static int control(int fd, unsigned long request, void *argument)
{
	int result = ioctl(fd, request, argument);

	if (result < 0)
		err(1, "KVM request %#lx", request);
	return result;
}

static void fill_memory(int vm)
{
	struct kvm_userspace_memory_region region = { .memory_size = GUEST_BYTES };
	uint64_t *tables;

	guest_memory =
		mmap(NULL, GUEST_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (guest_memory == MAP_FAILED)
		err(1, "mmap");
	memcpy(guest_memory + START, guest_start, (uintptr_t)guest_end - (uintptr_t)guest_start);
	tables = (uint64_t *)(guest_memory + PAGE_TABLES);
	tables[0] = PAGE_TABLES + PAGE_BYTES + 3;
	tables[512] = PAGE_TABLES + 2 * PAGE_BYTES + 3;
	tables[1024] = 0x83;
	region.userspace_addr = (uintptr_t)guest_memory;
	control(vm, KVM_SET_USER_MEMORY_REGION, &region);
}

static void offer_cpuid(int kvm)
{
	static union {
		struct kvm_cpuid2 list;
		uint8_t room[sizeof(struct kvm_cpuid2) + 100 * sizeof(struct kvm_cpuid_entry2)];
	} cpuid = { .list.nent = 100 };

	control(kvm, KVM_GET_SUPPORTED_CPUID, &cpuid);
	control(vcpu, KVM_SET_CPUID2, &cpuid);
}

void guest_prepare(void)
{
	uint64_t tsc_offset = GUEST_TSC_AHEAD;
	struct kvm_device_attr clock = { .group = KVM_VCPU_TSC_CTRL,
					 .attr = KVM_VCPU_TSC_OFFSET,
					 .addr = (uintptr_t)&tsc_offset };
	int kvm = open("/dev/kvm", O_RDWR), vm = control(kvm, KVM_CREATE_VM, NULL);
	struct kvm_regs regs = { .rip = START, .rflags = 2 };
	struct kvm_sregs sregs;

	fill_memory(vm);
	vcpu = control(vm, KVM_CREATE_VCPU, NULL);
	offer_cpuid(kvm);
	run = mmap(NULL, sizeof(*run), PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0);
	control(vcpu, KVM_GET_SREGS, &sregs);
	sregs.cs.selector = 0;
	sregs.cs.base = 0;
	control(vcpu, KVM_SET_SREGS, &sregs);
	control(vcpu, KVM_SET_REGS, &regs);
	control(vcpu, KVM_SET_DEVICE_ATTR, &clock);
}

static int run_to_port(void)
{
	control(vcpu, KVM_RUN, NULL);
	if (run->exit_reason != KVM_EXIT_IO)
		errx(1, "the guest stopped for reason %u", run->exit_reason);
	return run->io.port;
}

void work_guest(void)
{
	while (run_to_port() != LAST_PORT)
		;
}

/* The vCPU visits another CPU and comes back, so this one loads it twice. */
void work_travelling_guest(void)
{
	run_to_port();
	bare_pin(0, 0);
	run_to_port();
	bare_pin(0, BARE_CPU);
	work_guest();
}
