// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptmod-afl: an AFL++ target that runs an unmodified program, and fills the map from its trace. */
#include <err.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "afl.h"
#include "cli/cli.h"

#define DEFAULT_MAP_SIZE (64 << 10)
#define SMALLEST_MAP_SIZE 64
#define LARGEST_MAP_SIZE (8 << 20)

/* The program waits while the ring is emptied, so a run of any length fits. */
#define RING_SIZE (1 << 20)

static const char usage[] =
	"Usage: ptmod-afl [OPTION...] -- PROGRAM [ARGUMENT...]\n\n"
	"Runs an unmodified program as a target of AFL++, with coverage from Intel PT.\n"
	"By itself, it runs the program once and counts the edges.\n\n"
	"  -l, --library NAME   trace this library too: a path, or a name such as libz\n"
	"  --no-program         trace the libraries alone\n"
	"  --map-size SIZE      bytes in the map: a power of two up to 8M; 64K by default\n"
	"  -h, --help           print this\n"
	"  --version            print the version\n\n"
	"Example:\n"
	"  afl-fuzz -i seeds -o findings -- ptmod-afl -- readelf -a @@\n";

struct options {
	VEC(const char *) filters; /* the first stands for the program */
	bool no_program;
	size_t map_size;
};

static size_t parse_map_size(const char *text)
{
	uint64_t size;

	if (opt_size(text, &size) || size < SMALLEST_MAP_SIZE || size > LARGEST_MAP_SIZE ||
	    (size & (size - 1)))
		errx(EXIT_USAGE, "'%s' is no size for the map; give a power of two from 64 to 8M",
		     text);
	return size;
}

static void add_filter(struct options *options, const char *name)
{
	if (vec_push(&options->filters, name))
		errx(EXIT_OWN_FAILURE, "out of memory; free some, or raise the memory limit");
}

static void parse_options(struct options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "library", required_argument, NULL, 'l' },
		{ "no-program", no_argument, NULL, 'P' },
		{ "map-size", required_argument, NULL, 'M' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "+l:h", known, NULL)) != -1;) {
		switch (option) {
		case 'l':
			add_filter(options, optarg);
			break;
		case 'P':
			options->no_program = true;
			break;
		case 'M':
			options->map_size = parse_map_size(optarg);
			break;
		case 'h':
			exit(fputs(usage, stdout) < 0);
		case 'V':
			exit(printf("ptmod-afl %s\n", ptmod_version()) < 0);
		default:
			errx(EXIT_USAGE, "'ptmod-afl --help' lists the options");
		}
	}
	if (optind == argc)
		errx(EXIT_USAGE, "name a program, as in 'ptmod-afl -- readelf -a FILE'");
	if (options->no_program && options->filters.len == 1)
		errx(EXIT_USAGE, "--no-program leaves nothing to trace; add --library NAME");
}

int main(int argc, char **argv)
{
	static struct options options = { .map_size = DEFAULT_MAP_SIZE };
	static struct target target;
	static char program[32];
	struct ptmod_fuzz_opts opts = { .size = sizeof(opts),
					.flags = PTMOD_FUZZ_LOSSLESS,
					.ring_size = RING_SIZE };
	struct ptmod_error error;

	add_filter(&options, program);
	parse_options(&options, argc, argv);
	afl_attach(&target, options.map_size);

	/* Bound once before the fork server, and not again in each run. AFL++ asks the same. */
	if (!getenv("LD_BIND_LAZY"))
		setenv("LD_BIND_NOW", "1", 0);
	signal(SIGCHLD, SIG_DFL);
	server_start(&target.server, argv + optind);
	snprintf(program, sizeof(program), "/proc/%d/exe", target.server.pid);
	opts.pid = target.server.pid;
	opts.filters = options.filters.at + options.no_program;
	opts.nr_filters = options.filters.len - options.no_program;
	if (ptmod_fuzz_open(&target.fuzz, &opts, &error) || ptmod_fuzz_start(target.fuzz, &error))
		errx(EXIT_OWN_FAILURE, "%s", error.message);
	return afl_serve(&target);
}
