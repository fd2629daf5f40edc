// SPDX-License-Identifier: GPL-2.0
/*
 * capture_tool FILE READERS MIB MB_PER_S compress|plain
 *
 * Feeds MIB in all from stand-in rings through the recorder's spans, consumer and writer, with a
 * thread for each ring. A rate of 0 is memory speed. Prints MB/s, MB for each second of CPU time,
 * and the file's size over the trace's; fails unless the file then holds the rings' bytes.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "capture/file_consumer.h"
#include "capture/spans.h"
#include "util/system.h"

#define RING_SIZE (8 << 20)
#define SPAN_SIZE (64 << 10)
#define STEP_SIZE (RING_SIZE / 4)
#define NR_RECORDS (RING_SIZE / SPAN_SIZE)
#define MAX_READERS 64

struct reader {
	struct spans spans;
	struct ptmod_record records[NR_RECORDS];
	pthread_t thread;
};

static uint8_t ring[RING_SIZE];
static uint64_t bytes_each, mb_per_s;

/* TNTs and TIPs to a few targets, which zstd packs to about half. */
static void fill_ring(void)
{
	uint64_t random = 1;

	for (size_t at = 0; at < RING_SIZE; at += 4) {
		random = random * 6364136223846793005ULL + 1442695040888963407ULL;
		ring[at] = 0x80 | (random >> 58 & 0x1e);
		ring[at + 1] = 0x2d;
		ring[at + 2] = (random >> 40 & 0xf) * 13;
		ring[at + 3] = ring[at + 2] * 7;
	}
}

static void *read_ring(void *arg)
{
	struct reader *reader = arg;
	struct ring_view view = { ring, reader->records, RING_SIZE, .nr_records = NR_RECORDS };
	struct ptmod_error error;

	while (view.data_to < bytes_each) {
		for (size_t i = 0; i < STEP_SIZE / SPAN_SIZE; i++, view.data_to += SPAN_SIZE)
			reader->records[view.record_to++ % NR_RECORDS] = (struct ptmod_record){
				.type = PTMOD_RECORD_BEGIN,
				.offset = view.data_to,
				.tsc = view.data_to + 1,
				.pid = reader->spans.stream + 1,
				.tid = reader->spans.stream + 1,
			};
		view_forget(&view, &reader->spans);
		if (spans_consume(&reader->spans, &view, NULL, &error))
			errx(1, "%s", error.message);
		if (mb_per_s)
			usleep(STEP_SIZE / mb_per_s);
	}
	return NULL;
}

static void verify(const char *path, uint32_t nr_readers)
{
	struct trace_buffer buffer = { 0 };
	struct ptmod_trace *trace;
	struct ptmod_error error;
	const uint8_t *bytes;

	if (ptmod_trace_open(&trace, path, NULL, &error))
		errx(1, "%s", error.message);
	for (uint32_t i = 0; i < nr_readers; i++) {
		for (uint64_t at = 0; at < bytes_each; at += SPAN_SIZE) {
			if (trace_read(trace, i, at, SPAN_SIZE, &buffer, &bytes, &error))
				errx(1, "%s", error.message);
			if (memcmp(bytes, ring + at % RING_SIZE, SPAN_SIZE) != 0)
				errx(1, "stream %u differs from its ring after byte %lu", i, at);
		}
	}
	trace_buffer_free(&buffer);
	ptmod_trace_close(trace);
}

static void record(const struct writer_opts *opts, uint32_t nr_readers,
		   struct writer_totals *totals)
{
	static struct reader readers[MAX_READERS];
	static struct file_consumer file;
	static const struct consumers consumers = { { { &file_consumer_ops, &file } }, 1 };
	struct ptmod_error error;

	if (file_consumer_open(&file, opts, &error))
		errx(1, "%s", error.message);
	for (uint32_t i = 0; i < nr_readers; i++) {
		if (file_consumer_ops.add_stream(&file, (int32_t)i, &error))
			errx(1, "%s", error.message);
	}
	for (uint32_t i = 0; i < nr_readers; i++) {
		readers[i].spans = (struct spans){ .consumers = &consumers, .stream = i };
		if (pthread_create(&readers[i].thread, NULL, read_ring, &readers[i]))
			errx(1, "cannot start a reader");
	}
	for (uint32_t i = 0; i < nr_readers; i++)
		pthread_join(readers[i].thread, NULL);
	if (file_consumer_close(&file, totals, &error))
		errx(1, "%s", error.message);
}

int main(int argc, char **argv)
{
	uint32_t nr_readers = argc == 6 ? strtoul(argv[2], NULL, 10) : 0;
	struct writer_opts opts = { 0 };
	struct writer_totals totals;
	double ns, cpu_us, bytes;

	if (!nr_readers || nr_readers > MAX_READERS)
		errx(2, "usage: capture_tool FILE READERS MIB MB_PER_S compress|plain");
	bytes_each = (strtoull(argv[3], NULL, 10) << 20) / nr_readers / STEP_SIZE * STEP_SIZE;
	mb_per_s = strtoull(argv[4], NULL, 10);
	opts.no_compression = !strcmp(argv[5], "plain");
	opts.fd = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600);
	if (opts.fd < 0)
		err(1, "%s", argv[1]);
	fill_ring();
	cpu_us = -(double)clock();
	ns = -(double)monotonic_ns();
	record(&opts, nr_readers, &totals);
	ns += (double)monotonic_ns();
	cpu_us += (double)clock();
	bytes = (double)totals.trace_bytes;
	verify(argv[1], nr_readers);
	printf("%.0f %.0f %.2f\n", bytes * 1000 / ns, bytes / cpu_us,
	       (double)totals.file_bytes / bytes);
	return 0;
}
