// SPDX-License-Identifier: GPL-2.0
/* Tasks that wait for their code to be copied, and watches on files. */
#include <x86intrin.h>

#include "support/harness.h"

#define RWX (PROT_READ | PROT_WRITE | PROT_EXEC)
#define RX (PROT_READ | PROT_EXEC)
#define SPOT ((char *)0x10000000)
#define MAX_VMAS 64

struct reader {
	struct child child;
	struct session *session;
	int fd, memory;
	struct ptmod_notice notice;
	struct ptmod_vma vmas[MAX_VMAS];
};

static void reader_start(struct reader *reader, void (*job)(long), long argument)
{
	struct ptmod_config config;
	char path[32];

	reader->child = child_start(job, argument);
	config = config_for(reader->child.pid);
	config.flags |= PTMOD_F_NOTICES | PTMOD_F_CHILDREN;
	reader->session = session_start(config);
	reader->fd = ioctl(reader->session->fd, PTMOD_IOC_OPEN_NOTICES, 0);
	snprintf(path, sizeof(path), "/proc/%d/mem", reader->child.pid);
	reader->memory = open(path, O_RDONLY);
	must(reader->fd >= 0 && reader->memory >= 0);
	child_go(&reader->child);
}

/* Answers the notice in hand, if there is one. Gives NONE once all tasks have exited. */
static uint32_t reader_next(struct reader *reader)
{
	struct pollfd fds[] = { { reader->fd, POLLIN, 0 }, { reader->session->fd, 0, 0 } };

	ioctl(reader->fd, PTMOD_IOC_ANSWER_NOTICE, 0);
	must(poll(fds, 2, WAIT_MS) > 0);
	/* The last look comes after a task has left the trace. */
	if (!fds[0].revents)
		await(poll_one(reader->fd, 0) || process_state(reader->child.pid) == 'Z');
	reader->notice = (struct ptmod_notice){ .size = sizeof(reader->notice),
						.nr_vmas = MAX_VMAS,
						.vmas = (uintptr_t)reader->vmas };
	ioctl(reader->fd, PTMOD_IOC_GET_NOTICE, &reader->notice);
	return reader->notice.kind;
}

static int byte_at_spot(const struct reader *reader)
{
	uint8_t byte;

	return pread(reader->memory, &byte, 1, (uintptr_t)SPOT) == 1 ? byte : -1;
}

static void map_spot(int protection)
{
	must(mmap(SPOT, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == SPOT);
}

static void flip_and_unmap(long unused)
{
	(void)unused;
	map_spot(PROT_READ | PROT_WRITE);
	*SPOT = 1;
	must(!mprotect(SPOT, PAGE, RX));
	must(!mprotect(SPOT, PAGE, PROT_READ | PROT_WRITE));
	must(!mprotect(SPOT, PAGE, RWX));
	*SPOT = 2;
	must(!madvise(SPOT, PAGE, MADV_DONTNEED) && !*SPOT);
	*SPOT = 3;
	map_spot(RWX);
	*SPOT = 4;
	must(!munmap(SPOT, PAGE) && msync(SPOT, PAGE, 0));
}

TEST(each_change_is_seen_with_its_bytes)
{
	static const int wanted[][2] = {
		{ PTMOD_NOTICE_MAPPED, 1 },    { PTMOD_NOTICE_PROTECTED, 1 },
		{ PTMOD_NOTICE_MAPPED, 1 },    { PTMOD_NOTICE_UNMAPPING, 2 },
		{ PTMOD_NOTICE_UNMAPPING, 3 }, { PTMOD_NOTICE_MAPPED, 0 },
		{ PTMOD_NOTICE_UNMAPPING, 4 },
	};
	struct reader reader;

	NEED(strcmp(getenv("PTMOD_VM_KERNEL") ?: "", "5.10") != 0, "a probe cannot put a call off");
	reader_start(&reader, flip_and_unmap, 0);
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		uint32_t kind = reader_next(&reader);

		ASSERT_EQ(wanted[i][0], kind);
		EXPECT_EQ(wanted[i][1], byte_at_spot(&reader));
		EXPECT_EQ((uintptr_t)SPOT, reader.vmas[0].start);
		EXPECT_EQ((uintptr_t)SPOT + PAGE, reader.vmas[0].end);
	}
	EXPECT_EQ(PTMOD_NOTICE_NONE, reader_next(&reader));
	EXPECT_EQ(0, child_wait(&reader.child));
}

static void leave(long how)
{
	map_spot(RWX);
	*SPOT = 7;
	if (how == 1)
		raise(SIGTERM);
	if (how == 2)
		execl("/bin/true", "true", NULL);
}

TEST(memory_outlives_an_exit_a_signal_and_an_exec)
{
	for (long how = 0; how < 3; how++) {
		struct reader reader;

		reader_start(&reader, leave, how);
		EXPECT_EQ(PTMOD_NOTICE_MAPPED, reader_next(&reader));
		EXPECT_EQ(PTMOD_NOTICE_LEAVING, reader_next(&reader));
		EXPECT_EQ(7, byte_at_spot(&reader));
		if (how == 2)
			EXPECT_EQ(PTMOD_NOTICE_EXEC, reader_next(&reader));
		close(reader.fd);
		child_wait(&reader.child);
		EXPECT_EQ(-1, byte_at_spot(&reader));
		session_close(reader.session);
	}
}

static void run_true(long times)
{
	for (; times; times--) {
		pid_t pid = fork();

		if (!pid)
			execl("/bin/true", "true", NULL);
		must(waitpid(pid, NULL, 0) == pid);
	}
}

TEST(a_known_file_needs_no_wait)
{
	struct reader reader;
	uint32_t pid;

	reader_start(&reader, run_true, 3);
	ASSERT_EQ(PTMOD_NOTICE_EXEC, reader_next(&reader));
	pid = reader.notice.pid;
	while (reader_next(&reader))
		EXPECT_EQ(pid, reader.notice.pid);
}

static void fork_with_code(long unused)
{
	(void)unused;
	map_spot(RWX);
	if (!fork())
		_exit(0);
	wait(NULL);
}

TEST(both_sides_of_a_fork_wait)
{
	unsigned int seen[PTMOD_NOTICE_LEAVING + 1] = { 0 };
	struct reader reader;

	reader_start(&reader, fork_with_code, 0);
	while (reader_next(&reader)) {
		seen[reader.notice.kind]++;
		if (reader.notice.kind == PTMOD_NOTICE_FORKED)
			EXPECT_EQ(reader.child.pid, reader.notice.parent_pid);
	}
	EXPECT_EQ(1, seen[PTMOD_NOTICE_FORKING]);
	EXPECT_EQ(1, seen[PTMOD_NOTICE_FORKED]);
	EXPECT_EQ(2, seen[PTMOD_NOTICE_LEAVING]);
}

static volatile int *handled;

static void note_signal(int number)
{
	*handled = number;
}

static void map_with_handler(long unused)
{
	(void)unused;
	signal(SIGUSR1, note_signal);
	map_spot(RWX);
}

TEST(a_waiting_task_sees_no_signal_and_outlives_the_reader)
{
	struct reader reader;

	handled = shared_memory(PAGE);
	reader_start(&reader, map_with_handler, 0);
	ASSERT_EQ(PTMOD_NOTICE_MAPPED, reader_next(&reader));
	kill(reader.child.pid, SIGUSR1);
	sleep_ms(300);
	EXPECT_EQ(0, *handled);
	close(reader.fd);
	EXPECT_EQ(0, child_wait(&reader.child));
	EXPECT_EQ(SIGUSR1, *handled);
}

TEST(a_waiting_task_can_be_killed)
{
	struct reader reader;

	reader_start(&reader, map_with_handler, 0);
	ASSERT_EQ(PTMOD_NOTICE_MAPPED, reader_next(&reader));
	kill(reader.child.pid, SIGKILL);
	await(process_state(reader.child.pid) == 'Z');
}

TEST(a_watch_fires_once_and_before_the_write)
{
	struct ptmod_file_change change = { .size = sizeof(change) };
	struct ptmod_file_watch watch = { .size = sizeof(watch), .number = 5 };
	int watches = ioctl(control_open(), PTMOD_IOC_OPEN_WATCHES, 0);
	char path[] = "/tmp/watchedXXXXXX";
	int writer = mkstemp(path);
	uint64_t before, after;

	watch.fd = open(path, O_RDONLY);
	ASSERT_EQ(0, ioctl(watches, PTMOD_IOC_WATCH_FILE, &watch));
	EXPECT_EQ(PTMOD_FILE_WRITABLE, watch.flags);
	close(writer);
	ASSERT_EQ(0, ioctl(watches, PTMOD_IOC_WATCH_FILE, &watch));
	EXPECT_EQ(0, watch.flags);
	close(open(path, O_RDONLY));
	EXPECT_EQ(0, poll_one(watches, 0));

	before = __rdtsc();
	writer = open(path, O_WRONLY);
	after = __rdtsc();
	EXPECT_EQ(1, write(writer, "", 1));
	ASSERT_EQ(0, ioctl(watches, PTMOD_IOC_GET_FILE_CHANGE, &change));
	EXPECT_EQ(5, change.number);
	EXPECT_TRUE(before <= change.tsc && change.tsc <= after);
	EXPECT_EQ(-1, ioctl(watches, PTMOD_IOC_GET_FILE_CHANGE, &change));
	EXPECT_EQ(EAGAIN, errno);
	unlink(path);
}

TEST_HARNESS_MAIN
