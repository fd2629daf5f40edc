// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Each run's side is printed with the names of its own trace. */
#include <inttypes.h>

#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/flow_diff.h"

static void print_address(struct ptmod_trace *trace, const char *key, uint32_t mapping, uint64_t ip)
{
	const struct ptmod_function *function = ptmod_function_at(trace, mapping, ip);
	struct ptmod_source source = { 0 };

	ptmod_source_at(trace, mapping, ip, &source);
	if (input.json) {
		json_object(key);
		json_address("ip", ip);
		json_string("function", function ? function->name : NULL);
		json_string("file", source.file);
		json_u64("line", source.line);
		json_end();
		return;
	}
	out_printf("  %-6s 0x%" PRIx64 "  ", key, ip);
	out_text(function ? function->name : "?");
	if (source.file) {
		out_str("  at ");
		out_text(source.file);
		out_printf(":%u", source.line);
	}
	out_char('\n');
}

static void print_frame(void *unused, const struct ptmod_frame *frame)
{
	(void)unused;
	if (input.json) {
		json_string(NULL, frame->routine->name);
		return;
	}
	out_str("  in     ");
	out_text(frame->routine->name);
	out_str(frame->flags & PTMOD_CALL_AMBIGUOUS ? "  [ambiguous]\n" : "\n");
}

static void print_stack(struct ptmod_trace *trace, const struct ptmod_flow_place *place)
{
	struct ptmod_calls *calls;
	struct ptmod_error err;

	cli_check(ptmod_calls_open(&calls, trace, &input.decode, &err), &err);
	if (input.json)
		json_array("stack");
	cli_check(ptmod_flow_place_stack(calls, place, print_frame, NULL, &err), &err);
	if (input.json)
		json_end();
	ptmod_calls_close(calls);
}

static void print_side(struct ptmod_trace *trace, const struct ptmod_flow_diff *diff, int side)
{
	const struct ptmod_flow_place *part = &diff->part[side], *join = &diff->join[side];

	if (input.json) {
		json_object(side ? "b" : "a");
	} else {
		out_char('\n');
		out_text(ptmod_trace_info(trace)->name);
		out_str(part->ip ? ":\n" : ": the thread has ended\n");
	}
	if (part->ip)
		print_address(trace, "branch", part->mapping, part->ip);
	if (part->target)
		print_address(trace, "to", part->target_mapping, part->target);
	if (part->ip)
		print_stack(trace, part);
	if (diff->joined)
		print_address(trace, "join", join->mapping, join->ip);
	if (diff->joined && input.json)
		json_u64("branches_apart", diff->apart[side]);
	if (input.json)
		json_end();
}

static void print_verdict(const struct ptmod_flow_diff *diff)
{
	static const char *const verdicts[] = { "same", "different", "unknown" };
	struct label same = label_count(diff->same_branches);

	if (input.json) {
		json_string("verdict", verdicts[diff->verdict]);
		json_u64("same_branches", diff->same_branches);
	} else if (diff->verdict == PTMOD_FLOWS_SAME) {
		out_printf("No difference in %s branches.\n", same.text);
	} else if (diff->verdict == PTMOD_FLOWS_UNKNOWN) {
		out_printf("No difference in %s branches; then a gap hides the rest.\n", same.text);
	} else if (diff->joined) {
		out_printf(
			"The runs part after %s branches, and join again after %s and %s more.\n",
			same.text, label_count(diff->apart[0]).text,
			label_count(diff->apart[1]).text);
	} else {
		out_printf("The runs part after %s branches, and do not join within %s more.\n",
			   same.text, label_count(PTMOD_DIFF_JOIN_WINDOW).text);
	}
}

int report_flow_diff(struct ptmod_trace *const traces[2], const struct ptmod_flow_diff_opts *opts)
{
	static const int statuses[] = { EXIT_DONE, EXIT_DIFFERENT, EXIT_GAPS };
	struct ptmod_flow_diff diff = { .size = sizeof(diff) };
	struct ptmod_error err;

	input.decode.progress = NULL;
	cli_check(ptmod_diff_flows(&diff, traces, opts, &err), &err);
	if (input.json)
		json_object(NULL);
	print_verdict(&diff);
	for (int side = 0; diff.verdict == PTMOD_FLOWS_PART && side < 2; side++)
		print_side(traces[side], &diff, side);
	if (input.json)
		json_end();
	return statuses[diff.verdict];
}
