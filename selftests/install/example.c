// SPDX-License-Identifier: GPL-2.0
/* A program of someone who has only the installed library: prints a trace's instruction count. */
#include <inttypes.h>
#include <stdio.h>

#include <ptmod/decode.h>

int main(int argc, char **argv)
{
	struct ptmod_counter *counter;
	struct ptmod_trace *trace;
	struct ptmod_error err;

	if (ptmod_trace_open(&trace, argv[argc - 1], NULL, &err) ||
	    ptmod_counter_open(&counter, trace, NULL, &err) || ptmod_counter_run(counter, &err)) {
		fprintf(stderr, "%s\n", err.message);
		return 1;
	}
	printf("%" PRIu64 "\n", ptmod_counter_totals(counter)->instructions);
	ptmod_counter_close(counter);
	ptmod_trace_close(trace);
	return 0;
}
