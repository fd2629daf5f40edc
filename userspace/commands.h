/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The commands. Each gets its own name as argv[0], and returns the exit status. */
#ifndef PTDUMP_COMMANDS_H
#define PTDUMP_COMMANDS_H

int cmd_packets(int argc, char **argv);

#endif
