// SPDX-License-Identifier: GPL-2.0
/* What a recording promises when it is cut, damaged, from a later version, or large. */
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/draft.h"
#include "recording/ptm/recording.h"
#include "util/pool.h"

#define PID 100
#define CODE 0x1000
#define NR_SPANS 4
#define SPAN_TICKS 1000
#define MAX_SAMPLE 8192
#define MAX_CHUNKS 64
#define WHOLE_FLOW "1001+4:f 1002+3:f 1003+2:f 1004+1:f"

/* A small recording with one chunk of trace for each span, and where its chunks are. */
static struct {
	struct draft draft;
	uint8_t bytes[MAX_SAMPLE];
	size_t size, nr_chunks;
	struct ptm_place chunks[MAX_CHUNKS];
	struct ptmod_range spans[NR_SPANS]; /* the file's bytes that each depends on */
} sample;

static void add_code(struct draft *draft)
{
	uint8_t code[16];

	draft_add(draft, (struct sideband){ .type = SIDEBAND_CODE,
					    .pid = PID,
					    .map.address = CODE,
					    .name = "f",
					    .bytes = code,
					    .nr_bytes = draft_code(code, NR_SPANS + 1) });
}

static struct trace_span span_number(uint64_t number, int32_t tid)
{
	return (struct trace_span){ .tsc = number * SPAN_TICKS,
				    .end_tsc = (number + 1) * SPAN_TICKS - 1,
				    .pid = PID,
				    .tid = tid };
}

static size_t end_of(const struct ptm_place *place)
{
	return place->position + sizeof(place->chunk) + place->chunk.stored_size;
}

static void find_chunks(void)
{
	size_t nr_spans = 0;

	for (size_t at = sizeof(struct ptm_header); at < sample.size;) {
		struct ptm_place *place = &sample.chunks[sample.nr_chunks++];

		memcpy(&place->chunk, sample.bytes + at, sizeof(place->chunk));
		place->position = at;
		at = end_of(place);
		if (place->chunk.kind == PTM_TRACE)
			sample.spans[nr_spans++] =
				(struct ptmod_range){ place[-1].position, at - 1 };
	}
	assert_int_equal(nr_spans, NR_SPANS);
}

/* Padding makes every other chunk of trace worth compressing. */
static int make_sample(void **state)
{
	static const uint8_t padding[300];
	struct draft *draft = &sample.draft;

	(void)state;
	draft_begin(draft, true);
	add_code(draft);
	for (uint64_t i = 1; i <= NR_SPANS; i++) {
		draft_psb(draft, (struct draft_state){ .tsc = i * SPAN_TICKS, .ip = CODE + i });
		draft_bytes(draft, padding, i % 2 * sizeof(padding));
		draft_disable(draft);
		draft_span(draft, span_number(i, PID));
		writer_flush(draft->writer, NULL);
	}
	draft_end(draft);
	sample.size = pread(draft->fd, sample.bytes, sizeof(sample.bytes), 0);
	find_chunks();
	return 0;
}

static int free_sample(void **state)
{
	(void)state;
	draft_free(&sample.draft);
	return 0;
}

static int open_bytes(struct ptmod_trace **trace, const void *bytes, size_t size,
		      struct ptmod_error *err)
{
	assert_int_equal(ftruncate(sample.draft.fd, size), 0);
	assert_int_equal(pwrite(sample.draft.fd, bytes, size, 0), size);
	return ptmod_trace_open(trace, sample.draft.path, NULL, err);
}

static const char *flow_of(struct ptmod_trace *trace)
{
	return draft_flow(trace, (struct ptmod_decode_opts){ 0 });
}

static void cut_at_any_byte(void **state)
{
	(void)state;
	for (size_t size = 2; size < sample.size; size++) {
		struct ptmod_trace *trace;
		struct ptmod_error err;
		char wanted[64];
		int whole = 0;

		if (open_bytes(&trace, sample.bytes, size, &err)) {
			assert_true(size < end_of(sample.chunks));
			assert_non_null(strstr(err.message, "is cut off"));
			continue;
		}
		while (whole < NR_SPANS && sample.spans[whole].last < size)
			whole++;
		snprintf(wanted, sizeof(wanted), "%.*sgap", whole * (int)strlen("1001+4:f "),
			 WHOLE_FLOW " ");
		assert_true(ptmod_trace_info(trace)->cut_off);
		assert_non_null(strstr(ptmod_trace_warning(trace, 0), "is cut off"));
		assert_string_equal(flow_of(trace), wanted);
		ptmod_trace_close(trace);
	}
}

/* Damage outside the trace costs nothing, but the end chunk's header shows that all is there. */
static void check_flow_without_byte(struct ptmod_trace *trace, size_t at)
{
	size_t end = sample.chunks[sample.nr_chunks - 1].position;
	char wanted[64], *to = wanted;

	for (int i = 0; i < NR_SPANS; i++) {
		if (at >= sample.spans[i].first && at <= sample.spans[i].last)
			to += sprintf(to, " gap");
		else
			to += sprintf(to, " %x+%d:f", CODE + i + 1, NR_SPANS - i);
	}
	if (at - end < sizeof(struct ptm_chunk))
		sprintf(to, " gap");
	assert_string_equal(flow_of(trace), wanted + 1);
}

/* A chunk whose header is damaged is never listed, so verifying does not count it. */
static bool is_in_payload(size_t at)
{
	for (size_t i = 0; i < sample.nr_chunks; i++) {
		if (at < end_of(&sample.chunks[i]))
			return at >= sample.chunks[i].position + sizeof(struct ptm_chunk);
	}
	return false;
}

static void flip_any_bit(void **state)
{
	(void)state;
	for (size_t bit = 0; bit < 8 * sample.size; bit++) {
		struct ptmod_trace *trace;
		size_t at = bit / 8;

		sample.bytes[at] ^= 1 << bit % 8;
		assert_int_equal(open_bytes(&trace, sample.bytes, sample.size, NULL), 0);
		sample.bytes[at] ^= 1 << bit % 8;
		assert_int_equal(ptmod_trace_verify(trace, NULL), is_in_payload(at));
		assert_non_null(ptmod_trace_warning(trace, 0));
		if (bit % 8 == at % 8)
			check_flow_without_byte(trace, at);
		ptmod_trace_close(trace);
	}
}

static size_t put_chunk(uint8_t *file, size_t at, struct ptm_chunk chunk, const void *payload)
{
	chunk.magic = PTM_CHUNK_MAGIC;
	chunk.payload_sum = hash_bytes(payload, chunk.stored_size, 0);
	chunk.header_sum = ptm_header_sum(&chunk, at);
	memcpy(file + at, &chunk, sizeof(chunk));
	memcpy(file + at + sizeof(chunk), payload, chunk.stored_size);
	return at + sizeof(chunk) + chunk.stored_size;
}

static void unknown_chunks_are_skipped(void **state)
{
	struct ptm_chunk unknown = { .kind = 77, .packing = 9, .stored_size = 5, .size = -1 };
	size_t size = sizeof(struct ptm_header);
	uint8_t file[2 * MAX_SAMPLE];
	struct ptmod_trace *trace;

	(void)state;
	memcpy(file, sample.bytes, size);
	for (const struct ptm_place *place = sample.chunks;
	     place < sample.chunks + sample.nr_chunks; place++) {
		size = put_chunk(file, size, place->chunk,
				 sample.bytes + place->position + sizeof(place->chunk));
		size = put_chunk(file, size, unknown, "later");
	}
	assert_int_equal(open_bytes(&trace, file, size, NULL), 0);
	assert_int_equal(ptmod_trace_verify(trace, NULL), 0);
	assert_string_equal(flow_of(trace), WHOLE_FLOW);
	assert_null(ptmod_trace_warning(trace, 0));
	ptmod_trace_close(trace);
}

static void unknown_records_are_skipped(void **state)
{
	struct ptmod_trace *trace;
	struct draft draft;

	(void)state;
	draft_begin(&draft, true);
	draft_add(&draft,
		  (struct sideband){ .type = 777, .name = "a", .bytes = "b", .nr_bytes = 1 });
	add_code(&draft);
	draft_psb(&draft, (struct draft_state){ .ip = CODE });
	draft_disable(&draft);
	draft_span(&draft, span_number(0, PID));
	draft_end(&draft);
	trace = draft_open(&draft);
	assert_string_equal(flow_of(trace), "1000+5:f");
	assert_null(ptmod_trace_warning(trace, 0));
	ptmod_trace_close(trace);
	draft_free(&draft);
}

static void later_version_is_refused(void **state)
{
	struct ptm_header header = { PTM_MAGIC, PTM_VERSION + 1, ~(PTM_VERSION + 1) };
	struct ptmod_trace *trace;
	struct ptmod_error err;

	(void)state;
	assert_int_equal(open_bytes(&trace, &header, sizeof(header), &err), -EPROTONOSUPPORT);
	assert_non_null(strstr(err.message, "upgrade"));
}

/* A chunk's worth of trace, in which @number decides the time and the flow. */
static void fill_chunk(struct draft *draft, uint64_t number)
{
	static const uint8_t padding[PTM_TRACE_CHUNK];
	size_t start = draft->packets.bytes.len;

	/* Tracing is off at the PSB, as the chunk before left it. */
	draft_psb(draft, (struct draft_state){ .tsc = number * SPAN_TICKS + 1 });
	draft_enable(draft, CODE + number % NR_SPANS);
	draft_disable(draft);
	draft_bytes(draft, padding, sizeof(padding) - (draft->packets.bytes.len - start));
}

static uint64_t chunks_read_for(struct draft *draft, struct ptmod_decode_opts opts,
				const char *flow)
{
	struct ptmod_trace *trace = draft_open(draft);
	const struct recording *recording = trace_state(trace, &ptm_reader);
	uint64_t count;

	assert_string_equal(draft_flow(trace, opts), flow);
	count = chunk_cache_loads(recording->cache);
	ptmod_trace_close(trace);
	return count;
}

/* 128 short spans, each of another thread, and then one span of 128 chunks. */
static void seeks_read_few_chunks(void **state)
{
	struct trace_span last = span_number(128, PID);
	struct ptmod_decode_opts opts = { .tid = PID + 42 };
	struct draft draft;

	(void)state;
	draft_begin(&draft, true);
	add_code(&draft);
	for (int i = 0; i < 256; i++) {
		fill_chunk(&draft, i);
		if (i < 128)
			draft_span(&draft, span_number(i, PID + i));
	}
	last.end_tsc = 256 * SPAN_TICKS;
	draft_span(&draft, last);
	draft_end(&draft);

	assert_int_equal(chunks_read_for(&draft, opts, "1002+3:f"), 1);
	opts = (struct ptmod_decode_opts){ .from_tsc = 9 * SPAN_TICKS, .to_tsc = 10 * SPAN_TICKS };
	assert_int_equal(chunks_read_for(&draft, opts, "1001+4:f"), 1);
	opts.from_tsc = 199 * SPAN_TICKS;
	opts.to_tsc = 200 * SPAN_TICKS;
	assert_in_range(chunks_read_for(&draft, opts, "1003+2:f"), 1, 24);
	opts = (struct ptmod_decode_opts){ .from_tsc = 254 * SPAN_TICKS };
	assert_in_range(chunks_read_for(&draft, opts, "1002+3:f 1003+2:f"), 2, 24);
	draft_free(&draft);
}

static bool counts_right(const struct draft *draft, uint64_t instructions)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .jobs = 2 };
	struct ptmod_counter *counter;

	return !ptmod_counter_open(&counter, draft_open(draft), &opts, NULL) &&
	       !ptmod_counter_run(counter, NULL) && !ptmod_counter_totals(counter)->gaps &&
	       ptmod_counter_totals(counter)->instructions == instructions;
}

static void two_gigabytes_in_little_memory(void **state)
{
	const uint64_t nr_chunks = (2ull << 30) / PTM_TRACE_CHUNK;
	struct rusage usage;
	struct draft draft;
	int status;

	(void)state;
	draft_begin(&draft, true);
	add_code(&draft);
	for (uint64_t i = 0; i < nr_chunks; i++) {
		fill_chunk(&draft, i * NR_SPANS);
		draft_span(&draft, span_number(i * NR_SPANS, PID));
	}
	draft_end(&draft);
	malloc_trim(0);
	if (!fork())
		_exit(!counts_right(&draft, nr_chunks * (NR_SPANS + 1)));
	wait4(-1, &status, 0, &usage);
	assert_int_equal(status, 0);
	assert_in_range(usage.ru_maxrss, 1, 192 << 10);
	draft_free(&draft);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(two_gigabytes_in_little_memory),
		cmocka_unit_test(cut_at_any_byte),
		cmocka_unit_test(flip_any_bit),
		cmocka_unit_test(unknown_chunks_are_skipped),
		cmocka_unit_test(unknown_records_are_skipped),
		cmocka_unit_test(later_version_is_refused),
		cmocka_unit_test(seeks_read_few_chunks),
	};

	return cmocka_run_group_tests(tests, make_sample, free_sample);
}
