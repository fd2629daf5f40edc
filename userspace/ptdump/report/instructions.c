// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Instructions and events, a line each. */
#include <inttypes.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/block_text.h"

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
	     (context->vm == last.vm && context->vcpu == last.vcpu && context->vmcs == last.vmcs &&
	      context->guest_task == last.guest_task)))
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
	if (!style->times)
		return;
	print_column(label_time(tsc).text, TIME_WIDTH);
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

/* What all lines of one step share: their start, or the last members of their JSON objects. */
struct step_text {
	char text[16 * PUT_MAX];
	size_t size;
};

static void format_shared(struct step_text *shared, const struct insn_style *style,
			  const struct ptmod_step *step)
{
	const char *text;

	out_begin_capture();
	if (input.json) {
		json_begin_members();
		json_time("time", step->tsc);
		json_context(step->context);
		json_end_members();
	} else {
		print_time(style, step->tsc);
	}
	text = out_end_capture(&shared->size);
	memcpy(shared->text, text, shared->size);
}

static void begin_insn(const struct insn_style *style, const struct step_text *shared,
		       const char *file, uint32_t line)
{
	if (input.json) {
		json_object(NULL);
		return;
	}
	print_source(style, &(struct ptmod_source){ .file = file, .line = line });
	out_short(shared->text, shared->size);
}

static void end_insn(const struct step_text *shared)
{
	if (!input.json)
		return;
	json_members(shared->text, shared->size);
	json_end();
}

static void print_cached(const struct insn_style *style, const struct step_text *shared,
			 const struct block_text *cached, size_t nr_insns)
{
	const char *text = cached->text;

	for (const struct insn_text *insn = cached->insns; nr_insns--; text += insn++->size) {
		begin_insn(style, shared, insn->file, insn->line);
		if (input.json)
			json_members(text, insn->size);
		else
			out_short(text, insn->size);
		end_insn(shared);
	}
}

static void print_uncached(const struct insn_style *style, const struct step_text *shared,
			   const struct ptmod_block *block, bool speculative)
{
	size_t offset = 0;

	for (size_t i = 0; i < block->nr_insns; offset += block->lengths[i++]) {
		const struct ptmod_listed *listed =
			ptmod_listing_insn(style->listing, block, offset, block->lengths[i]);

		begin_insn(style, shared, listed->source.file, listed->source.line);
		print_insn_text(style, block, offset, block->lengths[i], speculative);
		end_insn(shared);
	}
}

void print_blocks(const struct insn_style *style, const struct ptmod_step *step)
{
	bool plain = !input.json && !style->times && !style->source;
	bool speculative = step->context->speculative;
	struct step_text shared;

	if (!input.json)
		print_context(step->context);
	format_shared(&shared, style, step);
	for (size_t i = 0; i < step->nr_blocks; i++) {
		const struct ptmod_block *block = step->blocks[i];
		const struct block_text *cached = block_text_of(style, block, speculative);

		if (!cached)
			print_uncached(style, &shared, block, speculative);
		else if (plain)
			out_short(cached->text, cached->size);
		else
			print_cached(style, &shared, cached, block->nr_insns);
	}
}

void print_block(const struct insn_style *style, const struct ptmod_context *context, uint64_t tsc,
		 const struct ptmod_block *block)
{
	print_blocks(style, &(struct ptmod_step){ context, tsc, &block, 1, NULL });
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
