// SPDX-License-Identifier: GPL-2.0
/* Address filters and TraceStop. The stubs stand for a library: tests map them here and there. */
#include <pthread.h>

#include "support/harness.h"

#define COUNT 300
#define NEED_RANGES() NEED(common_caps().nr_ranges >= 2, "the CPU has no address ranges")

static const char *volatile *mapped_at;

__attribute__((constructor)) static void share_addresses(void)
{
	mapped_at = shared_memory(PAGE);
}

static struct ptmod_ip_range filter_at(struct ptmod_place place)
{
	return (struct ptmod_ip_range){ place, DIGIT_STUBS_SIZE, PTMOD_RANGE_FILTER, 0 };
}

static struct ptmod_place place_at(const void *address)
{
	return (struct ptmod_place){ .fd = -1, .start = (uintptr_t)address };
}

/* Trace @job with a filter on the stubs in the library. */
static struct session *trace_library(void (*job)(long), uint32_t flags)
{
	struct ptmod_place library = library_create();
	struct child child = child_start(job, library.fd);
	struct ptmod_config config = config_for(child.pid);
	struct session *session;

	config.flags |= flags;
	session = session_open(config);
	must(!session_set_range(session, filter_at(library)));
	close(library.fd);
	session_do(session, PTMOD_IOC_START);
	session_finish(session, &child);
	return session;
}

/* Return: whether the stubs at @stubs counted, and nothing else was traced. */
static bool traced_only(const struct session *session, const char *stubs)
{
	struct tally found = tally_with(session, ANY, stubs);

	return counted(session, &found, COUNT) && !found.other_entries;
}

TEST(filter_by_address)
{
	struct ptmod_config config = config_for(0);
	const struct ptmod_record *record;

	NEED_RANGES();
	for (config.scope = PTMOD_SCOPE_PROCESS; config.scope <= PTMOD_SCOPE_CPU; config.scope++) {
		struct session *session = session_open(config);

		ASSERT_EQ(0, session_set_range(session, filter_at(place_at(digit_stubs))));
		session_do(session, PTMOD_IOC_START);
		count_up(0, COUNT);
		session_stop(session);
		EXPECT_TRUE(traced_only(session, digit_stubs));
		record = last_record(session, PTMOD_RECORD_RANGE);
		EXPECT_EQ((uintptr_t)digit_stubs, record->range.first);
		EXPECT_EQ((uintptr_t)digit_stubs + DIGIT_STUBS_SIZE - 1, record->range.last);
		EXPECT_EQ(PTMOD_RANGE_FILTER, record->range.kind);
		EXPECT_EQ(count_records(session, PTMOD_RECORD_BEGIN, ANY),
			  count_records(session, PTMOD_RECORD_RANGE, ANY));
		session_close(session);
	}
}

TEST(ranges_change_while_tracing)
{
	struct ptmod_ranges none = { .size = sizeof(none) };
	struct session *session;
	struct tally found;

	NEED_RANGES();
	session = session_start(config_for(0));
	call_marker();
	ASSERT_EQ(0, session_set_range(session, filter_at(place_in_program(digit_stubs))));
	call_marker();
	count_up(0, COUNT);
	ASSERT_EQ(0, request(session->fd, PTMOD_IOC_SET_RANGES, &none));
	call_marker();
	session_stop(session);
	found = tally(session, getpid());
	EXPECT_TRUE(counted(session, &found, COUNT));
	EXPECT_EQ(2, found.markers);
}

static void load_and_count(long fd)
{
	count_up(0, COUNT);
	mapped_at[0] = library_map(fd, NULL, PROT_READ | PROT_EXEC);
	count_with(mapped_at[0], 0, COUNT);
}

TEST(library_loaded_later)
{
	struct session *session;

	NEED_RANGES();
	session = trace_library(load_and_count, 0);
	EXPECT_TRUE(traced_only(session, mapped_at[0]));
	EXPECT_EQ((uintptr_t)mapped_at[0], last_record(session, PTMOD_RECORD_RANGE)->range.first);
}

static void protect_and_count(long fd)
{
	mapped_at[0] = library_map(fd, NULL, PROT_READ);
	must(!mprotect((void *)mapped_at[0], PAGE, PROT_READ | PROT_EXEC));
	count_with(mapped_at[0], 0, COUNT);
}

TEST(library_made_executable_later)
{
	struct session *session;

	NEED_RANGES();
	session = trace_library(protect_and_count, 0);
	EXPECT_TRUE(traced_only(session, mapped_at[0]));
}

static void load_unload_and_reuse(long fd)
{
	struct ptmod_place other = library_create();

	load_and_count(fd);
	must(!munmap((void *)mapped_at[0], PAGE));
	library_map(other.fd, mapped_at[0], PROT_READ | PROT_EXEC);
	count_with(mapped_at[0], COUNT, COUNT);
}

TEST(other_code_at_the_same_address_is_left_out)
{
	struct session *session;

	NEED_RANGES();
	session = trace_library(load_unload_and_reuse, 0);
	EXPECT_TRUE(traced_only(session, mapped_at[0]));
	EXPECT_EQ(0, last_record(session, PTMOD_RECORD_RANGE)->range.last);
}

static void load_move_and_count(long fd)
{
	void *old = (void *)library_map(fd, NULL, PROT_READ | PROT_EXEC);

	mapped_at[0] = mremap(old, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, shared_memory(PAGE));
	count_with(mapped_at[0], 0, COUNT);
}

TEST(library_moves)
{
	struct session *session;

	NEED_RANGES();
	session = trace_library(load_move_and_count, 0);
	EXPECT_TRUE(traced_only(session, mapped_at[0]));
}

static void *spin_and_count(void *unused)
{
	(void)unused;
	pin_to(nth_cpu(1));
	mapped_at[1] = digit_stubs;
	while (!mapped_at[0])
		;
	count_with(mapped_at[0], 0, COUNT);
	return NULL;
}

static void load_for_other_thread(long fd)
{
	pthread_t thread;

	mapped_at[0] = NULL;
	mapped_at[1] = NULL;
	pin_to(nth_cpu(0));
	must(!pthread_create(&thread, NULL, spin_and_count, NULL));
	await(mapped_at[1]);
	mapped_at[0] = library_map(fd, NULL, PROT_READ | PROT_EXEC);
	pthread_join(thread, NULL);
}

TEST(running_thread_sees_what_another_loads)
{
	struct session *session;

	NEED_RANGES();
	session = trace_library(load_for_other_thread, 0);
	EXPECT_TRUE(traced_only(session, mapped_at[0]));
}

static void load_and_fork(long fd)
{
	mapped_at[0] = library_map(fd, NULL, PROT_READ | PROT_EXEC);
	if (!fork())
		count_with(mapped_at[0], 0, COUNT);
}

TEST(child_inherits_the_filter)
{
	struct session *session;

	NEED_RANGES();
	session = trace_library(load_and_fork, PTMOD_F_CHILDREN);
	EXPECT_TRUE(traced_only(session, mapped_at[0]));
}

TEST(filter_follows_exec_under_aslr)
{
	struct child child = child_start(exec_and_count, COUNT);
	struct ptmod_config config = config_for(child.pid);
	struct session *session;

	NEED_RANGES();
	config.flags |= PTMOD_F_ON_EXEC;
	session = session_start(config);
	ASSERT_EQ(0, session_set_range(session, filter_at(place_in_program(digit_stubs))));
	session_finish(session, &child);
	EXPECT_TRUE(traced_only(
		session,
		(const char *)(uintptr_t)last_record(session, PTMOD_RECORD_RANGE)->range.first));
}

static void count_mark_and_count(long unused)
{
	(void)unused;
	count_up(0, COUNT);
	call_marker();
	count_up(COUNT, COUNT);
	raise(SIGSTOP);
	count_up(COUNT, COUNT);
}

TEST(trace_stop_freezes_until_resume)
{
	struct child child = child_start(count_mark_and_count, 0);
	struct ptmod_ranges ranges = {
		.size = sizeof(ranges),
		.count = 2,
		.ranges = { filter_at(place_in_program(digit_stubs)),
			    { place_in_program(marker_stub), 1, PTMOD_RANGE_STOP, 0 } },
	};
	struct ptmod_status status;
	struct session *session;

	NEED_RANGES();
	session = session_start(config_for(child.pid));
	ASSERT_EQ(0, request(session->fd, PTMOD_IOC_SET_RANGES, &ranges));
	child_go(&child);
	ASSERT_EQ(POLLPRI, session_follow(session, 0));
	status = session_status(session);
	EXPECT_EQ(PTMOD_TRIGGER_TRACE_STOP, status.trigger_kind);
	EXPECT_EQ(child.pid, status.trigger_tid);
	EXPECT_EQ(PTMOD_TRIGGER_TRACE_STOP,
		  last_record(session, PTMOD_RECORD_TRIGGER)->trigger.kind);
	EXPECT_EQ(1, tally(session, child.pid).packets[ppt_stop]);
	EXPECT_TRUE(traced_whole(session, child.pid, COUNT));

	await(process_state(child.pid) == 'T');
	session_do(session, PTMOD_IOC_RESUME);
	kill(child.pid, SIGCONT);
	EXPECT_EQ(0, child_wait(&child));
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, child.pid, 2 * COUNT));
}

TEST(more_ranges_than_the_cpu_has)
{
	struct session *session = session_open(config_for(0));
	struct ptmod_ranges ranges = { .size = sizeof(ranges), .count = PTMOD_MAX_RANGES + 1 };
	unsigned int most = common_caps().nr_ranges;

	EXPECT_EQ(EINVAL, request(session->fd, PTMOD_IOC_SET_RANGES, &ranges));
	NEED(most < PTMOD_MAX_RANGES, "the CPU has all four");
	ranges.count = most + 1;
	EXPECT_EQ(EOPNOTSUPP, request(session->fd, PTMOD_IOC_SET_RANGES, &ranges));
	EXPECT_EQ(PTMOD_REASON_NR_RANGES, ranges.refusal.reason);
	EXPECT_EQ(most, ranges.refusal.detail);
}

TEST(bad_ranges_leave_the_old_ones)
{
	const struct ptmod_ip_range bad[] = {
		{ { -1, 0, 0x1000 }, 0, PTMOD_RANGE_FILTER, 0 },
		{ { -1, 0, 0x1000 }, 1, 0, 0 },
		{ { -1, 0, 0x1000 }, 1, PTMOD_RANGE_STOP + 1, 0 },
		{ { -1, 0, 0x1000 }, 1, PTMOD_RANGE_FILTER, 1 },
		{ { -1, 1, 0x1000 }, 1, PTMOD_RANGE_FILTER, 0 },
		{ { -1, 0, 1ULL << 63 }, 1, PTMOD_RANGE_FILTER, 0 },
		{ { -1, 0, 0x1000 }, 1ULL << 62, PTMOD_RANGE_FILTER, 0 },
		{ { -1, 0, ~0ULL }, 2, PTMOD_RANGE_FILTER, 0 },
		{ { control_open(), 0, 0 }, 1, PTMOD_RANGE_FILTER, 0 },
		{ { 9999, 0, 0 }, 1, PTMOD_RANGE_FILTER, 0 },
	};
	struct ptmod_ranges ranges = { .size = sizeof(ranges), .count = 2 };
	struct session *session;

	NEED_RANGES();
	session = session_open(config_for(0));
	ASSERT_EQ(0, session_set_range(session, filter_at(place_at(digit_stubs))));
	ranges.ranges[0] = filter_at(place_in_program(marker_stub));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		ranges.ranges[1] = bad[i];
		EXPECT_EQ(bad[i].place.fd == 9999 ? EBADF : EINVAL,
			  request(session->fd, PTMOD_IOC_SET_RANGES, &ranges));
		EXPECT_EQ(PTMOD_REASON_PLACE, ranges.refusal.reason);
		EXPECT_EQ(1, ranges.refusal.detail);
	}
	session_do(session, PTMOD_IOC_START);
	count_up(0, COUNT);
	session_stop(session);
	EXPECT_TRUE(traced_only(session, digit_stubs));
}

TEST_HARNESS_MAIN
