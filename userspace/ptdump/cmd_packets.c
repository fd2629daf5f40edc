// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump [Intel's flags] FILE: the packets. */
#include <inttypes.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "cli/input.h"
#include "cli/out.h"
#include "cli/trace_options.h"
#include "commands.h"
#include "packets/print.h"
#include "packets/sideband.h"
#include "packets/input.h"

static struct packet_listing listing = { .stream = -1, .cpu = -1 };
static struct ptmod_cpu cpu;
static struct ptmod_packet_opts opts = { .size = sizeof(opts), .cpu = &cpu };
static bool quiet, no_pad, no_timing, cpu_named, version;
static int only_stream = -1;

static struct {
	uint64_t packets, gaps, cut_offset;
	bool cut;
} seen;

static void read_own_cpu(struct ptmod_cpu *own)
{
#ifdef __x86_64__
	unsigned int signature = 0, unused;

	__get_cpuid(1, &signature, &unused, &unused, &unused);
	own->family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
	own->model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
#endif
}

static const char *opt_named_cpu(const char *text, void *to)
{
	cpu_named = strcmp(text, "none");
	if (strcmp(text, "auto") != 0)
		return opt_cpu(text, to);
	read_own_cpu(to);
	return NULL;
}

static const struct cli_option options[] = {
	{ "version", 0, NULL, opt_flag, &version, "show the version" },
	{ "no-sync", 0, NULL, opt_flag, &opts.no_sync,
	  "start at the first byte, not at the first PSB" },
	{ "stream", 0, "N", opt_int, &only_stream, "only this stream of a recording" },
	{ "snapshot", 0, "N", opt_positive, &input.snapshot,
	  "only this snapshot of a flight recording" },
	{ "strict", 0, NULL, opt_flag, &input.strict,
	  "exit with status 3 after a gap or a bad packet" },
	{ .help = "What to hide" },
	{ "quiet", 0, NULL, opt_flag, &quiet, "all but errors" },
	{ "no-pad", 0, NULL, opt_flag, &no_pad, "PAD packets" },
	{ "no-timing", 0, NULL, opt_flag, &no_timing, "TSC, TMA, MTC, CYC and CBR packets" },
	{ "no-cyc", 0, NULL, opt_flag, &opts.ignore_cyc, "CYC packets, and their effect on time" },
	{ "no-offset", 0, NULL, opt_flag, &listing.no_offset, "the first column" },
	{ .help = "What to add" },
	{ "raw", 0, NULL, opt_flag, &listing.raw, "each packet's bytes" },
	{ "lastip", 0, NULL, opt_flag, &listing.last_ip, "addresses in full" },
	{ "exec-mode", 0, NULL, opt_flag, &listing.exec_mode, "16, 32 or 64-bit mode" },
	{ "time", 0, NULL, opt_flag, &listing.time, "the TSC after each timing packet" },
	{ "tcal", 0, NULL, opt_flag, &listing.tcal, "or the TSC ticks in a core cycle" },
	{ .help = "Time" },
	{ "time-delta", 0, NULL, opt_flag, &listing.time_delta, "show changes, not values" },
	{ "no-tcal", 0, NULL, opt_flag, &listing.no_tcal, "do not work out the length of a cycle" },
	{ "no-wall-clock", 0, NULL, opt_flag, &listing.no_wall_clock,
	  "count from zero until the first TSC packet" },
	{ "keep-tcal-on-ovf", 0, NULL, opt_flag, &opts.keep_rate_on_ovf,
	  "keep the length of a cycle across an overflow" },
	{ .help = "The CPU (a recording knows these)" },
	{ "cpu", 0, "none|auto|F/M[/S]", opt_named_cpu, &cpu,
	  "its family and model, for its errata" },
	{ "mtc-freq", 0, "N", opt_mtc_freq, &cpu.mtc_freq, "IA32_RTIT_CTL.MTCFreq" },
	{ "nom-freq", 0, "N", opt_u8, &cpu.nom_freq, "the nominal frequency, in units of 100 MHz" },
	{ "cpuid-0x15.eax", 0, "N", opt_u32, &cpu.cpuid_15_eax,
	  "the denominator of TSC : crystal clock" },
	{ "cpuid-0x15.ebx", 0, "N", opt_u32, &cpu.cpuid_15_ebx, "and its numerator" },
	{ .help = "Output" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "packets",
	.operands = "[FILE[:FROM[-TO]]]",
	.about =
		"Lists the packets of a recording, a perf.data file or raw trace, with the flags and columns of Intel's ptdump. The word 'packets' is optional. FROM and TO are byte offsets.",
	.example = "ptdump --no-pad --lastip trace.ptm\n"
		   "ptdump trace.pt:0x1000-0x2000\n"
		   "cat /dev/ptrace0 | ptdump -",
	.options = options,
	.more_options = { report_options, sideband_options },
	.max_operands = 1,
};

static bool is_hidden(uint8_t type)
{
	return quiet || (no_pad && type == PTMOD_PACKET_PAD) || (no_timing && is_timing(type));
}

static void show(const struct ptmod_packet_item *item)
{
	if (input.json)
		json_item(&listing, item);
	else
		text_item(&listing, item);
}

static void list_packet(const struct ptmod_packet_item *item)
{
	uint8_t type = item->packet.type;
	bool timed = opts.track_time && is_timing(type) && !input.json;

	seen.packets++;
	if (opts.ignore_cyc && type == PTMOD_PACKET_CYC)
		return;
	if (timed) {
		text_timing_faults(&listing, item);
		sideband_print_until(item->tsc);
	}
	if (!is_hidden(type))
		show(item);
	if (timed)
		text_note_time(&listing, item);
}

static void list_all(void)
{
	const struct ptmod_packet_item *item;
	struct ptmod_packets *packets;
	struct ptmod_error err;

	cli_check(ptmod_packets_open(&packets, &opts, &err), &err);
	while (cli_check(ptmod_packets_next(packets, &item, &err), &err)) {
		if (item->kind == PTMOD_ITEM_PACKET) {
			list_packet(item);
		} else if (item->kind == PTMOD_ITEM_CUT_OFF) {
			seen.cut = true;
			seen.cut_offset = item->offset;
		} else if (item->kind != PTMOD_ITEM_SPAN) {
			seen.gaps++;
			show(item);
		} else if (!quiet) {
			show(item);
		}
	}
	ptmod_packets_close(packets);
}

static void list_trace(const struct packet_input *source)
{
	uint32_t nr_streams = ptmod_trace_info(source->trace)->nr_streams;
	const char *warning;

	if (only_stream >= (int)nr_streams)
		cli_fail("%s has no stream %d; 'ptdump info' lists its %u", source->name,
			 only_stream, nr_streams);
	opts.trace = source->trace;
	opts.from = source->from;
	opts.to = source->to;
	for (opts.stream = 0; opts.stream < nr_streams; opts.stream++) {
		listing.stream = opts.stream;
		listing.cpu = ptmod_trace_stream(source->trace, opts.stream)->cpu;
		if (only_stream < 0 || only_stream == listing.stream)
			list_all();
	}
	out_flush();
	for (size_t i = 0; (warning = ptmod_trace_warning(source->trace, i)); i++)
		cli_warn("%s", warning);
	if (!seen.packets)
		cli_warn("there is no PSB to start at in %s%s", source->name,
			 source->from || source->to ? "; widen the range, or try --no-sync" : "");
}

static void list_raw(struct packet_input *source)
{
	if (only_stream > 0)
		cli_fail("%s is raw trace, which has one stream; leave out --stream", source->name);
	opts.read = packet_input_read;
	opts.read_arg = source;
	list_all();
	out_flush();
	if (!seen.packets && !opts.no_sync && (source->from || source->to))
		cli_warn("that range of %s has no PSB to start at; widen it, or try --no-sync",
			 source->name);
	else if (!seen.packets && !opts.no_sync)
		cli_fail(
			"%s is no recording or perf.data file, and has no PSB packet; if it is raw Intel PT, try --no-sync",
			source->name);
	else if (seen.cut && !source->to)
		cli_warn("%s is cut off inside the packet at offset %#" PRIx64, source->name,
			 seen.cut_offset);
}

int cmd_packets(int argc, char **argv)
{
	int nr_operands = cli_parse(&command, argc, argv);
	struct packet_input source;
	bool with_sideband;

	if (version) {
		out_printf("ptdump %s\n", ptmod_version());
		return EXIT_DONE;
	}
	if (listing.time && listing.tcal)
		cli_usage_error("--time and --tcal share a column; choose one");
	opts.snapshot = input.snapshot;
	opts.no_calibration = listing.no_tcal;

	packet_input_open(&source, nr_operands ? argv[0] : DEFAULT_TRACE, !opts.no_sync);
	input_redirect_output(source.path);
	if (cpu_named && !ptmod_cpu_is_known(&cpu) && !input.json)
		out_str("[0: failed to determine errata: unknown cpu]\n");
	with_sideband = sideband_open(quiet);
	if (with_sideband && input.json)
		cli_usage_error("--pevent has no JSON form; leave out one of the two");
	opts.track_time = listing.time || listing.tcal || with_sideband;
	if (source.trace)
		list_trace(&source);
	else
		list_raw(&source);
	sideband_print_until(UINT64_MAX);
	packet_input_close(&source);
	return input.strict && seen.gaps ? EXIT_GAPS : EXIT_DONE;
}
