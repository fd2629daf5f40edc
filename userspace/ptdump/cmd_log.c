// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump log: PTWRITE messages. Calls are tracked only for --stack, as that is slower. */
#include "cli/input.h"
#include "commands.h"
#include "report/ptwrite.h"
#include "report/report.h"

static struct log_style style;

static const struct cli_option options[] = {
	{ "stack", 's', NULL, opt_flag, &style.stacks, "show the call stack at each message" },
	{ "bare", 0, NULL, opt_flag, &style.bare,
	  "show only the text, without time, thread and place" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "log",
	.operands = "[FILE]",
	.about =
		"Lists the messages, spans and counters of <ptmod/log.h>, and other PTWRITEs as values.",
	.example = "ptdump record --log-only -- ./server\n"
		   "ptdump log --tid 812",
	.options = options,
	.more_options = SHARED_OPTIONS,
	.max_operands = 1,
};

static void read_with_stacks(struct log *log, struct ptmod_totals *totals)
{
	struct ptmod_calls_handlers handlers = { .size = sizeof(handlers),
						 .arg = log,
						 .step = log_step };
	struct ptmod_calls *calls = open_calls();
	struct ptmod_error err;

	cli_check(ptmod_calls_run(calls, NULL, &handlers, &err), &err);
	*totals = *ptmod_calls_totals(calls);
	ptmod_calls_close(calls);
}

static void read_flow(struct log *log, struct ptmod_totals *totals)
{
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	struct ptmod_error err;

	cli_check(ptmod_flow_open(&flow, input.trace, &input.decode, &err), &err);
	while (cli_check(ptmod_flow_next(flow, &step, &err), &err))
		log_step(log, NULL, step);
	*totals = *ptmod_flow_totals(flow);
	ptmod_flow_close(flow);
}

int cmd_log(int argc, char **argv)
{
	struct ptmod_totals totals;
	struct log *log;

	cli_parse(&command, argc, argv);
	input_open(argv[0]);
	log = log_open(style);
	(style.stacks ? read_with_stacks : read_flow)(log, &totals);
	return log_finish(log, &totals);
}
