// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Messages, spans and counters on a timeline. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ptmod/messages.h>

#include "cli/input.h"
#include "report/data.h"

struct marks {
	struct ptmod_messages *messages;
	struct ptmod_timeline *timeline;
	const struct ptmod_lane *lane; /* of the step at hand */
	uint64_t *depths; /* of each lane's open spans */
	size_t nr_depths;
	char text[PTMOD_MESSAGE_MAX + sizeof("ptwrite  [cut]")];
};

static uint64_t *depth_of(struct marks *marks)
{
	size_t index = marks->lane->index, old = marks->nr_depths;

	if (index >= old) {
		marks->nr_depths = 2 * index + 1;
		marks->depths =
			cli_need(reallocarray(marks->depths, marks->nr_depths, sizeof(uint64_t)));
		memset(marks->depths + old, 0, (marks->nr_depths - old) * sizeof(uint64_t));
	}
	return &marks->depths[index];
}

static int add_mark(struct marks *marks, enum ptmod_mark_type type, uint64_t tsc, int64_t value)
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
	struct marks *marks = arg;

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
	struct marks *marks = arg;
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

struct marks *marks_open(struct ptmod_timeline_opts *opts)
{
	struct marks *marks = cli_need(calloc(1, sizeof(*marks)));
	struct ptmod_messages_opts reader = { .size = sizeof(reader),
					      .handle = take_message,
					      .arg = marks };
	struct ptmod_error err;

	cli_check(ptmod_messages_open(&marks->messages, input.trace, &reader, &err), &err);
	if (opts->format != PTMOD_TIMELINE_FOLDED) {
		opts->annotate = annotate;
		opts->annotate_arg = marks;
	}
	return marks;
}

void marks_close(struct marks *marks)
{
	ptmod_messages_close(marks->messages);
	free(marks->depths);
	free(marks);
}
