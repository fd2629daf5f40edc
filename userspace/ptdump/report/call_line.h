/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The columns and the name in a line of calls. There are millions of such lines with few distinct
 * parts, so each part is formatted once and then copied, with a size that the compiler knows.
 */
#ifndef PTDUMP_CALL_LINE_H
#define PTDUMP_CALL_LINE_H

#include "cli/out.h"
#include "report/report.h"

#define TIME_WIDTH 12
#define THREAD_WIDTH 11
#define SPAN_WIDTH 11
/* Deeper calls show their depth as a number, so that recursion cannot make output quadratic. */
#define MAX_INDENT 100
#define LINE_ROOM 1024
#define SPAN_BITS 8
#define NR_NAMES 4096

struct line_part {
	uint64_t key;
	uint32_t size; /* 0 if it is not filled, or does not fit */
	char text[48];
} __attribute__((aligned(64)));

struct line_parts {
	struct line_part time, thread, spans[1 << SPAN_BITS], names[NR_NAMES];
	struct ptmod_context context; /* that @thread is of */
};

/* A thread that prints beside the first must point this at zeroed ones of its own. */
extern _Thread_local struct line_parts *line_parts;

void fill_time(uint64_t tsc);
void fill_thread(const struct ptmod_context *context);
void fill_span(struct line_part *part, uint64_t ticks);
char *put_deep_indent(char *to, uint32_t depth);
char *put_new_routine(char *to, struct line_part *part, const struct ptmod_routine *routine);

/* For the lines from here on. */
static inline void set_thread(const struct ptmod_context *context)
{
	const struct ptmod_context *last = &line_parts->context;

	if (context->tid <= 0 || context->tid != last->tid || context->guest || last->guest)
		fill_thread(context);
}

/* No part but a name is longer than 32 bytes. */
static inline char *put_part(char *to, const struct line_part *part)
{
	memcpy(to, part->text, 32);
	return to + part->size;
}

/* Returns the end of the indentation, with room for the rest. @ticks may be NULL. */
static inline char *begin_line(uint64_t tsc, const uint64_t *ticks, uint32_t depth)
{
	char *to = out_reserve(LINE_ROOM);

	if (line_parts->time.key != tsc || !line_parts->time.size)
		fill_time(tsc);
	to = put_part(put_part(to, &line_parts->time), &line_parts->thread);
	if (ticks) {
		struct line_part *span =
			&line_parts->spans[*ticks * 0x9e3779b97f4a7c15ull >> (64 - SPAN_BITS)];

		if (span->key != *ticks || !span->size)
			fill_span(span, *ticks);
		to = put_part(to, span);
	} else {
		memset(to, ' ', 16);
		to += SPAN_WIDTH - 1;
	}
	if (depth >= 32)
		return put_deep_indent(to, depth);
	memset(to, ' ', 64);
	return to + 2 + 2 * depth;
}

/* Leaves room for PUT_MAX more bytes. */
static inline char *put_routine(char *to, const struct ptmod_routine *routine)
{
	struct line_part *name = &line_parts->names[routine->index % NR_NAMES];

	if (name->key != (uintptr_t)routine || !name->size)
		return put_new_routine(to, name, routine);
	memcpy(to, name->text, 48);
	return to + name->size;
}

#endif
