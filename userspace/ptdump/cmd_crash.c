// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump crash: the stack, and the last calls and instructions, of the thread that died. */
#include <inttypes.h>

#include <ptmod/crash.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "commands.h"
#include "report/report.h"

#define MAX_INLINES 32
/* Of a deeper stack, this many frames at each end are shown. */
#define END_FRAMES 32

static struct ptmod_crash_opts crash_opts = { .size = sizeof(crash_opts),
					      .nr_calls = 24,
					      .nr_instructions = 16 };
static struct ptmod_listing_opts listing_opts = { .size = sizeof(listing_opts), .source = true };
static bool kernel;

static const struct cli_option options[] = {
	{ "calls", 0, "N", opt_u32, &crash_opts.nr_calls,
	  "show the last N calls and returns (default: 24)" },
	{ "instructions", 0, "N", opt_u32, &crash_opts.nr_instructions,
	  "show the last N instructions (default: 16)" },
	{ "kernel", 'k', NULL, opt_flag, &kernel, "go on into the kernel after a program's fault" },
	{ "att", 0, NULL, opt_flag, &listing_opts.att, "use AT&T syntax, not Intel's" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "crash",
	.operands = "[FILE]",
	.about = "Shows how a program got to its crash: the stack, and the last calls and "
		 "instructions. Without a crash, it shows the end of the thread that ran last.",
	.example = "ptdump record -- ./server\nptdump crash",
	.options = options,
	.more_options = SHARED_OPTIONS,
	.max_operands = 1,
};

static void print_frame(size_t number, const char *function, const struct ptmod_source *source,
			const char *note)
{
	if (input.json) {
		json_object(NULL);
		json_string("function", function);
		json_string("file", source->file);
		json_u64("line", source->line);
		json_string("note", note);
		json_end();
		return;
	}
	out_printf("  #%-3zu ", number);
	out_text(function);
	if (source->file) {
		out_str("  at ");
		out_text(source->file);
		out_printf(":%u", source->line);
	}
	if (note)
		out_printf("  [%s]", note);
	out_char('\n');
}

/* A frame that stands at @ip, after the functions inlined there. */
static void print_frames_at(size_t number, const struct ptmod_frame *frame, uint32_t mapping,
			    uint64_t ip)
{
	struct ptmod_source sources[MAX_INLINES] = { 0 };
	size_t count = ptmod_inlines_at(input.trace, mapping, ip, sources, MAX_INLINES);

	for (size_t i = 0; i + 1 < count; i++)
		print_frame(number, sources[i].function ?: "?", &sources[i], "inlined");
	print_frame(number, frame->routine->name, &sources[count ? count - 1 : 0],
		    frame->kind == PTMOD_FRAME_CALL ? NULL : frame_kind_name(frame));
}

static void print_stack(const struct ptmod_crash *crash)
{
	const struct ptmod_function *function =
		ptmod_function_at(input.trace, crash->mapping, crash->ip);
	const struct ptmod_frame *frame = ptmod_crash_frame(crash, 0);
	uint32_t mapping = crash->mapping;
	uint64_t ip = crash->ip;

	/* A wild branch leaves the fault outside the innermost frame. */
	if (frame && (!mapping || function != frame->routine->function)) {
		mapping = crash->last_mapping;
		ip = crash->last_ip;
	}
	for (size_t i = 0; (frame = ptmod_crash_frame(crash, i)); i++) {
		if (input.json || i < END_FRAMES || i + END_FRAMES >= crash->nr_frames)
			print_frames_at(i, frame, mapping, ip);
		else if (i == END_FRAMES)
			out_str("  ...\n");
		mapping = frame->site_mapping;
		ip = frame->site;
	}
}

static void print_heading(const struct ptmod_crash *crash, int signal)
{
	const struct ptmod_function *function =
		ptmod_function_at(input.trace, crash->mapping, crash->ip);
	char thread[PTMOD_LABEL_MAX];

	if (input.json) {
		json_u64("signal", signal);
		json_context(crash->context);
		json_time("time", crash->tsc);
		json_address("ip", crash->ip);
		json_string("function", function ? function->name : NULL);
		json_bool("interrupted", crash->interrupted);
		return;
	}
	ptmod_context_label(input.trace, crash->context, thread);
	out_text(thread);
	if (signal)
		out_printf(" was killed by signal %d (%s)", signal, strsignal(signal));
	else
		out_str(" last ran");
	out_printf(" at %s, %s 0x%" PRIx64, label_time(crash->tsc).text,
		   crash->interrupted ? "on" : "after", crash->ip);
	if (function) {
		out_str(" in ");
		out_text(function->name);
	}
	out_str(crash->mapping ? "\n" : ", where there is no code\n");
}

static void begin_part(const char *key, const char *title)
{
	if (input.json)
		json_array(key);
	else
		out_printf("\n%s:\n", title);
}

static void end_part(void)
{
	if (input.json)
		json_end();
}

static void print_last_calls(const struct ptmod_crash *crash)
{
	const struct ptmod_call *call;
	uint32_t least = UINT32_MAX;

	for (size_t i = 0; (call = ptmod_crash_call(crash, i)); i++)
		least = min_u64(least, call->depth);
	print_calls_header();
	for (size_t i = 0; (call = ptmod_crash_call(crash, i)); i++) {
		struct ptmod_call shifted = { .type = call->type,
					      .depth = call->depth - (input.json ? 0 : least),
					      .lane = call->lane,
					      .frame = call->frame,
					      .gap = call->gap,
					      .tsc = call->tsc,
					      .ticks = call->ticks,
					      .wait_ticks = call->wait_ticks,
					      .instructions = call->instructions };

		print_call(&shifted, false);
	}
	print_calls_end();
}

static void print_crash(struct ptmod_crash *crash, const struct insn_style *style, int signal)
{
	const struct ptmod_step *step;

	print_heading(crash, signal);
	begin_part("stack", "Stack");
	print_stack(crash);
	end_part();
	begin_part("calls", "Last calls");
	print_last_calls(crash);
	end_part();
	begin_part("instructions", "Last instructions");
	for (size_t i = 0; (step = ptmod_crash_instruction(crash, i)); i++)
		print_block(style, step->context, step->tsc, step->blocks[0]);
	end_part();
	if (!crash->fault)
		return;
	begin_part("fault", "This one did not finish");
	print_block(style, crash->context, crash->tsc, crash->fault);
	end_part();
}

/* Returns the signal that killed the thread, or 0. */
static int choose_thread(void)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(input.trace);
	struct ptmod_decode_opts *decode = &input.decode;
	uint32_t number = input.snapshot ? (uint32_t)input.snapshot : info->nr_snapshots;
	const struct ptmod_snapshot *snapshot = ptmod_trace_snapshot(input.trace, number - 1);
	bool killed = info->ended && info->signal && number == info->nr_snapshots;

	if ((decode->to_tsc && (!input.snapshot || decode->to_tsc <= snapshot->to_tsc)) ||
	    decode->side == PTMOD_SIDE_GUEST || decode->vm)
		return 0;
	if (killed && !decode->tid && !decode->pid) {
		decode->pid = info->end_pid > 0 ? info->end_pid : 0;
		decode->tid = info->end_tid > 0 ? info->end_tid : 0;
	}
	if (killed && decode->tid == (info->end_tid > 0 ? info->end_tid : 0))
		return !decode->pid || decode->pid == info->end_pid ? info->signal : 0;
	if (snapshot && snapshot->tid > 0 && !decode->tid && !decode->pid)
		decode->tid = snapshot->tid;
	return 0;
}

int cmd_crash(int argc, char **argv)
{
	struct insn_style style = { .source = true };
	struct ptmod_crash *crash;
	struct ptmod_calls *calls;
	struct ptmod_error err;
	int signal, status;

	cli_parse(&command, argc, argv);
	input_open(argv[0]);
	signal = choose_thread();
	crash_opts.user_only = signal && !kernel;
	cli_check(ptmod_listing_open(&style.listing, input.trace, &listing_opts, &err), &err);
	calls = open_calls_for_thread(&crash_opts.pid, &crash_opts.tid);
	status = ptmod_crash_find(&crash, calls, &crash_opts, &err);
	if (status == -ENODATA && crash_opts.user_only) {
		crash_opts.user_only = false;
		status = ptmod_crash_find(&crash, calls, &crash_opts, &err);
	}
	cli_check(status, &err);
	progress_clear();
	if (input.json)
		json_object(NULL);
	print_crash(crash, &style, signal);
	end_part();
	ptmod_crash_free(crash);
	ptmod_listing_close(style.listing);
	return finish_calls(calls);
}
