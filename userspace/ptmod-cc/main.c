// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptmod-cc: builds code whose memory references 'ptdump mem' can tell. */
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cc.h"

static const char usage[] =
	"Usage: ptmod-cc [--no-fallback] COMPILER [ARGUMENT...]\n\n"
	"Runs gcc or clang, and adds to the code the PTWRITEs from which 'ptdump mem'\n"
	"works out every memory reference.\n\n"
	"  --no-fallback  add no start-up code; the program then needs a CPU with PTWRITE\n\n"
	"Example:\n"
	"  make CC='ptmod-cc gcc'\n"
	"  ptdump record -- ./program\n"
	"  ptdump mem --report lines\n";

/* The names by which compilers look for the assembler. */
static const char *const assemblers[] = { "as", "x86_64-linux-gnu-as", "x86_64-pc-linux-gnu-as" };

static volatile sig_atomic_t child;

void *need(void *memory)
{
	if (!memory)
		errx(EXIT_FAILURE, "out of memory; free some, or raise the memory limit");
	return memory;
}

static void pass_on(int number)
{
	if (child > 0)
		kill(child, number);
}

static void redirect(int fd, const char *path, int flags)
{
	int opened = open(path, flags);

	if (opened < 0 || dup2(opened, fd) < 0) {
		warn("cannot open %s", path);
		_exit(EXIT_FAILURE);
	}
}

static int wait_for_child(void)
{
	int status;

	while (waitpid(child, &status, 0) < 0) {
		if (errno != EINTR)
			err(EXIT_FAILURE, "cannot wait for the compiler");
	}
	child = 0;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int run_program(char **argv, const char *input, bool quiet)
{
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "cannot start %s", argv[0]);
	if (child)
		return wait_for_child();
	if (input)
		redirect(STDIN_FILENO, input, O_RDONLY);
	if (quiet) {
		redirect(STDOUT_FILENO, "/dev/null", O_WRONLY);
		redirect(STDERR_FILENO, "/dev/null", O_WRONLY);
	}
	execvp(argv[0], argv);
	warn("cannot run %s; check its name and PATH", argv[0]);
	_exit(127);
}

/* @words names the compiler, perhaps after a wrapper such as ccache and before a file. */
static bool is_clang(char **words, int count)
{
	char *probe[] = { words[0], "-Qunused-arguments", "-E", "-xc", "/dev/null", NULL };

	for (int i = 0; i < count && i < 2; i++) {
		if (strstr(basename(words[i]), "clang"))
			return true;
		if (strstr(basename(words[i]), "gcc") || strstr(basename(words[i]), "g++"))
			return false;
	}
	return !run_program(probe, NULL, true);
}

static bool has_no_start_up(char **arguments)
{
	for (; *arguments; arguments++) {
		if (!strcmp(*arguments, "-ffreestanding") || !strcmp(*arguments, "-D__KERNEL__"))
			return true;
	}
	return false;
}

static char *make_assembler_folder(void)
{
	char *self = realpath("/proc/self/exe", NULL), *folder, *link;

	if (!self)
		err(EXIT_FAILURE, "cannot find my own file; mount /proc");
	if (asprintf(&folder, "%s/ptmod-cc.XXXXXX", getenv("TMPDIR") ?: "/tmp") < 0)
		need(NULL);
	if (!mkdtemp(folder))
		err(EXIT_FAILURE, "cannot create %s; set TMPDIR to a writable folder", folder);
	for (size_t i = 0; i < ARRAY_SIZE(assemblers); i++) {
		if (asprintf(&link, "%s/%s", folder, assemblers[i]) < 0)
			need(NULL);
		if (symlink(self, link))
			err(EXIT_FAILURE, "cannot create %s; set TMPDIR to another folder", link);
		free(link);
	}
	free(self);
	return folder;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

/* The first -B wins, and of other options the last. */
static int run_compiler(int argc, char **argv, const char *folder)
{
	char **command = need(calloc(argc + 5, sizeof(*command))), **end, *search;
	int nr_words = 1, status;

	while (nr_words < argc && argv[nr_words][0] != '-')
		nr_words++;
	if (asprintf(&search, "-B%s/", folder) < 0)
		need(NULL);
	end = mempcpy(command, argv, nr_words * sizeof(*argv));
	*end++ = search;
	end = mempcpy(end, argv + nr_words, (argc - nr_words) * sizeof(*argv));
	if (is_clang(argv, nr_words)) {
		*end++ = "-fno-integrated-as";
		*end++ = "-fno-lto"; /* its LTO makes code inside the linker */
		*end = "-Qunused-arguments";
	}
	status = run_program(command, NULL, false);
	free(search);
	free(command);
	return status;
}

/* The compiler ends by them, and then the folder can be removed. */
static void pass_signals_on(void)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGTERM };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (signal(numbers[i], pass_on) == SIG_IGN)
			signal(numbers[i], SIG_IGN);
	}
}

int main(int argc, char **argv)
{
	bool no_fallback = argc > 1 && !strcmp(argv[1], "--no-fallback");
	char *folder;
	int status;

	program_invocation_short_name = "ptmod-cc";
	for (size_t i = 0; i < ARRAY_SIZE(assemblers); i++) {
		if (!strcmp(basename(argv[0]), assemblers[i]))
			return assembler_main(argc, argv);
	}
	argc -= 1 + no_fallback;
	argv += 1 + no_fallback;
	if (argc && (!strcmp(argv[0], "--help") || !strcmp(argv[0], "-h")))
		return fputs(usage, stdout) < 0;
	if (argc && !strcmp(argv[0], "--version"))
		return printf("ptmod-cc %s\n", ptmod_version()) < 0;
	if (!argc || argv[0][0] == '-')
		errx(2, "name the compiler first, as in 'ptmod-cc gcc -O2 file.c'; see --help");
	if (no_fallback || has_no_start_up(argv))
		setenv(NO_FALLBACK_VARIABLE, "1", 1);

	pass_signals_on();
	folder = make_assembler_folder();
	status = run_compiler(argc, argv, folder);
	nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	free(folder);
	return status;
}
