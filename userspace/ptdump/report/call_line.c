// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The slow paths of call_line.h, which fill its caches. */
#include "cli/clock.h"
#include "report/call_line.h"

static struct line_parts first_parts;
_Thread_local struct line_parts *line_parts = &first_parts;

/* @text right-aligned in @width columns, and @after spaces. */
static void fill(struct line_part *part, const char *text, size_t size, size_t width, size_t after)
{
	size_t padding = size < width ? width - size : 0;

	memset(part->text, ' ', sizeof(part->text));
	memcpy(part->text + padding, text, size);
	part->size = padding + size + after;
}

void fill_time(uint64_t tsc)
{
	struct label label = label_time(tsc);

	fill(&line_parts->time, label.text, strlen(label.text), TIME_WIDTH, 1);
	line_parts->time.key = tsc;
}

void fill_thread(const struct ptmod_context *context)
{
	const struct ptmod_context *last = &line_parts->context;
	char text[2 * PUT_MAX];

	if (line_parts->thread.size && context->tid == last->tid && context->cpu == last->cpu &&
	    context->guest == last->guest && context->vm == last->vm &&
	    context->vcpu == last->vcpu && context->vmcs == last->vmcs &&
	    context->guest_task == last->guest_task)
		return;
	fill(&line_parts->thread, text, put_thread(text, context) - text, THREAD_WIDTH - 1, 1);
	line_parts->context = *context;
}

void fill_span(struct line_part *part, uint64_t ticks)
{
	struct label label = label_span(ticks);

	fill(part, label.text, strlen(label.text), SPAN_WIDTH - 1, 0);
	part->key = ticks;
}

char *put_deep_indent(char *to, uint32_t depth)
{
	size_t indent = 2 + 2 * (depth < MAX_INDENT ? depth : MAX_INDENT);

	to = (char *)memset(to, ' ', indent) + indent;
	if (depth <= MAX_INDENT)
		return to;
	*to++ = '<';
	to = put_u64(to, depth);
	*to++ = '>';
	*to++ = ' ';
	return to;
}

char *put_new_routine(char *to, struct line_part *part, const struct ptmod_routine *routine)
{
	size_t size = strlen(routine->name);
	char *end;

	if (size > sizeof(part->text)) {
		out_commit(to);
		out_text_bytes(routine->name, size);
		return out_reserve(PUT_MAX);
	}
	end = text_escape(to, routine->name, size);
	size = end - to;
	part->key = (uintptr_t)routine;
	part->size = size <= sizeof(part->text) ? size : 0;
	memcpy(part->text, to, part->size);
	return end;
}
