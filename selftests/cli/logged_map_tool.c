// SPDX-License-Identifier: GPL-2.0
/*
 * logged_map_tool FILE BIAS [FILE BIAS...]: reads the addresses that one thread ran, from the model's
 * log, and prints the map that `afl-showmap -r` should for these files. No trace is involved.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <ptmod/edges.h>
#include <ptmod/symbols.h>

#include "x86/insn.h"

#define MAP_SIZE (1 << 16)
#define MAX_FILES 8

static struct ptmod_bytes code[MAX_FILES];
static size_t nr_files;

static void add_file(const char *path, uint64_t bias)
{
	struct ptmod_code_opts opts = { .size = sizeof(opts), .path = path, .elf = true };
	struct ptmod_trace *trace;

	if (nr_files == MAX_FILES || ptmod_trace_open_raw(&trace, NULL, 0, NULL, NULL) ||
	    ptmod_trace_add_code(trace, &opts, NULL) ||
	    ptmod_object_code(ptmod_object_get(trace, 0), 0, &code[nr_files]))
		errx(1, "cannot read %s", path);
	code[nr_files++].address += bias;
}

/* The key of @ip, and whether an edge starts there. Where a system call goes is not traced. */
static uint64_t look_up(uint64_t ip, bool *branches)
{
	*branches = false;
	for (size_t i = 0; i < nr_files; i++) {
		uint64_t offset = ip - code[i].address;
		enum insn_kind kind;

		if (offset >= code[i].size)
			continue;
		kind = insn_decode_full(code[i].bytes + offset, 64).kind;
		*branches = kind >= INSN_JUMP && kind <= INSN_INDIRECT_CALL;
		return ptmod_edge_key(i, code[i].offset + offset);
	}
	return PTMOD_EDGE_OUTSIDE;
}

int main(int argc, char **argv)
{
	static uint8_t map[MAP_SIZE];
	bool pending = false, branches;
	uint64_t from = 0;
	char line[32];

	for (int i = 1; i + 1 < argc; i += 2)
		add_file(argv[i], strtoull(argv[i + 1], NULL, 16));
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t key = look_up(strtoull(line, NULL, 16), &branches);
		uint8_t *hits = &map[ptmod_edge_index(from, key, MAP_SIZE)];

		*hits += pending && *hits < UINT8_MAX;
		pending = branches;
		from = key;
	}
	/* afl-showmap takes this for a sign of life, and leaves it out. */
	if (map[0] == 1)
		map[0] = 0;
	for (unsigned int i = 0; i < MAP_SIZE; i++) {
		if (map[i])
			printf("%06u:%u\n", i, map[i]);
	}
	return 0;
}
