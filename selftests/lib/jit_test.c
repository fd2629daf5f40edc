// SPDX-License-Identifier: GPL-2.0
/* Jitdump files and perf maps that lie beside a trace, as they do for a perf.data file. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include <ptmod/symbols.h>

#include "image/image.h"
#include "lib/draft.h"

#define PID 77
#define CODE 0x7000
#define MOVED 0x7800

enum {
	LOAD,
	MOVE,
	LINES,
	UNKNOWN = 99
};

static char root[] = "/tmp/ptmod-jit.XXXXXX";
static struct ptmod_trace *trace;
static struct image_code code;

static int enter_root(void **state)
{
	(void)state;
	return !mkdtemp(root) || chdir(root) || mkdir("tmp", 0700);
}

static int remove_root(void **state)
{
	(void)state;
	ptmod_trace_close(trace);
	unlink("jit-77.dump");
	unlink("tmp/perf-77.map");
	return rmdir("tmp") || rmdir(root);
}

static void open_trace_with(bool with_dump, const struct sideband *clock)
{
	struct ptmod_trace_opts opts = { .size = sizeof(opts), .sysroot = root };
	struct sideband map = { SIDEBAND_MAP, .pid = PID, .tsc = 1, .map.size = 0x1000 };

	ptmod_trace_close(trace);
	assert_int_equal(ptmod_trace_open_raw(&trace, NULL, 0, &opts, NULL), 0);
	assert_false(clock && trace_add(trace, clock, NULL));
	map.name = "/elsewhere/jit-77.dump";
	assert_false(with_dump && trace_add(trace, &map, NULL));
	map.name = "//anon";
	map.map.address = CODE;
	assert_int_equal(trace_add(trace, &map, NULL), 0);
	assert_int_equal(trace_commit(trace, NULL), 0);
}

static void open_trace(bool with_dump)
{
	open_trace_with(with_dump, NULL);
}

/* Also leaves what was found in @code. */
static const char *name_at(uint64_t ip, uint64_t tsc)
{
	struct image_query query = { .tsc = tsc, .pid = PID, .tid = PID };
	const struct ptmod_function *function;
	struct image_context context;

	image_resolve(trace->image, &query, &context);
	image_code(trace->image, context.spaces[0], ip, tsc, &code);
	function = ptmod_function_at(trace, code.mapping, ip);
	return function ? function->name : "";
}

/* Its 64-bit words, and then @size more bytes. */
static void put_record(FILE *file, uint32_t kind, uint64_t tsc, const uint64_t *words,
		       size_t words_size, const char *rest, size_t size)
{
	uint64_t head[] = { kind | (16 + words_size + size) << 32, tsc };

	fwrite(head, sizeof(head), 1, file);
	fwrite(words, words_size, 1, file);
	fwrite(rest, size, 1, file);
}

#define PUT(file, kind, tsc, rest, ...)                          \
	put_record(file, kind, tsc, (uint64_t[]){ __VA_ARGS__ }, \
		   sizeof((uint64_t[]){ __VA_ARGS__ }), rest, sizeof(rest) - 1)

/* Returns its size. Its times are TSCs. */
static long write_dump(void)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62, 0, PID, [8] = 1 };
	FILE *file = fopen("jit-77.dump", "w");
	long size;

	assert_non_null(file);
	fwrite(header, sizeof(header), 1, file);
	PUT(file, LINES, 100, "app.js", CODE, 1, CODE + 1, 12);
	PUT(file, LOAD, 100, "_ZN3jit3oldEv\0AAA", PID, CODE, CODE, 3, 1);
	PUT(file, UNKNOWN, 150, "", 0);
	PUT(file, MOVE, 200, "", PID, MOVED, CODE, MOVED, 3, 1);
	PUT(file, LOAD, 300, "new\0BB", PID, CODE, CODE, 2, 2);
	size = ftell(file);
	fclose(file);
	return size;
}

static void dump_is_followed_over_time(void **state)
{
	struct ptmod_source source;

	(void)state;
	write_dump();
	open_trace(true);
	assert_string_equal(name_at(CODE + 1, 299), "jit::old");
	assert_int_equal(code.bytes[CODE + 1 - code.first], 'A');
	assert_int_equal(code.valid_until, 300);
	assert_string_equal(name_at(CODE + 1, 300), "new");
	assert_int_equal(code.bytes[CODE + 1 - code.first], 'B');
	assert_string_equal(name_at(MOVED + 2, 300), "jit::old");
	assert_int_equal(ptmod_source_at(trace, code.mapping, MOVED + 2, &source), 0);
	assert_string_equal(source.file, "app.js");
	assert_int_equal(source.line, 12);
	assert_string_equal(name_at(MOVED + 3, 300), "");
	assert_null(code.bytes);
	assert_null(ptmod_trace_warning(trace, 0));
}

/* As V8 writes it, and but for the lines CPython. Only the file's mmap relates the clocks. */
static void header_may_be_on_the_wall_clock(void **state)
{
	const uint64_t wall_us = 1790000000000000, uptimes[] = { 5000000000, 3 * wall_us };
	struct sideband clock = { SIDEBAND_CLOCK, .clock.mult = 1 };
	struct ptmod_source source;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(uptimes); i++) {
		uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62, 0, PID };
		FILE *file = fopen("jit-77.dump", "w");

		assert_non_null(file);
		memcpy(&header[6], &wall_us, sizeof(wall_us));
		fwrite(header, sizeof(header), 1, file);
		PUT(file, LINES, uptimes[i], "app.js", CODE, 1, CODE + 1 + 64, 12);
		PUT(file, LOAD, uptimes[i], "old\0AAA", PID, CODE, CODE, 3, 1);
		PUT(file, LOAD, uptimes[i] + 1000, "new\0BB", PID, CODE, CODE, 2, 2);
		fclose(file);
		open_trace_with(true, &clock);
		assert_string_equal(name_at(CODE, 1001), "new");
		assert_string_equal(name_at(CODE, 1000), "old");
		assert_int_equal(ptmod_source_at(trace, code.mapping, CODE + 1, &source), 0);
		assert_int_equal(source.line, 12);
	}
}

/* Two lines of @function, as node 20 writes them: the first 16 bytes of @file are malloc's. */
static const char *freed_file_of(const char *function, const char *file)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62, 0xdeadbeef, PID, [8] = 1 };
	size_t stride = 16 + strlen(file) + 1;
	FILE *dump = fopen("jit-77.dump", "w");
	struct ptmod_source source;
	char rest[256] = "";

	assert_non_null(dump);
	fwrite(header, sizeof(header), 1, dump);
	for (size_t i = 0; i < 2; i++) {
		memcpy(rest + i * stride, (uint64_t[]){ CODE + 64 + i, 7 + i }, 16);
		memcpy(rest + i * stride + 16, file, strlen(file) + 1);
		memcpy(rest + i * stride + 16, (uint64_t[]){ 0x357fa, 0x829b0a9189872d12 }, 16);
	}
	put_record(dump, LINES, 100, (uint64_t[]){ CODE, 2 }, 16, rest, (2 * stride + 7) / 8 * 8);
	snprintf(rest, sizeof(rest), "%s", function);
	put_record(dump, LOAD, 100, (uint64_t[]){ PID, CODE, CODE, 2, 1 }, 40, rest,
		   strlen(function) + 3);
	fclose(dump);
	open_trace(true);
	assert_string_equal(name_at(CODE + 1, 100), function);
	if (ptmod_source_at(trace, code.mapping, CODE + 1, &source))
		return "";
	assert_int_equal(source.line, 8);
	return source.file;
}

static void names_of_scripts_may_have_been_freed(void **state)
{
	(void)state;
	assert_string_equal(
		freed_file_of("JS:^get x /home/me/my app.js:1:13", "/home/me/my app.js"),
		"/home/me/my app.js");
	assert_string_equal(
		freed_file_of("JS:*f /home/me/project/a.js:1:1", "/home/me/project/a.js"),
		"/home/me/project/a.js");
	/* Lines that are, or may be, inlined from another script. */
	assert_string_equal(
		freed_file_of("JS:*f /home/me/project/a.js:1:1", "/home/me/project/b.js"), "");
	assert_string_equal(freed_file_of("JS:*f /home/me/lib/a.js:1:1", "/home/me/lib/b.js"), "");
	assert_string_equal(freed_file_of("JS:*f /a.js:1:1", "/home/me/lib/b.js"), "");
}

static void add_copy(uint64_t since, uint64_t tsc, const char *bytes)
{
	struct sideband copy = { SIDEBAND_COPY,	 .pid = PID,
				 .tsc = tsc,	 .copy = { CODE, 2, since },
				 .bytes = bytes, .nr_bytes = 2 };

	assert_int_equal(trace_add(trace, &copy, NULL), 0);
	assert_int_equal(trace_commit(trace, NULL), 0);
}

static int byte_at(uint64_t tsc)
{
	name_at(CODE, tsc);
	return code.bytes ? code.bytes[CODE - code.first] : 0;
}

static void dump_fills_in_between_copies_but_not_over_patches(void **state)
{
	(void)state;
	write_dump();
	open_trace(true);
	add_copy(50, 350, "BB");
	add_copy(400, 450, "BB");
	add_copy(500, 550, "CC");
	assert_int_equal(byte_at(150), 'A');
	assert_int_equal(byte_at(320), 'B');
	assert_int_equal(byte_at(420), 0);
	assert_int_equal(byte_at(470), 'B');
	assert_int_equal(byte_at(520), 0);
	assert_int_equal(byte_at(550), 'C');
	assert_string_equal(name_at(CODE, 550), "new");

	open_trace(true);
	add_copy(50, 350, "CC");
	assert_int_equal(byte_at(320), 0);
}

/* The function is announced at 300, and written just as the look at 350 comes. */
static void dump_fills_in_after_a_copy_without_change(void **state)
{
	(void)state;
	write_dump();
	open_trace(true);
	add_copy(50, 200, "AA");
	add_copy(320, 350, "AA");
	add_copy(350, 400, "BB");
	assert_int_equal(byte_at(370), 'B');

	open_trace(true);
	add_copy(50, 200, "AA");
	add_copy(320, 350, "CC");
	add_copy(350, 400, "BB");
	assert_int_equal(byte_at(370), 0);
}

static void cut_dump_keeps_its_whole_records(void **state)
{
	(void)state;
	assert_int_equal(truncate("jit-77.dump", write_dump() - 1), 0);
	open_trace(true);
	assert_string_equal(name_at(CODE, 300), "jit::old");
}

static void bad_dump_is_reported(void **state)
{
	(void)state;
	write_dump();
	assert_int_equal(truncate("jit-77.dump", 8), 0);
	open_trace(true);
	assert_non_null(strstr(ptmod_trace_warning(trace, 0), "not a jitdump file"));
	unlink("jit-77.dump");
	open_trace(true);
	assert_non_null(strstr(ptmod_trace_warning(trace, 0), "--sysroot"));
}

static void map_gives_names(void **state)
{
	FILE *file = fopen("tmp/perf-77.map", "w");

	(void)state;
	assert_non_null(file);
	fputs("\357\273\2777000 10 LazyCompile:*run /my app.js:3\r\n"
	      "\n# no symbol\n"
	      "0x7020\t0x10\tearlier\n"
	      "  7020 8 later  \n"
	      "10000000000007040 10 too_high\n"
	      "70A0 10 last",
	      file);
	fclose(file);
	open_trace(false);
	assert_string_equal(name_at(CODE + 0xf, 1), "LazyCompile:*run /my app.js:3");
	assert_string_equal(name_at(CODE + 0x10, 1), "");
	assert_string_equal(name_at(CODE + 0x20, 1), "later");
	assert_string_equal(name_at(CODE + 0x40, 1), "");
	assert_string_equal(name_at(CODE + 0xa0, 1), "last");
	assert_non_null(strstr(ptmod_mapping_problem(trace, code.mapping), "jitdump"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dump_is_followed_over_time),
		cmocka_unit_test(header_may_be_on_the_wall_clock),
		cmocka_unit_test(names_of_scripts_may_have_been_freed),
		cmocka_unit_test(dump_fills_in_between_copies_but_not_over_patches),
		cmocka_unit_test(dump_fills_in_after_a_copy_without_change),
		cmocka_unit_test(cut_dump_keeps_its_whole_records),
		cmocka_unit_test(bad_dump_is_reported),
		cmocka_unit_test(map_gives_names),
	};

	return cmocka_run_group_tests(tests, enter_root, remove_root);
}
