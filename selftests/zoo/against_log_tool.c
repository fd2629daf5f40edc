// SPDX-License-Identifier: GPL-2.0
/*
 * against_log_tool TRACE LOG [guest]: holds each thread's flow against the machine's log. The stretches
 * between a thread's gaps must come in its log in order, and whatever the log has besides must fall
 * in a gap. Prints "instructions that ran, decoded, gaps, threads", or else the first fault.
 *
 * With "by-cpu" after the files, CPUs take the place of threads. That suits the kernel's code: the
 * driver changes the thread a little before the kernel changes the variable that the log goes by.
 * "by-cpu-end" is the same for a flight recorder, which may lack the start of each.
 *
 * Addresses are kept as 32-bit digests, so that a run of some 10^8 instructions fits in memory.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include <ptmod/decode.h>

#include "userspace/ptmod-vm/protocol.h"
#include "util/map.h"
#include "util/vec.h"

struct thread {
	int32_t tid;
	VEC(uint32_t) ran;
	VEC(uint32_t) stretch; /* decoded since the last gap */
	size_t matched; /* of @ran, by earlier stretches */
	uint64_t first_ip; /* of @stretch */
	bool after_gap;
};

static VEC(struct thread *) threads;
static struct map by_tid;
static bool by_cpu, end_only;
static struct ptmod_decode_opts opts = { .size = sizeof(opts) };
static uint64_t nr_ran, nr_decoded, nr_gaps;

/* In the kernel's text and in programs that are not relocated, this is the address's low half. */
static uint32_t digest(uint64_t ip)
{
	return ip + (uint32_t)((int64_t)ip >> 32 ^ (int64_t)ip >> 63) * 0x9e300000U;
}

static struct thread *thread_of(int32_t tid)
{
	uint64_t *slot = map_insert(&by_tid, (uint32_t)tid, 0);
	struct thread *thread;

	if (slot && *slot)
		return threads.at[*slot - 1];
	thread = calloc(1, sizeof(*thread));
	if (!slot || !thread || vec_push(&threads, thread))
		errx(2, "out of memory");
	thread->tid = tid;
	thread->after_gap = end_only;
	*slot = threads.len;
	return thread;
}

static void add_chunk(struct thread *thread, const uint8_t *at, const uint8_t *end)
{
	while (at < end) {
		const struct log_run *run = (const void *)at;
		uint64_t ip = run->ip;

		at += run->count ? sizeof(*run) : sizeof(struct log_access);
		for (unsigned int i = 0; i < run->count; i++, ip += *at++) {
			if (vec_push(&thread->ran, digest(ip)))
				errx(2, "out of memory");
		}
		nr_ran += run->count;
	}
}

static void read_log(const char *path)
{
	static uint8_t records[LOG_CHUNK_MAX];
	FILE *file = fopen(path, "re");
	char magic[sizeof(LOG_MAGIC)] = "";
	struct log_chunk chunk;

	if (!file)
		err(2, "%s", path);
	if (!fread(magic, strlen(LOG_MAGIC), 1, file) || strcmp(magic, LOG_MAGIC) != 0)
		errx(2, "%s is no log", path);
	while (fread(&chunk, sizeof(chunk), 1, file)) {
		if (chunk.size > sizeof(records) || !fread(records, chunk.size, 1, file))
			errx(2, "%s is damaged", path);
		if (!opts.side || chunk.context.flags & LOG_GUEST)
			add_chunk(thread_of((int32_t)(by_cpu ? chunk.context.cpu :
							       chunk.context.tid)),
				  records, records + chunk.size);
	}
	fclose(file);
}

/* The first place from @from on where the log holds the stretch's first @len, or SIZE_MAX. */
static size_t find(const struct thread *thread, size_t from, size_t len)
{
	const size_t unit = sizeof(*thread->ran.at);
	const char *log = (const char *)thread->ran.at, *found;

	for (size_t at = from * unit; at < thread->ran.len * unit; at++) {
		found = memmem(log + at, thread->ran.len * unit - at, thread->stretch.at,
			       len * unit);
		if (!found)
			break;
		at = found - log;
		if (at % unit == 0)
			return at / unit;
	}
	return SIZE_MAX;
}

/* Shows where the longest start of the stretch that did run parts from the log. */
static __attribute__((noreturn)) void report(const struct thread *thread)
{
	size_t at = thread->matched, same = 0;

	for (size_t step = SIZE_MAX / 2 + 1; thread->after_gap && step; step /= 2) {
		size_t found = step > thread->stretch.len - same ? SIZE_MAX :
								   find(thread, at, same + step);

		if (found != SIZE_MAX) {
			at = found;
			same += step;
		}
	}
	while (same < thread->stretch.len && at + same < thread->ran.len &&
	       thread->stretch.at[same] == thread->ran.at[at + same])
		same++;
	printf("thread %d: a stretch of %zu from %#" PRIx64
	       " parts from the log after %zu, at instruction %zu of %zu\n",
	       thread->tid, thread->stretch.len, thread->first_ip, same, at + same,
	       thread->ran.len);
	for (size_t i = same > 4 ? same - 4 : 0; i < same + 4; i++)
		printf("  digest that ran %08x, decoded %08x\n",
		       at + i < thread->ran.len ? thread->ran.at[at + i] : 0,
		       i < thread->stretch.len ? thread->stretch.at[i] : 0);
	exit(1);
}

/* The earliest place leaves the most for later stretches. The last must end with the log. */
static void end_stretch(struct thread *thread, bool last)
{
	size_t len = thread->stretch.len, at = thread->matched;

	if (!len)
		return;
	if (len > thread->ran.len - at)
		report(thread);
	if (thread->after_gap)
		at = last ? thread->ran.len - len : find(thread, at, len);
	if (at == SIZE_MAX ||
	    memcmp(thread->ran.at + at, thread->stretch.at, len * sizeof(*thread->ran.at)) != 0)
		report(thread);
	thread->matched = at + len;
	thread->stretch.len = 0;
	thread->after_gap = false;
}

/* A gap that names no thread may concern any. */
static void add_gap(int32_t tid)
{
	nr_gaps++;
	if (tid >= 0) {
		end_stretch(thread_of(tid), false);
		thread_of(tid)->after_gap = true;
		return;
	}
	vec_for_each(thread, &threads) {
		end_stretch(*thread, false);
		(*thread)->after_gap = true;
	}
}

static void add_blocks(struct thread *thread, const struct ptmod_step *step)
{
	if (!thread->stretch.len)
		thread->first_ip = step->blocks[0]->ip;
	for (size_t i = 0; i < step->nr_blocks; i++) {
		const struct ptmod_block *block = step->blocks[i];
		uint64_t ip = block->ip;

		for (int n = 0; n < block->nr_insns; ip += block->lengths[n++]) {
			if (vec_push(&thread->stretch, digest(ip)))
				errx(2, "out of memory");
		}
		nr_decoded += block->nr_insns;
	}
}

int main(int argc, char **argv)
{
	const struct ptmod_step *step;
	struct ptmod_trace *trace;
	struct ptmod_error error;
	struct ptmod_flow *flow;
	int status;

	end_only = argc == 4 && !strcmp(argv[3], "by-cpu-end");
	by_cpu = end_only || (argc == 4 && !strcmp(argv[3], "by-cpu"));
	opts.side = argc == 4 && !strcmp(argv[3], "guest") ? PTMOD_SIDE_GUEST : PTMOD_SIDE_BOTH;
	if (argc != 3 && !by_cpu && !opts.side)
		errx(2, "usage: against_log_tool TRACE LOG [by-cpu|by-cpu-end|guest]");
	read_log(argv[2]);
	if (ptmod_trace_open(&trace, argv[1], NULL, &error) ||
	    ptmod_flow_open(&flow, trace, &opts, &error))
		errx(2, "%s", error.message);
	while ((status = ptmod_flow_next(flow, &step, &error)) > 0) {
		int32_t tid = by_cpu ? step->context->cpu : step->context->tid;

		if (step->event && step->event->type == PTMOD_EVENT_GAP)
			add_gap(tid);
		else if (step->nr_blocks)
			add_blocks(thread_of(tid), step);
	}
	if (status)
		errx(2, "%s", error.message);
	vec_for_each(thread, &threads) {
		end_stretch(*thread, true);
		if ((*thread)->matched < (*thread)->ran.len && !(*thread)->after_gap) {
			printf("thread %d: its last %zu instructions are missing, with no gap\n",
			       (*thread)->tid, (*thread)->ran.len - (*thread)->matched);
			return 1;
		}
	}
	printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %zu\n", nr_ran, nr_decoded, nr_gaps,
	       threads.len);
	ptmod_flow_close(flow);
	ptmod_trace_close(trace);
	return 0;
}
