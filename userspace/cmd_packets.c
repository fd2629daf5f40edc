// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "cli/cli.h"
#include "commands.h"

int cmd_packets(int argc, char **argv)
{
	cli_fail("cannot list '%s': this build has no packet listing", argv[argc - 1]);
}
