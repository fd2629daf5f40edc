// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The messages of <ptmod/log.h> as text and JSON. */
#include <inttypes.h>

#include <ptmod/messages.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/ptwrite.h"
#include "report/report.h"

#define MAX_FRAMES 256
#define THREAD_WIDTH 7

struct log {
	struct ptmod_messages *messages;
	const struct ptmod_lane *lane; /* of the step at hand, with stacks */
	struct log_style style;
	bool after_gap; /* the last line tells of one, */
	int32_t gap_tid; /* in this thread */
	uint64_t count, cut, unformatted;
};

/* The header's own functions are not the program's, and are left out. */
static const struct ptmod_frame *frame_of(const struct log *log, size_t index)
{
	const struct ptmod_frame *frame;
	size_t own = 0;

	if (!log->lane || index == MAX_FRAMES)
		return NULL;
	while ((frame = ptmod_lane_frame(log->lane, own)) &&
	       !strncmp(frame->routine->name, "ptlog_", 6))
		own++;
	return ptmod_lane_frame(log->lane, own + index);
}

static void json_message(const struct log *log, const struct ptmod_message *message)
{
	static const char *const kinds[] = { "message", "begin", "end", "counter", "value" };
	const struct ptmod_frame *frame;

	json_object(NULL);
	json_string("type", kinds[message->kind]);
	json_time("time", message->tsc);
	json_context(message->context);
	json_string_bytes("text", message->text, message->text_size);
	if (message->kind == PTMOD_MESSAGE_COUNTER && message->nr_values)
		json_i64("value", message->values[0]);
	json_string("format", message->format);
	json_array("arguments");
	for (size_t i = 0; i < message->nr_values; i++)
		json_address(NULL, message->values[i]);
	json_end();
	if (message->file) {
		json_string("file", message->file);
		json_u64("line", message->line);
		json_mapping(message->mapping);
	} else {
		json_site(message->mapping, message->ip);
	}
	json_address("ip", message->ip);
	json_bool("cut", message->flags & PTMOD_MESSAGE_CUT);
	json_bool("emulated", message->flags & PTMOD_MESSAGE_EMULATED);
	if (log->style.stacks) {
		json_array("stack");
		for (size_t i = 0; (frame = frame_of(log, i)); i++) {
			json_object(NULL);
			json_frame(frame, true);
			json_end();
		}
		json_end();
	}
	json_end();
}

static void print_origin(const struct ptmod_message *message)
{
	const struct ptmod_function *function;

	print_time_and_thread(message->tsc, message->context, THREAD_WIDTH);
	out_str("  ");
	if (message->file) {
		out_text(message->file);
		out_char(':');
		out_u64(message->line);
	} else {
		function = ptmod_function_at(input.trace, message->mapping, message->ip);
		if (function)
			out_text(function->name);
		else if (message->ip)
			out_printf("0x%" PRIx64, message->ip);
		else
			out_char('-');
	}
	out_str("  ");
}

static void print_message(const struct log *log, const struct ptmod_message *message)
{
	static const char *const leads[] = { "", "begin ", "end", "", "ptwrite " };
	size_t size = message->text_size;
	const struct ptmod_frame *frame;

	if (!log->style.bare)
		print_origin(message);
	out_str(leads[message->kind]);
	out_text_bytes(message->text, size - (size && message->text[size - 1] == '\n'));
	if (message->kind == PTMOD_MESSAGE_COUNTER && message->nr_values)
		out_printf(" = %" PRId64, (int64_t)message->values[0]);
	if (message->flags & PTMOD_MESSAGE_CUT)
		out_str(size ? " [cut]" : "[cut]");
	else if (message->flags & PTMOD_MESSAGE_NO_FORMAT)
		out_str(size ? " [no format]" : "[no format]");
	out_char('\n');
	for (size_t i = 0; (frame = frame_of(log, i)); i++) {
		out_str("\t\tin ");
		out_text(frame->routine->name);
		out_char('\n');
	}
}

static int take_message(void *arg, const struct ptmod_message *message)
{
	struct log *log = arg;

	log->count++;
	log->after_gap = false;
	if (message->flags & PTMOD_MESSAGE_CUT)
		log->cut++;
	else if (message->flags & PTMOD_MESSAGE_NO_FORMAT)
		log->unformatted++;
	(input.json ? json_message : print_message)(log, message);
	return 0;
}

/* A thread's gaps with no message between them make one line. */
static void print_gap(struct log *log, const struct ptmod_step *step)
{
	const char *cause = ptmod_gap_name(step->event->gap.cause);

	if ((log->after_gap && log->gap_tid == step->context->tid) ||
	    (log->style.bare && !input.json))
		return;
	log->after_gap = true;
	log->gap_tid = step->context->tid;
	if (!input.json) {
		print_time_and_thread(step->tsc, step->context, THREAD_WIDTH);
		out_printf("  [gap: %s]\n", cause);
		return;
	}
	json_object(NULL);
	json_string("type", "gap");
	json_time("time", step->tsc);
	json_context(step->context);
	json_string("cause", cause);
	json_end();
}

struct log *log_open(struct log_style style)
{
	struct log *log = cli_need(calloc(1, sizeof(*log)));
	struct ptmod_messages_opts opts = { .size = sizeof(opts),
					    .handle = take_message,
					    .arg = log };
	struct ptmod_error err;

	log->style = style;
	cli_check(ptmod_messages_open(&log->messages, input.trace, &opts, &err), &err);
	return log;
}

int log_step(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	struct log *log = arg;
	struct ptmod_error err;

	log->lane = lane;
	cli_check(ptmod_messages_step(log->messages, step, &err), &err);
	log->lane = NULL;
	if (step->event && step->event->type == PTMOD_EVENT_GAP)
		print_gap(log, step);
	return 0;
}

static void summarize(const struct log *log, const struct ptmod_totals *totals)
{
	if (!log->count)
		cli_warn(
			"the trace holds no PTWRITE; a program writes messages with <ptmod/log.h>");
	else if (log->style.stacks && !totals->instructions)
		cli_warn("the trace has no branches, and so no stacks; record without --log-only");
	if (log->cut)
		cli_warn("messages cut by a gap or by an end of the trace: %s",
			 label_count(log->cut).text);
	if (log->unformatted)
		cli_warn(
			"messages without their format: %s; give the program's file with --sysroot or --elf",
			label_count(log->unformatted).text);
}

int log_finish(struct log *log, const struct ptmod_totals *totals)
{
	struct ptmod_error err;
	int status;

	cli_check(ptmod_messages_finish(log->messages, &err), &err);
	ptmod_messages_close(log->messages);
	input.matched = log->count;
	status = input_finish(totals);
	summarize(log, totals);
	free(log);
	return status;
}
