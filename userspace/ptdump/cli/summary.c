// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The closing lines on stderr: gaps with their remedies, warnings, and --stats. */
#include <inttypes.h>
#include <stdio.h>

#include <ptmod/symbols.h>

#include "cli/input.h"
#include "cli/summary.h"
#include "cli/format.h"

static const char *const advice[PTMOD_GAP_CAUSES_MAX] = {
	[PTMOD_GAP_OVERFLOW] =
		"the CPU dropped packets; trace less, with address filters or coarser timing",
	[PTMOD_GAP_RING_FULL] = "record with a larger --ring-size, or trace less",
	[PTMOD_GAP_HARDWARE] = "see the kernel log of the traced machine",
	[PTMOD_GAP_OFFLINE] = "keep the CPUs online and awake while recording",
	[PTMOD_GAP_OTHER_CPU] = "a thread ran on a CPU that -C left out; add it, or pin the thread",
	[PTMOD_GAP_FILE] = "copy the file again, or record anew",
	[PTMOD_GAP_SIDEBAND] = "record fewer processes, or on a less busy machine",
	[PTMOD_GAP_GUEST_TASK] =
		"no VM exit showed which task ran there, or the guest is no Linux with BTF; try --cr3",
	[PTMOD_GAP_NO_CODE] =
		"give the code with --sysroot, or for a raw trace with --elf or --image",
	[PTMOD_GAP_MISMATCH] =
		"the code is not what ran; give the traced binaries, at their addresses",
	[PTMOD_GAP_BAD_PACKET] = "the trace is corrupt there; 'ptdump FILE' lists its packets",
	[PTMOD_GAP_NO_SYNC] = "decoding can start only at a PSB packet",
	[PTMOD_GAP_PAUSED] = "perf paused the trace; record without aux-action to have it all",
	[PTMOD_GAP_VMX] =
		"unload kvm_intel while recording; on a CPU later than Broadwell, pt_mode=0 is enough",
	[PTMOD_GAP_NO_MEMORY] =
		"record with a smaller --ring-size, or raise the module's max_memory_mb",
	[PTMOD_GAP_NO_OWNER] = "record with --no-mtc, which marks each context switch in the trace",
	[PTMOD_GAP_LENT] = "it keeps nothing while another trace has the CPU, or while it is read",
	[PTMOD_GAP_OVERWRITTEN] =
		"a thread also ran where the black box has moved on, or was paused; raise blackbox=",
};

static void describe_cause(FILE *text, unsigned int cause, const struct ptmod_gap_total *total)
{
	const char *fix = NULL;

	if (cause == PTMOD_GAP_NO_CODE && input.trace)
		fix = ptmod_mapping_problem(input.trace, total->first_mapping);
	fix = fix ?: advice[cause];
	fprintf(text, " %s %s", label_count(total->count).text, ptmod_gap_name(cause));
	if (total->first_ip)
		fprintf(text, ", first at 0x%" PRIx64, total->first_ip);
	if (fix)
		fprintf(text, ": %s", fix);
	fputc('.', text);
}

void summary_of_gaps(const struct ptmod_totals *totals)
{
	char *paragraph;
	size_t size;
	FILE *text;

	if (!totals->gaps)
		return;
	text = cli_need(open_memstream(&paragraph, &size));
	fprintf(text, "the results lack what ran in %s gap%s", label_count(totals->gaps).text,
		totals->gaps == 1 ? "" : "s");
	if (totals->lost_bytes)
		fprintf(text, " (%s of trace)", label_bytes(totals->lost_bytes).text);
	fputc('.', text);
	for (unsigned int cause = 0; cause < PTMOD_GAP_CAUSES_MAX; cause++) {
		if (totals->by_cause[cause].count)
			describe_cause(text, cause, &totals->by_cause[cause]);
	}
	fclose(text);
	cli_warn("%s", (char *)cli_need(paragraph));
	free(paragraph);
}

void summary_of_warnings(void)
{
	static const struct ptmod_trace *trace;
	static size_t told;
	const char *warning;

	if (trace != input.trace)
		told = 0;
	trace = input.trace;
	for (; input.trace && (warning = ptmod_trace_warning(input.trace, told)); told++)
		cli_warn("%s", warning);
}

static uint64_t started_ns;

void summary_start_clock(void)
{
	started_ns = monotonic_ns();
}

void summary_of_work(const struct ptmod_totals *totals)
{
	double seconds = (monotonic_ns() - started_ns) / 1e9;
	uint64_t all_jobs = 0;

	fprintf(stderr, "decoded:  %s in %s pieces, %s instructions\n",
		label_bytes(totals->trace_bytes).text, label_count(totals->pieces).text,
		label_count(totals->instructions).text);
	fprintf(stderr, "time:     %.3f s, %.1f MB/s, %.1f million instructions/s\n", seconds,
		totals->trace_bytes / seconds / 1e6, totals->instructions / seconds / 1e6);
	fprintf(stderr, "libipt:   %.2f%% of the trace\n",
		percent(totals->libipt_bytes, totals->trace_bytes));
	fprintf(stderr, "cache:    %s, flushed %" PRIu64 " times\n",
		label_bytes(totals->cache_bytes).text, totals->cache_flushes);
	fprintf(stderr, "workers:  %u, with shares of", totals->jobs);
	for (uint32_t i = 0; i < totals->jobs; i++)
		all_jobs += totals->job_bytes[i];
	for (uint32_t i = 0; i < totals->jobs; i++)
		fprintf(stderr, " %.0f%%", percent(totals->job_bytes[i], all_jobs));
	fputc('\n', stderr);
}
