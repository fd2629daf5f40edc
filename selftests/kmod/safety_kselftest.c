// SPDX-License-Identifier: GPL-2.0
/* Permissions, memory, and callers who do everything wrong. */
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "support/harness.h"

#define LIMIT_PARAMETER "/sys/module/ptmod/parameters/max_memory_mb"
#define CGROUP "/sys/fs/cgroup/ptmod-test"
#define NOBODY 65534

TEST(unprivileged_user_opens_nothing)
{
	const char *const nodes[] = { PTMOD_CONTROL_PATH, "/dev/ptrace0" };
	struct stat status;

	ASSERT_EQ(0, setresuid(NOBODY, NOBODY, NOBODY));
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		ASSERT_EQ(0, stat(nodes[i], &status));
		EXPECT_EQ(S_IFCHR | 0600, status.st_mode);
		EXPECT_EQ(-1, open(nodes[i], O_RDONLY));
		EXPECT_EQ(EACCES, errno);
	}
}

TEST(owning_the_node_is_not_enough)
{
	keep_capabilities(0);
	EXPECT_EQ(-1, open(PTMOD_CONTROL_PATH, O_RDONLY));
	EXPECT_EQ(EPERM, errno);
	EXPECT_EQ(-1, ring_open(0));
	EXPECT_EQ(EPERM, errno);
}

TEST(cap_perfmon_is_enough)
{
	struct session *session;

	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	keep_capabilities(1ULL << CAP_PERFMON);
	session = session_trace(config_for(0), count_job, 100);
	EXPECT_TRUE(traced_whole(session, session->config.pid, 100));
}

TEST(the_kernels_code_takes_the_right_to_read_kcore)
{
	int control = control_open(), fd = ioctl(control, PTMOD_IOC_OPEN_KCODE, 0);
	struct ptmod_kcode record = { 0 };

	ASSERT_LE(0, fd);
	EXPECT_EQ(-1, read(fd, &record, sizeof(record)));
	EXPECT_EQ(EAGAIN, errno);
	EXPECT_LE(0, ioctl(fd, PTMOD_IOC_LIST_EXECUTABLE, 0));
	EXPECT_EQ(-1, syscall(SYS_read, fd, NULL, sizeof(record)));
	EXPECT_EQ(EFAULT, errno);
	EXPECT_EQ(4, read(fd, &record, 4));
	EXPECT_EQ(sizeof(record) - 4, read(fd, (char *)&record + 4, sizeof(record) - 4));
	EXPECT_EQ(PTMOD_KCODE_EXECUTABLE, record.type);
	EXPECT_LE(4096, record.length);
	close(fd);
	keep_capabilities(1ULL << CAP_PERFMON);
	EXPECT_EQ(-1, ioctl(control, PTMOD_IOC_OPEN_KCODE, 0));
	EXPECT_EQ(EPERM, errno);
}

static void become_nobody(long unused)
{
	(void)unused;
	must(!setresuid(NOBODY, NOBODY, NOBODY));
	raise(SIGSTOP);
}

TEST(making_a_task_wait_takes_the_right_to_signal_it)
{
	struct child other = child_start(become_nobody, 0);
	struct ptmod_add_task add = { .size = sizeof(add), .pid = other.pid };
	struct ptmod_config config = config_for(other.pid);
	int fd = control_open();

	child_go(&other);
	await(process_state(other.pid) == 'T');
	keep_capabilities(1ULL << CAP_PERFMON | 1ULL << CAP_IPC_LOCK);
	config.flags |= PTMOD_F_HOLD_FROZEN;
	EXPECT_EQ(EPERM, configure(fd, &config));
	config = config_for(other.pid);
	config.mode = PTMOD_MODE_LOSSLESS;
	EXPECT_EQ(EPERM, configure(fd, &config));
	EXPECT_EQ(PTMOD_REASON_MAY_NOT_HOLD, config.refusal.reason);
	config.pid = 0;
	EXPECT_EQ(0, configure(fd, &config));
	EXPECT_EQ(EPERM, request(fd, PTMOD_IOC_ADD_TASK, &add));
	close(fd);
	session_close(session_open(config_for(other.pid)));
	/* Within a session, anybody may send this one. */
	kill(other.pid, SIGCONT);
	EXPECT_EQ(0, child_wait(&other));
}

TEST(memory_is_capped_by_the_parameter)
{
	struct ptmod_config config = config_for(0);
	int fd = control_open(), error;
	char old[32];

	snprintf(old, sizeof(old), "%ld", read_number(LIMIT_PARAMETER));
	ASSERT_EQ(0, write_text(LIMIT_PARAMETER, "1"));
	error = configure(fd, &config);
	EXPECT_EQ(MIB, caps_of(0).memory_limit);
	write_text(LIMIT_PARAMETER, old);
	EXPECT_EQ(ENOMEM, error);
	EXPECT_EQ(PTMOD_REASON_MEMORY_LIMIT, config.refusal.reason);
	EXPECT_EQ(0, caps_of(0).memory_used);
	EXPECT_EQ(0, configure(fd, &config));
}

static uint64_t locked_bytes(void)
{
	FILE *file = fopen("/proc/self/status", "r");
	uint64_t kib = 0;
	char line[256];

	must(file);
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, "VmLck:", 6))
			kib = strtoull(line + 6, NULL, 10);
	}
	fclose(file);
	return kib * KIB;
}

TEST(memory_is_charged_to_the_caller)
{
	struct session *session = session_open(config_for(0));
	struct ptmod_config config = config_for(0);

	EXPECT_GT(locked_bytes(), nr_online_cpus() * MIB);
	EXPECT_EQ(caps_of(0).memory_used, locked_bytes());
	session_close(session);
	EXPECT_EQ(0, locked_bytes());

	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ MIB, MIB });
	keep_capabilities(1ULL << CAP_PERFMON);
	EXPECT_EQ(ENOMEM, configure(control_open(), &config));
	EXPECT_EQ(PTMOD_REASON_MEMLOCK, config.refusal.reason);
	EXPECT_EQ(0, locked_bytes());
}

static void configure_in_small_cgroup(long unused)
{
	struct ptmod_config config = config_for(0);
	int fd = control_open();

	(void)unused;
	must(!write_text(CGROUP "/memory.max", "8M") && !write_text(CGROUP "/cgroup.procs", "0"));
	config.ring_size = 16 * MIB;
	must(configure(fd, &config) == ENOMEM && config.refusal.reason == PTMOD_REASON_NONE);
	must(!write_text(CGROUP "/memory.max", "max"));
	config = config_for(0);
	must(!configure(fd, &config));
	must(read_number(CGROUP "/memory.current") >= (long)caps_of(0).memory_used);
}

TEST(memory_is_charged_to_the_callers_cgroup)
{
	struct child child;

	NEED(may_disrupt() && !write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory"),
	     "needs the memory controller");
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	child = child_start(configure_in_small_cgroup, 0);
	child_go(&child);
	EXPECT_EQ(0, child_wait(&child));
	await(!rmdir(CGROUP));
	EXPECT_TRUE(all_is_free());
}

TEST(ring_is_on_its_cpus_node)
{
	unsigned int cpu, node;
	struct session *session;
	unsigned long elsewhere;

	pin_to(nth_cpu(0));
	ASSERT_EQ(0, getcpu(&cpu, &node));
	elsewhere = node ? 1 : 2;
	NEED(!syscall(SYS_set_mempolicy, MPOL_PREFERRED, &elsewhere, 64), "there is one node");
	session = session_open(config_for(0));
	for (size_t offset = 0; offset < MIB; offset += 16 * PAGE) {
		int found = -1;

		syscall(SYS_get_mempolicy, &found, NULL, 0, session->rings[0].mapped_data + offset,
			MPOL_F_NODE | MPOL_F_ADDR);
		ASSERT_EQ((int)node, found);
	}
}

static bool is_zero(const void *memory, size_t size)
{
	return !*(const char *)memory && !memcmp(memory, (const char *)memory + 1, size - 1);
}

/* Pipes take their pages from the same free lists as rings do. A program's own memory does not. */
static void soil_free_pages(void)
{
	void *dirt = memset(shared_memory(MIB), 0xff, MIB);
	int pipes[8][2];

	for (size_t i = 0; i < ARRAY_SIZE(pipes); i++) {
		must(!pipe(pipes[i]) && fcntl(pipes[i][1], F_SETPIPE_SZ, MIB) >= 0);
		must(write(pipes[i][1], dirt, MIB) == MIB);
	}
	for (size_t i = 0; i < ARRAY_SIZE(pipes); i++) {
		close(pipes[i][0]);
		close(pipes[i][1]);
	}
}

TEST(pages_are_zeroed)
{
	struct session *session;

	pin_to(nth_cpu(0));
	soil_free_pages();
	session = session_open(config_for(0));
	for (const struct ring *ring = session->rings; ring < session->rings + session->nr_rings;
	     ring++) {
		EXPECT_TRUE(is_zero(ring->mapped_data, session->config.ring_size));
		EXPECT_TRUE(is_zero(ring->mapped_records,
				    session->config.nr_records * sizeof(struct ptmod_record)));
		EXPECT_TRUE(is_zero(ring->control->reserved0, PAGE - 3 * sizeof(uint64_t)));
	}
}

static int map_error(int fd, size_t size, int protection, int flags, off_t offset)
{
	return mmap(NULL, size, protection, flags, fd, offset) == MAP_FAILED ? errno : 0;
}

TEST(data_cannot_be_made_writable)
{
	const int both = PROT_READ | PROT_WRITE;
	struct session *session = session_open(config_for(0));
	const struct ring *ring = &session->rings[0];
	size_t records = session->config.nr_records * sizeof(struct ptmod_record);
	int memory = open("/proc/self/mem", O_RDWR);

	ASSERT_GE(memory, 0);
	EXPECT_EQ(EACCES, map_error(ring->fd, MIB, both, MAP_SHARED, PTMOD_MMAP_DATA));
	EXPECT_EQ(EACCES, map_error(ring->fd, records, both, MAP_SHARED, PTMOD_MMAP_RECORDS));
	EXPECT_EQ(EINVAL, map_error(ring->fd, MIB, both, MAP_PRIVATE, PTMOD_MMAP_DATA));
	EXPECT_EQ(-1, mprotect((void *)ring->mapped_data, PAGE, both));
	EXPECT_EQ(-1, mprotect((void *)ring->mapped_records, PAGE, both));
	EXPECT_EQ(-1, mprotect((void *)ring->mapped_data, PAGE, PROT_READ | PROT_EXEC));
	EXPECT_EQ(-1, pwrite(memory, "x", 1, (uintptr_t)ring->mapped_data));
	EXPECT_EQ(-1, write(ring->fd, "x", 1));
	EXPECT_EQ(0, ring->mapped_data[0]);
}

TEST(nothing_else_can_be_mapped)
{
	int unowned = ring_open(nth_cpu(0));
	struct session *session = session_open(config_for(0));
	const struct ring *ring = &session->rings[0];

	EXPECT_EQ(ENXIO, map_error(unowned, PAGE, PROT_READ, MAP_SHARED, PTMOD_MMAP_CONTROL));
	EXPECT_EQ(ENODEV, map_error(session->fd, PAGE, PROT_READ, MAP_SHARED, 0));
	EXPECT_EQ(EINVAL, map_error(ring->fd, 2 * PAGE, PROT_READ, MAP_SHARED, PTMOD_MMAP_CONTROL));
	EXPECT_EQ(EINVAL, map_error(ring->fd, PAGE, PROT_READ, MAP_SHARED, PAGE));
	EXPECT_EQ(EINVAL, map_error(ring->fd, 3 * MIB, PROT_READ, MAP_SHARED, PTMOD_MMAP_DATA));
	EXPECT_EQ(EINVAL, map_error(ring->fd, MIB, PROT_READ, MAP_SHARED, PTMOD_MMAP_DATA + PAGE));
	EXPECT_EQ(MAP_FAILED, mremap(ring->control, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
}

TEST(nonsense_tails_are_ignored)
{
	const uint64_t tails[] = { ~0ULL, 1ULL << 63, 1ULL << 32, MIB };
	struct ptmod_config config = config_for(0);
	struct ptmod_ring_control *control;
	struct session *session;
	struct tally found;

	pin_to(nth_cpu(0));
	config.ring_size = 32 * KIB;
	session = session_start(config);
	control = session->rings[0].control;
	for (size_t i = 0; i < ARRAY_SIZE(tails); i++) {
		control->data_tail = tails[i];
		control->record_tail = tails[i];
		poll_one(session->rings[0].fd, 0);
		count_up(i * 1000, 1000);
	}
	session_do(session, PTMOD_IOC_STOP);
	control->data_tail = 0;
	control->record_tail = 0;
	session_drain(session);
	found = tally(session, getpid());
	EXPECT_EQ(32 * KIB, control->data_head);
	EXPECT_EQ(0, found.first);
	EXPECT_EQ(0, found.wrong);
}

TEST(driver_believes_nothing_on_the_control_page)
{
	static char bytes[2 * MIB]; /* more than the ring, so that a read can be too long */
	struct session *session;
	struct ring *ring;

	pin_to(nth_cpu(0));
	session = session_start(config_for(0));
	ring = &session->rings[0];
	fcntl(ring->fd, F_SETFL, O_NONBLOCK);
	srandom(1);
	for (int round = 0; round < 20; round++) {
		ssize_t length;

		for (size_t i = 0; i < sizeof(*ring->control); i++)
			((char *)ring->control)[i] = random();
		poll_one(ring->fd, 0);
		length = read(ring->fd, bytes, sizeof(bytes));
		EXPECT_TRUE(length < 0 ? errno == EAGAIN : length <= (ssize_t)MIB);
		count_up(0, 100);
		session_do(session, PTMOD_IOC_FLUSH);
	}
	session_do(session, PTMOD_IOC_STOP);
	EXPECT_EQ(session_status(session).bytes, ring->control->data_head);
}

enum ending {
	CLOSE_CONTROL,
	CLOSE_RING,
	UNMAP,
	END_FORK,
	KILL_PROGRAM,
	NR_ENDINGS
};

static void sleep_forever(long unused)
{
	(void)unused;
	pause();
}

/* The digits of @order in the factorial number system pick a permutation. */
static void end_in_order(unsigned int order, bool unload)
{
	enum ending left[] = { CLOSE_CONTROL, CLOSE_RING, UNMAP, END_FORK, KILL_PROGRAM };
	struct child program = child_start(count_forever, 0), forked;
	struct ptmod_config config = config_for(program.pid);
	int control = control_open(), ring, users = NR_ENDINGS - 1;
	void *data;

	config.ring_size = PTMOD_MIN_RING_SIZE;
	config.mode = order % 3;
	must(!configure(control, &config) && !request(control, PTMOD_IOC_START, NULL));
	ring = ring_open(nth_cpu(0));
	data = mmap(NULL, config.ring_size, PROT_READ, MAP_SHARED, ring, PTMOD_MMAP_DATA);
	must(data != MAP_FAILED);
	forked = child_start(sleep_forever, 0);
	child_go(&program);
	sleep_ms(5);
	for (unsigned int n = NR_ENDINGS; n; order /= n--) {
		enum ending ending = left[order % n];

		left[order % n] = left[n - 1];
		if (ending == CLOSE_CONTROL || ending == CLOSE_RING)
			close(ending == CLOSE_RING ? ring : control);
		else if (ending == UNMAP)
			must(!munmap(data, config.ring_size));
		else
			child_kill(ending == END_FORK ? &forked : &program);

		users -= ending != KILL_PROGRAM;
		if (users) {
			must(driver_unload() == EWOULDBLOCK);
		} else if (unload) {
			must(all_is_free());
			await(!driver_unload());
			driver_load();
			unload = false;
		}
	}
}

TEST(endings_in_any_order_leave_nothing)
{
	const char *suite = getenv("PTMOD_SUITE");
	unsigned int step = suite && !strcmp(suite, "test") ? 7 : 1;

	for (unsigned int order = 0; order < 120; order += step) {
		end_in_order(order, driver_file() && order % 9 == 0);
		ASSERT_TRUE(all_is_free());
	}
}

static void trace_everything(long mode)
{
	struct ptmod_config config = config_for(0);

	config.scope = PTMOD_SCOPE_CPU;
	config.flags |= PTMOD_F_KERNEL;
	config.mode = mode;
	session_start(config);
	count_forever(0);
}

TEST(killed_owner_leaves_nothing)
{
	for (unsigned int i = 0; i < 8; i++) {
		struct child owner = child_start(trace_everything,
						 i % 2 ? PTMOD_MODE_FLIGHT : PTMOD_MODE_STREAM);

		child_go(&owner);
		sleep_ms(i * i);
		child_kill(&owner);
		ASSERT_TRUE(all_is_free());
	}
}

TEST(module_stays_while_it_is_mapped)
{
	struct session *session = session_start(config_for(0));

	close(session->fd);
	for (unsigned int i = 0; i < session->nr_rings; i++)
		close(session->rings[i].fd);
	EXPECT_EQ(EWOULDBLOCK, driver_unload());
	EXPECT_EQ(PTMOD_ABI_VERSION, session->rings[0].control->abi_version);
}

TEST_HARNESS_MAIN
