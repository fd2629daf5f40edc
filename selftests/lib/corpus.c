// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/corpus.h"

const char *corpus_root(void)
{
	const char *root = getenv("PTMOD_CORPUS") ?: "../shared/corpus";

	return access(root, R_OK) ? NULL : root;
}

/* The bytes are followed by a zero. */
void *read_whole_file(const char *path, size_t *size)
{
	FILE *file = fopen(path, "rb");
	struct stat status;
	char *bytes;

	if (!file || fstat(fileno(file), &status))
		err(1, "%s", path);
	bytes = calloc(1, status.st_size + 1);
	if (!bytes || fread(bytes, 1, status.st_size, file) != (size_t)status.st_size)
		err(1, "%s", path);
	fclose(file);
	if (size)
		*size = status.st_size;
	return bytes;
}

void *corpus_read(const struct corpus_case *found, const char *file, size_t *size)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", found->folder, file);
	return read_whole_file(path, size);
}

/* The text after @key, or NULL. */
static char *after(char *text, const char *key)
{
	char *at = strstr(text, key);

	return at ? at + strlen(key) : NULL;
}

static uint64_t number_after(char *text, const char *key, int base)
{
	const char *at = after(text, key);

	return at ? strtoull(at, NULL, base) : 0;
}

static void read_line(struct corpus_case *found, char *line)
{
	struct ptmod_cpu *cpu = &found->cpu;
	char *at = strchr(line, ' ');

	if (!at)
		return;
	*at++ = '\0';
	if (!strcmp(line, "image:") && found->nr_images < CORPUS_MAX_IMAGES) {
		struct corpus_image image = { .address = number_after(at, " ", 16) };

		snprintf(image.path, sizeof(image.path), "%s/%s", found->folder, strsep(&at, " "));
		found->images[found->nr_images++] = image;
	} else if (!strcmp(line, "cpu:")) {
		cpu->family = strtoul(at, &at, 10);
		cpu->model = *at == '/' ? strtoul(at + 1, NULL, 10) : 0;
	} else if (!strcmp(line, "filter:") && cpu->nr_filters < PTMOD_MAX_FILTERS) {
		cpu->filters[cpu->nr_filters++] =
			(struct ptmod_range){ strtoull(at, NULL, 16), number_after(at, "-", 16) };
	} else if (!strcmp(line, "ptdump-options:")) {
		cpu->mtc_freq = number_after(at, "--mtc-freq", 0);
		cpu->nom_freq = number_after(at, "--nom-freq", 0);
		cpu->cpuid_15_eax = number_after(at, "--cpuid-0x15.eax", 0);
		cpu->cpuid_15_ebx = number_after(at, "--cpuid-0x15.ebx", 0);
	}
}

struct corpus_case *corpus_load(const char *folder)
{
	struct corpus_case *found = calloc(1, sizeof(*found));
	char *text, *rest;

	if (!found)
		err(1, "%s", folder);
	snprintf(found->folder, sizeof(found->folder), "%s", folder);
	text = corpus_read(found, "case.txt", NULL);
	for (rest = text; rest;)
		read_line(found, strsep(&rest, "\n"));
	free(text);
	return found;
}

struct ptmod_trace *corpus_open(const struct corpus_case *found, bool with_trace)
{
	struct ptmod_trace_opts opts = { .size = sizeof(opts), .cpu = found->cpu };
	struct ptmod_trace *trace;
	struct ptmod_error error;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/trace.pt", found->folder);
	if (with_trace ? ptmod_trace_open(&trace, path, &opts, &error) :
			 ptmod_trace_open_raw(&trace, NULL, 0, &opts, &error))
		errx(1, "%s", error.message);
	for (size_t i = 0; i < found->nr_images; i++) {
		struct ptmod_code_opts code = { .size = sizeof(code),
						.path = found->images[i].path,
						.address = found->images[i].address };

		if (ptmod_trace_add_code(trace, &code, &error))
			errx(1, "%s", error.message);
	}
	return trace;
}

size_t *corpus_runs(const struct corpus_case *found)
{
	size_t size;
	char *text = corpus_read(found, "runs.txt", &size), *at = text;
	size_t *runs = calloc(size + 1, sizeof(*runs));

	if (!runs)
		err(1, "%s", found->folder);
	for (size_t i = 0; !i || runs[i - 1]; i++)
		runs[i] = strtoul(at, &at, 10);
	free(text);
	return runs;
}

uint64_t corpus_expected(const struct corpus_case *found, const char *key, int base)
{
	char *text = corpus_read(found, "expected.txt", NULL), *at = after(text, key);
	uint64_t value;

	if (!at)
		errx(1, "%s/expected.txt has no %s", found->folder, key);
	value = strtoull(at + 1, NULL, base);
	free(text);
	return value;
}
