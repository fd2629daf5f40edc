// SPDX-License-Identifier: GPL-2.0
/* The ring protocol, stream mode and its gaps, and lossless mode. */
#include <pthread.h>
#include <sched.h>
#include <sys/epoll.h>

#include "support/harness.h"

#define SMALL_RING (32 * KIB)
#define NUMBERS_IN(bytes) ((bytes) / BYTES_PER_NUMBER)
#define NR_THREADS 6
#define THREAD_NUMBERS 3000

static struct ptmod_config small_config(pid_t pid, enum ptmod_mode mode)
{
	struct ptmod_config config = config_for(pid);

	config.ring_size = SMALL_RING;
	config.mode = mode;
	return config;
}

static void count_pinned(long count)
{
	pin_to(nth_cpu(0));
	count_up(0, count);
}

/* It gives the reader time after each eighth of the ring. */
static void count_slowly(long count)
{
	const long step = NUMBERS_IN(SMALL_RING) / 16;

	pin_to(nth_cpu(0));
	for (long first = 0; first < count; first += step) {
		count_up(first, step < count - first ? step : count - first);
		sleep_ms(2);
	}
}

TEST(lossless_ring_wraps_twenty_times)
{
	const long count = NUMBERS_IN(21 * SMALL_RING);
	struct session *session =
		session_trace(small_config(0, PTMOD_MODE_LOSSLESS), count_pinned, count);

	EXPECT_GE(session->rings[0].nr_bytes, 20 * SMALL_RING);
	EXPECT_TRUE(traced_whole(session, session->config.pid, count));
}

TEST(status_agrees_with_the_rings)
{
	struct session *session = session_trace(config_for(0), count_job, 2000);
	struct ptmod_status status = session_status(session);
	uint64_t bytes = 0;

	for (unsigned int i = 0; i < session->nr_rings; i++) {
		const struct ptmod_ring_control *control = session->rings[i].control;

		EXPECT_EQ(PTMOD_ABI_VERSION, control->abi_version);
		EXPECT_EQ(session->rings[i].cpu, control->cpu);
		EXPECT_EQ(session->config.ring_size, control->data_size);
		EXPECT_EQ(session->config.nr_records, control->nr_records);
		EXPECT_EQ(sizeof(struct ptmod_record), control->record_size);
		EXPECT_EQ(POLLHUP, poll_one(session->rings[i].fd, 0));
		bytes += control->data_head;
	}
	EXPECT_EQ(bytes, status.bytes);
	EXPECT_EQ(PTMOD_STATE_CONFIGURED | PTMOD_STATE_FINISHED, status.state);
	EXPECT_TRUE(traced_whole(session, session->config.pid, 2000));
}

TEST(unread_bytes_are_never_overwritten)
{
	const long count = NUMBERS_IN(4 * SMALL_RING);
	struct child child = child_start(count_pinned, count);
	struct session *session = session_start(small_config(child.pid, PTMOD_MODE_STREAM));
	struct tally found;

	child_go(&child);
	ASSERT_EQ(0, child_wait(&child));
	session_stop(session);
	found = tally(session, child.pid);
	EXPECT_EQ(SMALL_RING, session->rings[0].nr_bytes);
	EXPECT_GE(count_records(session, PTMOD_RECORD_GAP, PTMOD_CAUSE_RING_FULL), 1);
	EXPECT_EQ(0, found.first);
	EXPECT_EQ(0, found.wrong);
	EXPECT_LT(found.last, count - 1);
}

static void count_in_bursts(long bursts)
{
	const long burst = NUMBERS_IN(2 * SMALL_RING);

	pin_to(nth_cpu(0));
	for (long i = 0; i < bursts; i++) {
		count_up(i * burst, burst);
		raise(SIGSTOP);
	}
}

TEST(slow_reader_is_told_of_every_gap)
{
	struct child child = child_start(count_in_bursts, 5);
	struct session *session = session_start(small_config(child.pid, PTMOD_MODE_STREAM));
	struct tally found;
	int status;

	child_go(&child);
	while (waitpid(child.pid, &status, WUNTRACED) > 0 && WIFSTOPPED(status)) {
		session_drain(session);
		poll_one(session->rings[0].fd, 0);
		kill(child.pid, SIGCONT);
	}
	session_stop(session);
	found = tally(session, child.pid);
	EXPECT_EQ(0, found.wrong);
	EXPECT_GE(count_records(session, PTMOD_RECORD_GAP, PTMOD_CAUSE_RING_FULL), 5);
	EXPECT_GE(found.last, 4 * NUMBERS_IN(2 * SMALL_RING));
	EXPECT_EQ(count_records(session, PTMOD_RECORD_GAP, ANY), session_status(session).gaps);
}

static void count_without_rest(long unused)
{
	(void)unused;
	pin_to(nth_cpu(1));
	for (uint32_t first = 0;; first += 10) {
		count_up(first, 10);
		for (volatile int i = 0; i < 300; i++)
			;
	}
}

TEST(poll_restarts_a_full_ring)
{
	struct child child = child_start(count_without_rest, 0);
	struct ptmod_config config = small_config(child.pid, PTMOD_MODE_STREAM);
	struct session *session;
	struct ring *ring;

	NEED(nr_online_cpus() > 1, "needs two CPUs");
	pin_to(nth_cpu(0));
	config.flush_ms = 60000;
	session = session_start(config);
	ring = &session->rings[1];
	child_go(&child);
	/* In any one lap, a context switch may restart the ring before the poll does. */
	for (uint64_t lap = 1; lap <= 5; lap++) {
		await(ring->control->data_head == lap * SMALL_RING);
		session_drain(session);
		if (count_records(session, PTMOD_RECORD_BEGIN, PTMOD_CAUSE_RECOVERED))
			break;
		poll_one(ring->fd, 0);
		await(ring->control->data_head > lap * SMALL_RING);
	}
	session_stop(session);
	child_kill(&child);
	EXPECT_GE(count_records(session, PTMOD_RECORD_BEGIN, PTMOD_CAUSE_RECOVERED), 1);
	EXPECT_GT(tally(session, child.pid).numbers, 0);
	EXPECT_EQ(0, tally(session, child.pid).wrong);
}

static void count_with_naps(long count)
{
	pin_to(nth_cpu(0));
	for (long i = 0; i < count; i++) {
		count_up(i, 1);
		usleep(1000);
	}
}

TEST(records_that_do_not_fit_are_counted)
{
	struct child child = child_start(count_with_naps, 2L * PTMOD_MIN_RECORDS);
	struct ptmod_config config = config_for(child.pid);
	struct ptmod_status status;
	struct session *session;

	config.nr_records = PTMOD_MIN_RECORDS;
	session = session_start(config);
	child_go(&child);
	ASSERT_EQ(0, child_wait(&child));
	session_stop(session);
	status = session_status(session);
	EXPECT_GT(status.lost_records, 0);
	EXPECT_EQ(status.lost_records, last_record(session, PTMOD_RECORD_LOST)->lost.count);
	EXPECT_EQ(status.gaps, status.lost_records + count_records(session, PTMOD_RECORD_GAP, ANY));
	EXPECT_GT(tally(session, child.pid).numbers, 0);
	EXPECT_EQ(0, tally(session, child.pid).wrong);
}

TEST(lossless_waits_for_records_too)
{
	struct ptmod_config config = config_for(0);
	struct child child = child_start(count_with_naps, PTMOD_MIN_RECORDS);
	struct session *session;

	config.pid = child.pid;
	config.mode = PTMOD_MODE_LOSSLESS;
	config.nr_records = PTMOD_MIN_RECORDS;
	session = session_start(config);
	child_go(&child);
	await(session_status(session).holds);
	ASSERT_EQ(POLLHUP, session_follow(session, 0));
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, child.pid, PTMOD_MIN_RECORDS));
}

static void count_and_spin(long count)
{
	pin_to(nth_cpu(1));
	count_up(0, count);
	/* A direct jump makes no packets. */
	__asm__ volatile("1: jmp 1b");
}

TEST(quiet_cpu_is_flushed)
{
	struct child child = child_start(count_and_spin, 50);
	struct ptmod_config config = config_for(child.pid);
	struct session *session;
	struct ring *ring;

	pin_to(nth_cpu(0));
	config.flush_ms = 20;
	session = session_start(config);
	ring = &session->rings[1 % session->nr_rings];
	child_go(&child);
	while (ring->nr_bytes < 50UL * BYTES_PER_NUMBER) {
		ASSERT_EQ(POLLIN, poll_one(ring->fd, WAIT_MS));
		session_drain(session);
	}
	child_kill(&child);
}

TEST(reader_sleeps_until_the_watermark)
{
	struct ptmod_config config = config_for(0);
	struct session *session;

	pin_to(nth_cpu(0));
	config.flush_ms = 60000;
	config.watermark = 64 * KIB;
	session = session_start(config);
	count_up(0, 100);
	EXPECT_EQ(0, poll_one(session->rings[0].fd, 0));
	count_up(100, NUMBERS_IN(160 * KIB));
	EXPECT_EQ(POLLIN, poll_one(session->rings[0].fd, 0));
	session_stop(session);
	EXPECT_EQ(0, poll_one(session->rings[0].fd, 0));
}

TEST(flush_publishes_and_goes_on)
{
	struct session *session;

	pin_to(nth_cpu(0));
	session = session_start(config_for(0));
	count_up(0, 100);
	session_do(session, PTMOD_IOC_FLUSH);
	EXPECT_GE(session->rings[0].control->data_head, 100 * BYTES_PER_NUMBER);
	EXPECT_EQ(POLLIN, poll_one(session->rings[0].fd, 0));
	count_up(100, 100);
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, getpid(), 200));
}

static void *count_in_thread(void *tid)
{
	*(pid_t *)tid = gettid();
	count_up(0, THREAD_NUMBERS);
	return NULL;
}

static void on_signal(int number)
{
	_exit(number);
}

static void count_in_threads(long tids)
{
	pthread_t threads[NR_THREADS];

	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, on_signal);
	for (int i = 0; i < NR_THREADS; i++)
		must(!pthread_create(&threads[i], NULL, count_in_thread, (pid_t *)tids + i));
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(threads[i], NULL);
}

TEST(lossless_threads_wait_and_see_no_signal)
{
	pid_t *tids = shared_memory(PAGE);
	struct child child = child_start(count_in_threads, (long)tids);
	struct session *session = session_start(small_config(child.pid, PTMOD_MODE_LOSSLESS));

	child_go(&child);
	await(session_status(session).holds);
	ASSERT_EQ(POLLHUP, session_follow(session, 20));
	EXPECT_EQ(0, child_wait(&child));
	session_stop(session);
	for (int i = 0; i < NR_THREADS; i++)
		EXPECT_TRUE(traced_whole(session, tids[i], THREAD_NUMBERS));
}

TEST(lossless_with_the_kernel)
{
	const long count = NUMBERS_IN(MIB);
	struct child child = child_start(count_pinned, count);
	struct ptmod_config config = config_for(child.pid);
	struct session *session;

	config.flags |= PTMOD_F_KERNEL;
	config.mode = PTMOD_MODE_LOSSLESS;
	config.skid = MIB / 2;
	session = session_start(config);
	child_go(&child);
	await(session_status(session).holds);
	ASSERT_EQ(POLLHUP, session_follow(session, 0));
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, child.pid, count));
}

static void hold_and_never_read(long pid)
{
	session_start(small_config(pid, PTMOD_MODE_LOSSLESS));
	raise(SIGSTOP);
}

TEST(dead_reader_releases_the_program)
{
	struct child child = child_start(count_pinned, NUMBERS_IN(4 * SMALL_RING));
	struct child reader = child_start(hold_and_never_read, child.pid);

	child_go(&reader);
	await(process_state(reader.pid) == 'T');
	child_go(&child);
	/* Older kernels call a task idle only if it cannot be killed. */
	await(strchr("ID", process_state(child.pid)));
	child_kill(&reader);
	EXPECT_EQ(0, child_wait(&child));
}

TEST(held_program_can_be_killed)
{
	struct child child = child_start(count_pinned, NUMBERS_IN(4 * SMALL_RING));
	struct session *session = session_start(small_config(child.pid, PTMOD_MODE_LOSSLESS));

	child_go(&child);
	await(session_status(session).holds);
	child_kill(&child);
	session_stop(session);
	EXPECT_EQ(0, unexpected_gaps(session));
}

TEST(stop_releases_the_program)
{
	struct child child = child_start(count_pinned, NUMBERS_IN(4 * SMALL_RING));
	struct ptmod_config config = small_config(child.pid, PTMOD_MODE_LOSSLESS);
	struct session *session;

	config.flush_ms = 60000;
	session = session_start(config);
	child_go(&child);
	await(session_status(session).holds);
	session_do(session, PTMOD_IOC_STOP);
	EXPECT_EQ(POLLHUP, poll_one(session->fd, WAIT_MS));
}

TEST(lost_pmis_and_overflows_never_give_wrong_bytes)
{
	const long count = NUMBERS_IN(12 * SMALL_RING);
	struct child child = child_start(count_slowly, count);
	struct ptmod_config config = small_config(child.pid, PTMOD_MODE_LOSSLESS);
	struct session *session;
	struct tally found;

	NEED(model_set("lost-pmi=2,overflow=20000"), "needs the model's faults");
	config.flush_ms = 10;
	session = session_start(config);
	session_finish(session, &child);
	model_set("lost-pmi=0,overflow=0");
	found = tally(session, child.pid);
	EXPECT_EQ(0, found.wrong);
	EXPECT_GT(found.overflows, 0);
	EXPECT_GT(found.numbers, count / 2);
}

/* So often that the first PSB of some span is lost. */
TEST(frequent_overflows_never_give_wrong_bytes)
{
	struct child child = child_start(count_slowly, NUMBERS_IN(12 * SMALL_RING));
	struct session *session;
	struct tally found;

	NEED(model_set("overflow=20"), "needs the model's faults");
	session = session_start(small_config(child.pid, PTMOD_MODE_LOSSLESS));
	session_finish(session, &child);
	model_set("overflow=0");
	found = tally(session, child.pid);
	EXPECT_EQ(0, found.wrong);
	EXPECT_GT(found.overflows, 100);
}

TEST(no_pmi_at_all_gives_gaps_and_recovers)
{
	struct child child = child_start(count_without_rest, 0);
	struct ptmod_config config = small_config(child.pid, PTMOD_MODE_FLIGHT);
	struct session *session;

	NEED(model_set("lost-pmi=1"), "needs the model's faults");
	config.flush_ms = 50;
	session = session_start(config);
	child_go(&child);
	await(session_status(session).gaps >= 3);
	session_stop(session);
	child_kill(&child);
	model_set("lost-pmi=0");
	EXPECT_GE(count_records(session, PTMOD_RECORD_GAP, PTMOD_CAUSE_LATE_PMI), 1);
	EXPECT_EQ(0, tally(session, child.pid).wrong);
}

TEST(read_gives_the_same_bytes)
{
	const long count = NUMBERS_IN(3 * SMALL_RING);
	struct child child = child_start(count_pinned, count);
	struct ptmod_config config = small_config(child.pid, PTMOD_MODE_LOSSLESS);
	struct session *session = session_start(config);
	struct ring *ring = &session->rings[0];
	ssize_t length;

	ring->bytes = malloc(MIB);
	child_go(&child);
	while ((length = read(ring->fd, ring->bytes + ring->nr_bytes, 5000)) > 0) {
		ring->nr_bytes += length;
		ASSERT_LT(ring->nr_bytes, MIB - 5000);
	}
	EXPECT_EQ(0, length);
	EXPECT_EQ(ring->control->data_head, ring->nr_bytes);

	/* read() passes over the records, but too few were written to overwrite any. */
	ASSERT_LE(ring->control->record_head, ring->control->nr_records);
	ring->control->record_tail = 0;
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, child.pid, count));
}

TEST(read_alone_traces_the_cpu)
{
	int fd = ring_open(nth_cpu(0));
	char bytes[4096];
	ssize_t length;

	pin_to(nth_cpu(0));
	ASSERT_GE(fd, 0);
	EXPECT_FALSE(caps_of(nth_cpu(0)).flags & PTMOD_CPU_BUSY);
	fcntl(fd, F_SETFL, O_NONBLOCK);
	while ((length = read(fd, bytes, sizeof(bytes))) < 0) {
		ASSERT_EQ(EAGAIN, errno);
		ASSERT_EQ(POLLIN, poll_one(fd, WAIT_MS));
	}
	EXPECT_NE(NULL, memmem(bytes, length, "\x02\x82\x02\x82\x02\x82\x02\x82", 8));
	EXPECT_TRUE(caps_of(nth_cpu(0)).flags & PTMOD_CPU_BUSY);
	close(fd);
	EXPECT_FALSE(caps_of(nth_cpu(0)).flags & PTMOD_CPU_BUSY);
}

TEST(epoll_may_begin_before_the_first_read)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int fd = ring_open(nth_cpu(0)), epoll = epoll_create1(0);
	char byte;

	pin_to(nth_cpu(0));
	ASSERT_EQ(0, epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	ASSERT_EQ(1, epoll_wait(epoll, &event, 1, 0));
	fcntl(fd, F_SETFL, O_NONBLOCK);
	EXPECT_TRUE(read(fd, &byte, 1) == 1 || errno == EAGAIN);
	EXPECT_EQ(1, epoll_wait(epoll, &event, 1, WAIT_MS));
}

TEST(ring_outlives_its_trace)
{
	struct session *session = session_start(config_for(0));

	count_up(0, 500);
	close(session->fd);
	session->fd = -1;
	session_drain(session);
	EXPECT_EQ(POLLHUP, poll_one(session->rings[0].fd, 0));
	EXPECT_TRUE(traced_whole(session, getpid(), 500));
}

TEST_HARNESS_MAIN
