// SPDX-License-Identifier: GPL-2.0
/* The flight recorder and its triggers. */
#include <limits.h>
#include <sched.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "support/harness.h"

#define RING (64 * KIB)
#define LAP (RING / BYTES_PER_NUMBER)
#define SLOW_MS 400
#define NS_PER_MS 1000000ULL

static struct session *start_flight(pid_t pid, uint32_t flags)
{
	struct ptmod_config config = config_for(pid);

	config.mode = PTMOD_MODE_FLIGHT;
	config.ring_size = RING;
	config.flags |= flags;
	return session_start(config);
}

static struct ptmod_trigger trigger_at(enum ptmod_trigger_kind kind, struct ptmod_place place)
{
	uint64_t min_ns = kind == PTMOD_TRIGGER_SLOW_CALL ? SLOW_MS * NS_PER_MS * 3 / 4 : 0;

	return (struct ptmod_trigger){ .place = place, .kind = kind, .min_ns = min_ns };
}

static struct session *run_to_trigger(const struct child *child, struct ptmod_trigger trigger,
				      uint32_t flags)
{
	struct session *session = start_flight(child->pid, flags);

	must(!session_set_trigger(session, trigger));
	child_go(child);
	must(poll_one(session->fd, WAIT_MS) & POLLPRI);
	must(session_status(session).trigger_kind == trigger.kind);
	return session;
}

/* Return: whether the last number of @tid in the frozen rings is @last. */
static bool ends_at(struct session *session, pid_t tid, uint32_t last)
{
	struct tally found;

	session_read_flight(session);
	found = tally(session, tid);
	if (!found.wrong && !unexpected_gaps(session) && found.numbers &&
	    (found.last == last || (found.last < last && last - found.last < 100 &&
				    count_records(session, PTMOD_RECORD_GAP, ANY))))
		return true;
	printf("# it ends at %u, not %u; %lu wrong\n", found.last, last, found.wrong);
	return false;
}

TEST(snapshots_keep_the_latest_bytes)
{
	struct session *session;

	pin_to(nth_cpu(0));
	session = start_flight(0, 0);
	for (uint32_t round = 1; round <= 3; round++) {
		struct ptmod_status status;

		count_up((round - 1) * 3 * LAP, 3 * LAP);
		EXPECT_EQ(0, poll_one(session->fd, 0));
		session_do(session, PTMOD_IOC_SNAPSHOT);
		count_up(0, 100);
		session_do(session, PTMOD_IOC_SNAPSHOT);
		status = session_status(session);
		EXPECT_EQ(round, status.nr_triggers);
		EXPECT_EQ(PTMOD_TRIGGER_SNAPSHOT, status.trigger_kind);
		EXPECT_TRUE(status.state & PTMOD_STATE_FROZEN);
		EXPECT_EQ(POLLPRI, poll_one(session->fd, 0));
		EXPECT_TRUE(ends_at(session, getpid(), round * 3 * LAP - 1));
		EXPECT_EQ(RING, session->rings[0].nr_bytes);
		EXPECT_GT(tally(session, getpid()).numbers, LAP / 4);
		session_do(session, PTMOD_IOC_RESUME);
	}
}

TEST(snapshot_stops_every_cpu)
{
	struct child child = child_start(count_forever, 0);
	struct session *session = start_flight(child.pid, 0);
	uint64_t bytes;

	child_go(&child);
	await(session_status(session).bytes > RING);
	session_do(session, PTMOD_IOC_SNAPSHOT);
	bytes = session_status(session).bytes;
	sleep_ms(50);
	session_do(session, PTMOD_IOC_FLUSH);
	EXPECT_EQ(bytes, session_status(session).bytes);
	session_do(session, PTMOD_IOC_RESUME);
	await(session_status(session).bytes > bytes);
	child_kill(&child);
}

TEST(read_needs_a_freeze)
{
	struct session *session;
	static char bytes[2 * RING];
	ssize_t length, total = 0;

	pin_to(nth_cpu(0));
	session = start_flight(0, 0);
	count_up(0, 2 * LAP);
	EXPECT_EQ(-1, read(session->rings[0].fd, bytes, 1));
	EXPECT_EQ(EBUSY, errno);
	session_do(session, PTMOD_IOC_SNAPSHOT);
	while ((length = read(session->rings[0].fd, bytes + total, RING)) > 0 && total < (long)RING)
		total += length;
	session_read_flight(session);
	EXPECT_EQ(RING, total);
	EXPECT_EQ(0, memcmp(bytes, session->rings[0].bytes, RING));
}

static void count_and_exit(long code)
{
	pin_to(nth_cpu(0));
	count_up(0, 2 * LAP);
	_exit(code);
}

TEST(trigger_on_exit)
{
	struct child child = child_start(count_and_exit, 7);
	struct session *session =
		run_to_trigger(&child, (struct ptmod_trigger){ .kind = PTMOD_TRIGGER_EXIT }, 0);

	EXPECT_EQ(child_wait(&child), session_status(session).trigger_value);
	EXPECT_TRUE(ends_at(session, child.pid, 2 * LAP - 1));
}

TEST(trigger_on_exit_in_cpu_scope)
{
	struct child child = child_start(count_job, 500), other = child_start(count_job, 1);
	struct ptmod_config config = config_for(child.pid);
	struct session *session;

	config.scope = PTMOD_SCOPE_CPU;
	config.mode = PTMOD_MODE_FLIGHT;
	session = session_start(config);
	ASSERT_EQ(0, session_set_trigger(session,
					 (struct ptmod_trigger){ .kind = PTMOD_TRIGGER_EXIT }));
	child_go(&other);
	child_wait(&other);
	EXPECT_EQ(0, poll_one(session->fd, 0));
	child_go(&child);
	ASSERT_EQ(POLLPRI, poll_one(session->fd, WAIT_MS));
	EXPECT_TRUE(ends_at(session, child.pid, 499));
}

static void count_and_crash(long unused)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	pin_to(nth_cpu(0));
	count_up(0, 2 * LAP);
	*(volatile long *)unused = 0;
}

TEST(trigger_on_crash)
{
	struct child child = child_start(count_and_crash, 0);
	struct session *session =
		run_to_trigger(&child, (struct ptmod_trigger){ .kind = PTMOD_TRIGGER_CRASH }, 0);
	struct ptmod_status status = session_status(session);

	EXPECT_EQ(SIGSEGV, WTERMSIG(child_wait(&child)));
	EXPECT_EQ(SIGSEGV, status.trigger_value);
	EXPECT_EQ(child.pid, status.trigger_tid);
	EXPECT_EQ(nth_cpu(0), status.trigger_cpu);
	EXPECT_TRUE(ends_at(session, child.pid, 2 * LAP - 1));
	EXPECT_EQ(SIGSEGV, last_record(session, PTMOD_RECORD_TRIGGER)->trigger.value);
}

static void mark_every_lap(long laps)
{
	pin_to(nth_cpu(0));
	for (long i = 0; i < laps; i++) {
		count_up(i * LAP, LAP);
		call_marker();
	}
	count_up(laps * LAP, 100);
}

static struct ptmod_trigger on_marker(void)
{
	return trigger_at(PTMOD_TRIGGER_ENTER, place_in_program(marker_stub));
}

TEST(trigger_on_entry_ends_the_trace_there)
{
	struct child child = child_start(mark_every_lap, 2);
	struct session *session = run_to_trigger(&child, on_marker(), 0);

	EXPECT_EQ(0, child_wait(&child));
	EXPECT_EQ((uintptr_t)marker_stub, session_status(session).trigger_value);
	EXPECT_EQ(1, session_status(session).nr_triggers);
	EXPECT_TRUE(ends_at(session, child.pid, LAP - 1));
	EXPECT_EQ(child.pid, last_record(session, PTMOD_RECORD_TRIGGER)->tid);
}

TEST(held_program_misses_no_trigger)
{
	struct child child = child_start(mark_every_lap, 4);
	struct session *session = run_to_trigger(&child, on_marker(), PTMOD_F_HOLD_FROZEN);

	for (uint32_t round = 1; round <= 4; round++) {
		ASSERT_EQ(POLLPRI, poll_one(session->fd, WAIT_MS));
		sleep_ms(10);
		EXPECT_TRUE(ends_at(session, child.pid, round * LAP - 1));
		session_do(session, PTMOD_IOC_RESUME);
	}
	EXPECT_EQ(POLLHUP, poll_one(session->fd, WAIT_MS));
	EXPECT_EQ(4, session_status(session).nr_triggers);
}

static void *enter_library(void *fd)
{
	count_up(0, 100);
	count_with(library_map((long)fd, NULL, PROT_READ | PROT_EXEC), 0, 1);
	count_up(100, 100);
	return NULL;
}

static void enter_library_in_thread(long fd)
{
	pthread_t thread;

	must(!pthread_create(&thread, NULL, enter_library, (void *)fd));
	pthread_join(thread, NULL);
}

TEST(trigger_in_a_later_thread_and_library)
{
	struct ptmod_place library = library_create();
	struct child child = child_start(enter_library_in_thread, library.fd);
	struct session *session =
		run_to_trigger(&child, trigger_at(PTMOD_TRIGGER_ENTER, library), 0);
	struct ptmod_status status = session_status(session);

	EXPECT_NE(child.pid, status.trigger_tid);
	EXPECT_TRUE(ends_at(session, status.trigger_tid, 99));
}

TEST(trigger_after_exec)
{
	struct child child = child_start(exec_and_count, 1);
	struct session *session = run_to_trigger(
		&child, trigger_at(PTMOD_TRIGGER_ENTER, place_in_program(digit_stubs)),
		PTMOD_F_ON_EXEC);

	EXPECT_NE(0, session_status(session).trigger_value);
	EXPECT_EQ(0, session_status(session).trigger_value % PAGE);
	EXPECT_EQ(0, child_wait(&child));
}

static jmp_buf escape;

static __attribute__((noinline)) void serve(uint32_t number, int depth, int ms)
{
	if (ms < 0)
		longjmp(escape, 1);
	if (depth)
		serve(number, depth - 1, 0);
	else
		count_up(number, 1);
	if (ms)
		sleep_ms(ms);
	__asm__ volatile("");
}

static void (*volatile serve_pointer)(uint32_t, int, int) = serve;

static void serve_requests(long depth)
{
	if (!setjmp(escape))
		serve_pointer(0, 0, -1);
	for (uint32_t i = 0; i < 40; i++)
		serve_pointer(i, depth, i == 30 ? SLOW_MS : 0);
}

TEST(trigger_on_a_slow_call)
{
	for (int depth = 0; depth <= 2; depth += 2) {
		struct child child = child_start(serve_requests, depth);
		struct session *session = run_to_trigger(
			&child, trigger_at(PTMOD_TRIGGER_SLOW_CALL, place_in_program(serve)), 0);

		EXPECT_EQ(0, child_wait(&child));
		EXPECT_GE(session_status(session).trigger_value, SLOW_MS * NS_PER_MS);
		EXPECT_TRUE(ends_at(session, child.pid, 30));
		session_close(session);
	}
}

static uint64_t kernel_symbol(const char *wanted)
{
	FILE *file = fopen("/proc/kallsyms", "r");
	uint64_t address = 0;
	char line[512];

	while (file && !address && fgets(line, sizeof(line), file)) {
		if (strlen(line) > 19 && !strcmp(line + 19, wanted))
			address = strtoull(line, NULL, 16);
	}
	return address;
}

TEST(trigger_in_the_kernel)
{
	struct ptmod_place place = { -1, 0, kernel_symbol("__x64_sys_getpriority\n") };
	struct ptmod_config config = config_for(0);

	NEED(place.start, "no kernel symbols");
	NEED(kernel_symbol("register_kprobe\n"), "without kprobes the kernel forbids breakpoints");
	config.flags |= PTMOD_F_KERNEL;
	config.mode = PTMOD_MODE_FLIGHT;
	for (config.scope = PTMOD_SCOPE_THREAD; config.scope <= PTMOD_SCOPE_CPU; config.scope++) {
		struct session *session = session_start(config);

		ASSERT_EQ(0, session_set_trigger(session, trigger_at(PTMOD_TRIGGER_ENTER, place)));
		count_up(0, 100);
		getpriority(PRIO_PROCESS, 0);
		count_up(100, 100);
		EXPECT_EQ(place.start, session_status(session).trigger_value);
		EXPECT_TRUE(ends_at(session, getpid(), 99));
		session_close(session);
	}
}

TEST(bad_triggers_are_refused)
{
	const struct ptmod_place code = { -1, 0, (uintptr_t)marker_stub };
	const struct ptmod_trigger bad[] = {
		{ .kind = PTMOD_TRIGGER_NONE },
		{ .kind = PTMOD_TRIGGER_SNAPSHOT },
		{ .kind = PTMOD_TRIGGER_EXIT, .place = code },
		{ .kind = PTMOD_TRIGGER_CRASH, .reserved = 1 },
		{ .kind = PTMOD_TRIGGER_ENTER, .place = code, .min_ns = 1 },
		{ .kind = PTMOD_TRIGGER_ENTER, .place = { -1, 0, 0 } },
		{ .kind = PTMOD_TRIGGER_ENTER, .place = { -1, 0, -MIB } },
		{ .kind = PTMOD_TRIGGER_SLOW_CALL, .place = { -1, 0, 1ULL << 63 } },
	};
	struct ptmod_triggers triggers = { .size = sizeof(triggers), .count = 3 };
	struct session *session = start_flight(0, 0);

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(EINVAL, session_set_trigger(session, bad[i]));
	for (int i = 0; i < 3; i++)
		triggers.triggers[i] = trigger_at(PTMOD_TRIGGER_SLOW_CALL, code);
	EXPECT_EQ(ENOSPC, request(session->fd, PTMOD_IOC_SET_TRIGGERS, &triggers));
	EXPECT_EQ(PTMOD_REASON_BREAKPOINT, triggers.refusal.reason);
	EXPECT_EQ(0, session_set_trigger(session, on_marker()));
	EXPECT_EQ(EALREADY, session_set_trigger(session, on_marker()));
}

static int take_debug_register(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT,
		.size = sizeof(attr),
		.bp_type = HW_BREAKPOINT_X,
		.bp_addr = PAGE,
		.bp_len = sizeof(long),
	};

	return syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

TEST(debug_registers_are_shared_fairly)
{
	struct session *session = start_flight(0, 0);
	int last = -1;

	for (int fd; (fd = take_debug_register()) >= 0;)
		last = fd;
	EXPECT_EQ(ENOSPC, session_set_trigger(session, on_marker()));
	close(last);
	EXPECT_EQ(0, session_set_trigger(session, on_marker()));
	EXPECT_EQ(-1, take_debug_register());
	session_close(session);
	EXPECT_GE(take_debug_register(), 0);
}

#define SCHED_FEATURES "/sys/kernel/debug/sched/features"

static long calls_to_cpu(unsigned int cpu)
{
	FILE *file = fopen("/proc/interrupts", "r");
	char *line = NULL, *at;
	long calls = 0;
	size_t size;

	must(file);
	while (getline(&line, &size, file) > 0) {
		at = strstr(line, "CAL:");
		for (unsigned int i = 0; at && i <= cpu; i++)
			calls = strtol(at + !i * strlen("CAL:"), &at, 10);
	}
	free(line);
	fclose(file);
	return calls;
}

/* It never sleeps, as the scheduler would call an idle CPU to balance the load. */
static void count_without_rest(long unused)
{
	(void)unused;
	for (;;)
		count_job(100);
}

/* The kernel sends calls of its own, in bursts. A flush would send one in every period. */
TEST(flight_recorder_sends_no_ipi)
{
	struct child children[2] = { child_start(count_without_rest, 0),
				     child_start(count_without_rest, 0) };
	struct ptmod_config config = config_for(0);
	struct session *session;
	long calls = LONG_MAX;

	NEED(on_model() && nr_online_cpus() == 2, "needs a quiet machine with two CPUs");
	config.scope = PTMOD_SCOPE_CPU;
	config.mode = PTMOD_MODE_FLIGHT;
	config.ring_size = 64 * KIB;
	config.flush_ms = 10;
	session = session_start(config);
	for (int i = 0; i < 2; i++) {
		cpu_set_t set = { { 1UL << nth_cpu(i) } };

		ASSERT_EQ(0, sched_setaffinity(children[i].pid, sizeof(set), &set));
		child_go(&children[i]);
	}
	/* The scheduler wakes a task on another CPU by the same IPI. Not every kernel has this file. */
	write_text(SCHED_FEATURES, "NO_TTWU_QUEUE");
	for (int tries = 0; tries < 5 && calls >= 10; tries++) {
		calls = -calls_to_cpu(0) - calls_to_cpu(1);
		sleep_ms(100 * config.flush_ms);
		calls += calls_to_cpu(0) + calls_to_cpu(1);
	}
	write_text(SCHED_FEATURES, "TTWU_QUEUE");
	EXPECT_LT(calls, 10);
	EXPECT_GT(session_status(session).bytes, config.ring_size);
	for (int i = 0; i < 2; i++)
		child_kill(&children[i]);
}

TEST_HARNESS_MAIN
