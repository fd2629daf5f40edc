/* SPDX-License-Identifier: GPL-2.0 */
/* The cases of the corpus: a folder with trace.pt, its code, and case.txt to tie them together. */
#ifndef SELFTESTS_CORPUS_H
#define SELFTESTS_CORPUS_H

#include <limits.h>

#include <ptmod/trace.h>

#define CORPUS_MAX_IMAGES 64

struct corpus_case {
	char folder[PATH_MAX / 2];
	struct ptmod_cpu cpu;
	size_t nr_images;
	struct corpus_image {
		char path[PATH_MAX];
		uint64_t address;
	} images[CORPUS_MAX_IMAGES];
};

/* NULL without a corpus. */
const char *corpus_root(void);

/* These end the program with a message if the case cannot be read. Free what they return. */
struct corpus_case *corpus_load(const char *folder);
void *corpus_read(const struct corpus_case *found, const char *file, size_t *size);
void *read_whole_file(const char *path, size_t *size);

/* Opens trace.pt with its code. Without @with_trace it holds the code alone. */
struct ptmod_trace *corpus_open(const struct corpus_case *found, bool with_trace);

/* The sizes of the runs that trace.pt is made of, by runs.txt, and then 0. Free the list. */
size_t *corpus_runs(const struct corpus_case *found);

/* The number after "@key: " in expected.txt. */
uint64_t corpus_expected(const struct corpus_case *found, const char *key, int base);

#endif
