// SPDX-License-Identifier: GPL-2.0
/*
 * A VMM whose guest runs in ring 3, at the address of a function of the VMM that is never called.
 * After each of the guest's exits the VMM calls after_exit().
 */
/* cflags: -O1 -no-pie */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define MEMORY_SIZE (16 << 20)
#define EXITS 5
#define FLAGS_IOPL_3 0x3002

/* 2: mov $1000, %ecx; 1: loop 1b; out %al, $0x10; jmp 2b */
static const uint8_t code[] = { 0xb9, 0xe8, 0x03, 0, 0, 0xe2, 0xfe, 0xe6, 0x10, 0xeb, 0xf5 };
static volatile int counter;

static __attribute__((noinline)) void never_called(void)
{
	while (counter < 1000)
		counter++;
}

static __attribute__((noinline)) void after_exit(void)
{
	counter++;
}

static int call(int fd, unsigned long request, void *arg)
{
	int result = ioctl(fd, request, arg);

	if (result < 0)
		err(1, "ioctl %#lx", request);
	return result;
}

int main(void)
{
	int vm = call(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, NULL);
	int vcpu = call(vm, KVM_CREATE_VCPU, NULL);
	char *memory =
		mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region slot = { .memory_size = MEMORY_SIZE,
						    .userspace_addr = (uintptr_t)memory };
	struct kvm_segment flat = { .limit = ~0U, .present = 1, .dpl = 3, .db = 1, .s = 1, .g = 1 };
	struct kvm_regs regs = { .rip = (uintptr_t)never_called, .rflags = FLAGS_IOPL_3 };
	struct kvm_sregs sregs;

	memcpy(memory + regs.rip, code, sizeof(code));
	call(vm, KVM_SET_USER_MEMORY_REGION, &slot);
	call(vcpu, KVM_GET_SREGS, &sregs);
	sregs.cr0 |= 1;
	sregs.cs = sregs.ss = flat;
	sregs.cs.selector = 0x1b;
	sregs.cs.type = 11;
	sregs.ss.selector = 0x23;
	sregs.ss.type = 3;
	call(vcpu, KVM_SET_SREGS, &sregs);
	call(vcpu, KVM_SET_REGS, &regs);
	for (int i = 0; i < EXITS; i++) {
		call(vcpu, KVM_RUN, NULL);
		after_exit();
	}
	return 0;
}
