// SPDX-License-Identifier: GPL-2.0
/* Who is traced, and when. */
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include "support/harness.h"

#define COUNT 1000
#define NR_THREADS 4

static pid_t *tids;
static volatile uint32_t *rounds;

__attribute__((constructor)) static void share_with_children(void)
{
	tids = shared_memory(PAGE);
	rounds = shared_memory(PAGE);
}

static void count_and_migrate(long first_cpu)
{
	for (int i = 0; i < 10; i++) {
		pin_to(nth_cpu(first_cpu + i));
		count_up(i * COUNT / 10, COUNT / 10);
	}
}

static void *migrating_thread(void *index)
{
	tids[(long)index] = gettid();
	count_and_migrate((long)index);
	return NULL;
}

static void run_threads(long count)
{
	pthread_t threads[NR_THREADS];

	for (long i = 0; i < count; i++)
		must(!pthread_create(&threads[i], NULL, migrating_thread, (void *)i));
	count_up(0, COUNT);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

TEST(process_scope_follows_threads_across_cpus)
{
	struct session *session = session_trace(config_for(0), run_threads, NR_THREADS);

	EXPECT_TRUE(traced_whole(session, session->config.pid, COUNT));
	for (int i = 0; i < NR_THREADS; i++) {
		struct tally found = tally(session, tids[i]);

		EXPECT_TRUE(counted(session, &found, COUNT));
		EXPECT_GE(found.cpus, nr_online_cpus() > 1 ? 2 : 1);
		EXPECT_EQ(0, found.kernel_ips);
	}
	EXPECT_EQ(NR_THREADS + 1, count_records(session, PTMOD_RECORD_END, PTMOD_CAUSE_EXIT));
	EXPECT_EQ(session->config.pid, last_record(session, PTMOD_RECORD_END)->pid);
	EXPECT_EQ(0, tally(session, getpid()).spans);
}

TEST(thread_scope_leaves_other_threads_out)
{
	struct ptmod_config config = config_for(0);
	struct session *session;

	config.scope = PTMOD_SCOPE_THREAD;
	session = session_trace(config, run_threads, 1);
	EXPECT_TRUE(traced_whole(session, session->config.pid, COUNT));
	EXPECT_EQ(0, tally(session, tids[0]).spans);
}

/* Each generation outlives its parent. */
static void fork_generations(long left)
{
	for (; left; left--) {
		tids[left - 1] = getpid();
		count_up(0, COUNT);
		if (left > 1 && fork())
			return;
	}
}

TEST(children_are_followed_on_request)
{
	struct ptmod_config config = config_for(0);
	struct session *session;

	config.flags |= PTMOD_F_CHILDREN;
	session = session_trace(config, fork_generations, 3);
	for (int i = 0; i < 3; i++)
		EXPECT_TRUE(traced_whole(session, tids[i], COUNT));
	EXPECT_EQ(0, session_status(session).nr_tasks);
}

static void fork_and_wait(long unused)
{
	struct child child = child_start(count_job, COUNT);

	(void)unused;
	tids[0] = child.pid;
	child_go(&child);
	must(!child_wait(&child));
}

TEST(children_are_left_out_otherwise)
{
	struct session *session = session_trace(config_for(0), fork_and_wait, 0);

	EXPECT_GT(tally(session, session->config.pid).spans, 0);
	EXPECT_EQ(0, tally(session, tids[0]).spans);
}

static void exec_compat(long unused)
{
	char path[PATH_MAX] = "";

	(void)unused;
	count_up(0, COUNT);
	must(readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 && !chdir(dirname(path)));
	execl("./compat", "compat", NULL);
	_exit(errno == ENOEXEC ? KSFT_SKIP : KSFT_FAIL);
}

/* Return: the status of the 32-bit program, untraced. */
static int run_compat(void)
{
	struct child child = child_start(exec_compat, 0);
	int status;

	child_go(&child);
	status = child_wait(&child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : KSFT_FAIL;
}

TEST(a_32_bit_program_can_use_the_abi)
{
	int status = run_compat();

	NEED(status != KSFT_SKIP, "the kernel runs no 32-bit programs");
	EXPECT_EQ(0, status);
}

TEST(on_exec_begins_with_the_new_32_bit_image)
{
	struct ptmod_config config = config_for(0);
	struct session *session;
	struct tally found;

	NEED(run_compat() != KSFT_SKIP, "the kernel runs no 32-bit programs");
	config.flags |= PTMOD_F_ON_EXEC;
	session = session_trace(config, exec_compat, 0);
	found = tally(session, session->config.pid);
	EXPECT_EQ(0, found.numbers);
	EXPECT_GT(found.mode32, 0);
	EXPECT_GT(found.user_ips, 0);
	EXPECT_EQ(1, count_records(session, PTMOD_RECORD_BEGIN, PTMOD_CAUSE_EXEC));
	EXPECT_EQ(0, count_records(session, PTMOD_RECORD_END, PTMOD_CAUSE_EXEC));
}

static void *exec_true(void *unused)
{
	(void)unused;
	tids[0] = gettid();
	count_up(0, COUNT);
	execlp("true", "true", NULL);
	_exit(1);
}

static void exec_from_thread(long unused)
{
	pthread_t thread;

	(void)unused;
	must(!pthread_create(&thread, NULL, exec_true, NULL));
	pause();
}

TEST(thread_that_execs_takes_its_leaders_id)
{
	struct session *session = session_trace(config_for(0), exec_from_thread, 0);

	EXPECT_TRUE(traced_whole(session, tids[0], COUNT));
	EXPECT_EQ(1, count_records(session, PTMOD_RECORD_END, PTMOD_CAUSE_EXEC));
	EXPECT_EQ(session->config.pid, last_record(session, PTMOD_RECORD_END)->tid);
}

static _Noreturn void count_in_rounds(long index)
{
	for (;; rounds[index]++) {
		count_up(rounds[index] * 100, 100);
		sleep_ms(1);
	}
}

static void *endless_thread(void *unused)
{
	(void)unused;
	__atomic_store_n(&tids[0], gettid(), __ATOMIC_RELEASE);
	count_in_rounds(0);
}

static void count_in_two_threads(long index)
{
	pthread_t thread;

	must(!pthread_create(&thread, NULL, endless_thread, NULL));
	count_in_rounds(index);
}

TEST(running_processes_can_be_attached_and_added)
{
	struct child first = child_start(count_in_two_threads, 1);
	struct child second = child_start(count_in_rounds, 2);
	struct ptmod_add_task add = { .size = sizeof(add), .pid = second.pid };
	struct session *session;

	tids[0] = 0;
	child_go(&first);
	child_go(&second);
	await(__atomic_load_n(&tids[0], __ATOMIC_ACQUIRE));
	session = session_start(config_for(first.pid));
	EXPECT_EQ(2, session_status(session).nr_tasks);
	EXPECT_EQ(0, request(session->fd, PTMOD_IOC_ADD_TASK, &add));
	EXPECT_EQ(0, request(session->fd, PTMOD_IOC_ADD_TASK, &add));
	EXPECT_EQ(3, session_status(session).nr_tasks);
	for (int i = 0; i < 3; i++) {
		uint32_t wanted = rounds[i] + 5;

		await(rounds[i] >= wanted);
	}
	session_stop(session);
	child_kill(&first);
	child_kill(&second);
	EXPECT_EQ(ESRCH, request(session->fd, PTMOD_IOC_ADD_TASK, &add));

	tids[1] = first.pid;
	tids[2] = second.pid;
	for (int i = 0; i < 3; i++) {
		struct tally found = tally(session, tids[i]);

		EXPECT_GT(found.numbers, 0);
		EXPECT_EQ(0, found.wrong);
	}
}

TEST(cpu_scope_tells_tasks_apart)
{
	struct child child = child_start(run_threads, 2);
	struct ptmod_config config = config_for(0);
	struct session *session;

	config.scope = PTMOD_SCOPE_CPU;
	config.ring_size = on_model() ? MIB : 16 * MIB;
	session = session_start(config);
	session_finish(session, &child);
	EXPECT_TRUE(traced_whole(session, child.pid, COUNT));
	EXPECT_TRUE(traced_whole(session, tids[0], COUNT));
	EXPECT_TRUE(traced_whole(session, tids[1], COUNT));
	EXPECT_GT(tally(session, getpid()).spans, 0);
	EXPECT_EQ(0, poll_one(session->fd, 0));
}

static struct ptmod_config config_for_cpu(cpu_set_t *set, unsigned int cpu)
{
	struct ptmod_config config = config_for(0);

	CPU_ZERO(set);
	CPU_SET(cpu, set);
	config.scope = PTMOD_SCOPE_CPU;
	config.cpus = (uintptr_t)set;
	config.cpus_size = sizeof(*set);
	return config;
}

TEST(two_traces_share_the_machine)
{
	struct session *sessions[2];
	cpu_set_t set;

	NEED(nr_online_cpus() > 1, "needs two CPUs");
	for (int i = 0; i < 2; i++)
		sessions[i] = session_start(config_for_cpu(&set, nth_cpu(i)));
	for (int i = 0; i < 2; i++) {
		pin_to(nth_cpu(i));
		count_up(0, COUNT + i);
	}
	for (int i = 0; i < 2; i++) {
		session_stop(sessions[i]);
		EXPECT_TRUE(traced_whole(sessions[i], getpid(), COUNT + i));
	}
}

TEST(kernel_alone_includes_the_idle_task)
{
	cpu_set_t set;
	struct ptmod_config config = config_for_cpu(&set, nth_cpu(0));
	struct session *session;
	struct tally found;

	pin_to(nth_cpu(0));
	config.flags = PTMOD_F_KERNEL;
	config.ring_size = 4 * MIB;
	session = session_start(config);
	count_up(0, 10);
	/* On a busy host, one sleep can be over before the CPU has gone idle. */
	for (int i = 0; i < 4; i++)
		sleep_ms(5);
	session_stop(session);
	found = tally(session, getpid());
	EXPECT_GT(found.kernel_ips, 0);
	EXPECT_EQ(0, found.user_ips);
	EXPECT_GT(tally(session, 0).kernel_ips, 0);
}

TEST(user_and_kernel_together)
{
	struct ptmod_config config = config_for(0);
	struct session *session;
	struct tally found;

	config.flags |= PTMOD_F_KERNEL;
	config.ring_size = 8 * MIB;
	session = session_trace(config, count_and_migrate, 0);
	found = tally(session, session->config.pid);
	EXPECT_TRUE(counted(session, &found, COUNT));
	EXPECT_GT(found.kernel_ips, 0);
}

static void count_in_container(long unused)
{
	must(!unshare(CLONE_NEWPID));
	fork_and_wait(unused);
}

TEST(container_has_the_tracers_pids)
{
	struct ptmod_config config = config_for(0);
	struct session *session;

	config.flags |= PTMOD_F_CHILDREN;
	session = session_trace(config, count_in_container, 0);
	EXPECT_TRUE(traced_whole(session, tids[0], COUNT));
}

static void trace_from_container(long unused)
{
	cpu_set_t set;
	struct session *session;

	(void)unused;
	pin_to(nth_cpu(0));
	session = session_start(config_for_cpu(&set, nth_cpu(0)));
	count_up(0, COUNT);
	sleep_ms(100);
	session_stop(session);
	must(getpid() == 1 && traced_whole(session, 1, COUNT));
	must(tally(session, ANY).spans > tally(session, 1).spans);
	for (size_t i = 0; i < session->rings[0].nr_records; i++) {
		uint32_t tid = session->rings[0].records[i].tid;

		must(tid == 1 || tid == PTMOD_PID_UNKNOWN);
	}
}

TEST(tracer_in_a_container_sees_no_outside_pids)
{
	struct child outsider, tracer;

	pin_to(nth_cpu(0));
	outsider = child_start(count_forever, 0);
	child_go(&outsider);
	ASSERT_EQ(0, unshare(CLONE_NEWPID));
	tracer = child_start(trace_from_container, 0);
	child_go(&tracer);
	EXPECT_EQ(0, child_wait(&tracer));
	child_kill(&outsider);
}

static void switch_around_calls(int fd, int times)
{
	for (int i = 0; i < times; i++) {
		call_marker();
		must(!request(fd, PTMOD_IOC_THREAD_ON, NULL));
		count_up(i, 1);
		must(!request(fd, PTMOD_IOC_THREAD_OFF, NULL));
	}
}

TEST(thread_switches_itself_a_thousand_times)
{
	struct ptmod_config config = config_for(0);
	struct session *session;
	struct tally found;

	config.flags |= PTMOD_F_THREADS_OFF;
	session = session_start(config);
	switch_around_calls(session->fd, 1000);
	session_stop(session);
	found = tally(session, getpid());
	EXPECT_TRUE(counted(session, &found, 1000));
	EXPECT_EQ(0, found.markers);
	EXPECT_EQ(1000, count_records(session, PTMOD_RECORD_BEGIN, PTMOD_CAUSE_THREAD));
}

static void switch_without_privilege(long fd)
{
	struct ptmod_status status = { .size = sizeof(status) };

	must(!setresuid(65534, 65534, 65534));
	must(request(fd, PTMOD_IOC_STOP, NULL) == ENOTTY);
	must(request(fd, PTMOD_IOC_GET_STATUS, &status) == ENOTTY);
	switch_around_calls(fd, 10);
}

TEST(switch_descriptor_switches_and_no_more)
{
	struct ptmod_config config = config_for(0);
	struct session *session;
	struct child child;
	int fd;

	config.flags |= PTMOD_F_THREADS_OFF | PTMOD_F_CHILDREN;
	session = session_start(config);
	fd = ioctl(session->fd, PTMOD_IOC_OPEN_SWITCH, 0);
	EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
	child = child_start(switch_without_privilege, fd);
	child_go(&child);
	EXPECT_EQ(0, child_wait(&child));
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, child.pid, 10));
	EXPECT_EQ(0, tally(session, ANY).markers);

	session_close(session);
	EXPECT_FALSE(caps_of(nth_cpu(0)).flags & PTMOD_CPU_BUSY);
	EXPECT_EQ(ESRCH, request(fd, PTMOD_IOC_THREAD_ON, NULL));
}

TEST(start_and_stop_repeat)
{
	struct session *session = session_open(config_for(0));
	struct tally found;

	for (int i = 0; i < 100; i++) {
		call_marker();
		session_do(session, PTMOD_IOC_START);
		count_up(i, 1);
		session_stop(session);
	}
	found = tally(session, getpid());
	EXPECT_TRUE(counted(session, &found, 100));
	EXPECT_EQ(0, found.markers);
}

static void *crashing_thread(void *unused)
{
	(void)unused;
	tids[0] = gettid();
	__builtin_trap();
}

static void ignore(int number)
{
	(void)number;
}

static void crash_in_thread(long unused)
{
	pthread_t thread;

	(void)unused;
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	signal(SIGSEGV, ignore);
	raise(SIGSEGV);
	raise(SIGSTOP);
	must(!pthread_create(&thread, NULL, crashing_thread, NULL));
	pause();
}

TEST(crash_is_reported_without_a_trigger)
{
	struct child child = child_start(crash_in_thread, 0);
	struct session *session = session_start(config_for(child.pid));
	struct ptmod_status status;

	child_go(&child);
	await(process_state(child.pid) == 'T');
	EXPECT_EQ(0, session_status(session).crash_signal);
	kill(child.pid, SIGCONT);
	EXPECT_EQ(SIGILL, WTERMSIG(child_wait(&child)));
	session_stop(session);
	status = session_status(session);
	EXPECT_EQ(SIGILL, status.crash_signal);
	EXPECT_EQ(child.pid, status.crash_pid);
	EXPECT_EQ(tids[0], status.crash_tid);
	EXPECT_LT(status.crash_tsc, last_record(session, PTMOD_RECORD_END)->tsc);
	EXPECT_GT(status.crash_tsc, 0);
	EXPECT_EQ(0, status.nr_triggers);
}

static void sleep_twice(long ms)
{
	sleep_ms(ms);
	sleep_ms(ms);
}

TEST(waits_and_system_calls_are_recorded_only_on_request)
{
	const uint32_t flags[] = { 0, PTMOD_F_WAITS, PTMOD_F_SYSCALLS };

	for (size_t i = 0; i < sizeof(flags) / sizeof(flags[0]); i++) {
		struct ptmod_config config = config_for(0);
		struct session *session;

		config.flags |= flags[i];
		session = session_trace(config, sleep_twice, 200);
		EXPECT_EQ(flags[i] == PTMOD_F_WAITS,
			  !!count_records(session, PTMOD_RECORD_WAKEUP, ANY));
		EXPECT_EQ(flags[i] == PTMOD_F_SYSCALLS,
			  !!count_records(session, PTMOD_RECORD_SYSCALL, ANY));
		for (int type = PTMOD_RECORD_OFF_CPU; !i && type <= PTMOD_RECORD_MISSED; type++)
			EXPECT_EQ(0, count_records(session, type, ANY));
		session_close(session);
	}
}

TEST_HARNESS_MAIN
