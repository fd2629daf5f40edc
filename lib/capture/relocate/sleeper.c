// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The child shares our memory and files, so it is cheap and keeps nothing alive. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/relocate/sleeper.h"

/* It has its parent's thread-local storage, and so makes only bare system calls. */
static int run_sleeper(void *time)
{
	syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
	return (int)syscall(SYS_nanosleep, time, NULL);
}

int sleeper_start(struct sleeper *sleeper, uint64_t ns, int *pidfd)
{
	int pid;

	sleeper->time = (struct timespec){ (time_t)(ns / 1000000000), (long)(ns % 1000000000) };
	pid = clone(run_sleeper, sleeper->stack + sizeof(sleeper->stack),
		    CLONE_VM | CLONE_FILES | CLONE_PIDFD, &sleeper->time, pidfd);
	if (pid < 0)
		return errno;
	sleeper->pid = pid;
	return 0;
}
