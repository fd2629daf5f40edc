// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The owner of a recording, the limit on open files, and the command's exit status. */
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/recorder.h"

static struct rlimit given_limit;

void recorder_choose_owner(uint32_t *uid, uint32_t *gid)
{
	const char *user = getenv("SUDO_UID"), *group = getenv("SUDO_GID");

	if (!getuid() && user && group && (opt_u32(user, uid) || opt_u32(group, gid)))
		*uid = 0;
}

void recorder_raise_file_limit(void)
{
	if (!getrlimit(RLIMIT_NOFILE, &given_limit))
		setrlimit(RLIMIT_NOFILE,
			  &(struct rlimit){ given_limit.rlim_max, given_limit.rlim_max });
}

void recorder_pass_file_limit(int32_t command_pid)
{
	if (command_pid && given_limit.rlim_max)
		prlimit(command_pid, RLIMIT_NOFILE, &given_limit, NULL);
}

int recorder_exit_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
