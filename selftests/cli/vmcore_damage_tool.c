// SPDX-License-Identifier: GPL-2.0
/*
 * vmcore_damage_tool DUMP RUNS: reads a real dump's black box that many times, each with other
 * words of its memory changed, and decodes the end of what comes out. Prints how many were refused.
 * The small dumps of the fuzzer have no kallsyms, BTF or modules; this reaches those.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include <ptmod/decode.h>

#include "recording/open.h"
#include "vmcore/blackbox.h"
#include "vmcore/dump.h"

#define MAX_STEPS 20000

static uint64_t seed;

/* One page in 4 to 512 is missing, or has one word in 64 changed, however it is read. */
static bool read_damaged(void *arg, uint64_t address, void *to, size_t size)
{
	if (!guest_read(arg, address, to, size))
		return false;
	for (uint64_t at = address; at < address + size; at++) {
		uint64_t page = at / GUEST_PAGE_SIZE, word = at / 8;
		uint64_t fate = hash_bytes(&page, sizeof(page), seed), change;

		if (fate % (4 << seed % 8)) {
			at |= GUEST_PAGE_SIZE - 1;
			continue;
		}
		if (!(fate >> 61))
			return false;
		change = hash_bytes(&word, sizeof(word), seed);
		if (!(change % 64) && (change >> 8) % 8 == at % 8)
			((uint8_t *)to)[at - address] ^= change >> 16;
	}
	return true;
}

static void decode(int fd)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .jobs = 1 };
	const struct ptmod_step *step;
	struct ptmod_trace *trace;
	struct ptmod_error error;
	struct ptmod_flow *flow;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (ptmod_trace_open(&trace, path, NULL, &error) ||
	    ptmod_flow_open(&flow, trace, &opts, &error))
		errx(1, "seed %lu: %s", seed, error.message);
	for (int i = 0; i < MAX_STEPS && ptmod_flow_next(flow, &step, &error) > 0; i++)
		continue;
	ptmod_flow_close(flow);
	ptmod_trace_close(trace);
}

int main(int argc, char **argv)
{
	struct trace_file file = { .fd = argc == 3 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1 };
	struct guest_memory damaged = { .fd = -1, .read = read_damaged };
	struct ptmod_error error;
	struct dump dump;
	int refused = 0;

	if (file.fd < 0)
		errx(2, "usage: vmcore_damage_tool DUMP RUNS");
	file.name = argv[1];
	file.size = lseek(file.fd, 0, SEEK_END);
	if (dump_open(&dump, &file, &error))
		errx(2, "%s", error.message);
	damaged.arg = &dump.memory;
	for (seed = strtoull(argv[2], NULL, 10); seed; seed--) {
		int fd = trace_temporary_file();

		dump.nr_missing = 0;
		if (!blackbox_convert(&damaged, &dump.root, file.name, dump.release, fd, &error))
			decode(fd);
		else if (strstr(error.message, file.name))
			refused++;
		else
			errx(1, "seed %lu: %s", seed, error.message);
		close(fd);
	}
	printf("%d\n", refused);
	dump_close(&dump);
	return 0;
}
