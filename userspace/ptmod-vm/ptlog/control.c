// SPDX-License-Identifier: GPL-2.0
/* The commands that talk to the running model. */
#include <err.h>
#include <fcntl.h>
#include <linux/kexec.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ptlog.h"

struct text {
	char line[HOST_CONTROL_SIZE];
};

static void need_machine(void)
{
	if (access(JOB_FOLDER, F_OK))
		errx(1, "this works only inside ptmod-vm");
}

static struct text ask(const char *verb, const char *rest)
{
	struct text text = { 0 };

	need_machine();
	snprintf(text.line, sizeof(text.line), "%s%s", verb, rest);
	if (host_call(HOST_CONTROL, text.line, sizeof(text.line)))
		errx(1, "%s", text.line);
	return text;
}

static int show(const char *request, char **argv)
{
	if (*argv)
		wrong_usage();
	return fputs(ask(request, "").line, stdout) < 0;
}

int start_log(char **argv)
{
	bool all = false, memory = false;
	char request[2 + TASK_NAME_SIZE];
	const char *name = "";

	for (; *argv; argv++) {
		if (!strcmp(*argv, "--all"))
			all = true;
		else if (!strcmp(*argv, "--memory"))
			memory = true;
		else if (!strcmp(*argv, "--comm") && argv[1])
			name = *++argv;
		else
			wrong_usage();
	}
	snprintf(request, sizeof(request), "%d%d%.*s", all, memory, TASK_NAME_SIZE - 1, name);
	ask("start ", request);
	return 0;
}

int stop_log(char **argv)
{
	return show("stop", argv);
}

int show_counters(char **argv)
{
	return show("counters", argv);
}

int show_cpus(char **argv)
{
	return show("cpus", argv);
}

int set_switches(char **argv)
{
	if (!*argv)
		return show("switches", argv);
	while (*argv)
		ask("set ", *argv++);
	return 0;
}

static int run_child(char **argv)
{
	pid_t child = fork();
	int status;

	if (!child) {
		execvp(argv[0], argv);
		err(127, "%s", argv[0]);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err(1, "cannot run %s", argv[0]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Both texts have the same lines of a name and a number. */
static void print_differences(FILE *out, char *before, char *after)
{
	while (*after) {
		int name_size = (int)strcspn(after, " ");
		const char *name = after;
		unsigned long long old = strtoull(before + name_size, &before, 10);

		fprintf(out, "%.*s %llu\n", name_size, name,
			strtoull(after + name_size, &after, 10) - old);
		before++;
		after++;
	}
}

int count_command(char **argv)
{
	struct text before, after;
	FILE *out = stdout;
	int status;

	if (*argv && !strcmp(*argv, "-o") && argv[1]) {
		out = fopen(argv[1], "we");
		if (!out)
			err(1, "%s", argv[1]);
		argv += 2;
	}
	if (*argv && !strcmp(*argv, "--"))
		argv++;
	if (!*argv)
		wrong_usage();
	before = ask("count ", "on");
	status = run_child(argv);
	after = ask("count ", "off");
	print_differences(out, before.line, after.line);
	if (fclose(out))
		err(1, "cannot write");
	return status;
}

int show_violations(char **argv)
{
	const char *path = JOB_FOLDER "/violations";
	bool clear = *argv && !strcmp(*argv, "--clear"), any = false;
	FILE *file = fopen(path, "re");
	int byte;

	if (argv[clear])
		wrong_usage();
	if (!file)
		err(2, "%s", path);
	while ((byte = getc(file)) != EOF) {
		putchar(byte);
		any = true;
	}
	fclose(file);
	if (clear && truncate(path, 0))
		err(2, "%s", path);
	return any && !clear;
}

static int open_named_by(const char *variable)
{
	const char *path = getenv(variable);
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	if (fd < 0)
		errx(1, "cannot open the file that %s names", variable);
	return fd;
}

static void load_kernel(char **argv, const char *more_arguments, unsigned long flags)
{
	char old[4096], arguments[2 * sizeof(old)];
	FILE *file;

	if (*argv)
		wrong_usage();
	need_machine();
	file = fopen("/proc/cmdline", "re");
	if (!file || !fgets(old, sizeof(old), file))
		err(1, "/proc/cmdline");
	fclose(file);
	snprintf(arguments, sizeof(arguments), "%.*s%s", (int)strcspn(old, "\n"), old,
		 more_arguments);
	if (flags & KEXEC_FILE_ON_CRASH && !strstr(old, "crashkernel="))
		errx(1, "no memory is set aside: start the machine with --kargs crashkernel=256M");
	if (syscall(SYS_kexec_file_load, open_named_by("PTMOD_VM_VMLINUZ"),
		    open_named_by("PTMOD_VM_INITRAMFS"), strlen(arguments) + 1, arguments, flags))
		err(1, "cannot load the kernel");
	sync();
}

int boot_again(char **argv)
{
	load_kernel(argv, "", 0);
	reboot(RB_KEXEC);
	err(1, "cannot start the kernel");
}

/* As Debian's kdump-tools does. The crash kernel has no room for another. */
int boot_after_panic(char **argv)
{
	load_kernel(argv, " reset_devices nr_cpus=1 irqpoll crashkernel=0", KEXEC_FILE_ON_CRASH);
	if (close(creat(JOB_FOLDER "/kdump", 0600)))
		err(1, "%s", JOB_FOLDER);
	return 0;
}
