// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Puts the messages, spans and counters of <ptmod/log.h> on an exported timeline. */
#include <stdio.h>

#include <ptmod/messages.h>

#include "cli/input.h"
#include "report/ptwrite.h"

struct log_marks {
	struct ptmod_messages *messages;
	struct ptmod_timeline *timeline;
	const struct ptmod_lane *lane; /* of the step at hand */
	VEC(uint64_t) depths; /* of each lane's open spans */
	char text[PTMOD_MESSAGE_MAX + sizeof("ptwrite  [cut]")];
};

static uint64_t *depth_of(struct log_marks *marks)
{
	while (marks->depths.len <= marks->lane->index)
		cli_push(&marks->depths, 0);
	return &marks->depths.at[marks->lane->index];
}

static int add_mark(struct log_marks *marks, enum ptmod_mark_type type, uint64_t tsc, int64_t value)
{
	struct ptmod_mark mark = {
		.size = sizeof(mark),
		.type = type,
		.lane = marks->lane,
		.tsc = tsc,
		.text = marks->text,
		.value = (double)value,
	};

	if (type == PTMOD_MARK_BEGIN)
		++*depth_of(marks);
	else if (type == PTMOD_MARK_END && *depth_of(marks))
		--*depth_of(marks);
	return ptmod_timeline_mark(marks->timeline, &mark);
}

static int take_message(void *arg, const struct ptmod_message *message)
{
	size_t size = message->text_size;
	struct log_marks *marks = arg;

	size -= size && message->text[size - 1] == '\n';
	snprintf(marks->text, sizeof(marks->text), "%s%.*s%s",
		 message->kind == PTMOD_MESSAGE_VALUE ? "ptwrite " : "", (int)size, message->text,
		 message->flags & PTMOD_MESSAGE_CUT ? " [cut]" : "");
	if (message->kind == PTMOD_MESSAGE_BEGIN)
		return add_mark(marks, PTMOD_MARK_BEGIN, message->tsc, 0);
	if (message->kind == PTMOD_MESSAGE_END)
		return add_mark(marks, PTMOD_MARK_END, message->tsc, 0);
	if (message->kind == PTMOD_MESSAGE_COUNTER &&
	    !(message->flags & (PTMOD_MESSAGE_CUT | PTMOD_MESSAGE_NO_FORMAT)))
		return add_mark(marks, PTMOD_MARK_COUNTER, message->tsc, message->values[0]);
	return add_mark(marks, PTMOD_MARK_MESSAGE, message->tsc, 0);
}

static int annotate(void *arg, struct ptmod_timeline *timeline, const struct ptmod_lane *lane,
		    const struct ptmod_step *step)
{
	struct log_marks *marks = arg;
	int status;

	marks->timeline = timeline;
	marks->lane = lane;
	status = ptmod_messages_step(marks->messages, step, NULL);
	/* A span's end may lie in the gap, and it would then swallow all that follows. */
	if (step->event && step->event->type == PTMOD_EVENT_GAP) {
		while (!status && *depth_of(marks))
			status = add_mark(marks, PTMOD_MARK_END, step->tsc, 0);
	}
	return status;
}

struct log_marks *log_marks_open(struct ptmod_timeline_opts *opts)
{
	struct log_marks *marks = cli_need(calloc(1, sizeof(*marks)));
	struct ptmod_messages_opts reader = { .size = sizeof(reader),
					      .handle = take_message,
					      .arg = marks };
	struct ptmod_error err;

	cli_check(ptmod_messages_open(&marks->messages, input.trace, &reader, &err), &err);
	if (opts->format != PTMOD_TIMELINE_FOLDED && opts->format != PTMOD_TIMELINE_PPROF) {
		opts->annotate = annotate;
		opts->annotate_arg = marks;
		opts->annotates_ptwrite = true;
	}
	return marks;
}

void log_marks_close(struct log_marks *marks)
{
	ptmod_messages_close(marks->messages);
	vec_free(&marks->depths);
	free(marks);
}
