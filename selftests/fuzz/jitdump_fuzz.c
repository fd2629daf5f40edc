// SPDX-License-Identifier: GPL-2.0
/* The files that a JIT writes. The input serves both as its jitdump and as its perf map. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include <ptmod/symbols.h>

#include "fuzz/fuzz.h"
#include "image/image.h"
#include "recording/reader.h"

#define PID 7

static void write_files(const uint8_t *data, size_t size)
{
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%s/tmp", fuzz_folder());
	mkdir(folder, 0700);
	fuzz_file("tmp/jit-7.dump", data, size);
	fuzz_file("tmp/perf-7.map", data, size);
}

static void look_up(struct ptmod_trace *trace, uint64_t ip, uint64_t tsc)
{
	struct image_query query = { .tsc = tsc, .pid = PID, .tid = PID };
	struct image_context context;
	struct image_code code;

	image_resolve(trace->image, &query, &context);
	if (!image_code(trace->image, context.spaces[ip >> 63], ip, tsc, &code)) {
		REQUIRE(code.first <= ip && ip <= code.last);
		fuzz_touch(code.bytes, code.last - code.first + 1);
	}
	fuzz_address(trace, code.mapping, ip);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct trace_reader no_file = { .kind = PTMOD_TRACE_RECORDING };
	static const struct sideband records[] = {
		{ .type = SIDEBAND_CLOCK, .clock = { 0, 1, 0 } },
		{ .type = SIDEBAND_EXEC, .pid = PID, .tid = PID, .name = "jit" },
		{ .type = SIDEBAND_MAP,
		  .pid = PID,
		  .map = { .address = FUZZ_CODE_ADDRESS, .size = 4096 },
		  .name = "//anon" },
		{ .type = SIDEBAND_MAP,
		  .pid = PID,
		  .tsc = 10,
		  .map = { .address = 4096, .size = 4096 },
		  .name = "/tmp/jit-7.dump" },
		{ .type = SIDEBAND_MONOTONIC, .tsc = 10, .count = 100 },
		{ .type = SIDEBAND_MONOTONIC, .tsc = 1000, .count = 2000 },
	};
	const struct ptmod_mapping *mapping;
	struct ptmod_trace *trace;

	write_files(data, size);
	REQUIRE(!trace_create(&trace, &no_file, NULL,
			      SIZED(ptmod_trace_opts, .sysroot = fuzz_folder()), NULL));
	for (size_t i = 0; i < ARRAY_SIZE(records) - size % 2; i++)
		REQUIRE(!trace_add(trace, &records[i], NULL));
	if (!trace_commit(trace, NULL)) {
		for (uint32_t i = 1; (mapping = ptmod_mapping_get(trace, i)); i++) {
			look_up(trace, mapping->first, 500);
			look_up(trace, mapping->last, UINT64_MAX - 1);
		}
		fuzz_objects(trace);
	}
	ptmod_trace_close(trace);
	return 0;
}
