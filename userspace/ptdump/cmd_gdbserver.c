// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump gdbserver: talks to gdb on stdin and stdout. Typed at a terminal, it starts gdb. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ptmod/gdb.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/summary.h"
#include "commands.h"
#include "report/gdb_command.h"

static struct ptmod_gdb_opts gdb_opts = { .size = sizeof(gdb_opts), .decode = &input.decode };
static int instructions;

static const struct cli_option options[] = {
	{ "instructions", 'n', "N", opt_positive, &instructions,
	  "the last N of each thread (default: 300000, or 5000000 from a given time on)" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "gdbserver",
	.operands = "[FILE]",
	.about =
		"Lets gdb go backwards and forwards through one process of a trace, from its end.\n"
		"At a terminal it starts gdb. --tid names the thread to start in.",
	.example = "ptdump gdbserver --time 1.5ms,2ms trace.ptm\n"
		   "gdb -ex 'target remote | ptdump gdbserver trace.ptm'",
	.options = options,
	.more_options = { decode_options, trace_options },
	.max_operands = 1,
};

/* gdb gives the rest of the line to a shell. */
static char *target_command(int argc, char **argv)
{
	char *self = cli_need(realpath("/proc/self/exe", NULL)), *word = shell_word(self);
	char *line = cli_format("target remote | %s", word);

	free(word);
	free(self);
	for (int i = 0; i < argc; i++) {
		char *start = line;

		word = shell_word(argv[i]);
		line = cli_format("%s %s", start, word);
		free(start);
		free(word);
	}
	return line;
}

/* gdb prints 0 for a returned value that is unavailable, and has stacks only while it replays. */
static __noreturn void start_gdb(const char *target)
{
	execlp("gdb", "gdb", "-q", "-ex", "set print finish off", "-ex", target, "-ex",
	       "reverse-stepi", NULL);
	cli_fail("cannot start gdb: %s; install it", strerror(errno));
}

static void tell_of_window(const struct ptmod_gdb_window *window)
{
	cli_warn("thread %d%s%s: %s instructions from %s to %s%s", window->tid,
		 window->signal ? ", killed by SIG" : "",
		 window->signal ? sigabbrev_np(window->signal) ?: "RT" : "",
		 label_count(window->instructions).text, label_time(window->first_tsc).text,
		 label_time(window->last_tsc).text,
		 window->at_limit ? "; for earlier ones give --time or --instructions" : "");
	if (window->instructions > PTMOD_GDB_DEFAULT_INSTRUCTIONS)
		cli_warn("gdb takes some 8 seconds to load a million; --instructions serves fewer");
	if (window->gaps)
		cli_warn("its history has %s gap%s, which gdb calls corrupted; 'break ptmod_gap' "
			 "stops there",
			 label_count(window->gaps).text, window->gaps == 1 ? "" : "s");
	if (window->nr_left_out)
		cli_warn("%s threads that ended earlier are left out; name one with --tid",
			 label_count(window->nr_left_out).text);
	if (window->nr_processes > 1 && !input.decode.pid && !input.decode.tid)
		cli_warn("this is process %d, one of %s; choose another with --pid", window->pid,
			 label_count(window->nr_processes).text);
	cli_warn("'bt' needs one step back first, as by 'reverse-stepi'. No data is recorded: if "
		 "'finish' shows a value, it is none");
}

/* As long as our stderr is open, gdb polls it after each byte that it reads, which is most of its time. */
static void close_messages(void)
{
	struct stat status;

	if (!fstat(STDERR_FILENO, &status) && S_ISSOCK(status.st_mode))
		dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
}

int cmd_gdbserver(int argc, char **argv)
{
	char *target = isatty(STDIN_FILENO) ? target_command(argc, argv) : NULL;
	const struct ptmod_gdb_window *window;
	struct ptmod_error err;
	struct ptmod_gdb *gdb;

	cli_parse(&command, argc, argv);
	cli_refuse("guest vm vcpu cr3 guest-pid guest-tid guest-comm",
		   "does not fit gdbserver, which serves a process of the host");
	cli_refuse("stats", "is for commands that decode all of a trace");
	if (argv[0] && !strcmp(argv[0], "-"))
		cli_usage_error("standard input is for gdb; save the trace to a file");
	if (target) {
		input_open(argv[0]);
		start_gdb(target);
	}
	cli_check(ptmod_gdb_open(&gdb, STDIN_FILENO, STDOUT_FILENO, &err), &err);
	input_open(argv[0]);
	gdb_opts.max_instructions = instructions;
	cli_check(ptmod_gdb_load(gdb, input.trace, &gdb_opts, &window, &err), &err);
	progress_clear();
	summary_of_warnings();
	tell_of_window(window);
	close_messages();
	input.strict &= window->gaps != 0;
	if (!input.strict)
		cli_check(ptmod_gdb_serve(gdb, &err), &err);
	ptmod_gdb_close(gdb);
	return input.strict ? EXIT_GAPS : EXIT_DONE;
}
