// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptmod-cc in the assembler's place. Its files go beside the link by which it was called. */
#include <err.h>
#include <limits.h>
#include <unistd.h>

#include "cc.h"

struct job {
	char **command; /* the real assembler, without input and output */
	int nr_words;
	char *input, *output;
	bool foreign; /* it is not one file of x86-64 code */
	char text[PATH_MAX], object[PATH_MAX];
};

enum version {
	UNCHANGED,
	MARKED,
	INSTRUMENTED,
};

static bool is_one_of(const char *word, const char *const *words)
{
	while (*words && strcmp(*words, word))
		words++;
	return *words;
}

static void parse_arguments(struct job *job, int argc, char **argv)
{
	static const char *const with_value[] = { "-I", "--defsym", "--debug-prefix-map", "--MD",
						  NULL };
	static const char *const foreign[] = { "--32", "--x32", "--version", "--help", NULL };

	job->command = need(calloc(argc + 3, sizeof(*job->command)));
	job->command[job->nr_words++] = "as";
	job->output = "a.out";
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "-o") && i + 1 < argc) {
			job->output = argv[++i];
		} else if (argv[i][0] != '-' || !argv[i][1]) {
			job->foreign |= job->input || argv[i][0] == '@';
			job->input = argv[i];
		} else {
			job->foreign |= is_one_of(argv[i], foreign);
			job->command[job->nr_words++] = argv[i];
			if (is_one_of(argv[i], with_value) && i + 1 < argc)
				job->command[job->nr_words++] = argv[++i];
		}
	}
	if (job->input && !strcmp(job->input, "-"))
		job->input = NULL;
}

/* As bytes, which mean the same in either syntax and to an old assembler. */
static bool write_ptwrites(FILE *file, uint32_t registers)
{
	uint8_t code[PTMOD_INSTRUMENT_CODE_MAX];
	size_t size = ptmod_instrument_code(registers, code);

	for (size_t i = 0; i < size; i++)
		fprintf(file, "%s%#x%s", i ? "" : "\t.byte ", code[i], i + 1 < size ? "," : "\n");
	return size;
}

static void write_lines(FILE *file, const struct assembly *assembly, enum version version)
{
	bool added = false;
	size_t unit = 0;

	for (size_t i = 0; i < assembly->lines.len; i++) {
		bool first = unit < assembly->nr_units && assembly->extents[unit].first == i;
		bool last = unit < assembly->nr_units && assembly->extents[unit].last == i;

		if (first && version == MARKED)
			fprintf(file, MARK_PREFIX "%zu:\n", unit);
		if (first && version == INSTRUMENTED)
			added |= write_ptwrites(file, assembly->units[unit].before);
		fprintf(file, "%s\n", assembly->lines.at[i]);
		if (last && version == INSTRUMENTED)
			added |= write_ptwrites(file, assembly->units[unit].after);
		unit += last;
	}
	if (added && !getenv(NO_FALLBACK_VARIABLE))
		fallback_write(file);
}

static int assemble(struct job *job, const struct assembly *assembly, enum version version)
{
	FILE *file = fopen(job->text, "w");

	if (file)
		write_lines(file, assembly, version);
	if (!file || ferror(file) || fclose(file))
		err(EXIT_FAILURE, "cannot write %s; free some space, or set TMPDIR", job->text);
	job->command[job->nr_words] = "-o";
	job->command[job->nr_words + 1] = version == MARKED ? job->object : job->output;
	return run_program(job->command, job->text, version == MARKED);
}

static int run_unchanged(char **argv)
{
	argv[0] = "as";
	return run_program(argv, NULL, false);
}

static int instrument(struct job *job, struct assembly *assembly, char **argv)
{
	bool compiled = assembly_is_compiled(assembly);
	int status;

	if (compiled) {
		assembly_find_units(assembly);
		if (!assemble(job, assembly, MARKED) && object_plan(assembly, job->object))
			return assemble(job, assembly, INSTRUMENTED);
	}
	status = job->input ? run_unchanged(argv) : assemble(job, assembly, UNCHANGED);
	if (compiled && !status)
		warnx("%s is left without PTWRITEs: its assembly could not be followed",
		      job->output);
	return status;
}

int assembler_main(int argc, char **argv)
{
	struct assembly assembly = { 0 };
	struct job job = { 0 };
	FILE *file;
	int status;

	parse_arguments(&job, argc, argv);
	file = job.foreign ? NULL : job.input ? fopen(job.input, "r") : stdin;
	if (file) {
		snprintf(job.text, sizeof(job.text), "%s.%d.s", argv[0], getpid());
		snprintf(job.object, sizeof(job.object), "%s.%d.o", argv[0], getpid());
		assembly_read(&assembly, file);
		fclose(file);
		status = instrument(&job, &assembly, argv);
		assembly_free(&assembly);
	} else {
		status = run_unchanged(argv);
	}
	free(job.command);
	return status;
}
