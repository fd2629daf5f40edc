// SPDX-License-Identifier: GPL-2.0
/* ptlog's command line. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptlog.h"

static const struct {
	const char *name;
	int (*control)(char **argv);
	void (*list)(const struct selection *selection);
} commands[] = {
	{ "start", start_log, NULL },
	{ "stop", stop_log, NULL },
	{ "set", set_switches, NULL },
	{ "count", count_command, NULL },
	{ "counters", show_counters, NULL },
	{ "cpus", show_cpus, NULL },
	{ "violations", show_violations, NULL },
	{ "kexec", boot_again, NULL },
	{ "kdump", boot_after_panic, NULL },
	{ "ips", NULL, list_ips },
	{ "mem", NULL, list_accesses },
	{ "threads", NULL, list_threads },
	{ "spaces", NULL, list_spaces },
	{ "vcpus", NULL, list_vcpus },
};

static void print_help(FILE *out)
{
	fputs("usage: ptlog COMMAND\n\n"
	      "  start [--comm NAME | --all] [--memory]\n"
	      "                        begin a new log of what is traced, and of all the user code\n"
	      "                        of these tasks, traced or not\n"
	      "  stop                  end the log\n"
	      "  ips [CHOICE...]       each instruction's address\n"
	      "  mem [CHOICE...]       each access: instruction, address, size, R or W\n"
	      "  threads [CHOICE...]   tid, pid, instructions, name\n"
	      "  spaces [CHOICE...]    each thread's last CR3\n"
	      "  vcpus [CHOICE...]     number, tid, pid, instructions, VMCB\n"
	      "  count [-o FILE] -- COMMAND...   what the whole machine does while it runs\n"
	      "  counters              the totals; instructions count only while they are watched\n"
	      "  cpus                  each CPU's MSRs\n"
	      "  set [NAME[=N]...]     change the switches, or show them\n"
	      "  violations [--clear]  the rules that were broken; status 1 if any\n"
	      "  kexec                 boot the kernel again, and with it the machine's command\n"
	      "  kdump                 do that after a panic, as a crash kernel with /proc/vmcore\n\n"
	      "CHOICE: --tid N, --pid N, --comm NAME, --cpu N, --vcpu N, --cr3 N, --user, --kernel,\n"
	      "        --host, --guest, --traced, --file LOG\n",
	      out);
}

void wrong_usage(void)
{
	print_help(stderr);
	exit(2);
}

static long long parse_number(const char *text)
{
	char *end;
	long long number = strtoll(text, &end, 0);

	if (end == text || *end || number < 0)
		errx(2, "'%s' is no number", text);
	return number;
}

static void choose(struct selection *selection, int option)
{
	switch (option) {
	case 't':
		selection->tid = parse_number(optarg);
		break;
	case 'p':
		selection->pid = parse_number(optarg);
		break;
	case 'c':
		selection->cpu = parse_number(optarg);
		break;
	case 'v':
		selection->vcpu = parse_number(optarg);
		break;
	case '3':
		selection->cr3 = parse_number(optarg);
		break;
	case 'n':
		selection->name = optarg;
		break;
	case 'f':
		selection->path = optarg;
		break;
	case LOG_TRACED:
	case LOG_KERNEL:
	case LOG_GUEST:
		selection->with_flags |= option;
		break;
	case 'u':
		selection->without_flags |= LOG_KERNEL;
		break;
	case 'h':
		selection->without_flags |= LOG_GUEST;
		break;
	default:
		wrong_usage();
	}
}

static struct selection parse_selection(int argc, char **argv)
{
	static const struct option options[] = {
		{ "tid", required_argument, NULL, 't' },
		{ "pid", required_argument, NULL, 'p' },
		{ "cpu", required_argument, NULL, 'c' },
		{ "vcpu", required_argument, NULL, 'v' },
		{ "cr3", required_argument, NULL, '3' },
		{ "comm", required_argument, NULL, 'n' },
		{ "file", required_argument, NULL, 'f' },
		{ "traced", no_argument, NULL, LOG_TRACED },
		{ "kernel", no_argument, NULL, LOG_KERNEL },
		{ "guest", no_argument, NULL, LOG_GUEST },
		{ "user", no_argument, NULL, 'u' },
		{ "host", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct selection selection = {
		.pid = ANY, .tid = ANY, .cpu = ANY, .vcpu = ANY, .cr3 = ANY
	};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1)
		choose(&selection, option);
	if (optind != argc)
		wrong_usage();
	if (!selection.path) {
		stop_log(argv + argc);
		selection.path = JOB_FOLDER "/log";
	}
	return selection;
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "--help")) {
		print_help(stdout);
		return 0;
	}
	for (size_t i = 0; argc > 1 && i < sizeof(commands) / sizeof(commands[0]); i++) {
		struct selection selection;

		if (strcmp(argv[1], commands[i].name) != 0)
			continue;
		if (commands[i].control)
			return commands[i].control(argv + 2);
		selection = parse_selection(argc - 1, argv + 1);
		commands[i].list(&selection);
		if (fflush(stdout) || ferror(stdout))
			err(1, "cannot write");
		return 0;
	}
	wrong_usage();
}
