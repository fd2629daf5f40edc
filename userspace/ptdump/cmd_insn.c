// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump insn: every instruction that ran. --ips needs no disassembly, and has its own loop. */
#include "cli/input.h"
#include "cli/out.h"
#include "commands.h"
#include "report/report.h"

static struct ptmod_listing_opts listing_opts = { .size = sizeof(listing_opts) };
static struct insn_style style;
static bool ips, events;

static const struct cli_option options[] = {
	{ "ips", 0, NULL, opt_flag, &ips, "print only addresses, 16 hex digits a line" },
	{ "source", 's', NULL, opt_flag, &listing_opts.source, "put the source lines in between" },
	{ "times", 't', NULL, opt_flag, &style.times, "start each line with its time" },
	{ "bytes", 0, NULL, opt_flag, &style.bytes, "show each instruction's bytes" },
	{ "att", 0, NULL, opt_flag, &listing_opts.att, "use AT&T syntax, not Intel's" },
	{ "events", 0, NULL, opt_flag, &events,
	  "show all events, not just gaps, interrupts, transactions and PTWRITEs" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "insn",
	.operands = "[FILE]",
	.about = "Lists every instruction that ran, in time order.",
	.example = "ptdump insn --source --last 20us\n"
		   "ptdump insn --ips --elf ./program trace.pt",
	.options = options,
	.more_options = SHARED_OPTIONS,
	.max_operands = 1,
};

static void print_ips(const struct ptmod_step *step)
{
	for (size_t i = 0; i < step->nr_blocks; i++) {
		const struct ptmod_block *block = step->blocks[i];
		const uint8_t *length = block->lengths, *end = length + block->nr_insns;
		char *to = out_reserve(UINT8_MAX * 17 + PUT_MAX);

		for (uint64_t ip = block->ip; length < end; ip += *length++) {
			to = put_hex16(to, ip);
			*to++ = '\n';
		}
		out_commit(to);
	}
}

/* Whether the instructions around it make no sense without it. */
static bool is_notable(const struct ptmod_event *event)
{
	return event->type == PTMOD_EVENT_GAP || event->type == PTMOD_EVENT_INTERRUPT ||
	       (event->type >= PTMOD_EVENT_TSX_BEGIN && event->type <= PTMOD_EVENT_PTWRITE);
}

static void print_step(const struct ptmod_step *step)
{
	if (step->event && (events || is_notable(step->event)))
		print_event(&style, step);
	if (step->nr_blocks)
		print_blocks(&style, step);
}

int cmd_insn(int argc, char **argv)
{
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	struct ptmod_error err;
	int status;

	cli_parse(&command, argc, argv);
	if (ips && (input.json || listing_opts.source || style.times || style.bytes || events))
		cli_usage_error("--ips prints addresses alone; leave it out to get more");
	style.source = listing_opts.source;
	input_open(argv[0]);
	if (!ips)
		cli_check(ptmod_listing_open(&style.listing, input.trace, &listing_opts, &err),
			  &err);
	cli_check(ptmod_flow_open(&flow, input.trace, &input.decode, &err), &err);
	while (cli_check(ptmod_flow_next(flow, &step, &err), &err)) {
		if (ips)
			print_ips(step);
		else
			print_step(step);
	}
	status = input_finish(ptmod_flow_totals(flow));
	ptmod_flow_close(flow);
	ptmod_listing_close(style.listing);
	return status;
}
