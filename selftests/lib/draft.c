// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ptmod/symbols.h>

#include "capture/collect/writer_hooks.h"
#include "lib/draft.h"

#define MAX_TEXT 4096

static struct ptmod_error error;

static int checked(int status)
{
	if (status < 0)
		errx(1, "%s", error.message);
	return status;
}

void draft_begin(struct draft *draft, bool compress)
{
	struct writer_opts opts = { .fd = memfd_create("draft", 0), .no_compression = !compress };

	*draft = (struct draft){ .fd = opts.fd };
	snprintf(draft->path, sizeof(draft->path), "/proc/self/fd/%d", draft->fd);
	checked(writer_open_collecting(&draft->writer, &opts, &collector_ops, &error));
	checked(writer_add_setup(draft->writer, &(struct ptmod_cpu){ 0 }, &error));
	checked(writer_add_stream(draft->writer, 0, &error));
	draft_add(draft, (struct sideband){ .type = SIDEBAND_CLOCK, .clock.mult = 1 });
}

void draft_add(struct draft *draft, struct sideband record)
{
	checked(writer_add(draft->writer, &record, &error));
}

void draft_end(struct draft *draft)
{
	checked(writer_close(draft->writer, NULL, &error));
	draft->writer = NULL;
}

struct ptmod_trace *draft_open(const struct draft *draft)
{
	struct ptmod_trace *trace;

	checked(ptmod_trace_open(&trace, draft->path, NULL, &error));
	return trace;
}

void draft_free(struct draft *draft)
{
	trace_buffer_free(&draft->packets);
	close(draft->fd);
}

void draft_bytes(struct draft *draft, const void *bytes, size_t size)
{
	if (vec_reserve(&draft->packets.bytes, size))
		errx(1, "out of memory");
	memcpy(draft->packets.bytes.at + draft->packets.bytes.len, bytes, size);
	draft->packets.bytes.len += size;
}

static void put(struct draft *draft, const char *opcode, uint64_t payload, size_t size)
{
	draft_bytes(draft, opcode, strlen(opcode));
	draft_bytes(draft, &payload, size);
}

void draft_pip(struct draft *draft, uint64_t cr3, bool guest)
{
	put(draft, "\x02\x43", cr3 >> 5 << 1 | guest, 6);
}

void draft_psb(struct draft *draft, struct draft_state state)
{
	for (int i = 0; i < 8; i++)
		put(draft, "\x02\x82", 0, 0);
	put(draft, "\x19", state.tsc, 7);
	if (state.cr3 || state.guest)
		draft_pip(draft, state.cr3, state.guest);
	if (state.vmcs)
		put(draft, "\x02\xc8", state.vmcs >> 12, 5);
	put(draft, "\x99\x01", 0, 0);
	if (state.ip)
		put(draft, "\xdd", state.ip, 8);
	put(draft, "\x02\x23", 0, 0);
}

void draft_tip(struct draft *draft, uint64_t ip)
{
	put(draft, "\xcd", ip, 8);
}

void draft_enable(struct draft *draft, uint64_t ip)
{
	put(draft, "\xd1", ip, 8);
}

/* A near jump turns tracing off only by leaving a filter, so libipt wants its target. */
void draft_disable(struct draft *draft)
{
	put(draft, "\xc1", 0x1000, 8);
}

void draft_span(struct draft *draft, struct trace_span span)
{
	checked(writer_begin_span(draft->writer, 0, &span, &error));
	checked(writer_trace(draft->writer, 0, draft->packets.bytes.at, draft->packets.bytes.len,
			     &error));
	writer_end_span(draft->writer, 0, span.end_tsc);
	draft->packets.bytes.len = 0;
}

size_t draft_code(uint8_t *to, size_t count)
{
	memset(to, 0xf8, count - 1); /* clc */
	to[count - 1] = 0xff; /* jmp *%rax */
	to[count] = 0xe0;
	return count + 1;
}

struct stretch {
	uint64_t ip;
	size_t count;
	const struct ptmod_function *function;
};

static void end_stretch(FILE *text, struct stretch *stretch)
{
	if (!stretch->count)
		return;
	fprintf(text, " %lx+%zu", stretch->ip, stretch->count);
	if (stretch->function)
		fprintf(text, ":%s", stretch->function->name);
	stretch->count = 0;
}

static void describe_flow(char *to, struct ptmod_trace *trace, const struct ptmod_decode_opts *opts)
{
	FILE *text = fmemopen(to, MAX_TEXT, "w");
	struct stretch stretch = { 0 };
	const struct ptmod_totals *totals;
	const struct ptmod_step *step;
	struct ptmod_flow *flow;

	checked(ptmod_flow_open(&flow, trace, opts, &error));
	while (checked(ptmod_flow_next(flow, &step, &error))) {
		for (size_t i = 0; i < step->nr_blocks; i++) {
			const struct ptmod_block *block = step->blocks[i];

			if (!stretch.count) {
				stretch.ip = block->ip;
				stretch.function =
					ptmod_function_at(trace, block->mapping, block->ip);
			}
			stretch.count += block->nr_insns;
			if (block->last_class == PTMOD_CLASS_JUMP)
				end_stretch(text, &stretch);
		}
		if (step->event && step->event->type == PTMOD_EVENT_GAP) {
			end_stretch(text, &stretch);
			fputs(" gap", text);
		}
	}
	end_stretch(text, &stretch);
	/* libipt leaves only segments with a gap to the fast engine. */
	totals = ptmod_flow_totals(flow);
	if (opts->engine == PTMOD_ENGINE_LIBIPT && totals->instructions && !totals->gaps &&
	    !totals->libipt_bytes)
		errx(1, "libipt left all of the trace to the fast engine");
	ptmod_flow_close(flow);
	fclose(text);
}

const char *draft_flow(struct ptmod_trace *trace, struct ptmod_decode_opts opts)
{
	static char fast[MAX_TEXT];
	char reference[MAX_TEXT] = "";

	memset(fast, 0, sizeof(fast));
	opts.size = sizeof(opts);
	opts.jobs = 1;
	describe_flow(fast, trace, &opts);
	opts.engine = PTMOD_ENGINE_LIBIPT;
	describe_flow(reference, trace, &opts);
	if (strcmp(fast, reference) != 0)
		errx(1, "the fast engine gives '%s', and libipt '%s'", fast, reference);
	return fast + 1;
}
