// SPDX-License-Identifier: GPL-2.0
/* The writer under load: many streams at once, and a pipe that nobody reads. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "recording/ptm/write_queue.h"
#include "util/system.h"

#define NR_STREAMS 6
#define STEP_WORDS 5000 /* no divisor of a chunk */
#define STEP_SIZE (STEP_WORDS * sizeof(uint64_t))
#define HANG_SECONDS 300

struct feeder {
	struct writer *writer;
	uint32_t stream;
	uint64_t nr_steps, done;
	pthread_t thread;
};

static void fill_step(uint64_t *words, uint32_t stream, uint64_t step)
{
	for (uint64_t i = 0; i < STEP_WORDS; i++)
		words[i] = (step * STEP_WORDS + i) << 8 | stream;
}

static void *feed(void *arg)
{
	struct feeder *feeder = arg;
	uint64_t words[STEP_WORDS];

	for (uint64_t step = 0; step < feeder->nr_steps; step++) {
		struct trace_span span = { .tsc = step + 1, .pid = 1, .tid = 1 };

		fill_step(words, feeder->stream, step);
		writer_begin_span(feeder->writer, feeder->stream, &span, NULL);
		writer_trace(feeder->writer, feeder->stream, words, sizeof(words), NULL);
		__atomic_store_n(&feeder->done, step + 1, __ATOMIC_RELEASE);
	}
	writer_end_span(feeder->writer, feeder->stream, 0);
	return NULL;
}

static struct writer *open_writer(int fd, bool compress, uint32_t nr_streams)
{
	struct writer_opts opts = { .fd = fd, .no_compression = !compress };
	struct writer *writer;

	assert_int_equal(writer_open(&writer, &opts, NULL), 0);
	assert_int_equal(writer_add_setup(writer, &(struct ptmod_cpu){ 0 }, NULL), 0);
	for (uint32_t i = 0; i < nr_streams; i++)
		assert_int_equal(writer_add_stream(writer, (int32_t)i, NULL), i);
	return writer;
}

static void assert_holds(int fd, uint32_t nr_streams, uint64_t nr_steps)
{
	struct trace_buffer buffer = { 0 };
	uint64_t words[STEP_WORDS];
	struct ptmod_trace *trace;
	const uint8_t *bytes;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	assert_int_equal(ptmod_trace_open(&trace, path, NULL, NULL), 0);
	for (uint32_t i = 0; i < nr_streams; i++) {
		assert_int_equal(trace->streams.at[i].spans.len, nr_steps);
		for (uint64_t step = 0; step < nr_steps; step++) {
			fill_step(words, i, step);
			assert_false(trace_read(trace, i, step * STEP_SIZE, STEP_SIZE, &buffer,
						&bytes, NULL));
			assert_false(memcmp(bytes, words, STEP_SIZE));
		}
	}
	assert_null(ptmod_trace_warning(trace, 0));
	trace_buffer_free(&buffer);
	ptmod_trace_close(trace);
}

static void streams_at_once(void **state)
{
	int fd = memfd_create("streams", 0);
	struct writer *writer = open_writer(fd, true, NR_STREAMS);
	struct feeder feeders[NR_STREAMS];

	(void)state;
	for (uint32_t i = 0; i < NR_STREAMS; i++) {
		feeders[i] = (struct feeder){ writer, i, .nr_steps = 200 };
		assert_false(pthread_create(&feeders[i].thread, NULL, feed, &feeders[i]));
	}
	for (uint32_t i = 0; i < NR_STREAMS; i++) {
		assert_false(writer_flush(writer, NULL));
		pthread_join(feeders[i].thread, NULL);
	}
	assert_false(writer_close(writer, NULL, NULL));
	assert_holds(fd, NR_STREAMS, 200);
	close(fd);
}

static void *empty_pipe(void *arg)
{
	const int *fds = arg;

	copy_all(fds[0], fds[1]);
	return NULL;
}

/* The bytes of trace that come before the last chunk of sideband that has @text. */
static uint64_t trace_before(int fd, const char *text)
{
	static char payload[PTM_MAX_CHUNK];
	uint64_t bytes = 0, before = UINT64_MAX;
	off_t at = sizeof(struct ptm_header);
	struct ptm_chunk chunk;

	for (; pread(fd, &chunk, sizeof(chunk), at) > 0; at += chunk.stored_size) {
		at += sizeof(chunk);
		if (chunk.kind == PTM_TRACE)
			bytes += chunk.size;
		if (chunk.kind == PTM_SIDEBAND && pread(fd, payload, chunk.size, at) > 0 &&
		    memmem(payload, chunk.size, text, strlen(text)))
			before = bytes;
	}
	return before;
}

/* With one stream's queue full, calls for sideband and for another stream still return. */
static void sideband_passes_stalled_trace(void **state)
{
	const uint64_t full = QUEUE_MAX_BYTES / STEP_SIZE;
	struct sideband record = { SIDEBAND_COMM, .pid = 1, .tid = 1, .name = "overtaker" };
	struct feeder stalled = { .nr_steps = full + 100 }, other = { .stream = 1, .nr_steps = 20 };
	int ends[2], fds[2];
	pthread_t copier;

	(void)state;
	assert_false(pipe(ends));
	fds[0] = ends[0];
	fds[1] = memfd_create("piped", 0);
	other.writer = stalled.writer = open_writer(ends[1], false, 2);
	assert_false(pthread_create(&stalled.thread, NULL, feed, &stalled));
	while (__atomic_load_n(&stalled.done, __ATOMIC_ACQUIRE) < full)
		usleep(1000);
	usleep(50000);
	assert_false(writer_add(stalled.writer, &record, NULL));
	assert_false(writer_flush(stalled.writer, NULL));
	feed(&other);
	assert_true(__atomic_load_n(&stalled.done, __ATOMIC_ACQUIRE) < stalled.nr_steps);

	/* Give the sideband's thread time to ask for its turn. */
	usleep(200000);
	assert_false(pthread_create(&copier, NULL, empty_pipe, fds));
	pthread_join(stalled.thread, NULL);
	assert_false(writer_close(stalled.writer, NULL, NULL));
	close(ends[1]);
	pthread_join(copier, NULL);
	assert_holds(fds[1], 1, stalled.nr_steps);
	assert_in_range(trace_before(fds[1], record.name), 0, QUEUE_MAX_BYTES - PTM_TRACE_CHUNK);
	close(fds[0]);
	close(fds[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(streams_at_once),
		cmocka_unit_test(sideband_passes_stalled_trace),
	};

	alarm(HANG_SECONDS);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
