// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Instructions and events, a line each. */
#include <inttypes.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/report.h"

#define PLACE_WIDTH 28
#define BYTES_WIDTH 22
#define TIME_WIDTH 12

static const char *const event_names[] = {
	[PTMOD_EVENT_GAP] = "gap",
	[PTMOD_EVENT_ENABLED] = "enabled",
	[PTMOD_EVENT_DISABLED] = "disabled",
	[PTMOD_EVENT_ASYNC_DISABLED] = "interrupted",
	[PTMOD_EVENT_INTERRUPT] = "interrupt",
	[PTMOD_EVENT_PAGING] = "paging",
	[PTMOD_EVENT_VMCS] = "vmcs",
	[PTMOD_EVENT_MODE] = "mode",
	[PTMOD_EVENT_TSX_BEGIN] = "transaction",
	[PTMOD_EVENT_TSX_COMMIT] = "committed",
	[PTMOD_EVENT_TSX_ABORT] = "aborted",
	[PTMOD_EVENT_STOP] = "stopped",
	[PTMOD_EVENT_PTWRITE] = "ptwrite",
	[PTMOD_EVENT_CBR] = "cbr",
	[PTMOD_EVENT_EXSTOP] = "exstop",
	[PTMOD_EVENT_MWAIT] = "mwait",
	[PTMOD_EVENT_PWRE] = "pwre",
	[PTMOD_EVENT_PWRX] = "pwrx",
	[PTMOD_EVENT_MNT] = "mnt",
	[PTMOD_EVENT_CFE] = "cfe",
	[PTMOD_EVENT_TRIG] = "trig",
	[PTMOD_EVENT_SWITCH_IN] = "switch-in",
	[PTMOD_EVENT_SWITCH_OUT] = "switch-out",
};

static bool has_value(uint32_t type)
{
	return (type >= PTMOD_EVENT_PAGING && type <= PTMOD_EVENT_MODE) ||
	       (type >= PTMOD_EVENT_PTWRITE && type <= PTMOD_EVENT_TRIG &&
		type != PTMOD_EVENT_EXSTOP);
}

/* A line that says who runs, whenever that changes. */
static void print_context(const struct ptmod_context *context)
{
	static struct ptmod_context last = { .pid = -1, .tid = -1, .cpu = -1 };
	char label[PTMOD_LABEL_MAX];

	if (context->tid == last.tid && context->cpu == last.cpu && context->cr3 == last.cr3 &&
	    context->guest == last.guest &&
	    (!context->guest ||
	     (context->vm == last.vm && context->vcpu == last.vcpu && context->vmcs == last.vmcs)))
		return;
	ptmod_context_label(input.trace, context, label);
	out_str(last.guest && !context->guest ? "[host " : "[");
	out_text(label);
	if (context->cpu >= 0 && (context->tid > 0 || context->guest))
		out_printf(", CPU %d", context->cpu);
	if (context->cr3)
		out_printf(", CR3 0x%" PRIx64, context->cr3);
	out_str("]\n");
	last = *context;
}

static void print_time(const struct insn_style *style, uint64_t tsc)
{
	char text[2 * PUT_MAX];

	if (!style->times)
		return;
	print_right(text, put_time(text, tsc) - text, TIME_WIDTH);
	out_str("  ");
}

static void print_source(const struct insn_style *style, const struct ptmod_source *source)
{
	static struct ptmod_source last;
	const char *text, *slash;
	size_t size;

	if (source->file == last.file && source->line == last.line)
		return;
	last = *source;
	if (!source->file)
		return;
	slash = strrchr(source->file, '/');
	out_text(slash ? slash + 1 : source->file);
	out_char(':');
	out_u64(source->line);
	text = ptmod_listing_line(style->listing, source, &size);
	for (const char *end = text ? text + size : NULL, *gap = "  "; text < end; gap = " ") {
		const char *tab;

		while (text < end && (*text == ' ' || *text == '\t'))
			text++;
		tab = memchr(text, '\t', end - text) ?: end;
		out_str(gap);
		out_text_bytes(text, tab - text);
		text = tab;
	}
	out_char('\n');
}

static char *put_bytes(char *to, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		*to++ = "0123456789abcdef"[bytes[i] >> 4];
		*to++ = "0123456789abcdef"[bytes[i] & 0xf];
	}
	return to;
}

static void print_place(const struct ptmod_listed *listed)
{
	size_t width = out_text(listed->function->name);
	char *start = out_reserve(2 * PUT_MAX), *to = start;

	if (listed->offset)
		to = put_hex(mempcpy(to, "+0x", 3), listed->offset);
	out_commit(to);
	width += to - start;
	out_spaces(width < PLACE_WIDTH ? PLACE_WIDTH - width + 2 : 2);
}

static void print_insn(const struct insn_style *style, const struct ptmod_context *context,
		       uint64_t ip, const struct ptmod_listed *listed, const char *bytes)
{
	char *to = out_reserve(2 * PUT_MAX);

	out_commit(mempcpy(put_hex16(to, ip), context->speculative ? "? " : "  ", 2));
	if (listed->function)
		print_place(listed);
	if (style->bytes)
		out_printf("%-*s  ", BYTES_WIDTH, bytes);
	out_str(listed->text);
	if (listed->target) {
		out_str(" <");
		out_text(listed->target->name);
		out_char('>');
	}
	out_char('\n');
}

static void json_insn(const struct ptmod_context *context, uint64_t tsc, uint64_t ip,
		      const struct ptmod_listed *listed, const char *bytes)
{
	json_object(NULL);
	json_address("ip", ip);
	json_string("text", listed->text);
	json_string("bytes", bytes);
	if (listed->function) {
		json_string("function", listed->function->name);
		json_u64("offset", listed->offset);
	}
	if (listed->source.file) {
		json_string("file", listed->source.file);
		json_u64("line", listed->source.line);
	}
	if (context->speculative)
		json_bool("speculative", true);
	json_time("time", tsc);
	json_context(context);
	json_end();
}

void print_block(const struct insn_style *style, const struct ptmod_context *context, uint64_t tsc,
		 const struct ptmod_block *block)
{
	char bytes[2 * UINT8_MAX + 1];
	size_t offset = 0;

	if (!input.json)
		print_context(context);
	for (size_t i = 0; i < block->nr_insns; offset += block->lengths[i++]) {
		const struct ptmod_listed *listed =
			ptmod_listing_insn(style->listing, block, offset, block->lengths[i]);

		if (style->bytes || input.json)
			*put_bytes(bytes, block->code + offset, block->lengths[i]) = '\0';
		if (input.json) {
			json_insn(context, tsc, block->ip + offset, listed, bytes);
			continue;
		}
		print_source(style, &listed->source);
		print_time(style, tsc);
		print_insn(style, context, block->ip + offset, listed, bytes);
	}
}

static void json_event(const struct ptmod_step *step)
{
	const struct ptmod_event *event = step->event;

	json_object(NULL);
	json_string("event", event_names[event->type]);
	if (event->type == PTMOD_EVENT_GAP) {
		json_string("cause", ptmod_gap_name(event->gap.cause));
		json_u64("lost_bytes", event->gap.bytes);
	}
	if (has_value(event->type))
		json_address("value", event->value);
	if (event->ip)
		json_address("at", event->ip);
	if (event->to)
		json_address("to", event->to);
	json_u64("trace_offset", event->offset);
	json_time("time", step->tsc);
	json_context(step->context);
	json_end();
}

void print_event(const struct insn_style *style, const struct ptmod_step *step)
{
	const struct ptmod_event *event = step->event;

	if (event->type >= ARRAY_SIZE(event_names))
		return;
	if (input.json) {
		json_event(step);
		return;
	}
	print_context(step->context);
	print_time(style, step->tsc);
	out_printf("[%s", event_names[event->type]);
	if (event->type == PTMOD_EVENT_GAP)
		out_printf(": %s", ptmod_gap_name(event->gap.cause));
	if (event->type == PTMOD_EVENT_MODE || event->type == PTMOD_EVENT_CBR)
		out_printf(" %" PRIu64, event->value);
	else if (has_value(event->type))
		out_printf(" 0x%" PRIx64, event->value);
	if (event->ip)
		out_printf(" at 0x%" PRIx64, event->ip);
	if (event->to)
		out_printf(" to 0x%" PRIx64, event->to);
	out_str("]\n");
}
