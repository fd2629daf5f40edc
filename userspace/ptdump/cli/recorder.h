/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the commands that record take from their surroundings. */
#ifndef PTDUMP_RECORDER_H
#define PTDUMP_RECORDER_H

#include <stdint.h>

/* Whoever typed "sudo ptdump record" wants to decode without sudo. @uid stays 0 otherwise. */
void recorder_choose_owner(uint32_t *uid, uint32_t *gid);

/* A status of wait(2), as a shell would report it. */
int recorder_exit_status(int wait_status);

/* Each CPU takes several descriptors. */
void recorder_raise_file_limit(void);

/* Gives the command the limit that we were given. */
void recorder_pass_file_limit(int32_t command_pid);

#endif
