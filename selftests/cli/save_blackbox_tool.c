// SPDX-License-Identifier: GPL-2.0
/* save_blackbox_tool DUMP: writes the very recording that every command makes of a dump to stdout. */
#include <err.h>
#include <unistd.h>

#include "recording/reader.h"
#include "util/system.h"

int main(int argc, char **argv)
{
	struct ptmod_trace *trace;
	struct ptmod_error error;

	if (argc != 2)
		errx(2, "usage: save_blackbox_tool DUMP");
	if (ptmod_trace_open(&trace, argv[1], NULL, &error))
		errx(1, "%s", error.message);
	if (lseek(trace_file(trace)->fd, 0, SEEK_SET) ||
	    copy_all(trace_file(trace)->fd, STDOUT_FILENO))
		err(1, "cannot write");
	ptmod_trace_close(trace);
	return 0;
}
