// SPDX-License-Identifier: GPL-2.0
/* The records of KVM's guests, whenever kvm.ko comes and goes. */
#include <linux/kvm.h>

#include "support/harness.h"

#define LINGER_PARAMETER "/sys/module/ptmod/parameters/vm_linger_ms"
#define GUEST_CODE 0x1000
#define GUEST_TSC_OFFSET 0x123456789abcULL
#define OPCODE_HLT 0xf4

struct guest {
	int vm;
	int vcpu;
	uint8_t *memory;
};

/* Return: whether modprobe succeeded for the KVM of this CPU's vendor. */
static bool modprobe_kvm(bool load)
{
	__builtin_cpu_init();
	if (__builtin_cpu_is("amd"))
		return !system(load ? "modprobe -q kvm_amd" : "modprobe -qr kvm_amd");
	return !system(load ? "modprobe -q kvm_intel" : "modprobe -qr kvm_intel");
}

static bool have_kvm(void)
{
	return !(common_caps().flags & PTMOD_CPU_NO_TRACE_IN_VMX) &&
	       (!access("/dev/kvm", W_OK) || (may_disrupt() && modprobe_kvm(true)));
}

static void unload_kvm(void)
{
	await(modprobe_kvm(false) && access("/sys/module/kvm", F_OK));
}

#define NEED_KVM() NEED(have_kvm(), "no KVM")
#define NEED_TO_UNLOAD_KVM() NEED(may_disrupt() && have_kvm(), "unloads KVM")

static void add_memory(const struct guest *guest, uint32_t slot, uint64_t address)
{
	struct kvm_userspace_memory_region region = {
		.slot = slot,
		.guest_phys_addr = address,
		.memory_size = PAGE,
		.userspace_addr = (uintptr_t)guest->memory,
	};

	must(!request(guest->vm, KVM_SET_USER_MEMORY_REGION, &region));
}

/* Its one page is full of HLT, so it exits after each instruction. */
static struct guest guest_create(long vcpu_id, uint8_t *memory)
{
	struct kvm_regs regs = { .rip = GUEST_CODE, .rflags = 2 };
	int kvm = open("/dev/kvm", O_RDWR);
	struct guest guest = { .vm = ioctl(kvm, KVM_CREATE_VM, 0), .memory = memory };
	struct kvm_sregs sregs;

	must(guest.vm >= 0 && !ioctl(guest.vm, KVM_SET_TSS_ADDR, 0xfffbd000));
	close(kvm);
	memset(memory, OPCODE_HLT, PAGE);
	add_memory(&guest, 0, GUEST_CODE);
	guest.vcpu = ioctl(guest.vm, KVM_CREATE_VCPU, vcpu_id);
	must(!request(guest.vcpu, KVM_GET_SREGS, &sregs));
	sregs.cs.base = 0;
	sregs.cs.selector = 0;
	must(!request(guest.vcpu, KVM_SET_SREGS, &sregs) &&
	     !request(guest.vcpu, KVM_SET_REGS, &regs));
	return guest;
}

static void guest_destroy(const struct guest *guest)
{
	close(guest->vcpu);
	close(guest->vm);
}

static struct ptmod_config guests_config(pid_t pid)
{
	struct ptmod_config config = config_for(pid);

	config.flags = PTMOD_F_KERNEL | PTMOD_F_GUESTS | PTMOD_F_THREADS_OFF;
	config.ring_size = 8 * MIB;
	config.flush_ms = 60000;
	return config;
}

static void guest_run(const struct guest *guest, int trace)
{
	must(!request(trace, PTMOD_IOC_THREAD_ON, NULL));
	must(!request(guest->vcpu, KVM_RUN, NULL));
	must(!request(trace, PTMOD_IOC_THREAD_OFF, NULL));
}

/* Return: the record of the entry. */
static struct ptmod_record enter(struct session *session, const struct guest *guest)
{
	guest_run(guest, session->fd);
	session_drain(session);
	return *last_record(session, PTMOD_RECORD_VM);
}

/* Return: the id under which a new VM is recorded. */
static uint32_t record_new_vm(struct session *session)
{
	struct guest guest = guest_create(0, shared_memory(PAGE));
	uint32_t id = enter(session, &guest).vm.vm;

	guest_destroy(&guest);
	return id;
}

/* It comes first, so that in a machine that has just booted kvm.ko has never been there. */
TEST(kvm_is_never_loaded)
{
	struct ptmod_config config = config_for(0);
	struct session *session;

	NEED(access("/sys/module/kvm", F_OK), "KVM is there");
	config.flags |= PTMOD_F_KERNEL | PTMOD_F_GUESTS;
	config.ring_size = 8 * MIB;
	session = session_start(config);
	count_up(0, 100);
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, getpid(), 100));
	EXPECT_EQ(0, count_records(session, PTMOD_RECORD_VM, ANY));
}

TEST(record_names_the_vcpu_and_its_clock)
{
	uint64_t offset = GUEST_TSC_OFFSET;
	struct kvm_device_attr clock = { .group = KVM_VCPU_TSC_CTRL,
					 .attr = KVM_VCPU_TSC_OFFSET,
					 .addr = (uintptr_t)&offset };
	struct ptmod_record record;
	struct session *session;
	struct guest guest;

	NEED_KVM();
	guest = guest_create(7, shared_memory(PAGE));
	session = session_start(guests_config(0));
	for (int i = 0; i < 2; i++, offset *= 3) {
		ASSERT_EQ(0, request(guest.vcpu, KVM_SET_DEVICE_ATTR, &clock));
		record = enter(session, &guest);
		EXPECT_EQ(getpid(), record.tid);
		EXPECT_EQ(1, record.vm.vm);
		EXPECT_EQ(7, record.vm.vcpu);
		EXPECT_EQ(0, record.vm.flags);
		EXPECT_EQ(offset, record.vm.tsc_offset);
		EXPECT_EQ(1ULL << record.vm.tsc_shift, record.vm.tsc_ratio);
	}
	EXPECT_GT(tally(session, getpid()).packets[ppt_vmcs], 0);
}

TEST(each_vm_has_its_own_id)
{
	struct session *session;
	struct guest guests[2];

	NEED_KVM();
	session = session_start(guests_config(0));
	for (int i = 0; i < 2; i++)
		guests[i] = guest_create(0, shared_memory(PAGE));
	for (int i = 0; i < 4; i++)
		EXPECT_EQ(1 + i % 2, enter(session, &guests[i % 2]).vm.vm);
	/* KVM is likely to put each of these where the one before was. */
	for (int id = 3; id <= 6; id++)
		EXPECT_EQ(id, record_new_vm(session));
}

/* Starts a VMM that enters its guest once. The guest's first instruction sets @memory[PAGE - 1]. */
static pid_t start_vmm(const struct session *session, int holder, uint8_t *memory)
{
	static const uint8_t mark[] = { 0xc6, 0x06, 0xff, 0x1f, 0x01 }; /* movb $1, 0x1fff */
	pid_t pid = fork();
	struct guest guest;

	if (pid)
		return pid;
	close(holder);
	guest = guest_create(0, memory);
	memcpy(memory, mark, sizeof(mark));
	guest_run(&guest, session->fd);
	_exit(0);
}

TEST(vm_waits_for_its_holder)
{
	struct ptmod_config config = guests_config(0);
	struct session *session;
	struct pollfd holder = { .events = POLLIN };

	NEED_KVM();
	config.flags |= PTMOD_F_CHILDREN;
	session = session_start(config);
	holder.fd = ioctl(session->fd, PTMOD_IOC_HOLD_VMS, 0);
	ASSERT_LE(0, holder.fd);
	EXPECT_EQ(-1, ioctl(session->fd, PTMOD_IOC_HOLD_VMS, 0));
	/* The first is released, the second is killed, and the third outlasts the holder. */
	for (uint32_t id = 1; id <= 3; id++) {
		struct ptmod_vm vm = { sizeof(vm), .vm = id };
		struct ptmod_vm_release release = { sizeof(release), .vm = id };
		uint8_t *memory = shared_memory(PAGE);
		pid_t pid = start_vmm(session, holder.fd, memory);

		ASSERT_EQ(1, poll(&holder, 1, -1));
		EXPECT_EQ(0, request(session->fd, PTMOD_IOC_RELEASE_VM, &release));
		ASSERT_EQ(0, request(session->fd, PTMOD_IOC_GET_VM, &vm));
		EXPECT_EQ(PTMOD_VM_STATE_WAITS, vm.state);
		EXPECT_EQ(OPCODE_HLT, memory[PAGE - 1]);
		release.request = vm.request;
		if (id == 2) {
			kill(pid, SIGKILL);
			waitpid(pid, NULL, 0);
		}
		EXPECT_EQ(0, id == 3 ? close(holder.fd) :
				       request(session->fd, PTMOD_IOC_RELEASE_VM, &release));
		waitpid(pid, NULL, 0);
		EXPECT_EQ(id == 2 ? OPCODE_HLT : 1, memory[PAGE - 1]);
		vm.nr_slots = 0;
		ASSERT_EQ(0, request(session->fd, PTMOD_IOC_GET_VM, &vm));
		EXPECT_TRUE(vm.state & PTMOD_VM_STATE_LEFT);
	}
}

TEST(memory_map_is_kept_up_to_date)
{
	struct ptmod_vm_slot slots[2] = { 0 };
	struct ptmod_vm vm = { sizeof(vm), 1, (uintptr_t)slots, .nr_slots = ARRAY_SIZE(slots) };
	struct ptmod_record before, after;
	struct session *session;
	struct guest guest;

	NEED_KVM();
	guest = guest_create(0, shared_memory(PAGE));
	session = session_start(guests_config(0));
	before = enter(session, &guest);
	ASSERT_EQ(0, request(session->fd, PTMOD_IOC_GET_VM, &vm));
	EXPECT_EQ(getpid(), vm.pid);
	EXPECT_EQ(1, vm.nr_slots);
	EXPECT_EQ(GUEST_CODE, slots[0].guest_address);
	EXPECT_EQ(PAGE, slots[0].length);
	EXPECT_EQ((uintptr_t)guest.memory, slots[0].host_address);

	add_memory(&guest, 1, MIB);
	after = enter(session, &guest);
	guest_destroy(&guest);
	ASSERT_EQ(0, request(session->fd, PTMOD_IOC_GET_VM, &vm));
	EXPECT_NE(before.vm.generation, after.vm.generation);
	EXPECT_EQ(after.vm.generation, (uint32_t)vm.generation);
	EXPECT_EQ(2, vm.nr_slots);
	EXPECT_EQ(0, slots[1].length);
}

TEST(new_vm_wakes_the_reader)
{
	struct session *session;
	struct guest guest;

	NEED_KVM();
	pin_to(nth_cpu(0));
	guest = guest_create(0, shared_memory(PAGE));
	session = session_start(guests_config(0));
	EXPECT_EQ(0, poll_one(session->rings[0].fd, 0));
	guest_run(&guest, session->fd);
	EXPECT_EQ(POLLIN, poll_one(session->rings[0].fd, 0));
	session_drain(session);
	guest_run(&guest, session->fd);
	EXPECT_EQ(0, poll_one(session->rings[0].fd, 0));
}

static _Alignas(PAGE) uint8_t vmm_memory[PAGE];

static void run_vmm(long trace)
{
	struct guest guest = guest_create(0, vmm_memory);

	guest_run(&guest, trace);
}

/* Return: the memory of a VMM that has run under the trace and has exited. */
static int outlive_vmm(const struct session *session)
{
	struct child vmm = child_start(run_vmm, session->fd);
	char path[64];
	int memory;

	snprintf(path, sizeof(path), "/proc/%d/mem", vmm.pid);
	memory = open(path, O_RDONLY);
	child_go(&vmm);
	must(memory >= 0 && !child_wait(&vmm));
	return memory;
}

static bool has_guest_code(int memory)
{
	uint8_t byte = 0;

	return pread(memory, &byte, 1, (uintptr_t)vmm_memory) == 1 && byte == OPCODE_HLT;
}

TEST(memory_outlives_the_vmm_for_a_while)
{
	struct ptmod_config config = guests_config(0);
	struct session *session;
	int kept, released;
	char old[32];

	NEED_KVM();
	config.flags |= PTMOD_F_CHILDREN;
	session = session_start(config);
	snprintf(old, sizeof(old), "%ld", read_number(LINGER_PARAMETER));
	ASSERT_EQ(0, write_text(LINGER_PARAMETER, "600000"));
	kept = outlive_vmm(session);
	write_text(LINGER_PARAMETER, "100");
	released = outlive_vmm(session);
	write_text(LINGER_PARAMETER, old);
	await(!has_guest_code(released));
	EXPECT_TRUE(has_guest_code(kept));
	session_close(session);
	EXPECT_FALSE(has_guest_code(kept));
}

TEST(kvm_is_loaded_before_the_driver)
{
	NEED_KVM();
	NEED(driver_file(), "cannot load the driver again");
	await(!driver_unload());
	driver_load();
	EXPECT_EQ(1, record_new_vm(session_start(guests_config(0))));
}

TEST(kvm_goes_and_comes_during_a_trace)
{
	struct session *session;

	NEED_TO_UNLOAD_KVM();
	session = session_start(guests_config(0));
	EXPECT_EQ(1, record_new_vm(session));
	unload_kvm();
	ASSERT_TRUE(modprobe_kvm(true));
	EXPECT_EQ(2, record_new_vm(session));
}

TEST(kvm_is_loaded_after_the_driver_and_the_trace)
{
	struct session *session;

	NEED_TO_UNLOAD_KVM();
	NEED(driver_file(), "cannot load the driver again");
	unload_kvm();
	await(!driver_unload());
	driver_load();
	session = session_start(guests_config(0));
	ASSERT_TRUE(modprobe_kvm(true));
	EXPECT_EQ(1, record_new_vm(session));
}

TEST_HARNESS_MAIN
