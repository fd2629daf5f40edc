// SPDX-License-Identifier: GPL-2.0
/*
 * What gdb sends. No mutation would get past a checksum, so each whole line is put in a frame here.
 * What follows the last is sent as it is. Every frame that comes back must be sound.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ptmod/gdb.h>

#include "fuzz/fuzz.h"

static struct ptmod_trace *stored_trace(void)
{
	static struct ptmod_trace *trace;
	char path[4096];

	snprintf(path, sizeof(path), "%s/selftests/stored/v2.ptm", getenv("top") ?: ".");
	REQUIRE(trace || !ptmod_trace_open(&trace, path, NULL, NULL));
	return trace;
}

static void write_requests(FILE *file, const uint8_t *data, size_t size)
{
	const uint8_t *end = data + size, *newline;

	for (; (newline = memchr(data, '\n', end - data)); data = newline + 1) {
		uint8_t sum = 0;

		fputc('$', file);
		for (; data < newline; data++)
			sum += fputc(*data, file);
		fprintf(file, "#%02x", sum);
	}
	fwrite(data, 1, end - data, file);
	rewind(file);
}

static void check_replies(FILE *file)
{
	int c;

	rewind(file);
	while ((c = getc_unlocked(file)) != EOF) {
		char digits[3] = "";
		uint8_t sum = 0;

		if (c == '+' || c == '-')
			continue;
		REQUIRE(c == '$' || c == '%');
		while ((c = getc_unlocked(file)) != '#') {
			REQUIRE(c != EOF && c != '$' && c != '*');
			sum += c;
		}
		REQUIRE(fread(digits, 2, 1, file) == 1 && strtoul(digits, NULL, 16) == sum);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *in = fdopen(memfd_create("in", 0), "w+"), *out = fdopen(memfd_create("out", 0), "w+");
	const struct ptmod_gdb_window *window;
	struct ptmod_gdb *gdb;

	REQUIRE(in && out);
	write_requests(in, data, size);
	REQUIRE(!ptmod_gdb_open(&gdb, fileno(in), fileno(out), NULL));
	REQUIRE(!ptmod_gdb_load(gdb, stored_trace(), SIZED(ptmod_gdb_opts, .decode = &one_worker),
				&window, NULL));
	REQUIRE(!ptmod_gdb_serve(gdb, NULL));
	ptmod_gdb_close(gdb);
	check_replies(out);
	fclose(in);
	fclose(out);
	return 0;
}
