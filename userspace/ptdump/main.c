// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump: finds the command and runs it. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/mapped_input.h"
#include "cli/out.h"
#include "commands.h"

/* A row with only a summary is a heading in the help. */
static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ .summary = "Record" },
	{ "check", cmd_check, "can this machine trace, and if not, what to do" },
	{ "record", cmd_record, "trace a command, a process, a VM or the whole system" },

	{ .summary = "Look at a trace" },
	{ "info", cmd_info, "tell what a trace holds, and check it for damage" },
	{ "stat", cmd_stat, "print totals: instructions, branches, time and gaps" },
	{ "insn", cmd_insn, "list every instruction that ran" },
	{ "calls", cmd_calls, "list calls and returns, indented, with times" },
	{ "log", cmd_log, "list the messages that a program wrote with PTWRITE" },
	{ "mem", cmd_mem, "list memory references, or report on them" },

	{ .summary = "Ask it questions" },
	{ "top", cmd_top, "show where the instructions and the time went" },
	{ "kvm", cmd_kvm, "'kvm stat': the exits of KVM guests, by reason or by guest code" },
	{ "latency", cmd_latency, "time every call of a function, and explain the slowest" },
	{ "crash", cmd_crash, "show the stack, calls and instructions before a crash" },
	{ "gdbserver", cmd_gdbserver, "go backwards and forwards through the trace in gdb" },
	{ "diff", cmd_diff, "compare two traces by function, or find where two runs part" },
	{ "cover", cmd_cover, "write line, function and branch coverage" },
	{ "index", cmd_index, "write FILE.idx, which makes later questions quick" },

	{ .summary = "Hand it on" },
	{ "export", cmd_export, "write a timeline, a flame graph, perf.data or a slice" },

	{ .summary = "Packets" },
	{ "packets", cmd_packets, "list the packets as Intel's ptdump does; the word is optional" },
};

static int print_help(void)
{
	out_str("Usage: ptdump COMMAND [OPTION...] [FILE]\n"
		"       ptdump [PACKET OPTION...] FILE[:FROM[-TO]]\n\n"
		"Records Intel Processor Trace, and tells exactly what ran and when.\n"
		"FILE is a recording, a perf.data file, raw trace, or a vmcore or /proc/kcore for\n"
		"the kernel's black box; the default is trace.ptm.\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (commands[i].name)
			out_printf("  %-9s %s\n", commands[i].name, commands[i].summary);
		else
			out_printf("\n%s:\n", commands[i].summary);
	}
	out_str("\nExample:\n"
		"  ptdump record -- gzip -k notes.txt\n"
		"  ptdump top\n\n"
		"'ptdump COMMAND --help' lists a command's options.\n");
	return EXIT_DONE;
}

static const struct command *find_command(const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (commands[i].name && !strcmp(commands[i].name, word))
			return &commands[i];
	}
	return NULL;
}

/* A plain word that names no file was meant as a command. */
static void refuse_mistyped_command(const char *word)
{
	if (word[0] == '-' || strpbrk(word, "./:") || !access(word, F_OK))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (commands[i].name && cli_is_typo(word, commands[i].name))
			cli_usage_error("'%s' is no command or file; did you mean 'ptdump %s'?",
					word, commands[i].name);
	}
	cli_usage_error("'%s' is no command or file", word);
}

static int run(int argc, char **argv)
{
	const struct command *command;

	if (argc < 2)
		cli_usage_error("name a command, such as 'record' or 'top', or a trace file");
	if (!strcmp(argv[1], "--version")) {
		out_printf("ptdump %s\n", ptmod_version());
		return EXIT_DONE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") ||
	    (!strcmp(argv[1], "help") && argc == 2))
		return print_help();
	if (!strcmp(argv[1], "help")) {
		static char help_option[] = "--help";

		argv[1] = argv[2];
		argv[2] = help_option;
	}
	command = find_command(argv[1]);
	if (command)
		return command->run(argc - 1, argv + 1);
	refuse_mistyped_command(argv[1]);
	return cmd_packets(argc, argv);
}

/*
 * Keeps our own files off the numbers of closed streams. Using such a stream still fails, and a
 * command that we run still finds it closed.
 */
static void reserve_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH | O_CLOEXEC) != fd)
			exit(EXIT_FAILED);
	}
}

int main(int argc, char **argv)
{
	int status;

	reserve_standard_streams();
	mapped_input_catch_faults();
	status = run(argc, argv);
	out_close();
	return status;
}
