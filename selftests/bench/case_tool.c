// SPDX-License-Identifier: GPL-2.0
/* case_tool RECORDING FOLDER: makes a recording a case that libipt can read. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include <ptmod/convert.h>
#include <ptmod/decode.h>

#include "image/image.h"
#include "recording/trace.h"

static struct ptmod_error error;

static void must(int ret)
{
	if (ret < 0)
		errx(1, "%s", error.message);
}

static FILE *create(const char *name)
{
	FILE *file = fopen(name, "w");

	if (!file)
		err(1, "%s", name);
	return file;
}

static void finish(FILE *file)
{
	if (ferror(file) || fclose(file))
		err(1, "cannot write the case");
}

static void write_code(FILE *index, const struct image_code *code)
{
	char name[32];
	FILE *file;

	snprintf(name, sizeof(name), "%#" PRIx64 ".bin", code->first);
	fprintf(index, "image: %s %#" PRIx64 "\n", name, code->first);
	file = create(name);
	fwrite(code->bytes, 1, code->last - code->first + 1, file);
	finish(file);
}

static struct image_code find_code(struct ptmod_trace *trace, const struct ptmod_count *count)
{
	vec_for_each(stream, &trace->streams) {
		vec_for_each(span, &stream->spans) {
			const uint64_t times[] = { span->tsc, span->end_tsc };

			for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
				struct image_query query = { .tsc = times[i],
							     .pid = span->pid,
							     .tid = span->tid };
				struct image_context context;
				struct image_code code;

				image_resolve(trace->image, &query, &context);
				if (!image_code(trace->image, context.spaces[0], count->ip,
						times[i], &code) &&
				    code.mapping == count->mapping)
					return code;
			}
		}
	}
	errx(1, "no code at %#" PRIx64, count->ip);
}

/* All programs share one image: with random load addresses, they do not overlap. */
static void write_all_code(FILE *index, struct ptmod_trace *trace)
{
	const struct ptmod_count *counts;
	struct image_code code = { 0 };
	struct ptmod_counter *counter;
	size_t nr_counts;

	must(ptmod_counter_open(&counter, trace, NULL, &error));
	must(ptmod_counter_run(counter, &error));
	must(ptmod_counter_counts(counter, &counts, &nr_counts, &error));
	for (size_t i = 0; i < nr_counts; i++) {
		if (counts[i].ip > code.last) {
			code = find_code(trace, &counts[i]);
			write_code(index, &code);
		}
	}
	ptmod_counter_close(counter);
}

int main(int argc, char **argv)
{
	struct ptmod_convert_opts opts = { .size = sizeof(opts), .name = "trace.pt" };
	const struct ptmod_cpu *cpu;
	struct ptmod_trace *trace;
	FILE *file;

	if (argc != 3)
		errx(2, "usage: case_tool RECORDING FOLDER");
	must(ptmod_trace_open(&trace, argv[1], NULL, &error));
	if (chdir(argv[2]))
		err(1, "%s", argv[2]);
	file = create(opts.name);
	opts.fd = fileno(file);
	must(ptmod_convert_to_raw(trace, &opts, &error));
	finish(file);

	cpu = &trace->setups.at[0];
	file = create("case.txt");
	fprintf(file, "cpu: %u/%u/%u\n", cpu->family, cpu->model, cpu->stepping);
	fprintf(file,
		"ptdump-options: --mtc-freq %u --nom-freq %u --cpuid-0x15.eax %u --cpuid-0x15.ebx %u\n",
		cpu->mtc_freq, cpu->nom_freq, cpu->cpuid_15_eax, cpu->cpuid_15_ebx);
	write_all_code(file, trace);
	finish(file);
	ptmod_trace_close(trace);
	return 0;
}
