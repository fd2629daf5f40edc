// SPDX-License-Identifier: GPL-2.0
/*
 * symbols_tool record ELF PATH IP: prints a recording in which ELF, mapped from PATH at its own
 *	addresses, runs from IP up to its next return.
 * symbols_tool kernel {NAME CODE KALLSYMS ADDRESS}...: prints one of kernel code; the first runs.
 * symbols_tool frames TRACE [SYSROOT]: prints for each address on standard input what
 *	"addr2line -a -f -i" would.
 * symbols_tool functions TRACE: prints for each its function and source line.
 * symbols_tool find ELF: prints for each name on standard input the addresses of what it fits.
 */
#include <err.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "capture/collect/kernel.h"
#include "capture/collect/writer_hooks.h"
#include "image/elf_file.h"
#include "lib/draft.h"

#define NO_SUCH_PID 0x7ffffff0
#define MAX_FRAMES 32

static void record(const char *elf, const char *path, uint64_t ip)
{
	struct sideband map = { .type = SIDEBAND_MAP, .pid = NO_SUCH_PID, .name = path };
	struct elf_file file = { 0 };
	struct build_id id;
	struct draft draft;
	GElf_Phdr segment;
	off_t done = 0;

	if (blob_map(&file.blob, elf) || !elf_file_parse(&file))
		errx(1, "%s is no ELF file", elf);
	id = elf_file_build_id(&file);
	map.bytes = id.bytes;
	map.nr_bytes = id.size;
	draft_begin(&draft, true);
	for (size_t i = 0; elf_file_segment(&file, i, &segment); i++) {
		map.map.address = segment.p_vaddr;
		map.map.size = segment.p_filesz;
		map.map.offset = segment.p_offset;
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
			draft_add(&draft, map);
	}
	draft_psb(&draft, (struct draft_state){ .tsc = 1, .ip = ip });
	draft_disable(&draft);
	draft_span(&draft, (struct trace_span){ .pid = NO_SUCH_PID, .tid = NO_SUCH_PID });
	draft_end(&draft);
	while (sendfile(STDOUT_FILENO, draft.fd, &done, 1 << 20) > 0)
		;
	draft_free(&draft);
	elf_file_close(&file);
}

static struct output *output;

static int open_collector(struct collector **opened, struct output *to, bool eager)
{
	output = to;
	return collector_ops.open(opened, to, eager);
}

static void read_file(struct bytes *bytes, const char *path)
{
	struct blob blob;

	if (blob_map(&blob, path) || !blob.size || vec_reserve(&bytes->all, blob.size))
		errx(1, "cannot read %s", path);
	memcpy(bytes->all.at, blob.bytes, blob.size);
	bytes->all.len = blob.size;
	blob_close(&blob);
}

static void store_kernel_code(char **args)
{
	struct kernel_file file = { 0 };
	size_t size;

	snprintf(file.name, sizeof(file.name), "%s", args[0]);
	read_file(&file.code, args[1]);
	read_file(&file.names, args[2]);
	size = file.code.all.len;
	file.code.all.len = 0;
	kernel_file_map(output, &file, strtoull(args[3], NULL, 16), size, 0);
	kernel_file_finish(output, &file);
}

static void record_kernel(char **args)
{
	struct writer_opts opts = { .fd = STDOUT_FILENO, .name = "output" };
	struct collector_ops ops = collector_ops;
	uint64_t address = strtoull(args[3], NULL, 16);
	struct draft draft = { 0 };

	ops.open = open_collector;
	if (writer_open_collecting(&draft.writer, &opts, &ops, NULL) ||
	    writer_add_setup(draft.writer, &(struct ptmod_cpu){ 0 }, NULL) ||
	    writer_add_stream(draft.writer, 0, NULL))
		errx(1, "cannot write a recording");
	draft_add(&draft, (struct sideband){ .type = SIDEBAND_CLOCK, .clock.mult = 1 });
	draft_add(&draft, (struct sideband){ .type = SIDEBAND_INFO,
					     .name = "kernel",
					     .bytes = (const uint8_t *)"1.2.3",
					     .nr_bytes = 5 });
	for (char **each = args; *each; each += 4)
		store_kernel_code(each);
	draft_psb(&draft, (struct draft_state){ .tsc = 1, .ip = address });
	draft_disable(&draft);
	draft_span(&draft, (struct trace_span){ .pid = NO_SUCH_PID, .tid = NO_SUCH_PID });
	draft_end(&draft);
	trace_buffer_free(&draft.packets);
}

static void print_frames(const char *path, const char *sysroot)
{
	struct ptmod_trace_opts opts = { .size = sizeof(opts), .sysroot = sysroot };
	struct ptmod_source frames[MAX_FRAMES];
	struct ptmod_trace *trace;
	struct ptmod_error error;
	char line[32];

	if (ptmod_trace_open(&trace, path, &opts, &error))
		errx(1, "%s", error.message);
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t ip = strtoull(line, NULL, 16);
		size_t count = ptmod_inlines_at(trace, 1, ip, frames, MAX_FRAMES);
		const struct ptmod_function *function = ptmod_function_at(trace, 1, ip);

		printf("0x%016lx\n", ip);
		if (!count)
			printf("%s\n??:?\n", function ? function->name : "??");
		for (size_t i = 0; i < count; i++)
			printf("%s\n%s:%u\n", frames[i].function ?: "??", frames[i].file,
			       frames[i].line);
	}
	ptmod_trace_close(trace);
}

static void print_functions(const char *path)
{
	struct ptmod_trace *trace;
	struct ptmod_error error;
	char line[32];

	if (ptmod_trace_open(&trace, path, NULL, &error))
		errx(1, "%s", error.message);
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t ip = strtoull(line, NULL, 16);
		const struct ptmod_function *function = ptmod_function_at(trace, 1, ip);
		struct ptmod_source source = { 0 };

		ptmod_source_at(trace, 1, ip, &source);
		printf("%s %s:%u\n", function ? function->name : "??", source.file ?: "??",
		       source.line);
	}
	ptmod_trace_close(trace);
}

static void print_found(const char *path)
{
	struct ptmod_code_opts code = { .size = sizeof(code), .path = path, .elf = true };
	const struct ptmod_function *found[MAX_FRAMES];
	struct ptmod_trace *trace;
	struct ptmod_error error;
	char *line = NULL;
	size_t size = 0;

	if (ptmod_trace_open_raw(&trace, NULL, 0, NULL, &error) ||
	    ptmod_trace_add_code(trace, &code, &error) < 0)
		errx(1, "%s", error.message);
	while (getline(&line, &size, stdin) > 0) {
		size_t count;

		line[strcspn(line, "\n")] = '\0';
		count = ptmod_function_find(trace, line, found, MAX_FRAMES);
		for (size_t i = 0; i < min_u64(count, MAX_FRAMES); i++)
			printf("%s%lx", i ? " " : "", found[i]->address);
		putchar('\n');
	}
	free(line);
	ptmod_trace_close(trace);
}

int main(int argc, char **argv)
{
	if (argc == 5 && !strcmp(argv[1], "record"))
		record(argv[2], argv[3], strtoull(argv[4], NULL, 16));
	else if (argc >= 6 && argc % 4 == 2 && !strcmp(argv[1], "kernel"))
		record_kernel(argv + 2);
	else if (argc >= 3 && !strcmp(argv[1], "frames"))
		print_frames(argv[2], argv[3]);
	else if (argc == 3 && !strcmp(argv[1], "functions"))
		print_functions(argv[2]);
	else if (argc == 3 && !strcmp(argv[1], "find"))
		print_found(argv[2]);
	else
		errx(2,
		     "usage: symbols_tool record ELF PATH IP | frames TRACE [SYSROOT] | functions TRACE | find ELF");
	return 0;
}
