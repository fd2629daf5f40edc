// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The options of ptdump record, and the checks on their combinations. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/input.h"
#include "cli/out_guard.h"
#include "commands.h"
#include "record/request.h"

#define MAX_TASKS 1024
#define MAX_TRIGGERS 16

struct id_list {
	int32_t at[MAX_TASKS];
	size_t len;
};

/* An option that sets one bit. */
struct bit {
	uint32_t *in;
	uint32_t mask;
};

static struct record_request request = {
	.capture.size = sizeof(request.capture),
	.ready_fd = -1,
	.live = LIVE_NONE,
};
static struct id_list pids, tids, vms;
static cli_list filters, stops;
static struct ptmod_capture_trigger triggers[MAX_TRIGGERS];

#define FLAG(name) (&(struct bit){ &request.capture.flags, PTMOD_CAPTURE_##name })
#define WITH(name) (&(struct bit){ &request.capture.features, PTMOD_FEATURE_##name })
#define WITHOUT(name) (&(struct bit){ &request.capture.without, PTMOD_FEATURE_##name })

static const char *opt_bit(const char *text, void *to)
{
	const struct bit *bit = to;

	(void)text;
	*bit->in |= bit->mask;
	return NULL;
}

static const char *opt_ids(const char *text, void *to)
{
	struct id_list *list = to;
	char *end;

	do {
		long id = strtol(text, &end, 10);

		if (id <= 0 || id > INT32_MAX || (*end && *end != ','))
			return "ids such as 1234 or 1234,1240";
		if (list->len == MAX_TASKS)
			return "at most 1024 ids";
		list->at[list->len++] = (int32_t)id;
		text = end + 1;
	} while (*end);
	return NULL;
}

static const char *opt_exponent(const char *text, void *to)
{
	if (opt_u32(text, to) || *(uint32_t *)to > 15)
		return "an exponent from 0 to 15";
	return NULL;
}

static const char *opt_period(const char *text, void *to)
{
	const char *expected = opt_exponent(text, to);

	++*(uint32_t *)to;
	return expected;
}

static const char *opt_threshold(const char *text, void *to)
{
	request.capture.features |= PTMOD_FEATURE_CYC;
	return opt_exponent(text, to);
}

static const char *opt_cr3(const char *text, void *to)
{
	request.capture.features |= PTMOD_FEATURE_CR3;
	return opt_address(text, to);
}

static const char *opt_flight(const char *text, void *to)
{
	request.capture.flags |= PTMOD_CAPTURE_FLIGHT;
	return text ? opt_size(text, to) : NULL;
}

static const char *opt_time_limit(const char *text, void *to)
{
	const char *expected = opt_duration(text, to);

	return expected || *(uint64_t *)to ? expected : "a time above zero";
}

static const char *after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return !strncasecmp(text, prefix, length) && text[length] ? text + length : NULL;
}

/* The time follows the last colon, as a C++ name has some of its own. */
static bool parse_slow_call(const char *text, struct ptmod_capture_trigger *trigger)
{
	const char *colon = strrchr(text, ':');

	if (!colon || colon == text || opt_duration(colon + 1, &trigger->min_ns))
		return false;
	trigger->kind = PTMOD_ON_SLOW_CALL;
	trigger->function = cli_need(strndup(text, colon - text));
	return true;
}

static const char *opt_trigger(const char *text, void *to)
{
	struct ptmod_capture_trigger *trigger = &triggers[*(size_t *)to];
	const char *entered = after(text, "enter:"), *slow = after(text, "slow:");
	const char *signals = after(text, "signal:");

	if (trigger == triggers + MAX_TRIGGERS)
		return "fewer triggers";
	if (!strcasecmp(text, "signal"))
		trigger->kind = PTMOD_ON_REQUEST;
	else if (!strcasecmp(text, "exit"))
		trigger->kind = PTMOD_ON_EXIT;
	else if (!strcasecmp(text, "crash"))
		trigger->kind = PTMOD_ON_CRASH;
	else if (signals)
		*trigger = (struct ptmod_capture_trigger){ PTMOD_ON_SIGNAL, signals, 0 };
	else if (entered)
		*trigger = (struct ptmod_capture_trigger){ PTMOD_ON_ENTER, entered, 0 };
	else if (!slow || !parse_slow_call(slow, trigger))
		return "signal, exit, crash, signal:NAME, enter:FUNCTION or slow:FUNCTION:TIME";
	++*(size_t *)to;
	return NULL;
}

static const struct cli_option options[] = {
	{ "output", 'o', "FILE", opt_string, &request.capture.output,
	  "the recording (trace.ptm); an existing one is kept as FILE.old; - is standard output" },
	{ "no-compress", 0, NULL, opt_bit, FLAG(NO_COMPRESSION),
	  "a larger file for less CPU time" },
	{ "duration", 0, "TIME", opt_time_limit, &request.duration_ns,
	  "end the recording after this long, such as 500ms" },
	{ "wait-all", 0, NULL, opt_bit, FLAG(WAIT_ALL),
	  "go on after the command has ended, until its daemons and other descendants have" },
	{ "ready-fd", 0, "FD", opt_int, &request.ready_fd,
	  "once recording has begun, write a line to FD and close it" },
	{ "ready-file", 0, "FILE", opt_string, &request.ready_file,
	  "or write it to FILE, which may be a FIFO" },
	{ "quiet", 'q', NULL, opt_flag, &request.quiet, "tell only of errors and lost trace" },
	{ "strict", 0, NULL, opt_flag, &request.strict, "exit with 3 if any trace was lost" },

	{ .help = "What to trace (COMMAND by default; with these it only sets the time)" },
	{ "pid", 'p', "PID,...", opt_ids, &pids, "running processes, with all their threads" },
	{ "tid", 't', "TID,...", opt_ids, &tids, "single threads" },
	{ "vm", 0, "PID,...", opt_ids, &vms, "a VMM such as QEMU, with KVM and the guest" },
	{ "all", 'a', NULL, opt_bit, FLAG(SYSTEM), "the whole system" },
	{ "cpus", 'C', "LIST", opt_string, &request.capture.cpus,
	  "whatever runs on these CPUs, such as 0,2-3" },

	{ .help = "Which part of it" },
	{ "kernel", 'k', NULL, opt_bit, FLAG(KERNEL), "kernel mode and KVM guests too" },
	{ "kernel-only", 'K', NULL, opt_bit, FLAG(NO_USER), "and no user mode" },
	{ "no-children", 0, NULL, opt_bit, FLAG(NO_CHILDREN), "do not follow new processes" },
	{ "no-syscalls", 0, NULL, opt_bit, FLAG(NO_SYSCALLS),
	  "do not record the numbers, arguments and results of system calls" },
	{ "filter", 0, "CODE", opt_list, &filters,
	  "only this FUNCTION, OBJECT, FUNCTION@OBJECT or 0xFIRST-0xLAST; may be repeated" },
	{ "stop-at", 0, "CODE", opt_list, &stops, "end the recording on entering this code" },
	{ "start-off", 0, NULL, opt_bit, FLAG(START_OFF),
	  "only between the command's calls of ptmod_switch_on() and ptmod_switch_off()" },
	{ "cr3", 0, "VALUE", opt_cr3, &request.capture.cr3, "only while CR3 has this value" },
	{ "log-only", 0, NULL, opt_bit, FLAG(LOG_ONLY), "only PTWRITE values, for 'ptdump log'" },
	{ "mem", 0, NULL, opt_bit, FLAG(MEM),
	  "also every memory address, for 'ptdump mem', of a command that was not rebuilt" },
	{ "stack-switch", 0, "FUNCTION", opt_string, &request.capture.stack_switch,
	  "tell coroutines apart by breakpoints on their switch (Go's, in a Go program); or none" },

	{ .help = "When the ring is full" },
	{ "ring-size", 0, "SIZE", opt_size, &request.capture.ring_size, "of each CPU's ring (8M)" },
	{ "lossless", 0, NULL, opt_bit, FLAG(LOSSLESS),
	  "tasks wait when a ring is full (a command does)" },
	{ "lossy", 0, NULL, opt_bit, FLAG(LOSSY), "tasks never wait; what is missed is a gap" },
	{ "skid", 0, "SIZE", opt_size, &request.capture.skid,
	  "the trace that may follow the ring's interrupt without loss (a quarter of the ring)" },
	{ "flight", 0, "[=SIZE]", opt_flight, &request.capture.ring_size,
	  "overwrite, and keep the last SIZE of each CPU at a trigger: SIGUSR2 to ptdump and, by default, exit and crash" },
	{ "trigger", 0, "EVENT", opt_trigger, &request.capture.nr_triggers,
	  "signal, exit, crash, signal:NAME, enter:FUNCTION or slow:FUNCTION:TIME; may be repeated; implies --flight" },
	{ "snapshots", 0, "N", opt_positive, &request.capture.max_snapshots,
	  "end the recording after N snapshots (100)" },
	{ "no-hold", 0, NULL, opt_bit, FLAG(NO_HOLD),
	  "let tasks run on, untraced, while a snapshot is saved" },

	{ .help = "Packets ('ptdump check' lists what each CPU takes)" },
	{ "mtc", 0, NULL, opt_bit, WITH(MTC), "insist on MTC time stamps, which are the default" },
	{ "no-mtc", 0, NULL, opt_bit, WITHOUT(MTC), "leave them out" },
	{ "mtc-period", 0, "N", opt_period, &request.capture.mtc_period_plus_one,
	  "one every 2^N crystal ticks" },
	{ "cyc", 0, NULL, opt_bit, WITH(CYC), "cycle counts" },
	{ "cyc-threshold", 0, "N", opt_threshold, &request.capture.cyc_threshold,
	  "at least 2^(N-1) cycles apart" },
	{ "no-tsc", 0, NULL, opt_bit, WITH(NO_TSC), "no time stamps at all" },
	{ "psb-period", 0, "N", opt_period, &request.capture.psb_period_plus_one,
	  "a point to start decoding from every 2^(N+11) bytes" },
	{ "no-retcomp", 0, NULL, opt_bit, WITH(NO_RETCOMP), "the target of every return" },
	{ "no-branch", 0, NULL, opt_bit, WITH(NO_BRANCH), "no control flow" },
	{ "no-tnt", 0, NULL, opt_bit, WITH(NO_TNT), "no conditional branches" },
	{ "ptwrite", 0, NULL, opt_bit, WITH(PTWRITE), "insist on PTWRITE, which is the default" },
	{ "no-ptwrite", 0, NULL, opt_bit, WITHOUT(PTWRITE), "leave it out" },
	{ "ptwrite-ip", 0, NULL, opt_bit, WITH(PTWRITE_IP), "the address of each PTWRITE" },
	{ "power", 0, NULL, opt_bit, WITH(POWER), "power events" },
	{ "events", 0, NULL, opt_bit, WITH(EVENTS), "Event Trace: interrupts and their vectors" },
	{ 0 },
};

static const struct cli_option live_options[] = {
	{ .help = "Decoding while it runs" },
	{ "live", 0, "top|cover|stat|log|mem", opt_choice, &request.live,
	  "print this, log and mem as they come; keep no trace unless -o is given" },
	{ "report", 0, "FILE", opt_string, &input.output, "write it to FILE, not to stdout" },
	{ "json", 0, NULL, opt_flag, &input.json, "print it as JSON" },
	{ "binary", 0, NULL, opt_flag, &request.binary, "write mem's binary stream" },
	{ "interval", 0, "TIME", opt_time_limit, &request.interval_ns,
	  "also print the counts so far this often" },
	{ "buffer-size", 0, "SIZE", opt_size, &request.buffer_size, "of each buffer (1M)" },
	{ "buffers", 0, "N", opt_positive, &request.buffers, "for each CPU (4)" },
	{ "workers", 0, "N", opt_positive, &request.workers,
	  "threads that decode (one for each CPU)" },
	{ "jobs", 'j', "N", opt_positive, &request.workers, "the same" },
	{ "stats", 0, NULL, opt_flag, &input.stats,
	  "tell of buffers filled, time spent waiting for one, and each worker's share" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "record",
	.operands = "[--] [COMMAND [ARG...]]",
	.about = "Records every branch that a command, a process or the machine takes. "
		 "The file holds the code too, so it decodes anywhere. "
		 "Ctrl-C ends the recording, and the command. The exit status is the command's.",
	.example = "ptdump record -- gzip -k notes.txt\n"
		   "ptdump record -p 1234 --duration 200ms\n"
		   "ptdump record --trigger slow:handle_request:5ms -- ./server\n"
		   "ptdump record --filter libz.so.1 -- ./unpack big.zip\n"
		   "ptdump record --live top -p 1234",
	.options = options,
	.more_options = { live_options, top_live_options },
	.max_operands = -1,
	.runs_command = true,
};

static void check_request(void)
{
	const struct ptmod_capture_opts *opts = &request.capture;
	bool flight = opts->flags & PTMOD_CAPTURE_FLIGHT || opts->nr_triggers;

	if (!opts->command && !pids.len && !tids.len && !vms.len && !opts->cpus &&
	    !(opts->flags & PTMOD_CAPTURE_SYSTEM))
		cli_usage_error("record needs a command, or one of -p, -t, -a, -C and --vm");
	if (!flight && (opts->max_snapshots || opts->flags & PTMOD_CAPTURE_NO_HOLD))
		cli_usage_error("--snapshots and --no-hold need --flight or --trigger");
	if (request.live == LIVE_NONE &&
	    (input.output || input.json || input.stats || request.interval_ns ||
	     request.buffer_size || request.buffers || request.workers))
		cli_usage_error(
			"the options for decoding need --live top, cover, stat, log or mem");
	if (request.live != LIVE_TOP)
		cli_refuse_table(top_live_options, "is for --live top");
	if ((request.live == LIVE_COVER || request.live >= LIVE_LOG) && request.interval_ns)
		cli_usage_error("--interval is for top and stat");
	if (request.binary && (request.live != LIVE_MEM || input.json))
		cli_usage_error("--binary is for --live mem, without --json");
	if (request.live != LIVE_NONE && !input.output && opts->output &&
	    !strcmp(opts->output, "-"))
		cli_usage_error("the recording takes standard output; give --report FILE");
	/* The command must not hold it open, or the script would never see its end. */
	if (request.ready_fd > 2 && fcntl(request.ready_fd, F_SETFD, FD_CLOEXEC))
		cli_usage_error("--ready-fd: descriptor %d is not open", request.ready_fd);
}

static void check_outputs(void)
{
	const char *recording = request.capture.output ?: DEFAULT_TRACE;

	if (request.capture.flags & PTMOD_CAPTURE_NO_OUTPUT)
		recording = NULL;
	/* Any other file in its place is kept as FILE.old, but this one may be about to run. */
	if (recording && file_kind_of(recording) == FILE_ELF)
		out_guard_check("-o", recording, FILE_RECORDING);
	out_guard_apart("--report", input.output, recording);
	out_guard_apart("--ready-file", request.ready_file, recording);
	if (request.ready_file)
		out_guard_check("--ready-file", request.ready_file, FILE_OTHER);
}

/* A script that reads a FIFO must learn of a failure too, and a stale file would mislead it. */
static void prepare_ready_file(void)
{
	struct stat file;

	if (!request.ready_file)
		return;
	if (request.ready_fd >= 0)
		cli_usage_error("give either --ready-fd or --ready-file");
	if (!lstat(request.ready_file, &file) && S_ISREG(file.st_mode))
		unlink(request.ready_file);
	if (stat(request.ready_file, &file) || !S_ISFIFO(file.st_mode))
		return;
	request.ready_fd = open(request.ready_file, O_WRONLY | O_CLOEXEC);
	if (request.ready_fd >= 0)
		request.ready_file = NULL;
}

const struct record_request *record_parse(int argc, char **argv)
{
	struct ptmod_capture_opts *opts = &request.capture;

	if (cli_parse(&command, argc, argv))
		opts->command = argv;
	opts->pids = pids.at;
	opts->nr_pids = pids.len;
	opts->tids = tids.at;
	opts->nr_tids = tids.len;
	opts->vms = vms.at;
	opts->nr_vms = vms.len;
	opts->filters = filters.at;
	opts->nr_filters = filters.len;
	opts->stops = stops.at;
	opts->nr_stops = stops.len;
	opts->triggers = triggers;
	if (request.live != LIVE_NONE && !opts->output)
		opts->flags |= PTMOD_CAPTURE_NO_OUTPUT;
	check_request();
	check_outputs();
	prepare_ready_file();
	return &request;
}
