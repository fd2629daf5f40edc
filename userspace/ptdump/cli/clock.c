// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Converts between the TSC and the times that users see, and applies --time and --last. */
#include <stdio.h>

#include <ptmod/packet.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"

/* How much of a stream is read at a time in search of a timestamp. */
#define SEARCH_BYTES (256 << 10)
/* And how much time is decoded at first in search of an instruction. */
#define SEARCH_TICKS (1 << 16)

static struct {
	uint64_t from, to, last; /* nanoseconds */
	bool given, has_to, absolute;
} window;

static const char *parse_window(char *from)
{
	char *to = strchr(from, ',');

	if (!to)
		return "";
	*to++ = '\0';
	window.has_to = *to;
	if ((*from && opt_duration(from, &window.from)) || (*to && opt_duration(to, &window.to)))
		return "";
	return window.has_to && window.to <= window.from ? "" : NULL;
}

const char *opt_time_window(const char *text, void *unused)
{
	char *copy = cli_need(strdup(text));
	bool bad = parse_window(copy);

	(void)unused;
	free(copy);
	window.given = true;
	return bad ? "FROM,TO with the earlier first, such as 1.5ms,2ms or 0.25," : NULL;
}

const char *opt_time_last(const char *text, void *unused)
{
	(void)unused;
	return opt_duration(text, &window.last) || !window.last ? "a time such as 5ms" : NULL;
}

const char *opt_time_absolute(const char *text, void *unused)
{
	(void)unused;
	return opt_flag(text, &window.absolute);
}

/* The first or the last time in a part of a stream, or 0. */
static uint64_t search_stream(uint32_t stream, uint64_t from, uint64_t to, bool first)
{
	struct ptmod_packet_opts opts = { .size = sizeof(opts),
					  .trace = input.trace,
					  .stream = stream,
					  .from = from,
					  .to = to,
					  .track_time = true };
	const struct ptmod_packet_item *item;
	struct ptmod_packets *packets;
	uint64_t tsc = 0;

	if (ptmod_packets_open(&packets, &opts, NULL))
		return 0;
	while (!(first && tsc) && ptmod_packets_next(packets, &item, NULL) > 0) {
		if (item->kind == PTMOD_ITEM_PACKET && item->has_tsc && item->tsc > tsc)
			tsc = item->tsc;
	}
	ptmod_packets_close(packets);
	return tsc;
}

static uint64_t first_tsc(void)
{
	uint64_t first = ptmod_trace_info(input.trace)->first_tsc;
	const struct ptmod_stream *stream;

	if (first)
		return first;
	for (uint32_t i = 0; (stream = ptmod_trace_stream(input.trace, i)); i++) {
		/* A trace with time has it at every PSB, and those are at most 64 MiB apart. */
		uint64_t end = stream->offset + min_u64(stream->size, 64 << 20), tsc = 0;

		if (stream->size)
			tsc = search_stream(i, stream->offset, end, true);
		if (tsc && (!first || tsc < first))
			first = tsc;
	}
	return first;
}

/* From the packets: a recording may go on for long after the last of them. */
static uint64_t last_tsc(void)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(input.trace);
	const struct ptmod_stream *stream;
	uint64_t last = 0;

	for (uint32_t i = 0; (stream = ptmod_trace_stream(input.trace, i)); i++) {
		uint64_t end = stream->offset + stream->size, tsc = 0;

		for (uint64_t size = 0; !tsc && size < stream->size;) {
			size = size ? 16 * size : SEARCH_BYTES;
			tsc = search_stream(i, size < stream->size ? end - size : stream->offset,
					    end, false);
		}
		last = max_u64(last, tsc);
	}
	/* A guest's packets are on its own clock. */
	if (info->last_tsc && (last > info->last_tsc || last < info->first_tsc))
		return info->last_tsc;
	return last;
}

/* The time of the last instruction in @opts's range, or 0. */
static uint64_t search_flow(const struct ptmod_decode_opts *opts)
{
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	struct ptmod_error err;
	uint64_t tsc = 0;

	cli_check(ptmod_flow_open(&flow, input.trace, opts, &err), &err);
	while (cli_check(ptmod_flow_next(flow, &step, &err), &err))
		tsc = step->nr_blocks ? step->tsc : tsc;
	ptmod_flow_close(flow);
	return tsc;
}

/* Timestamps go on while nothing is traced, so the last that was asked for may be far from @end. */
static uint64_t last_instruction_tsc(uint64_t end)
{
	struct ptmod_decode_opts opts = input.decode;
	uint64_t first = first_tsc(), tsc = 0;

	opts.from_tsc = end;
	for (uint64_t ticks = SEARCH_TICKS; !tsc && opts.from_tsc; ticks *= 4) {
		opts.from_tsc = end > first && ticks && ticks < end - first ? end - ticks : 0;
		tsc = search_flow(&opts);
		opts.to_tsc = opts.from_tsc;
	}
	return tsc ?: end;
}

uint64_t clock_origin_ns(void)
{
	static uint64_t origin;
	static bool known;

	if (!known && !window.absolute) {
		uint64_t tsc = first_tsc();

		origin = tsc ? ptmod_trace_tsc_to_ns(input.trace, tsc) : 0;
	}
	known = true;
	return origin;
}

static uint64_t tsc_at(uint64_t ns)
{
	uint64_t zero = ptmod_trace_tsc_to_ns(input.trace, 1);

	/* On perf's clock, the TSC's zero may lie before or after 0. */
	if (zero <= INT64_MAX && ns + clock_origin_ns() <= zero)
		return 1;
	return ptmod_trace_ns_to_tsc(input.trace, ns + clock_origin_ns());
}

void clock_apply_window(void)
{
	uint64_t end;

	if (!window.given && !window.last)
		return;
	if (window.given && window.last)
		cli_usage_error("give either --time or --last");
	if (!first_tsc())
		cli_fail(
			"%s has no timestamps, so --time and --last cannot be used; record with timing on",
			input.path);
	end = input.decode.to_tsc ? input.decode.to_tsc - 1 : last_tsc();
	end = clock_ns(window.last ? last_instruction_tsc(end) : end);
	if (window.last)
		window.from = end > window.last ? end - window.last : 0;
	else if (window.from > end && !input.snapshot)
		cli_warn("--time starts after the trace's last timestamp, %s%s",
			 label_seconds(end).text,
			 window.absolute ?
				 "" :
				 "; times count from its start unless you add --absolute");
	/* Both lie within the snapshot, if one was chosen. */
	if (window.from)
		input.decode.from_tsc = max_u64(input.decode.from_tsc, tsc_at(window.from));
	if (window.has_to)
		input.decode.to_tsc = min_u64(input.decode.to_tsc ?: UINT64_MAX, tsc_at(window.to));
}

/* Whether the results have times, or would have had. */
static bool times_shown;

/* A bit for each type of packet near the start of a raw trace. */
static uint64_t first_packet_types(void)
{
	struct ptmod_packet_opts opts = { .size = sizeof(opts), .trace = input.trace };
	const struct ptmod_packet_item *item;
	struct ptmod_packets *packets;
	uint64_t types = 0;

	if (ptmod_packets_open(&packets, &opts, NULL))
		return 0;
	for (size_t i = 0; i < SEARCH_BYTES && ptmod_packets_next(packets, &item, NULL) > 0; i++) {
		if (item->kind == PTMOD_ITEM_PACKET)
			types |= 1ULL << item->packet.type;
	}
	ptmod_packets_close(packets);
	return types;
}

void clock_tell_of_unused_packets(void)
{
	const struct ptmod_cpu *cpu;
	uint64_t types;

	if (!times_shown || ptmod_trace_info(input.trace)->kind != PTMOD_TRACE_RAW)
		return;
	cpu = ptmod_trace_stream(input.trace, 0)->setup;
	types = first_packet_types();
	if (types & 1ULL << PTMOD_PACKET_MTC && !(cpu->cpuid_15_eax && cpu->cpuid_15_ebx))
		cli_warn(
			"the MTC%s packets were not used, so times are coarse or missing; give the clock settings with --mtc-freq, --nom-freq, --cpuid-0x15.eax and --cpuid-0x15.ebx",
			types & 1ULL << PTMOD_PACKET_CYC && !cpu->nom_freq ? " and CYC" : "");
	else if (types & 1ULL << PTMOD_PACKET_CYC && !(types & 1ULL << PTMOD_PACKET_MTC) &&
		 !cpu->nom_freq)
		cli_warn(
			"the CYC packets were not all used, so times are coarse or missing; give the clock setting with --nom-freq");
}

bool clock_is_absolute(void)
{
	return window.absolute;
}

bool clock_in_ticks(void)
{
	times_shown = true;
	return !ptmod_trace_info(input.trace)->tsc_hz;
}

uint64_t clock_ns(uint64_t tsc)
{
	uint64_t ns = tsc ? ptmod_trace_tsc_to_ns(input.trace, tsc) : 0;

	return tsc && ns > clock_origin_ns() ? ns - clock_origin_ns() : 0;
}

struct label label_time(uint64_t tsc)
{
	return clock_in_ticks() ? label_span(clock_ns(tsc)) : label_seconds(clock_ns(tsc));
}

uint64_t clock_span_ns(uint64_t ticks)
{
	uint64_t hz = ptmod_trace_info(input.trace)->tsc_hz;

	if (!hz)
		return ticks;
	if (ticks < INT64_MAX / 1000000000)
		return (ticks * 1000000000 + hz / 2) / hz;
	return ((unsigned __int128)ticks * 1000000000 + hz / 2) / hz;
}

struct label label_span(uint64_t ticks)
{
	struct label label;

	if (!clock_in_ticks())
		return label_duration(clock_span_ns(ticks));
	memcpy(put_u64(label.text, ticks), "t", 2);
	return label;
}

static void json_with_unit(const char *key, uint64_t value)
{
	struct label name;

	snprintf(name.text, sizeof(name.text), "%s_%s", key, clock_in_ticks() ? "ticks" : "ns");
	json_u64(name.text, value);
}

void json_time(const char *key, uint64_t tsc)
{
	json_with_unit(key, clock_ns(tsc));
}

void json_span(const char *key, uint64_t ticks)
{
	json_with_unit(key, clock_span_ns(ticks));
}
