/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A fork server inside an unmodified program. A failure ends ptmod-afl with a message. */
#ifndef PTMOD_AFL_SERVER_H
#define PTMOD_AFL_SERVER_H

#include <stdbool.h>
#include <sys/types.h>

/* As env(1) and timeout(1) have it, apart from any status of the program. */
#define EXIT_OWN_FAILURE 125

struct server {
	pid_t pid;
	int channel;
};

/* Runs @argv up to its entry point. The server ends when ptmod-afl does. */
void server_start(struct server *server, char **argv);

/* A new child of ours, which goes on from the entry point; with @own_group, as a group's leader. */
pid_t server_fork(const struct server *server, bool own_group);

#endif
