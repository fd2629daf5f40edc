// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The signal handlers of ptdump record. All that they call must be async-signal-safe. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "record/signals.h"
#include "util/system.h"

#define ECHO_MS 300 /* timeout(1) and sudo deliver one signal twice */

static struct ptmod_capture *volatile running;
static volatile sig_atomic_t interruption;

static void on_snapshot_signal(int number)
{
	int saved = errno;

	(void)number;
	if (running)
		ptmod_capture_snapshot(running, NULL);
	errno = saved;
}

void signals_die(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

/* A blocked pipe or a dead file server can keep the file from ever being completed. */
static void count_interruption(int number)
{
	static const char warning[] = "ptdump: finishing; one more signal cuts the recording off\n";
	static int64_t last_ms;
	static int count;
	int64_t ms = monotonic_ns() / 1000000;

	if (count && ms - last_ms < ECHO_MS)
		return;
	last_ms = ms;
	if (++count > 2)
		signals_die(number);
	if (count == 2)
		(void)!write(STDERR_FILENO, warning, sizeof(warning) - 1);
}

static void on_interrupt(int number, siginfo_t *info, void *context)
{
	int saved = errno;

	(void)context;
	interruption = number;
	/* One from the terminal has reached the command already. */
	if (running && info->si_code != SI_KERNEL)
		ptmod_capture_kill(running, number);
	count_interruption(number);
	errno = saved;
}

void signals_take(struct ptmod_capture *capture)
{
	/* Without SA_RESTART, so that one ends the wait for the reader of a FIFO. */
	struct sigaction interrupt = { .sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO };
	struct sigaction snapshot = { .sa_handler = on_snapshot_signal, .sa_flags = SA_RESTART };

	running = capture;
	sigfillset(&interrupt.sa_mask);
	sigaction(SIGINT, &interrupt, NULL);
	sigaction(SIGQUIT, &interrupt, NULL);
	sigaction(SIGTERM, &interrupt, NULL);
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
		sigaction(SIGHUP, &interrupt, NULL);
	sigaction(SIGUSR1, &snapshot, NULL);
	sigaction(SIGUSR2, &snapshot, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

void signals_release(void)
{
	running = NULL;
}

int signals_interruption(void)
{
	return interruption;
}
