// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Calls and returns as indented lines, and the options that choose among them. */
#include <inttypes.h>

#include <ptmod/index.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/call_line.h"
#include "report/waits.h"

struct ptmod_view_opts call_view = { .size = sizeof(call_view) };

const struct cli_option view_options[] = {
	{ .help = "Which calls" },
	{ "function", 'f', "NAME", opt_string, &call_view.function,
	  "only calls of NAME, which may be a pattern, and what they call" },
	{ "depth", 'd', "N", opt_positive, &call_view.max_depth, "only the outer N levels" },
	{ "min-time", 0, "TIME", opt_duration, &call_view.min_ns,
	  "only calls that took this long, such as 10us" },
	{ "inline", 0, NULL, opt_flag, &call_view.inlines, "also inlined functions, from DWARF" },
	{ "stubs", 0, NULL, opt_flag, &call_view.stubs, "also PLT stubs and retpoline thunks" },
	{ "no-lookahead", 0, NULL, opt_flag, &call_view.no_lookahead,
	  "start at once, without the callers of a stack that the trace starts in" },
	{ 0 },
};

static const char *const kind_names[] = {
	[PTMOD_FRAME_CALL] = "call",	       [PTMOD_FRAME_TAIL] = "tail call",
	[PTMOD_FRAME_INLINE] = "inlined",      [PTMOD_FRAME_SYSCALL] = "system call",
	[PTMOD_FRAME_INTERRUPT] = "interrupt", [PTMOD_FRAME_SIGNAL] = "signal",
};

static const struct {
	uint16_t flag;
	const char *name;
} flag_names[] = {
	{ PTMOD_CALL_INFERRED, "inferred" },   { PTMOD_CALL_RESUMED, "resumed" },
	{ PTMOD_CALL_SUSPENDED, "suspended" }, { PTMOD_CALL_UNWOUND, "unwound" },
	{ PTMOD_CALL_CUT, "unfinished" },      { PTMOD_CALL_AMBIGUOUS, "ambiguous" },
	{ PTMOD_CALL_EARLIER, "earlier" },
};

#define ENTER_FLAGS (PTMOD_CALL_INFERRED | PTMOD_CALL_RESUMED | PTMOD_CALL_EARLIER)

/* A call is held back for one line, so that a leaf can share a line with its return. */
static _Thread_local struct {
	const struct ptmod_lane *lane; /* NULL if none is held */
	struct ptmod_frame frame;
	uint64_t tsc, cr3;
	uint32_t depth;
	bool lines;
} held;

/* Returns whether an index was found and is good. */
static bool open_with_index(struct ptmod_calls **calls, const struct ptmod_decode_opts *opts)
{
	struct ptmod_error err;
	int status;

	cli_check(ptmod_calls_open(calls, input.trace, opts, &err), &err);
	status = ptmod_index_load(*calls, &err);
	if (status && status != -ENOENT && status != -EINVAL)
		cli_warn("%s", err.message);
	return !status;
}

struct ptmod_calls *open_calls(void)
{
	struct ptmod_calls *calls;

	open_with_index(&calls, &input.decode);
	return calls;
}

struct ptmod_calls *open_calls_for_thread(int32_t *pid, int32_t *tid)
{
	struct ptmod_decode_opts everyone = input.decode;
	struct ptmod_calls *calls;

	if (!everyone.pid && !everyone.tid)
		return open_calls();
	everyone.pid = 0;
	everyone.tid = 0;
	if (open_with_index(&calls, &everyone)) {
		*pid = input.decode.pid;
		*tid = input.decode.tid;
		return calls;
	}
	ptmod_calls_close(calls);
	return open_calls();
}

int finish_calls(struct ptmod_calls *calls)
{
	int status = input_finish(ptmod_calls_totals(calls));

	ptmod_calls_close(calls);
	return status;
}

void fail_without_function(const char *name)
{
	const struct ptmod_function *function;
	size_t count = ptmod_function_find(input.trace, name, &function, 1);
	char similar[512];

	if (count && function->flags & PTMOD_FUNCTION_COLD && strstr(function->name, ".cold"))
		cli_fail(
			"'%s' is a part of '%.*s', and is never called by itself; name that function",
			name, (int)(strstr(function->name, ".cold") - function->name),
			function->name);
	if (count)
		cli_fail(
			"'%s' was not called in this part of the trace; if the compiler inlined it, add --inline",
			name);
	if (ptmod_function_suggest(input.trace, name, similar, sizeof(similar)))
		cli_fail(
			"no function called '%s' ran; --inline finds inlined ones, and similar names are %s",
			name, similar);
	cli_fail(
		"no function called '%s' ran; 'ptdump top' lists those that did, and --inline finds inlined ones",
		name);
}

void check_view(const struct ptmod_calls *calls)
{
	if (ptmod_calls_reported(calls))
		return;
	if (call_view.min_ns)
		cli_warn("no such call took as long as --min-time");
	else if (call_view.function)
		fail_without_function(call_view.function);
}

const char *frame_kind_name(const struct ptmod_frame *frame)
{
	return kind_names[frame->kind];
}

static bool site_source(const struct ptmod_frame *frame, struct ptmod_source *source)
{
	return frame->site &&
	       !ptmod_source_at(input.trace, frame->site_mapping, frame->site, source);
}

void json_frame(const struct ptmod_frame *frame, bool lines)
{
	struct ptmod_source source;

	json_string("function", frame->routine->name);
	json_string("object", frame->routine->object ? frame->routine->object->path : NULL);
	json_string("kind", kind_names[frame->kind]);
	for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++) {
		if (frame->flags & flag_names[i].flag)
			json_bool(flag_names[i].name, true);
	}
	if (frame->site)
		json_address("site", frame->site);
	if (lines && site_source(frame, &source)) {
		json_string("file", source.file);
		json_u64("line", source.line);
	}
}

/* A wait is reported at its end, but like every whole duration it is shown at its start. */
static uint64_t line_tsc(const struct ptmod_call *call)
{
	bool waits = call->type == PTMOD_CALL_ON_CPU || call->type == PTMOD_CALL_WAITED;

	return call->tsc - (waits ? call->ticks + call->wait_ticks : 0);
}

static bool has_duration(const struct ptmod_call *call)
{
	if (call->type == PTMOD_CALL_SYSCALL)
		return call->syscall && call->syscall->flags & PTMOD_SYSCALL_RETURNED;
	return call->type != PTMOD_CALL_ENTER && call->type != PTMOD_CALL_GAP;
}

static void json_call(const struct ptmod_call *call, bool lines)
{
	static const char *const types[] = {
		"call", "return", "gap", "on-cpu", "ptmod", "syscall"
	};

	json_object(NULL);
	json_string("type", types[call->type]);
	json_time("time", line_tsc(call));
	json_u64("depth", call->depth);
	if (call->frame)
		json_frame(call->frame, lines);
	if (call->type == PTMOD_CALL_GAP)
		json_string("cause", ptmod_gap_name(call->gap->gap.cause));
	if (call->type == PTMOD_CALL_SYSCALL)
		json_syscall(call->syscall);
	if (has_duration(call))
		json_span("duration", call->ticks);
	if (call->type == PTMOD_CALL_ON_CPU)
		json_wait(call->wait);
	if (call->type == PTMOD_CALL_LEAVE)
		json_u64("instructions", call->instructions);
	json_context(call->lane->context);
	json_end();
}

static void print_note(const char *note)
{
	out_str("  [");
	out_str(note);
	out_char(']');
}

static void print_flags(uint16_t flags)
{
	/* One word is enough for a call that began before the time window. */
	if (flags & PTMOD_CALL_EARLIER)
		flags &= ~PTMOD_CALL_INFERRED;
	for (size_t i = 0; flags && i < ARRAY_SIZE(flag_names); i++) {
		if (flags & flag_names[i].flag)
			print_note(flag_names[i].name);
	}
}

static void print_notes_of_held(uint16_t flags)
{
	struct ptmod_source source;

	if (held.frame.kind != PTMOD_FRAME_CALL)
		print_note(kind_names[held.frame.kind]);
	print_flags(flags);
	if (held.cr3)
		out_printf("  [CR3 0x%" PRIx64 "]", held.cr3);
	if (held.lines && site_source(&held.frame, &source)) {
		out_str("  from ");
		out_text(source.file);
		out_char(':');
		out_u64(source.line);
	}
}

/* @leave is the return, if it follows at once. */
static inline void print_held(const struct ptmod_call *leave)
{
	uint16_t flags = leave ? leave->frame->flags : held.frame.flags;
	char *to;

	if (!held.lane)
		return;
	held.lane = NULL;
	to = begin_line(held.tsc, leave ? &leave->ticks : NULL, held.depth);
	to = put_routine(to, held.frame.routine);
	out_commit(leave ? mempcpy(to, "();", 3) : mempcpy(to, "() {", 4));
	if (held.frame.kind | flags | held.cr3 | held.lines)
		print_notes_of_held(flags);
	out_char('\n');
}

void print_calls_header(void)
{
	if (!input.json)
		out_printf("#%*s%*s%*s  function\n", TIME_WIDTH - 1, "time", THREAD_WIDTH, "thread",
			   SPAN_WIDTH, "duration");
}

void print_call(const struct ptmod_call *call, bool lines)
{
	const struct ptmod_context *context = call->lane->context;
	char *to;

	if (call->type > PTMOD_CALL_SYSCALL)
		return;
	if (input.json) {
		json_call(call, lines);
		return;
	}
	if (call->type == PTMOD_CALL_LEAVE && held.lane == call->lane) {
		print_held(call);
		return;
	}
	print_held(NULL);
	set_thread(context);
	if (call->type == PTMOD_CALL_ENTER) {
		held.lane = call->lane;
		held.frame = *call->frame;
		held.tsc = call->tsc;
		held.cr3 = context->guest && !context->guest_task ? context->cr3 : 0;
		held.depth = call->depth;
		held.lines = lines;
		return;
	}
	to = begin_line(line_tsc(call), has_duration(call) ? &call->ticks : NULL, call->depth);
	if (call->type == PTMOD_CALL_LEAVE) {
		out_commit(put_routine(mempcpy(to, "} ", 2), call->frame->routine));
		if (call->frame->flags)
			print_flags(call->frame->flags & ~ENTER_FLAGS);
	} else {
		out_commit(to);
		if (call->type == PTMOD_CALL_GAP)
			out_printf("[gap: %s]", ptmod_gap_name(call->gap->gap.cause));
		else if (call->type == PTMOD_CALL_SYSCALL)
			print_syscall(call->syscall);
		else if (call->type == PTMOD_CALL_ON_CPU)
			print_off_cpu(call->wait);
		else
			out_str("[ptmod]");
	}
	out_char('\n');
}

void print_calls_end(void)
{
	print_held(NULL);
}
