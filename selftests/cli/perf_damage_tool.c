// SPDX-License-Identifier: GPL-2.0
/*
 * perf_damage_tool FILE...: opens each perf.data file cut off at every byte, and with every byte
 * changed. A cut file must be refused, or else hold only a beginning of the whole file's trace.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ptmod/decode.h>

#include "lib/corpus.h"
#include "recording/perf/format.h"

#define MAX_TRACE 4096
#define MAX_PADDING 7

struct reading {
	bool opened, warned;
	uint64_t instructions;
	size_t size;
	uint8_t bytes[MAX_TRACE]; /* of the first stream */
};

static uint64_t count_instructions(struct ptmod_trace *trace)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .jobs = 1 };
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	struct ptmod_error error;
	uint64_t count;
	int status;

	if (ptmod_flow_open(&flow, trace, &opts, &error))
		errx(1, "%s", error.message);
	while ((status = ptmod_flow_next(flow, &step, &error)) > 0)
		;
	if (status)
		errx(1, "%s", error.message);
	count = ptmod_flow_totals(flow)->instructions;
	ptmod_flow_close(flow);
	return count;
}

static struct reading read_bytes(const uint8_t *bytes, size_t size)
{
	struct ptmod_error error = { 0 };
	struct reading reading = { 0 };
	struct ptmod_trace *trace;
	int fd = memfd_create("perf.data", 0);
	char path[64];
	int64_t got;

	if (fd < 0 || write(fd, bytes, size) != (ssize_t)size)
		err(1, "cannot write");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	reading.opened = !ptmod_trace_open(&trace, path, NULL, &error);
	close(fd);
	if (!reading.opened) {
		if (!strchr(error.message, ';'))
			errx(1, "the message names no fix: %s", error.message);
		return reading;
	}
	while ((got = ptmod_trace_read(trace, 0, reading.size, reading.bytes + reading.size,
				       MAX_TRACE - reading.size, NULL)) > 0)
		reading.size += got;
	for (size_t i = 0; ptmod_trace_warning(trace, i); i++)
		reading.warned |= strstr(ptmod_trace_warning(trace, i), "cut off") != NULL;
	reading.instructions = count_instructions(trace);
	ptmod_trace_close(trace);
	return reading;
}

/* The last buffer keeps its padding, as only the next would tell that it is none of the trace. */
static bool is_beginning(const struct reading *part, const struct reading *whole)
{
	size_t size = part->size;

	while (size && part->size - size < MAX_PADDING && !part->bytes[size - 1])
		size--;
	return size <= whole->size && !memcmp(part->bytes, whole->bytes, size);
}

static void cut_everywhere(const char *name, const uint8_t *bytes, size_t size)
{
	bool piped = ((const struct perf_header *)bytes)->size == PERF_PIPE_HEADER_SIZE;
	struct reading whole = read_bytes(bytes, size);
	size_t nr_opened = 0;

	for (size_t cut = 1; cut < size; cut++) {
		struct reading part = read_bytes(bytes, cut);

		if (!part.opened)
			continue;
		nr_opened++;
		if (!is_beginning(&part, &whole))
			errx(1, "%s cut at %zu has other trace", name, cut);
		/* A pipe has no mark at its end, and its records end at multiples of 8. */
		if (!part.warned && !(piped && (size - cut) % 8 == 0))
			errx(1, "%s cut at %zu gives no warning", name, cut);
	}
	if (!whole.instructions || whole.warned || !nr_opened)
		errx(1, "%s is of no use, whole or cut", name);
}

static void change_everywhere(uint8_t *bytes, size_t size)
{
	static const uint8_t flips[] = { 0x01, 0xff };

	for (size_t at = 0; at < size; at++) {
		for (size_t i = 0; i < sizeof(flips); i++) {
			bytes[at] ^= flips[i];
			read_bytes(bytes, size);
			bytes[at] ^= flips[i];
		}
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		size_t size;
		uint8_t *bytes = read_whole_file(argv[i], &size);

		cut_everywhere(argv[i], bytes, size);
		change_everywhere(bytes, size);
		free(bytes);
	}
	return 0;
}
