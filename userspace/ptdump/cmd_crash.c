// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump crash: the stack, and the last calls and instructions, of the thread that died. */
#include <inttypes.h>

#include <ptmod/crash.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "commands.h"
#include "report/gdb_command.h"
#include "report/kernel_stops.h"
#include "report/report.h"

#define MAX_INLINES 32
/* Of a deeper stack, this many frames at each end are shown. */
#define END_FRAMES 32
/* Each costs a decode of its end. */
#define MAX_SUSPECTS 8

static struct ptmod_crash_opts crash_opts = { .size = sizeof(crash_opts),
					      .nr_calls = 24,
					      .nr_instructions = 16 };
static struct ptmod_listing_opts listing_opts = { .size = sizeof(listing_opts), .source = true };
static bool kernel, to_end;
static int on_cpu = -1;

static const struct cli_option options[] = {
	{ "calls", 0, "N", opt_u32, &crash_opts.nr_calls,
	  "show the last N calls and returns (default: 24)" },
	{ "instructions", 0, "N", opt_u32, &crash_opts.nr_instructions,
	  "show the last N instructions (default: 16)" },
	{ "kernel", 'k', NULL, opt_flag, &kernel, "go on into the kernel after a program's fault" },
	{ "end", 0, NULL, opt_flag, &to_end, "go on into the handler of a fault that was caught" },
	{ "on-cpu", 0, "N", opt_int, &on_cpu, "of a kernel's crash, show this CPU in full" },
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

static const struct ptmod_snapshot *chosen_snapshot(void)
{
	uint32_t last = ptmod_trace_info(input.trace)->nr_snapshots;

	return ptmod_trace_snapshot(input.trace,
				    (input.snapshot ? (uint32_t)input.snapshot : last) - 1);
}

/* The snapshot whose trigger the report ends at, or NULL. */
static const struct ptmod_snapshot *trigger_of(const struct ptmod_crash *crash)
{
	const struct ptmod_snapshot *snapshot = chosen_snapshot();

	if (!snapshot || snapshot->tid != crash->context->tid || crash->end_tsc ||
	    crash->tsc > snapshot->to_tsc || input.decode.to_tsc - 1 < snapshot->to_tsc)
		return NULL;
	return snapshot;
}

static void print_aftermath(const struct ptmod_crash *crash, int signal)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(input.trace);

	out_str("A handler caught the fault, but the thread never got past it");
	if (signal)
		out_printf(", and was killed by signal %d (%s)", signal, strsignal(signal));
	else if (info->ended && !info->signal && info->end_pid == crash->context->pid)
		out_printf(", and the process exited with status %d", info->exit_code);
	out_printf(". It last ran at %s; --end shows that.\n", label_time(crash->end_tsc).text);
}

static void print_heading(const struct ptmod_crash *crash, int signal)
{
	const struct ptmod_function *function =
		ptmod_function_at(input.trace, crash->mapping, crash->ip);
	const struct ptmod_snapshot *trigger = trigger_of(crash);
	const struct ptmod_signal *taken = crash->signal;
	bool faulted = taken && taken->flags & PTMOD_SIGNAL_FAULT;
	char thread[PTMOD_LABEL_MAX];

	if (input.json) {
		json_u64("signal", signal);
		json_context(crash->context);
		json_time("time", crash->tsc);
		json_address("ip", crash->ip);
		json_string("function", function ? function->name : NULL);
		json_bool("interrupted", crash->interrupted);
		json_bool("caught", taken && taken->flags & PTMOD_SIGNAL_CAUGHT);
		if (crash->stop)
			json_string("kernel", kernel_stop_name(crash->stop));
		if (faulted)
			json_fault(taken);
		if (trigger)
			json_arguments(trigger);
		return;
	}
	ptmod_context_label(input.trace, crash->context, thread);
	out_text(thread);
	if (crash->stop)
		print_kernel_stop(crash->stop);
	else if (taken && taken->number != signal)
		out_printf(" got signal %d (%s)", taken->number, strsignal(taken->number));
	else if (signal)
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
	if (faulted)
		print_fault(taken);
	if (crash->end_tsc)
		print_aftermath(crash, signal);
	if (trigger && trigger->nr_arguments) {
		out_str("The trigger was ");
		out_text(trigger->trigger);
		out_str(", called with");
		print_arguments(trigger);
		out_char('\n');
	}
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

	if (crash_opts.stop && !crash->stop)
		print_unseen_stop(crash_opts.stop);
	print_heading(crash, signal);
	begin_part("stack", "Stack");
	print_stack(crash);
	if (!input.json && !is_kernel_address(crash->ip))
		print_gdb_command(crash->context, 0,
				  input.decode.to_tsc || crash->end_tsc ? crash->tsc : 0);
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

static void print_other_cpu(struct ptmod_calls *calls, const struct ptmod_kernel_stop *stop)
{
	struct ptmod_crash_opts opts = { .size = sizeof(opts),
					 .flags = PTMOD_CRASH_AT_FAULT,
					 .stop = stop };
	struct ptmod_crash *crash = NULL;
	struct ptmod_error err;
	int status = is_kernel_address(stop->ip) ? ptmod_crash_find(&crash, calls, &opts, &err) : 0;

	if (status != -ENODATA)
		cli_check(status, &err);
	progress_clear();
	if (input.json)
		json_object(NULL);
	else
		out_printf("CPU %d: ", stop->cpu);
	if (!crash || !crash->stop)
		print_unseen_stop(stop);
	if (crash) {
		print_heading(crash, 0);
		if (input.json)
			json_array("stack");
		print_stack(crash);
		end_part();
	}
	end_part();
	ptmod_crash_free(crash);
}

static void print_other_cpus(struct ptmod_calls *calls)
{
	const struct ptmod_kernel_stop *stop;
	bool any = false;

	for (size_t i = 0; (stop = ptmod_trace_kernel_stop(input.trace, i)); i++) {
		if (stop->kind != PTMOD_STOP_BYSTANDER)
			continue;
		if (!any)
			begin_part("other_cpus", "The other CPUs (--on-cpu N shows more)");
		any = true;
		print_other_cpu(calls, stop);
	}
	if (any)
		end_part();
}

/* Whether the options leave the end of the snapshot, or of the host's trace, in. */
static bool reaches_end(void)
{
	const struct ptmod_decode_opts *decode = &input.decode;

	return (!decode->to_tsc ||
		(input.snapshot && decode->to_tsc > chosen_snapshot()->to_tsc)) &&
	       decode->side != PTMOD_SIDE_GUEST && !decode->vm;
}

static bool is_last_snapshot(void)
{
	return !input.snapshot ||
	       (uint32_t)input.snapshot == ptmod_trace_info(input.trace)->nr_snapshots;
}

/* Returns the signal that killed the thread, or 0. */
static int choose_thread(void)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(input.trace);
	const struct ptmod_snapshot *snapshot = chosen_snapshot();
	struct ptmod_decode_opts *decode = &input.decode;
	bool killed = info->ended && info->signal && is_last_snapshot();

	if (!reaches_end())
		return 0;
	if (killed && !decode->tid && (!decode->pid || decode->pid == info->end_pid)) {
		decode->pid = info->end_pid > 0 ? info->end_pid : 0;
		decode->tid = info->end_tid > 0 ? info->end_tid : 0;
	}
	if (killed && decode->tid == (info->end_tid > 0 ? info->end_tid : 0))
		return !decode->pid || decode->pid == info->end_pid ? info->signal : 0;
	if (snapshot && snapshot->tid > 0 && !decode->tid && !decode->pid)
		decode->tid = snapshot->tid;
	return 0;
}

static int find_crash(struct ptmod_crash **crash, struct ptmod_calls **calls, bool user_only,
		      struct ptmod_error *err)
{
	struct ptmod_crash_opts opts = crash_opts;
	int status;

	*calls = open_calls_for_thread(&opts.pid, &opts.tid);
	opts.user_only = user_only && !kernel;
	opts.flags = !to_end && reaches_end() ? PTMOD_CRASH_AT_FAULT : 0;
	status = ptmod_crash_find(crash, *calls, &opts, err);
	if (status != -ENODATA || !opts.user_only)
		return status;
	opts.user_only = false;
	return ptmod_crash_find(crash, *calls, &opts, err);
}

/* The thread that took the last signal, or ran last, need not be the one that faulted. */
static bool find_suspect(struct ptmod_crash **crash, struct ptmod_calls **calls)
{
	const struct ptmod_snapshot *snapshot = chosen_snapshot();
	int32_t tids[MAX_SUSPECTS];
	struct ptmod_error err;
	size_t count;

	if (to_end || input.decode.tid || !reaches_end() || !is_last_snapshot() ||
	    (snapshot && snapshot->nr_arguments))
		return false;
	count = ptmod_crash_suspects(input.trace, input.decode.pid, tids, MAX_SUSPECTS);
	for (size_t i = 0; i < count; i++) {
		int status;

		input.decode.tid = tids[i];
		status = find_crash(crash, calls, true, &err);
		if (!status && (*crash)->end_tsc)
			return true;
		if (!status)
			ptmod_crash_free(*crash);
		else if (status != -ENODATA)
			cli_check(status, &err);
		ptmod_calls_close(*calls);
	}
	input.decode.tid = 0;
	return false;
}

static bool is_signal_snapshot(void)
{
	const struct ptmod_snapshot *snapshot = chosen_snapshot();

	return snapshot && !strncmp(snapshot->trigger, "signal SIG", strlen("signal SIG"));
}

int cmd_crash(int argc, char **argv)
{
	struct insn_style style = { .source = true };
	const struct ptmod_trace_info *info;
	struct ptmod_crash *crash;
	struct ptmod_calls *calls;
	struct ptmod_error err;
	bool whole_machine;
	int signal;

	cli_parse(&command, argc, argv);
	input_open(argv[0]);
	info = ptmod_trace_info(input.trace);
	cli_check(ptmod_listing_open(&style.listing, input.trace, &listing_opts, &err), &err);
	crash_opts.stop = choose_kernel_stop(on_cpu, !to_end && reaches_end(), chosen_snapshot());
	whole_machine = crash_opts.stop && on_cpu < 0 && !input.decode.pid && !input.decode.tid;
	if (crash_opts.stop) {
		signal = 0;
		cli_check(find_crash(&crash, &calls, false, &err), &err);
	} else if (find_suspect(&crash, &calls)) {
		signal = info->end_pid == crash->context->pid ? info->signal : 0;
	} else {
		signal = choose_thread();
		cli_check(find_crash(&crash, &calls, signal || is_signal_snapshot(), &err), &err);
	}
	progress_clear();
	if (input.json)
		json_object(NULL);
	print_crash(crash, &style, signal);
	if (whole_machine)
		print_other_cpus(calls);
	end_part();
	ptmod_crash_free(crash);
	ptmod_listing_close(style.listing);
	return finish_calls(calls);
}
