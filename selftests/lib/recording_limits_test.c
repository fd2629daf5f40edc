// SPDX-License-Identifier: GPL-2.0
/*
 * A recording that passes a limit is refused with its name, within 1 GB and 10 s. What the recorder
 * writes passes none.
 */
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zstd.h>

#include <cmocka.h>

#include "capture/guest/pages.h"
#include "image/image_private.h"
#include "lib/draft.h"
#include "recording/trace_private.h"
#include "recording/ptm/format.h"

#define HUGE (1ull << 60)
#define TID offsetof(struct ptm_record, tid)
#define WORD(n) offsetof(struct ptm_record, words[n])

/* Copies of a record. Unless @vary is 0, each has its own number at that offset. */
struct flood {
	const char *what;
	size_t count;
	struct ptm_record record;
	size_t vary;
};

/* The first few are quick. The rest fill hundreds of megabytes, and run in "make test-full". */
#define NR_QUICK 5

static const struct flood floods[] = {
	{ "streams", 1, { SIDEBAND_STREAM, .words = { HUGE } }, 0 },
	{ "CPU set-ups", 1, { SIDEBAND_SETUP, .words = { HUGE } }, 0 },
	{ "VMs", GUEST_MAX_VMS + 1, { .type = SIDEBAND_VM_ENTRY }, WORD(3) },
	{ "files of code", IMAGE_MAX_OBJECTS + 1, { SIDEBAND_MAP, .words = { 0, 1 } }, WORD(4) },
	{ "kernel patches", 512, { SIDEBAND_TEXT_POKE, .nr_bytes = SIDEBAND_MAX_BYTES }, 0 },
	{ "threads", TRACE_MAX_THREADS + 1, { .type = SIDEBAND_FORK }, TID },
	{ "sideband records", TRACE_MAX_RECORDS + 1, { SIDEBAND_MAP, .words = { 0, 1 } }, 0 },
	{ "bytes of sideband", 4096, { SIDEBAND_CODE, .nr_bytes = SIDEBAND_MAX_BYTES }, 0 },
	{ "mappings", IMAGE_MAX_MAPPINGS + 1, { SIDEBAND_MAP, .words = { 0, 1 } }, WORD(0) },
	{ "guest pages",
	  GUEST_MAX_CONTENT_BYTES / GUEST_PAGE_SIZE + 1,
	  { SIDEBAND_GUEST_PAGE, .nr_bytes = 4096 },
	  WORD(4) },
};

static uint8_t payload[PTM_MAX_CHUNK], packed[PTM_MAX_CHUNK];

static FILE *begin_file(void)
{
	struct ptm_header header = { PTM_MAGIC, PTM_VERSION, ~PTM_VERSION };
	FILE *file = tmpfile();

	assert_non_null(file);
	fwrite(&header, sizeof(header), 1, file);
	return file;
}

static void put_chunk_at(FILE *file, enum ptm_chunk_kind kind, uint64_t key, uint64_t offset,
			 size_t size)
{
	struct ptm_chunk chunk = { PTM_CHUNK_MAGIC, kind, PTM_ZSTD, .size = size, .key = key };
	int level = kind == PTM_FILE ? 1 : -5;

	chunk.offset = offset;
	chunk.stored_size = size ? ZSTD_compress(packed, sizeof(packed), payload, size, level) : 0;
	chunk.payload_sum = hash_bytes(packed, chunk.stored_size, 0);
	chunk.header_sum = ptm_header_sum(&chunk, ftell(file));
	fwrite(&chunk, sizeof(chunk), 1, file);
	fwrite(packed, chunk.stored_size, 1, file);
}

static void put_chunk(FILE *file, enum ptm_chunk_kind kind, uint64_t key, size_t size)
{
	put_chunk_at(file, kind, key, 0, size);
}

static int open_within_limits(FILE *file, const char *what)
{
	struct ptmod_trace *trace;
	struct ptmod_error err;
	char path[32];

	setrlimit(RLIMIT_AS, &(struct rlimit){ 1000000000, 1000000000 });
	setrlimit(RLIMIT_CPU, &(struct rlimit){ 10, 10 });
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	if (!ptmod_trace_open(&trace, path, NULL, &err))
		return 2;
	fprintf(stderr, "# %s\n", err.message);
	return err.code != -E2BIG || !strstr(err.message, what);
}

static void assert_refused(FILE *file, const char *what)
{
	int status;

	fflush(NULL);
	if (!fork())
		_exit(open_within_limits(file, what));
	wait(&status);
	fclose(file);
	assert_int_equal(status, 0);
}

static void too_many_records(void **state)
{
	const struct flood *flood = *state;
	size_t size = sizeof(flood->record) + flood->record.nr_bytes, used = 0;
	FILE *file = begin_file();
	uint64_t key = 0;

	memset(payload, 0, sizeof(payload));
	for (uint32_t i = 1; i <= flood->count; i++) {
		memcpy(payload + used, &flood->record, sizeof(flood->record));
		if (flood->vary)
			memcpy(payload + used + flood->vary, &i, sizeof(i));
		used += size;
		if (used + size > sizeof(payload) || i == flood->count) {
			put_chunk(file, PTM_SIDEBAND, key++, used);
			used = 0;
		}
	}
	assert_refused(file, flood->what);
}

static void too_many_spans(void **state)
{
	size_t in_chunk = sizeof(payload) / sizeof(struct ptm_span);
	FILE *file = begin_file();

	(void)state;
	memset(payload, 0, sizeof(payload));
	for (size_t count = 0; count <= TRACE_MAX_SPANS; count += in_chunk)
		put_chunk(file, PTM_SPANS, 0, in_chunk * sizeof(struct ptm_span));
	assert_refused(file, "stretches of trace");
}

static void too_many_chunks(void **state)
{
	FILE *file = begin_file();

	(void)state;
	for (size_t count = 0; count <= PTM_MAX_CHUNKS; count++)
		put_chunk(file, PTM_TRACE, 0, 0);
	assert_refused(file, "chunks");
}

/* Of a jitdump of one function, followed by records of @kind. All are 64 bytes long. */
static void make_jitdump_piece(uint32_t kind, uint64_t offset)
{
	const uint64_t header[8] = { 0x14a695444, 64 };
	const uint64_t load[8] = { 64ull << 32, [5] = 1, [7] = 'f' };
	const uint64_t other[8] = { 64ull << 32 | kind };

	for (size_t at = 0; at < IMAGE_PIECE_SIZE; at += sizeof(other))
		memcpy(payload + at, other, sizeof(other));
	if (!offset)
		memcpy(mempcpy(payload, header, sizeof(header)), load, sizeof(load));
}

static FILE *with_jitdump(uint32_t kind, uint64_t size)
{
	static const char name[] = "/jit-1.dump";
	const struct ptm_record records[] = {
		{ SIDEBAND_FILE, .words = { 1, size, 1 } },
		{ SIDEBAND_MAP, .pid = 1, .words = { [1] = 1, [4] = 1 },
		  .name_size = sizeof(name) },
	};
	FILE *file = begin_file();

	memcpy(mempcpy(payload, records, sizeof(records)), name, sizeof(name));
	put_chunk(file, PTM_SIDEBAND, 0, sizeof(records) + sizeof(name));
	for (uint64_t offset = 0; offset < size; offset += IMAGE_PIECE_SIZE) {
		make_jitdump_piece(kind, offset);
		put_chunk_at(file, PTM_FILE, 1, offset, IMAGE_PIECE_SIZE);
	}
	return file;
}

static void too_many_jit_moves(void **state)
{
	(void)state;
	assert_refused(with_jitdump(1, 200 << 20), "moves of JIT code");
}

static void stored_files_unpack_only_so_far(void **state)
{
	FILE *file = with_jitdump(99, 600 << 20);
	struct ptmod_trace *trace;
	const char *warning;
	char path[32];

	(void)state;
	fflush(file);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	assert_int_equal(ptmod_trace_open(&trace, path, NULL, NULL), 0);
	for (size_t i = 0; (warning = ptmod_trace_warning(trace, i)); i++) {
		print_message("# %s\n", warning);
		if (strstr(warning, "unpack to over"))
			break;
	}
	assert_non_null(warning);
	ptmod_trace_close(trace);
	fclose(file);
}

static void holes_raise_no_limit(void **state)
{
	struct ptm_record record = { SIDEBAND_SETUP, .words = { TRACE_MAX_SETUPS } };
	FILE *file = begin_file();

	(void)state;
	memcpy(payload, &record, sizeof(record));
	put_chunk(file, PTM_SIDEBAND, 0, sizeof(record));
	fflush(file);
	assert_int_equal(ftruncate(fileno(file), 2L * TRACE_MAX_SETUPS * FILE_BYTES_PER_ITEM), 0);
	assert_refused(file, "CPU set-ups");
}

/* These pack to next to nothing, which is the worst case. The file opens, whole or cut. */
static void write_past_limit(size_t nr_spans, size_t nr_records, struct sideband record)
{
	struct trace_span span = { .loss = TRACE_LOSS_RING_FULL, .tid = -1 };
	struct ptmod_trace *trace;
	struct draft draft;

	draft_begin(&draft, true);
	for (size_t i = 0; i < nr_spans; i++)
		writer_begin_span(draft.writer, 0, &span, NULL);
	for (size_t i = 1; i <= nr_records; i++) {
		record.tid = (int32_t)i;
		draft_add(&draft, record);
	}
	draft_end(&draft);
	trace = draft_open(&draft);
	assert_int_equal(ptmod_trace_info(trace)->losses, nr_spans);
	if (record.type == SIDEBAND_COMM)
		assert_int_equal(ptmod_trace_info(trace)->nr_threads, nr_records);
	assert_null(ptmod_trace_warning(trace, 0));
	assert_int_equal(ftruncate(draft.fd, ptmod_trace_info(trace)->file_bytes / 16 * 15), 0);
	ptmod_trace_close(trace);
	ptmod_trace_close(draft_open(&draft));
	draft_free(&draft);
}

static void many_spans_open(void **state)
{
	(void)state;
	write_past_limit(TRACE_MAX_SPANS / 8 * 9, 0, (struct sideband){ 0 });
}

static void many_records_open(void **state)
{
	(void)state;
	write_past_limit(0, TRACE_MAX_RECORDS / 8 * 9, (struct sideband){ .type = SIDEBAND_END });
}

static void many_threads_open(void **state)
{
	(void)state;
	write_past_limit(0, TRACE_MAX_THREADS / 8 * 9,
			 (struct sideband){ .type = SIDEBAND_COMM, .pid = 1, .name = "t" });
}

static void assert_opens_cleanly(struct draft *draft)
{
	struct ptmod_trace *trace;

	draft_end(draft);
	trace = draft_open(draft);
	assert_null(ptmod_trace_warning(trace, 0));
	ptmod_trace_close(trace);
	draft_free(draft);
}

/* Each is an eighth past the least of its limit. Here @vary is the index of a word. */
static const struct flood long_runs[] = {
	{ "many kernel patches open",
	  288,
	  { SIDEBAND_TEXT_POKE, .nr_bytes = SIDEBAND_MAX_BYTES },
	  0 },
	{ "many guest tasks open", 9 << 17, { .type = SIDEBAND_GUEST_TASK }, 1 },
	{ "many marks open", 1152, { SIDEBAND_MARKS, .nr_bytes = SIDEBAND_MAX_BYTES }, 0 },
};

static void long_run_opens(void **state)
{
	const struct flood *flood = *state;
	struct sideband record = { flood->record.type, .bytes = payload,
				   .nr_bytes = flood->record.nr_bytes };
	struct draft draft;

	memset(payload, 0, sizeof(payload));
	draft_begin(&draft, true);
	for (size_t i = 1; i <= flood->count; i++) {
		record.words[flood->vary] = i;
		draft_add(&draft, record);
	}
	assert_opens_cleanly(&draft);
}

/* Through the recorder's own store, which must neither stop nor keep the pages that are gone. */
static void many_guest_pages_open(void **state)
{
	const size_t nr_contents = GUEST_MAX_CONTENT_BYTES / GUEST_PAGE_SIZE / 8 * 9;
	const struct guest_root root = { 1, 0x1000, SIDEBAND_PAGING_4_LEVEL };
	struct guest_page page = { .root = &root, .address = 0x400000, .pid = 1 };
	size_t heap = mallinfo2().uordblks;
	struct guest_store store;
	struct draft draft;

	(void)state;
	memset(payload, 0, GUEST_PAGE_SIZE);
	draft_begin(&draft, true);
	store = (struct guest_store){ .writer = draft.writer };
	for (uint64_t i = 0; i < GUEST_MAX_PAGES / 16 * 9; i++) {
		uint64_t content = i % nr_contents;

		memcpy(payload, &content, sizeof(content));
		guest_page_begin(&store, &page,
				 &(struct guest_copy){ payload, 2 * i + 2, 2 * i + 3 }, 1);
		assert_memory_equal(guest_page_bytes(&page), payload, sizeof(content));
		guest_page_end(&store, &page, false);
	}
	assert_int_equal(store.error, 0);
	assert_true(mallinfo2().uordblks < heap + GUEST_MAX_CONTENT_BYTES / 2);
	guest_store_free(&store);
	assert_opens_cleanly(&draft);
}

/* Through the collector. @kind 1 moves the code, and 99 is unknown. */
static void collect_jitdump(uint32_t kind, uint64_t size)
{
	char folder[] = "/tmp/ptmod-XXXXXX", path[64];
	struct sideband map = { SIDEBAND_MAP, .pid = getpid(), .map.size = 4096, .name = path };
	struct draft draft;
	struct stat status;
	FILE *dump;

	assert_non_null(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/jit-1.dump", folder);
	dump = fopen(path, "w");
	assert_non_null(dump);
	for (uint64_t offset = 0; offset < size; offset += IMAGE_PIECE_SIZE) {
		make_jitdump_piece(kind, offset);
		assert_int_equal(fwrite(payload, IMAGE_PIECE_SIZE, 1, dump), 1);
	}
	assert_int_equal(fclose(dump) ?: stat(path, &status), 0);
	map.map.inode = status.st_ino;
	draft_begin(&draft, true);
	draft_add(&draft, map);
	unlink(path);
	rmdir(folder);
	assert_opens_cleanly(&draft);
}

static void many_jit_moves_open(void **state)
{
	(void)state;
	collect_jitdump(1, IMAGE_MAX_MAPPINGS / 8 * 9 * 64ull);
}

static void a_file_that_packs_well_is_read_whole(void **state)
{
	(void)state;
	collect_jitdump(99, PTM_UNPACKED_BASE / 8 * 9);
}

int main(void)
{
	struct CMUnitTest tests[ARRAY_SIZE(floods) + 11 + ARRAY_SIZE(long_runs)] = {
		[ARRAY_SIZE(floods)] = cmocka_unit_test(too_many_spans),
		cmocka_unit_test(too_many_chunks),
		cmocka_unit_test(too_many_jit_moves),
		cmocka_unit_test(stored_files_unpack_only_so_far),
		cmocka_unit_test(holes_raise_no_limit),
		cmocka_unit_test(many_spans_open),
		cmocka_unit_test(many_records_open),
		cmocka_unit_test(many_threads_open),
		cmocka_unit_test(many_guest_pages_open),
		cmocka_unit_test(many_jit_moves_open),
		cmocka_unit_test(a_file_that_packs_well_is_read_whole),
	};
	bool full = !strcmp(getenv("PTMOD_SUITE") ?: "", "full");

	for (size_t i = 0; i < ARRAY_SIZE(floods); i++)
		tests[i] = (struct CMUnitTest){ .name = floods[i].what,
						.test_func = too_many_records,
						.initial_state = (void *)&floods[i] };
	for (size_t i = 0; i < ARRAY_SIZE(long_runs); i++)
		tests[ARRAY_SIZE(tests) - 1 - i] =
			(struct CMUnitTest){ .name = long_runs[i].what,
					     .test_func = long_run_opens,
					     .initial_state = (void *)&long_runs[i] };
	return _cmocka_run_group_tests("limits", tests, full ? ARRAY_SIZE(tests) : NR_QUICK, NULL,
				       NULL);
}
