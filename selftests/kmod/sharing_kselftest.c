// SPDX-License-Identifier: GPL-2.0
/* Many traces on the same CPUs, whose rings they are, and rings that come on demand. */
#include <sched.h>
#include <sys/resource.h>

#include "support/harness.h"

#define NR_TRACES 16
#define COUNT 1000
#define LIMIT_PARAMETER "/sys/module/ptmod/parameters/max_memory_mb"

/* Gives up the CPU often, and moves, so that the traces take turns on each CPU. */
static void count_in_turns(long count)
{
	for (long i = 0; i < count; i++) {
		if (i % 400 == 0)
			pin_to(nth_cpu(i / 400));
		if (i % 20 == 0)
			sched_yield();
		count_up(i, 1);
	}
}

/* Each bit of @n chooses a setting. */
static struct ptmod_config config_number(int n, pid_t pid, const struct ptmod_caps *caps)
{
	struct ptmod_config config = config_for(pid);

	config.mode = n & 1 ? PTMOD_MODE_LOSSLESS : PTMOD_MODE_FLIGHT;
	config.ring_size = n & 1 ? 16 * KIB : 256 * KIB;
	config.options = n & 2 ? PTMOD_OPT_NO_RETCOMP : 0;
	config.options |= n & 4 ? caps->options & PTMOD_OPT_CYC : 0;
	return config;
}

/* The parent makes all the traces, so each /dev/ptraceN has to be that of the newest. */
TEST(sixteen_traces_are_each_exact_with_their_own_settings)
{
	struct ptmod_ip_range range = { place_in_program(digit_stubs), PAGE, PTMOD_RANGE_FILTER,
					0 };
	struct ptmod_caps caps = common_caps();
	struct session *sessions[NR_TRACES];
	struct child children[NR_TRACES];
	struct rlimit files;
	int finished = 0;

	/* Each trace has a file for each CPU. */
	must(!getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	must(!setrlimit(RLIMIT_NOFILE, &files));
	for (int n = 0; n < NR_TRACES; n++) {
		children[n] = child_start(count_in_turns, COUNT + n);
		sessions[n] = session_open(config_number(n, children[n].pid, &caps));
		/* The child may not be at its gate yet. */
		if (n & 8 && caps.nr_ranges)
			ASSERT_EQ(0, session_set_range(sessions[n], range));
		session_do(sessions[n], PTMOD_IOC_START);
	}
	for (int n = 0; n < NR_TRACES; n++)
		child_go(&children[n]);
	while (finished < NR_TRACES) {
		sleep_ms(20);
		finished = 0;
		for (int n = 0; n < NR_TRACES; n++) {
			if (n & 1)
				session_drain(sessions[n]);
			finished += !!poll_one(sessions[n]->fd, 0);
		}
	}
	for (int n = 0; n < NR_TRACES; n++) {
		struct tally own, all;

		EXPECT_EQ(0, child_wait(&children[n]));
		session_stop(sessions[n]);
		own = tally(sessions[n], children[n].pid);
		all = tally(sessions[n], ANY);
		EXPECT_TRUE(counted(sessions[n], &own, COUNT + n));
		EXPECT_EQ(own.spans, all.spans);
		EXPECT_GT(own.spans, 2);
		EXPECT_EQ(!!(sessions[n]->config.options & PTMOD_OPT_CYC), !!own.packets[ppt_cyc]);
		EXPECT_EQ(n & 8 && caps.nr_ranges, !own.other_entries);
	}
}

TEST(traces_come_and_go_beside_one_that_runs)
{
	struct child other = child_start(count_forever, 0);
	struct session *session;

	pin_to(nth_cpu(0));
	child_go(&other);
	session = session_start(config_for(0));
	for (int i = 0; i < 4; i++) {
		struct session *brief = session_start(config_for(other.pid));

		count_up(i * 100, 100);
		sched_yield();
		session_close(brief);
	}
	child_kill(&other);
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, getpid(), 400));
}

static struct ptmod_config config_on_cpu(cpu_set_t *set, unsigned int cpu)
{
	struct ptmod_config config = config_for(0);

	CPU_ZERO(set);
	CPU_SET(cpu, set);
	config.cpus = (uintptr_t)set;
	config.cpus_size = sizeof(*set);
	return config;
}

TEST(a_task_may_have_a_trace_for_each_cpu)
{
	struct session *sessions[2];
	cpu_set_t set;

	NEED(nr_online_cpus() > 1, "needs two CPUs");
	for (int i = 0; i < 2; i++)
		sessions[i] = session_start(config_on_cpu(&set, nth_cpu(i)));
	for (int i = 0; i < 2; i++) {
		pin_to(nth_cpu(i));
		count_up(0, COUNT + i);
	}
	for (int i = 0; i < 2; i++) {
		struct tally found;

		/* Each has a gap for the time on the other's CPU. */
		session_stop(sessions[i]);
		found = tally(sessions[i], getpid());
		EXPECT_EQ(COUNT + i, found.numbers);
		EXPECT_EQ(0, found.wrong);
	}
}

TEST(a_followed_task_cannot_be_added_to_another_trace)
{
	struct child child = child_start(count_job, 0);
	struct ptmod_add_task add = { sizeof(add), child.pid };
	struct session *first = session_open(config_for(child.pid));
	struct session *second = session_open(config_for(0));

	EXPECT_EQ(EBUSY, request(second->fd, PTMOD_IOC_ADD_TASK, &add));
	EXPECT_EQ(1, session_status(second).nr_tasks);
	session_close(first);
	EXPECT_EQ(0, request(second->fd, PTMOD_IOC_ADD_TASK, &add));
	child_kill(&child);
}

TEST(a_trace_of_cpus_shares_them_with_none)
{
	for (int order = 0; order < 2; order++) {
		struct ptmod_config configs[2] = { config_for(0), config_for(0) };
		int fd = control_open();
		struct session *first;

		configs[order].scope = PTMOD_SCOPE_CPU;
		first = session_open(configs[0]);
		EXPECT_EQ(EBUSY, configure(fd, &configs[1]));
		EXPECT_EQ(PTMOD_REASON_BUSY_PTMOD, configs[1].refusal.reason);
		session_close(first);
		EXPECT_EQ(0, configure(fd, &configs[1]));
		close(fd);
	}
}

static void *map_control(int ring)
{
	return mmap(NULL, PAGE, PROT_READ, MAP_SHARED, ring, PTMOD_MMAP_CONTROL);
}

static void find_no_ring(long control)
{
	int ring;
	char byte;

	close(control);
	ring = ring_open(nth_cpu(0));
	must(ring >= 0 && map_control(ring) == MAP_FAILED && errno == ENXIO);
	must(read(ring, &byte, 1) < 0 && errno == EBUSY);
}

static void find_the_ring(long unused)
{
	(void)unused;
	must(map_control(ring_open(nth_cpu(0))) != MAP_FAILED);
}

TEST(only_a_holder_of_the_control_file_gets_a_ring)
{
	struct ptmod_config config = config_for(0);
	int control = control_open();

	ASSERT_EQ(0, configure(control, &config));
	for (int holds = 0; holds < 2; holds++) {
		struct child child = child_start(holds ? find_the_ring : find_no_ring, control);

		child_go(&child);
		EXPECT_EQ(0, child_wait(&child));
	}
}

TEST(the_control_file_hands_out_each_ring_once)
{
	const struct ptmod_ring_control *page;
	int control = control_open(), ring;
	cpu_set_t set;
	struct ptmod_config config = config_on_cpu(&set, nth_cpu(1));

	EXPECT_EQ(-1, ring_of(control, nth_cpu(1)));
	EXPECT_EQ(ENXIO, errno);
	ASSERT_EQ(0, configure(control, &config));
	ring = ring_of(control, nth_cpu(1));
	EXPECT_EQ(FD_CLOEXEC, fcntl(ring, F_GETFD));
	page = map_control(ring);
	ASSERT_NE(MAP_FAILED, page);
	EXPECT_EQ(nth_cpu(1), page->cpu);
	EXPECT_EQ(-1, ring_of(control, nth_cpu(1)));
	EXPECT_EQ(EBUSY, errno);
	EXPECT_EQ(-1, ring_of(control, nth_cpu(1) ^ 1));
	EXPECT_EQ(ENODEV, errno);
	EXPECT_EQ(-1, ring_of(control, -1));
	EXPECT_EQ(ENODEV, errno);
}

/* A started trace of the caller, with no ring open. */
static struct session *start_on_demand(void)
{
	struct session *session = calloc(1, sizeof(*session));

	must(session);
	pin_to(nth_cpu(0));
	session->fd = control_open();
	session->config = config_for(0);
	session->config.flags |= PTMOD_F_ON_DEMAND;
	must(!configure(session->fd, &session->config));
	session_do(session, PTMOD_IOC_START);
	return session;
}

static uint64_t rings_allocated(void)
{
	return (caps_of(0).memory_used - nr_online_cpus() * PAGE) / MIB;
}

TEST(a_ring_on_demand_comes_before_the_first_instruction_on_its_cpu)
{
	struct session *session;

	NEED(nr_online_cpus() > 1, "needs two CPUs");
	session = start_on_demand();
	count_up(0, COUNT);
	EXPECT_EQ(1, rings_allocated());
	pin_to(nth_cpu(1));
	count_up(COUNT, COUNT);
	EXPECT_EQ(2, rings_allocated());
	session_do(session, PTMOD_IOC_STOP);
	session_add_ring(session, nth_cpu(0));
	session_add_ring(session, nth_cpu(1));
	session_drain(session);
	EXPECT_TRUE(traced_whole(session, getpid(), 2 * COUNT));
}

TEST(a_ring_that_cannot_be_had_is_a_gap)
{
	const struct ptmod_ring_control *page;
	struct session *session;
	char old[32];
	int ring;

	NEED(nr_online_cpus() > 1, "needs two CPUs");
	session = start_on_demand();
	ring = ring_of(session->fd, nth_cpu(1));
	page = map_control(ring);
	ASSERT_NE(MAP_FAILED, page);
	snprintf(old, sizeof(old), "%ld", read_number(LIMIT_PARAMETER));
	ASSERT_EQ(0, write_text(LIMIT_PARAMETER, "2"));
	pin_to(nth_cpu(1));
	EXPECT_EQ(0, page->record_head);
	EXPECT_GT(page->lost_records, 0);
	EXPECT_EQ(PTMOD_CAUSE_NO_MEMORY, page->lost_cause);
	write_text(LIMIT_PARAMETER, old);

	/* The driver tries again. */
	await(page->record_head);
	munmap((void *)page, PAGE);
	close(ring);
	count_up(0, COUNT);
	session_add_ring(session, nth_cpu(1));
	session_stop(session);
	EXPECT_EQ(1, count_records(session, PTMOD_RECORD_LOST, PTMOD_CAUSE_NO_MEMORY));
	EXPECT_EQ(COUNT, tally(session, getpid()).numbers);
}

TEST(small_rings_on_demand_need_no_locked_memory)
{
	struct ptmod_config config = config_for(0);
	int fd = control_open();

	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 });
	keep_capabilities(1ULL << CAP_PERFMON);
	config.flags |= PTMOD_F_ON_DEMAND;
	EXPECT_EQ(ENOMEM, configure(fd, &config));
	EXPECT_EQ(PTMOD_REASON_MEMLOCK, config.refusal.reason);
	config = config_for(0);
	config.flags |= PTMOD_F_ON_DEMAND;
	config.ring_size = 512 * KIB;
	EXPECT_EQ(0, configure(fd, &config));
}

TEST_HARNESS_MAIN
