// SPDX-License-Identifier: GPL-2.0
/* warm_tool CASE ROUNDS: counts a trace again and again with one cache, on one thread. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <ptmod/decode.h>

#include "lib/corpus.h"
#include "util/system.h"

static void add_up(void *sum, const struct ptmod_count *counts, size_t nr_counts)
{
	for (size_t i = 0; i < nr_counts; i++)
		*(uint64_t *)sum += counts[i].count;
}

static void print(void *file, const struct ptmod_count *counts, size_t nr_counts)
{
	for (size_t i = 0; i < nr_counts; i++)
		fprintf(file, "%016" PRIx64 ",%" PRIu64 "\n", counts[i].ip, counts[i].count);
}

/* Prints the best time in ms after the first round, and then the last round's counts. */
int main(int argc, char **argv)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .jobs = 1 };
	struct ptmod_counter *counter;
	struct corpus_case *found;
	struct ptmod_error error;
	double best = 0;

	if (argc != 3)
		errx(2, "usage: warm_tool CASE ROUNDS");
	found = corpus_load(argv[1]);
	if (ptmod_counter_open(&counter, corpus_open(found, true), &opts, &error))
		errx(1, "%s", error.message);
	for (long round = 0; round <= strtol(argv[2], NULL, 10); round++) {
		double start = monotonic_ns() / 1e6, ms;
		uint64_t sum = 0;

		ptmod_counter_reset(counter);
		if (ptmod_counter_run(counter, &error) ||
		    ptmod_counter_list(counter, add_up, &sum, &error))
			errx(1, "%s", error.message);
		ms = monotonic_ns() / 1e6 - start;
		if (round == 1 || ms < best)
			best = ms;
	}
	printf("%.1f\n", best);
	free(found);
	return ptmod_counter_list(counter, print, stdout, NULL) != 0;
}
