// SPDX-License-Identifier: GPL-2.0
/*
 * vmm [--wait] GUEST: runs an ELF file from real mode on two vCPUs, which move to the next CPU
 * after each round. Prints each vCPU's thread ID. With --wait it first prints "ready" and reads a
 * line, and afterwards prints "done" and reads another.
 */
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define NR_VCPUS 2
#define MEMORY_SIZE (1 << 20)
#define TSS_ADDRESS 0xfffbd000
#define MAX_CPUID 256
#define PORT_ROUND 0x10
#define PORT_DONE 0x11

struct vcpu {
	int id, fd;
	struct kvm_run *run;
	pthread_t thread;
};

#define CALL(fd, request, arg) checked(ioctl(fd, request, arg), #request)

static int checked(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void *map(size_t size, int fd)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

static void read_at(int fd, void *to, size_t size, uint64_t offset)
{
	if (pread(fd, to, size, (off_t)offset) != (ssize_t)size)
		errx(1, "the guest's file is cut off");
}

/* Returns the entry point. */
static uint64_t load(const char *path, char *memory)
{
	int fd = checked(open(path, O_RDONLY), path);
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	read_at(fd, &header, sizeof(header), 0);
	for (int i = 0; i < header.e_phnum; i++) {
		read_at(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment));
		if (segment.p_type == PT_LOAD && segment.p_paddr + segment.p_filesz <= MEMORY_SIZE)
			read_at(fd, memory + segment.p_paddr, segment.p_filesz, segment.p_offset);
	}
	close(fd);
	return header.e_entry;
}

static void create_vcpu(struct vcpu *vcpu, int kvm, int vm, uint64_t entry)
{
	struct kvm_cpuid2 *cpuid =
		map(sizeof(*cpuid) + MAX_CPUID * sizeof(struct kvm_cpuid_entry2), -1);
	struct kvm_regs regs = { .rip = entry, .rflags = 2, .rbx = vcpu->id };
	struct kvm_sregs sregs;

	vcpu->fd = CALL(vm, KVM_CREATE_VCPU, vcpu->id);
	vcpu->run = map(CALL(kvm, KVM_GET_VCPU_MMAP_SIZE, 0), vcpu->fd);
	cpuid->nent = MAX_CPUID;
	CALL(kvm, KVM_GET_SUPPORTED_CPUID, cpuid);
	CALL(vcpu->fd, KVM_SET_CPUID2, cpuid);
	CALL(vcpu->fd, KVM_GET_SREGS, &sregs);
	sregs.cs.base = sregs.cs.selector = 0;
	CALL(vcpu->fd, KVM_SET_SREGS, &sregs);
	CALL(vcpu->fd, KVM_SET_REGS, &regs);
}

static void move_to_cpu(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu % sysconf(_SC_NPROCESSORS_ONLN), &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static void *run_vcpu(void *arg)
{
	struct vcpu *vcpu = arg;

	for (long round = 0;; round++) {
		move_to_cpu(vcpu->id + round);
		while (ioctl(vcpu->fd, KVM_RUN, 0) < 0) {
			if (errno != EINTR)
				err(1, "KVM_RUN");
		}
		if (vcpu->run->exit_reason != KVM_EXIT_IO)
			errx(1, "vCPU %d stopped with reason %u", vcpu->id, vcpu->run->exit_reason);
		if (vcpu->run->io.port != PORT_ROUND)
			break;
	}
	if (vcpu->run->io.port != PORT_DONE)
		errx(1, "vCPU %d wrote to port %#x", vcpu->id, vcpu->run->io.port);
	printf("vcpu %d %d %d\n", getpid(), vcpu->id, gettid());
	return NULL;
}

static void say_and_wait(const char *word)
{
	char line[16];

	puts(word);
	fflush(stdout);
	if (!fgets(line, sizeof(line), stdin))
		clearerr(stdin);
}

int main(int argc, char **argv)
{
	bool waits = argc == 3 && !strcmp(argv[1], "--wait");
	struct kvm_userspace_memory_region slot = { .memory_size = MEMORY_SIZE };
	struct vcpu vcpus[NR_VCPUS];
	char *memory = map(MEMORY_SIZE, -1);
	uint64_t entry;
	int kvm, vm;

	if (argc != 2 + waits)
		errx(2, "usage: vmm [--wait] GUEST");
	entry = load(argv[argc - 1], memory);
	kvm = checked(open("/dev/kvm", O_RDWR), "/dev/kvm");
	vm = CALL(kvm, KVM_CREATE_VM, 0);
	slot.userspace_addr = (uintptr_t)memory;
	CALL(vm, KVM_SET_TSS_ADDR, TSS_ADDRESS);
	CALL(vm, KVM_SET_USER_MEMORY_REGION, &slot);
	for (int i = 0; i < NR_VCPUS; i++) {
		vcpus[i].id = i;
		create_vcpu(&vcpus[i], kvm, vm, entry);
	}
	if (waits)
		say_and_wait("ready");
	for (int i = 0; i < NR_VCPUS; i++) {
		if (pthread_create(&vcpus[i].thread, NULL, run_vcpu, &vcpus[i]))
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < NR_VCPUS; i++)
		pthread_join(vcpus[i].thread, NULL);
	if (waits)
		say_and_wait("done");
	return 0;
}
