// SPDX-License-Identifier: GPL-2.0
/* Files that share a build ID but not their code, in a recording and in its export to perf.data. */
#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include <ptmod/ptmod.h>

#include "capture/collect/parts.h"
#include "image/debug_file.h"
#include "lib/draft.h"
#include "recording/ptm/format.h"

#define PID 77
#define CHILD 78
#define INODE 5
#define BASE 0x8000
#define ENTRY (BASE + offsetof(struct program, code))
#define GAP " gap"
#define TWO_GAPS GAP " gap "
#define RAN(count) "8100+" #count

struct program {
	Elf64_Ehdr header;
	Elf64_Phdr segments[2];
	Elf64_Nhdr note;
	char owner[4];
	uint8_t id[20];
	uint8_t code[64] __attribute__((aligned(256)));
};

static char root[32], path[64];
static struct draft draft;
static size_t stored_count; /* of the program that the next map stores; 0 for none */
static const char *shrinking;

/* All have one build ID, and @count instructions. */
static const struct program *program_of(size_t count)
{
	static struct program program;

	program = (struct program){
		.header = { { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
			    ET_DYN,
			    EM_X86_64,
			    EV_CURRENT,
			    .e_phoff = sizeof(Elf64_Ehdr),
			    .e_ehsize = sizeof(Elf64_Ehdr),
			    .e_phentsize = sizeof(Elf64_Phdr),
			    .e_phnum = 2 },
		.segments = { { PT_LOAD, PF_R | PF_X, .p_filesz = sizeof(program),
				.p_memsz = sizeof(program) },
			      { PT_NOTE, PF_R, offsetof(struct program, note), .p_filesz = 36 } },
		.note = { 4, sizeof(program.id), NT_GNU_BUILD_ID },
		.owner = "GNU",
		.id = { 0xab },
	};
	draft_code(program.code, count);
	return &program;
}

static void install(const char *to, size_t count)
{
	FILE *file = fopen(to, "w");

	assert_non_null(file);
	fwrite(program_of(count), sizeof(struct program), 1, file);
	fclose(file);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
struct tracked_file *__wrap_files_add_map(struct files *files, const struct sideband *map);
Elf *__wrap_elf_memory(char *bytes, size_t size);
Elf *__real_elf_memory(char *bytes, size_t size);

/* In place of the recorder, whose times are real ones. */
struct tracked_file *__wrap_files_add_map(struct files *files, const struct sideband *map)
{
	uint64_t number = map->map.object;

	if (stored_count)
		output_file(files->output,
			    &(struct output_file){ number, number, sizeof(struct program),
						   .bytes = program_of(stored_count) });
	if (map->map.size)
		output_record(files->output, map);
	return NULL;
}

Elf *__wrap_elf_memory(char *bytes, size_t size)
{
	assert_false(shrinking && truncate(shrinking, 0));
	return __real_elf_memory(bytes, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void add_map(uint64_t tsc, uint64_t number, size_t count, uint64_t size)
{
	stored_count = count;
	draft_add(&draft, (struct sideband){ SIDEBAND_MAP, .pid = PID, .tid = PID, .tsc = tsc,
					     .map = { BASE, size, 0, INODE, number }, .name = path,
					     .bytes = program_of(1)->id, .nr_bytes = 20 });
}

static void add_change(uint64_t since, uint64_t tsc, uint64_t number)
{
	draft_add(&draft, (struct sideband){ SIDEBAND_FILE_CHANGE, .pid = PID, .tsc = tsc,
					     .change = { INODE, since, number }, .name = path,
					     .bytes = program_of(1)->id, .nr_bytes = 20 });
}

static void add_start(enum sideband_type type, int32_t pid, uint64_t tsc)
{
	draft_add(&draft, (struct sideband){ type, .pid = pid, .tid = pid, .tsc = tsc,
					     .parent = { PID, PID }, .name = "program" });
}

static void run(int32_t pid, uint64_t tsc)
{
	draft_psb(&draft, (struct draft_state){ .tsc = tsc, .ip = ENTRY });
	draft_disable(&draft);
	draft_span(&draft,
		   (struct trace_span){ .tsc = tsc, .end_tsc = tsc + 10, .pid = pid, .tid = pid });
}

static int begin(void **state)
{
	(void)state;
	snprintf(root, sizeof(root), "/tmp/ptmod-files.XXXXXX");
	if (!mkdtemp(root) || chdir(root) || setenv("PERF_BUILDID_DIR", root, 1))
		return -1;
	snprintf(path, sizeof(path), "%s/program", root);
	draft_begin(&draft, false);
	add_start(SIDEBAND_EXEC, PID, 1);
	return 0;
}

static int remove_one(const char *name, const struct stat *status, int type, struct FTW *where)
{
	(void)status;
	(void)type;
	(void)where;
	return remove(name);
}

static int end(void **state)
{
	(void)state;
	draft_free(&draft);
	return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void expect_of(const char *name, const char *sysroot, const char *flow)
{
	struct ptmod_trace_opts opts = { .size = sizeof(opts), .sysroot = sysroot };
	struct ptmod_trace *trace;

	assert_int_equal(ptmod_trace_open(&trace, name, &opts, NULL), 0);
	assert_string_equal(draft_flow(trace, (struct ptmod_decode_opts){ 0 }), flow);
	ptmod_trace_close(trace);
}

static void expect_of_export(struct ptmod_convert_opts opts, const char *flow)
{
	struct ptmod_trace *trace = draft_open(&draft);

	opts.size = sizeof(opts);
	opts.fd = open("perf.data", O_WRONLY | O_CREAT | O_TRUNC, 0600);
	assert_int_equal(ptmod_convert_to_perf(trace, &opts, NULL), 0);
	close(opts.fd);
	ptmod_trace_close(trace);
	expect_of("perf.data", NULL, flow);
}

static void expect(const char *flow)
{
	draft_end(&draft);
	expect_of(draft.path, NULL, flow);
	expect_of_export((struct ptmod_convert_opts){ .code_directory = "code" }, flow);
}

static void a_file_changes_under_a_process_and_its_child(void **state)
{
	(void)state;
	install(path, 5);
	add_map(2, 1, 3, 0x1000);
	add_map(2, 2, 5, 0);
	add_start(SIDEBAND_FORK, CHILD, 50);
	add_change(0, 0, 1);
	add_change(200, 200, 0);
	add_change(200, 300, 2);
	for (uint64_t tsc = 120; tsc < 400; tsc += 100) {
		run(PID, tsc);
		run(CHILD, tsc + 30);
	}
	expect(RAN(3) " " RAN(3) TWO_GAPS RAN(5) " " RAN(5));
	expect_of_export((struct ptmod_convert_opts){ .code_directory = "code", .pid = CHILD },
			 RAN(3) " gap " RAN(5));
}

static void a_file_is_mapped_before_it_is_known(void **state)
{
	(void)state;
	add_map(2, 1, 3, 0x1000);
	add_change(0, 200, 1);
	run(PID, 100);
	run(PID, 220);
	expect("gap " RAN(3));
}

static void a_loss_lasts_until_the_next_exec(void **state)
{
	(void)state;
	add_map(2, 1, 3, 0x1000);
	draft_add(&draft, (struct sideband){ SIDEBAND_LOST, .tsc = 300, .lost = { 1, 200, 300 } });
	add_map(320, 1, 0, 0x1000);
	add_start(SIDEBAND_FORK, CHILD, 330);
	add_start(SIDEBAND_EXEC, PID, 400);
	add_map(400, 1, 0, 0x1000);
	run(PID, 100);
	run(PID, 220);
	run(PID, 350);
	run(PID, 420);
	run(CHILD, 450);
	expect(RAN(3) TWO_GAPS RAN(3) GAP);
}

static void the_export_takes_no_file_by_its_build_id(void **state)
{
	(void)state;
	install(path, 5);
	add_map(2, 1, 3, 0x1000);
	run(PID, 100);
	expect(RAN(3));
	expect_of_export((struct ptmod_convert_opts){ 0 }, "gap");

	assert_false(mkdir(".build-id", 0700) || mkdir(".build-id/ab", 0700) ||
		     mkdir(".build-id/ab/00000000000000000000000000000000000000", 0700));
	install(".build-id/ab/00000000000000000000000000000000000000/elf", 5);
	expect_of_export((struct ptmod_convert_opts){ .code_directory = "code" }, RAN(3));

	install(path, 3);
	expect_of_export((struct ptmod_convert_opts){ 0 }, RAN(3));
}

static void a_missing_file_comes_only_from_the_user(void **state)
{
	const uint32_t version_1[] = { 1, ~1U };

	(void)state;
	install(path, 5);
	add_map(2, 1, 0, 0x1000);
	run(PID, 100);
	expect("gap");
	expect_of(draft.path, "/nowhere", "gap");
	expect_of(draft.path, root, RAN(5));

	assert_int_equal(pwrite(draft.fd, version_1, sizeof(version_1),
				offsetof(struct ptm_header, version)),
			 sizeof(version_1));
	expect_of(draft.path, NULL, RAN(5));
}

static void a_debug_file_may_shrink_during_the_search(void **state)
{
	const char *name = ".build-id/ab/00000000000000000000000000000000000000.debug";
	struct debug_search search = { root, path, "" };
	struct elf_file owner = { 0 };

	(void)state;
	draft_end(&draft);
	assert_false(mkdir(".build-id", 0700) || mkdir(".build-id/ab", 0700));
	install(name, 1);
	assert_int_equal(blob_copy(&owner.blob, program_of(1), sizeof(struct program) - 1), 0);
	assert_true(elf_file_parse(&owner));
	shrinking = name;
	assert_true(debug_file_find(&search, &owner));
	shrinking = NULL;
	assert_false(debug_file_find(&search, &owner));
	elf_file_close(&owner);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_file_changes_under_a_process_and_its_child),
		TEST(a_file_is_mapped_before_it_is_known),
		TEST(a_loss_lasts_until_the_next_exec),
		TEST(the_export_takes_no_file_by_its_build_id),
		TEST(a_missing_file_comes_only_from_the_user),
		TEST(a_debug_file_may_shrink_during_the_search),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
