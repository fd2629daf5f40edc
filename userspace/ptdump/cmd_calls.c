// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump calls: calls and returns in time order. */
#include <sched.h>

#include "cli/input.h"
#include "commands.h"
#include "report/call_printer.h"
#include "report/report.h"

static bool lines;

static const struct cli_option options[] = {
	{ "lines", 'l', NULL, opt_flag, &lines, "show the source line of each call" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "calls",
	.operands = "[FILE]",
	.about = "Lists calls and returns in time order, indented, with how long each call took.",
	.example = "ptdump calls --min-time 1ms\n"
		   "ptdump calls --function handle_request --depth 3 --time 1.2ms,1.5ms",
	.options = options,
	.more_options = { report_options, view_options, decode_options, trace_options },
	.max_operands = 1,
};

/* A listing of fewer is over before more threads would pay. */
#define CALLS_ON_ONE_THREAD 50000

static struct call_printer *printer;

static unsigned int nr_jobs(void)
{
	cpu_set_t cpus;

	if (input.decode.jobs || sched_getaffinity(0, sizeof(cpus), &cpus))
		return input.decode.jobs ?: 1;
	return CPU_COUNT(&cpus);
}

static int take_call(void *unused, const struct ptmod_call *call)
{
	static uint64_t count;
	static bool one_job;

	(void)unused;
	if (!count++) {
		print_calls_header();
		one_job = nr_jobs() == 1;
	}
	/* No return is left to share a line with the call before this one. */
	if (!printer && !one_job && count > CALLS_ON_ONE_THREAD && call->type == PTMOD_CALL_ENTER) {
		print_calls_end();
		printer = call_printer_open(nr_jobs(), lines);
	}
	if (printer)
		call_printer_add(printer, call);
	else
		print_call(call, lines);
	return 0;
}

int cmd_calls(int argc, char **argv)
{
	struct ptmod_calls_handlers handlers = { .size = sizeof(handlers), .call = take_call };
	struct ptmod_calls *calls;
	struct ptmod_error err;
	int status;

	cli_parse(&command, argc, argv);
	input_open(argv[0]);
	calls = open_calls();
	status = ptmod_calls_run(calls, &call_view, &handlers, &err);
	if (printer)
		call_printer_close(printer);
	cli_check(status, &err);
	print_calls_end();
	status = input_finish(ptmod_calls_totals(calls));
	check_view(calls);
	ptmod_calls_close(calls);
	return status;
}
