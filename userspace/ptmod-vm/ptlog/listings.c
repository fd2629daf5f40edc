// SPDX-License-Identifier: GPL-2.0
/* What ptlog prints from a log. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptlog.h"

#define IP_LINE 17
#define MOST_PENDING 4096

/* A thread or a vCPU. */
struct actor {
	struct log_context context;
	uint64_t instructions;
	struct range *pending; /* accesses of instructions that have not retired yet */
	size_t pending_count;
};

struct range {
	uint64_t ip, start, end;
	bool is_write;
};

static struct actor *actors;
static size_t actor_count;

static struct actor *find_actor(const struct log_context *context)
{
	static size_t last;

	for (size_t n = 0; n < actor_count; n++, last = (last + 1) % actor_count) {
		if (actors[last].context.tid == context->tid &&
		    actors[last].context.vmcb == context->vmcb)
			return &actors[last];
	}
	actors = reallocarray(actors, actor_count + 1, sizeof(*actors));
	if (!actors)
		err(1, "cannot keep the threads");
	last = actor_count++;
	actors[last] = (struct actor){ .context = *context };
	return &actors[last];
}

/* The listing is long and the emulated CPU slow, so whole lines are reused and written at once. */
static char lines[4096 * IP_LINE];
static size_t lines_used;

static void flush_lines(void)
{
	fwrite(lines, 1, lines_used, stdout);
	lines_used = 0;
}

static void print_ips(const struct log_context *context, const struct log_run *run)
{
	static char line[IP_LINE];
	static uint64_t shown;
	const uint8_t *lengths = (const uint8_t *)(run + 1);
	uint64_t ip = run->ip;

	(void)context;
	if (!line[0]) {
		memset(line, '0', IP_LINE - 1);
		line[IP_LINE - 1] = '\n';
	}
	for (unsigned int i = 0; i < run->count; ip += lengths[i++]) {
		char *digit = line + IP_LINE - 2;

		for (uint64_t fresh = ip, old = shown; fresh != old; fresh >>= 4, old >>= 4)
			*digit-- = "0123456789abcdef"[fresh & 15];
		shown = ip;
		if (lines_used == sizeof(lines))
			flush_lines();
		memcpy(lines + lines_used, line, IP_LINE);
		lines_used += IP_LINE;
	}
}

void list_ips(const struct selection *selection)
{
	read_log(selection, &(struct visitor){ .run = print_ips });
	flush_lines();
}

/* QEMU splits wide accesses, repeats a string instruction, and starts again after a fault. */
static void merge_access(const struct log_context *context, const struct log_access *access)
{
	struct range fresh = { access->ip, access->address, access->address + access->size,
			       access->is_write };
	struct actor *actor = find_actor(context);

	if (!actor->pending)
		actor->pending = calloc(MOST_PENDING, sizeof(*actor->pending));
	if (!actor->pending || actor->pending_count == MOST_PENDING)
		errx(1, "too many accesses without a retired instruction");
	for (size_t i = actor->pending_count; i-- && actor->pending[i].ip == fresh.ip;) {
		struct range *old = &actor->pending[i];

		if (old->is_write == fresh.is_write && fresh.start <= old->end &&
		    fresh.end >= old->start) {
			old->start = fresh.start < old->start ? fresh.start : old->start;
			old->end = fresh.end > old->end ? fresh.end : old->end;
			return;
		}
	}
	actor->pending[actor->pending_count++] = fresh;
}

static void print_retired_accesses(const struct log_context *context, const struct log_run *run)
{
	const uint8_t *lengths = (const uint8_t *)(run + 1);
	struct actor *actor = find_actor(context);
	uint64_t end = run->ip;
	size_t kept = 0;

	for (unsigned int i = 0; i < run->count; i++)
		end += lengths[i];
	for (size_t i = 0; i < actor->pending_count; i++) {
		const struct range *range = &actor->pending[i];

		if (range->ip >= run->ip && range->ip < end)
			printf("%016" PRIx64 " %016" PRIx64 " %" PRIu64 " %c\n", range->ip,
			       range->start, range->end - range->start,
			       range->is_write ? 'W' : 'R');
		else
			actor->pending[kept++] = *range;
	}
	actor->pending_count = kept;
}

void list_accesses(const struct selection *selection)
{
	read_log(selection,
		 &(struct visitor){ .run = print_retired_accesses, .access = merge_access });
}

static void count_run(const struct log_context *context, const struct log_run *run)
{
	struct actor *actor = find_actor(context);

	actor->context = *context;
	actor->instructions += run->count;
}

void list_threads(const struct selection *selection)
{
	struct selection host = *selection;

	host.without_flags |= LOG_GUEST;
	read_log(&host, &(struct visitor){ .run = count_run });
	for (const struct actor *actor = actors; actor < actors + actor_count; actor++)
		printf("%u %u %" PRIu64 " %.*s\n", actor->context.tid, actor->context.pid,
		       actor->instructions, TASK_NAME_SIZE, actor->context.name);
}

void list_spaces(const struct selection *selection)
{
	read_log(selection, &(struct visitor){ .run = count_run });
	for (const struct actor *actor = actors; actor < actors + actor_count; actor++)
		printf("%#" PRIx64 "\n", actor->context.cr3);
}

void list_vcpus(const struct selection *selection)
{
	struct selection guests = *selection;

	guests.with_flags |= LOG_GUEST;
	read_log(&guests, &(struct visitor){ .run = count_run });
	for (const struct actor *actor = actors; actor < actors + actor_count; actor++)
		printf("%d %u %u %" PRIu64 " %#" PRIx64 "\n", vcpu_number(&actor->context),
		       actor->context.tid, actor->context.pid, actor->instructions,
		       actor->context.vmcb);
}
