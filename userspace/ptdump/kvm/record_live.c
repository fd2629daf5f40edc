// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump kvm stat record, and ptdump kvm stat live. */
#include <signal.h>
#include <unistd.h>

#include "cli/input.h"
#include "cli/out.h"
#include "cli/recorder.h"
#include "kvm/kvm.h"

#define POLL_MS 100
#define CLEAR_SCREEN "\033[H\033[2J"

static struct ptmod_kvm_watch_opts opts = { .size = sizeof(opts) };
static uint64_t interval_ns = 1000000000;
static int nr_displays;
static volatile sig_atomic_t command_pid, stopping;

static const struct cli_option watch_options[] = {
	{ "all-cpus", 'a', NULL, opt_flag, &opts.all,
	  "all VMs, even with a command; it then only says how long" },
	{ "ring-size", 'm', "SIZE", opt_size, &opts.ring_size, "each CPU's ring (default: 4M)" },
	{ 0 },
};

static const struct cli_option record_options[] = {
	{ "output", 'o', "FILE", opt_string, &opts.path,
	  "the recording (default: trace.ptm); an old one is kept as FILE.old" },
	{ "pid", 'p', "PID[,PID]", opt_kvm_pids, NULL, "the guests of these VMMs" },
	{ 0 },
};

static const struct cli_command record_command = {
	.name = "kvm stat record",
	.operands = "[-- COMMAND...]",
	.about = "Records the exits of KVM guests: those of COMMAND, of the VMMs that -p names, or "
		 "of all. It ends with the command, with those VMMs, or at Ctrl-C. It needs root, "
		 "but neither Intel PT nor ptmod.ko.",
	.example = "ptdump kvm stat record -p 812 -- sleep 10\n"
		   "ptdump kvm stat record -- qemu-system-x86_64 -enable-kvm disk.img",
	.options = record_options,
	.more_options = { watch_options },
	.max_operands = -1,
	.runs_command = true,
};

/* A bare number is seconds, as in perf. */
static const char *opt_interval(const char *text, void *to)
{
	uint64_t *ns = to;
	uint32_t seconds;

	if (!opt_u32(text, &seconds))
		*ns = seconds * 1000000000ULL;
	else if (opt_duration(text, ns))
		*ns = 0;
	return *ns ? NULL : "a time above zero, such as 2 or 500ms";
}

static const struct cli_option live_options[] = {
	{ "display", 'd', "SECS", opt_interval, &interval_ns, "the time between two reports" },
	{ "count", 'n', "N", opt_positive, &nr_displays, "end after N reports" },
	{ "json", 0, NULL, opt_flag, &input.json, "print JSON, one report a line" },
	{ 0 },
};

static const struct cli_command live_command = {
	.name = "kvm stat live",
	.operands = "[-- COMMAND...]",
	.about = "Shows every second which exits KVM guests made in that second: the guests of "
		 "COMMAND, of the VMMs that -p names, or all. It needs root, but neither Intel PT "
		 "nor ptmod.ko.",
	.example = "ptdump kvm stat live -p 812 --key time\n"
		   "ptdump kvm stat live --event mmio --duration 500",
	.options = live_options,
	.more_options = { watch_options, kvm_query_options },
	.max_operands = -1,
	.runs_command = true,
};

/* The first signal is the command's to act on. One from the terminal has reached it already. */
static void on_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (!command_pid)
		stopping = 1;
	else if (info->si_code != SI_KERNEL)
		kill(command_pid, number);
	command_pid = 0;
}

static struct ptmod_kvm_watch *start(int nr_operands, char **argv)
{
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
	struct ptmod_kvm_watch *watch;
	struct ptmod_error err;

	recorder_choose_owner(&opts.owner_uid, &opts.owner_gid);
	recorder_raise_file_limit();
	opts.argv = nr_operands ? argv : NULL;
	opts.pids = kvm_query.opts.pids;
	opts.nr_pids = kvm_query.opts.nr_pids;
	cli_check(ptmod_kvm_watch_open(&watch, &opts, &err), &err);
	command_pid = ptmod_kvm_watch_status(watch)->command_pid;
	recorder_pass_file_limit(command_pid);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
	return watch;
}

static bool goes_on(struct ptmod_kvm_watch *watch, int timeout_ms)
{
	struct ptmod_error err;

	return !cli_check(ptmod_kvm_watch_poll(watch, timeout_ms, &err), &err) && !stopping;
}

/* Returns the command's exit status. */
static int close_watch(struct ptmod_kvm_watch *watch)
{
	int status = ptmod_kvm_watch_status(watch)->command_status;

	command_pid = 0;
	ptmod_kvm_watch_close(watch);
	return recorder_exit_status(status);
}

int kvm_record(int argc, char **argv)
{
	const struct ptmod_kvm_watch_status *status;
	struct ptmod_kvm_watch *watch;
	struct ptmod_error err;
	int nr_operands;

	opts.path = DEFAULT_TRACE;
	nr_operands = cli_parse(&record_command, argc, argv);
	watch = start(nr_operands, argv);
	if (!nr_operands)
		cli_warn("recording exits; Ctrl-C ends it");
	while (goes_on(watch, POLL_MS))
		;
	cli_check(ptmod_kvm_watch_finish(watch, &err), &err);
	status = ptmod_kvm_watch_status(watch);
	cli_warn("wrote %s: %s KVM events, %s%s", status->name, label_count(status->records).text,
		 label_bytes(status->file_bytes).text, status->records ? "" : "; no guest ran");
	if (status->lost)
		cli_warn("%s events were lost; record with a larger --ring-size",
			 label_count(status->lost).text);
	return close_watch(watch);
}

static void display(void)
{
	const struct ptmod_kvm_report *report;
	struct ptmod_error err;

	cli_check(ptmod_kvm_stat_report(opts.stat, kvm_query.order, &report, &err), &err);
	if (!input.json && !kvm_query.list_slow && !opts.argv && isatty(STDOUT_FILENO))
		out_str(CLEAR_SCREEN);
	kvm_print_report(report);
	out_flush();
	ptmod_kvm_stat_reset(opts.stat);
}

static bool wait_until(struct ptmod_kvm_watch *watch, uint64_t due)
{
	for (uint64_t now; (now = monotonic_ns()) < due; out_flush()) {
		uint64_t left_ms = (due - now) / 1000000 + 1;

		if (!goes_on(watch, (int)min_u64(left_ms, POLL_MS)))
			return false;
	}
	return true;
}

int kvm_live(int argc, char **argv)
{
	int nr_operands = cli_parse(&live_command, argc, argv), status;
	struct ptmod_kvm_watch *watch;
	struct ptmod_error err;

	if (kvm_query.list_slow)
		kvm_query.opts.each = kvm_list_if_slow;
	cli_check(ptmod_kvm_stat_open(&opts.stat, &kvm_query.opts, &err), &err);
	watch = start(nr_operands, argv);
	for (int shown = 1; wait_until(watch, monotonic_ns() + interval_ns) && shown != nr_displays;
	     shown++)
		display();
	cli_check(ptmod_kvm_watch_finish(watch, &err), &err);
	display();
	status = close_watch(watch);
	ptmod_kvm_stat_close(opts.stat);
	return status;
}
