// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * For each run the fuzzer writes a word, and reads the pid and then the wait status. The map is
 * whole before the status is written. It never holds a part of a run.
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "afl.h"
#include "util/base.h"
#include "util/system.h"

/* afl-fuzz also looks for this string in its target's file. */
#define MAP_VARIABLE "__AFL_SHM_ID"
#define REQUEST_FD 198
#define ANSWER_FD 199

/* Every release of AFL++ knows this form of the first word. */
#define HELLO(map_size) (0xc0000001u | ((map_size)-1) << 1)

/* AFL++ has its own use for index 0. */
#define LOST_RUN_INDEX 1

#define MAX_REPEATS 4

/* The fuzzer cannot end a repeated run, whose pid it does not know. */
#define REPEAT_SPARE_MS 1000

struct outcome {
	int status; /* as from wait() */
	int loss; /* from ptmod_fuzz_collect() */
	struct ptmod_error error;
};

static uint8_t *attach_map(const char *id_text, size_t size)
{
	int id = (int)strtol(id_text, NULL, 10);
	void *map = shmat(id, NULL, 0);
	struct shmid_ds segment;

	if ((intptr_t)map == -1 || shmctl(id, IPC_STAT, &segment))
		err(EXIT_OWN_FAILURE, "cannot attach the map that %s names", MAP_VARIABLE);
	if (segment.shm_segsz < size)
		errx(EXIT_OWN_FAILURE, "the fuzzer's map has only %zu bytes; set AFL_MAP_SIZE=%zu",
		     segment.shm_segsz, size);
	return map;
}

void afl_attach(struct target *target, size_t map_size)
{
	const char *id = getenv(MAP_VARIABLE);

	target->map_size = map_size;
	target->map_is_shared = id;
	target->map = id ? attach_map(id, map_size) : calloc(1, map_size);
	if (!target->map)
		errx(EXIT_OWN_FAILURE, "out of memory; free some, or raise the memory limit");
	unsetenv(MAP_VARIABLE);
	target->has_fuzzer = id && !fcntl(REQUEST_FD, F_SETFD, FD_CLOEXEC) &&
			     !fcntl(ANSWER_FD, F_SETFD, FD_CLOEXEC);
}

static bool answer(uint32_t word)
{
	return !write_all(ANSWER_FD, &word, sizeof(word));
}

/* What a run leaves behind would add its edges to the maps of later runs. */
static void end_group(pid_t leader)
{
	if (kill(-leader, SIGKILL))
		return;
	while (waitpid(-leader, NULL, 0) > 0)
		;
}

static void finish_run(struct target *target, pid_t pid, int timeout_ms, struct outcome *outcome)
{
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0), ended;

	if (pidfd < 0)
		err(EXIT_OWN_FAILURE, "cannot watch the program");
	ended = ptmod_fuzz_wait(target->fuzz, pidfd, timeout_ms, target->map, target->map_size,
				&outcome->error);
	if (ended < 0)
		errx(EXIT_OWN_FAILURE, "%s", outcome->error.message);
	if (!ended)
		kill(pid, SIGKILL);
	close(pidfd);
	if (waitpid(pid, &outcome->status, 0) != pid)
		err(EXIT_OWN_FAILURE, "cannot wait for the program");
	if (target->has_fuzzer)
		end_group(pid);
	outcome->loss =
		ptmod_fuzz_collect(target->fuzz, target->map, target->map_size, &outcome->error);
}

static bool was_killed(const struct outcome *outcome)
{
	return WIFSIGNALED(outcome->status) && WTERMSIG(outcome->status) == SIGKILL;
}

/* Trace that the CPU drops is seldom dropped again. The fuzzer's input is a file, and still there. */
static void repeat_if_lost(struct target *target, uint64_t first_ms, struct outcome *outcome)
{
	int first_status = outcome->status;

	for (int i = 0; i < MAX_REPEATS && outcome->loss == -EOVERFLOW && !was_killed(outcome);
	     i++) {
		struct outcome again;

		lseek(STDIN_FILENO, 0, SEEK_SET);
		finish_run(target, server_fork(&target->server, true),
			   (int)(2 * first_ms + REPEAT_SPARE_MS), &again);
		if (again.status != first_status)
			return;
		*outcome = again;
	}
}

/* With an empty map, AFL++ would drop a crash. All runs without a whole trace share this one. */
static void report_loss(struct target *target, const struct outcome *outcome)
{
	memset(target->map, 0, target->map_size);
	target->map[LOST_RUN_INDEX] = 1;
	warnx("this run has no map: %s", outcome->error.message);
}

static int serve_fuzzer(struct target *target)
{
	uint32_t request;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	while (read(REQUEST_FD, &request, sizeof(request)) == sizeof(request)) {
		uint64_t start = monotonic_ns();
		pid_t pid = server_fork(&target->server, true);
		struct outcome outcome;

		if (!answer(pid))
			break;
		finish_run(target, pid, -1, &outcome);
		if (outcome.loss)
			repeat_if_lost(target, (monotonic_ns() - start) / 1000000, &outcome);
		if (outcome.loss)
			report_loss(target, &outcome);
		if (!answer(outcome.status))
			break;
	}
	return 0;
}

/* Our own core would replace the program's. */
static void die_of(int number)
{
	sigset_t set;

	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigemptyset(&set);
	sigaddset(&set, number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	raise(number);
}

static int run_once(struct target *target)
{
	struct outcome outcome;
	size_t used = 0;

	finish_run(target, server_fork(&target->server, false), -1, &outcome);
	for (size_t i = 0; i < target->map_size; i++)
		used += target->map[i] != 0;
	if (outcome.loss)
		report_loss(target, &outcome);
	else if (!target->map_is_shared)
		warnx("%zu edges, in a map of %zu", used, target->map_size);
	if (WIFSIGNALED(outcome.status))
		die_of(WTERMSIG(outcome.status));
	return outcome.loss ? EXIT_OWN_FAILURE : WEXITSTATUS(outcome.status);
}

int afl_serve(struct target *target)
{
	target->has_fuzzer = target->has_fuzzer && answer(HELLO(target->map_size));
	return target->has_fuzzer ? serve_fuzzer(target) : run_once(target);
}
