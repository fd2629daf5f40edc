// SPDX-License-Identifier: GPL-2.0
/* Reads an open trace in every way, and checks what the headers promise. */
#include <stdlib.h>

#include <ptmod/packet.h>
#include <ptmod/symbols.h>

#include "fuzz/fuzz.h"

/* More is honest work that only makes the fuzzer slow. */
#define MAX_INSTRUCTIONS 20000
#define MAX_TRACE_BYTES (256 << 10)
#define MAX_ITEMS 64

void fuzz_address(struct ptmod_trace *trace, uint32_t mapping, uint64_t ip)
{
	const struct ptmod_function *function = ptmod_function_at(trace, mapping, ip);
	struct ptmod_source frames[8];
	size_t nr_frames = ptmod_inlines_at(trace, mapping, ip, frames, ARRAY_SIZE(frames));

	if (function)
		fuzz_touch_text(function->name);
	for (size_t i = 0; i < nr_frames; i++)
		fuzz_touch_text(frames[i].function);
	if (!ptmod_source_at(trace, mapping, ip, frames))
		fuzz_touch_text(frames[0].file);
	fuzz_touch_text(ptmod_mapping_problem(trace, mapping));
}

void fuzz_objects(struct ptmod_trace *trace)
{
	const struct ptmod_function *function;
	const struct ptmod_object *object;
	const struct ptmod_line *lines;
	struct ptmod_bytes bytes;

	for (uint32_t i = 0; i < MAX_ITEMS && (object = ptmod_object_get(trace, i)); i++) {
		fuzz_touch_text(object->path);
		fuzz_touch_text(ptmod_object_problem(object));
		for (size_t j = 0; j < MAX_ITEMS && (function = ptmod_object_function(object, j));
		     j++)
			fuzz_touch_text(function->name);
		for (size_t j = min_u64(ptmod_object_lines(object, &lines), MAX_ITEMS); j--;)
			fuzz_touch_text(lines[j].file);
		for (size_t j = 0; j < MAX_ITEMS && !ptmod_object_code(object, j, &bytes); j++)
			fuzz_touch(bytes.bytes, min_u64(bytes.size, 1 << 20));
	}
}

static void read_facts(struct ptmod_trace *trace)
{
	const struct ptmod_snapshot *snapshot;
	const struct ptmod_thread *thread;
	const struct ptmod_fact *fact;
	const char *warning;

	ptmod_trace_verify(trace, NULL);
	for (size_t i = 0; (thread = ptmod_trace_thread(trace, i)); i++) {
		fuzz_touch_text(thread->name);
		fuzz_touch_text(ptmod_trace_thread_name(trace, thread->tid, UINT64_MAX));
	}
	for (size_t i = 0; (snapshot = ptmod_trace_snapshot(trace, i)); i++)
		fuzz_touch_text(snapshot->trigger);
	for (size_t i = 0; (fact = ptmod_trace_fact(trace, i)); i++)
		fuzz_touch_text(fact->value);
	for (size_t i = 0; (warning = ptmod_trace_warning(trace, i)); i++)
		fuzz_touch_text(warning);
	ptmod_trace_ns_to_tsc(trace,
			      ptmod_trace_tsc_to_ns(trace, ptmod_trace_info(trace)->last_tsc));
}

static void read_packets(struct ptmod_trace *trace, uint32_t stream)
{
	struct ptmod_packet_opts opts = {
		.size = sizeof(opts),
		.trace = trace,
		.stream = stream,
		.track_time = true,
	};
	const struct ptmod_packet_item *item;
	struct ptmod_packets *packets;

	if (ptmod_packets_open(&packets, &opts, NULL))
		return;
	while (ptmod_packets_next(packets, &item, NULL) > 0) {
		if (item->kind == PTMOD_ITEM_PACKET)
			fuzz_touch(item->bytes, item->packet.size);
	}
	ptmod_packets_close(packets);
}

static uint64_t check_step(const struct ptmod_step *step)
{
	uint64_t instructions = 0;

	for (size_t i = 0; i < step->nr_blocks; i++) {
		const struct ptmod_block *block = step->blocks[i];
		size_t size = 0;

		for (size_t j = 0; j < block->nr_insns; j++)
			size += block->lengths[j];
		REQUIRE(size && size == block->nr_bytes);
		fuzz_touch(block->code, size);
		instructions += block->nr_insns;
	}
	return instructions;
}

/* Returns how many instructions ran, or a negative errno. */
static int64_t read_flow(struct ptmod_trace *trace)
{
	uint64_t instructions = 0, tsc = 0;
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	int ret = ptmod_flow_open(&flow, trace, &one_worker, NULL);

	if (ret)
		return ret;
	while ((ret = ptmod_flow_next(flow, &step, NULL)) > 0) {
		REQUIRE(step->tsc >= tsc);
		tsc = step->tsc;
		instructions += check_step(step);
		if (instructions > MAX_INSTRUCTIONS) {
			ret = -E2BIG;
			break;
		}
	}
	REQUIRE(ret || ptmod_flow_totals(flow)->instructions == instructions);
	ptmod_flow_close(flow);
	return ret ?: (int64_t)instructions;
}

/* Counting takes another path through the decoder than the flow does. */
static void compare_counts(struct ptmod_trace *trace, uint64_t flow_instructions)
{
	const struct ptmod_count *counts;
	struct ptmod_counter *counter;
	uint64_t counted = 0;
	size_t nr_counts;

	if (ptmod_counter_open(&counter, trace, &one_worker, NULL))
		return;
	if (!ptmod_counter_run(counter, NULL) &&
	    !ptmod_counter_counts(counter, &counts, &nr_counts, NULL)) {
		for (size_t i = 0; i < nr_counts; i++)
			counted += counts[i].count;
		REQUIRE(counted == flow_instructions);
		for (size_t i = 0; i < min_u64(nr_counts, MAX_ITEMS); i++)
			fuzz_address(trace, counts[i].mapping, counts[i].ip);
	}
	ptmod_counter_close(counter);
}

void fuzz_trace(struct ptmod_trace *trace, size_t choice)
{
	int64_t instructions;

	read_facts(trace);
	if (ptmod_trace_info(trace)->trace_bytes > MAX_TRACE_BYTES)
		return;
	instructions = read_flow(trace);
	if (instructions == -E2BIG)
		return;
	if (instructions >= 0)
		compare_counts(trace, instructions);
	for (uint32_t i = 0; i < MAX_ITEMS && ptmod_trace_stream(trace, i); i++)
		read_packets(trace, i);
	for (size_t i = 0; i < fuzz_nr_analyses; i++) {
		if (i == choice % fuzz_nr_analyses || getenv("FUZZ_EVERYTHING"))
			fuzz_analysis(trace, i);
	}
}

void fuzz_trace_file(const char *path, size_t choice)
{
	struct ptmod_error err = { 0 };
	struct ptmod_trace *trace;
	int ret = ptmod_trace_open(
		&trace, path, SIZED(ptmod_trace_opts, .sysroot = fuzz_folder(), .without_pt = true),
		&err);

	if (ret) {
		REQUIRE(err.code == ret && *err.message);
		return;
	}
	fuzz_trace(trace, choice);
	ptmod_trace_close(trace);
}
