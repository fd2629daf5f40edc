// SPDX-License-Identifier: BSD-2-Clause
/* Runs a function of its own on each argument, and says how many edges were new. */
#include <err.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>

#include <ptmod/fuzz.h>

static uint8_t map[1 << 16], seen[sizeof(map)];

static void run_one(const char *input)
{
	regex_t compiled;

	if (!regcomp(&compiled, input, REG_EXTENDED))
		regfree(&compiled);
}

int main(int argc, char **argv)
{
	const char *filters[] = { "libc" };
	struct ptmod_fuzz_opts opts = { .size = sizeof(opts), .filters = filters, .nr_filters = 1 };
	struct ptmod_error error;
	struct ptmod_fuzz *fuzz;

	if (ptmod_fuzz_open(&fuzz, &opts, &error))
		errx(1, "%s", error.message);
	for (int i = 1; i < argc; i++) {
		int new_edges = 0;

		memset(map, 0, sizeof(map));
		if (ptmod_fuzz_start(fuzz, &error))
			errx(1, "%s", error.message);
		run_one(argv[i]);
		if (ptmod_fuzz_stop(fuzz, &error) ||
		    ptmod_fuzz_collect(fuzz, map, sizeof(map), &error))
			warnx("%s: %s", argv[i], error.message);
		for (size_t edge = 0; edge < sizeof(map); edge++) {
			new_edges += map[edge] && !seen[edge];
			seen[edge] |= map[edge];
		}
		printf("%s: %d new edges\n", argv[i], new_edges);
	}
	ptmod_fuzz_close(fuzz);
	return 0;
}
