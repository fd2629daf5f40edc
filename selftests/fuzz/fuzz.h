/* SPDX-License-Identifier: GPL-2.0 */
/* What the libFuzzer targets share. */
#ifndef SELFTESTS_FUZZ_FUZZ_H
#define SELFTESTS_FUZZ_FUZZ_H

#include <ptmod/decode.h>

#include "fuzz/inputs.h"
#include "util/base.h"

#define SIZED(type, ...) (&(struct type){ .size = sizeof(struct type), __VA_ARGS__ })

/* A broken promise is a finding, like a crash. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

__attribute__((__noreturn__)) void fuzz_fail(const char *file, int line, const char *condition);

static const struct ptmod_decode_opts one_worker = { .size = sizeof(one_worker), .jobs = 1 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Moves up to @size bytes from the front of the input to @to, and zeroes the rest of it. */
void fuzz_take(const uint8_t **data, size_t *left, void *to, size_t size);

/* A copy on the heap, so that a read past its end is seen. */
void *fuzz_copy(const void *bytes, size_t size);

/* Read every byte, so that a stale pointer is seen. Either may be NULL. */
void fuzz_touch(const void *bytes, size_t size);
void fuzz_touch_text(const char *text);

/* A folder of the process's own, and a file in it. The path lasts until the next call. */
const char *fuzz_folder(void);
const char *fuzz_file(const char *name, const void *bytes, size_t size);

/* Decodes the trace and runs one analysis, which @choice picks; with FUZZ_EVERYTHING=1, all. */
void fuzz_trace(struct ptmod_trace *trace, size_t choice);

/* The same for a file, which may well be refused. */
void fuzz_trace_file(const char *path, size_t choice);

/* Asks for all that is known of each object, and of an address. */
void fuzz_objects(struct ptmod_trace *trace);
void fuzz_address(struct ptmod_trace *trace, uint32_t mapping, uint64_t ip);

/* Runs the analysis of that number. */
void fuzz_analysis(struct ptmod_trace *trace, size_t number);
extern const size_t fuzz_nr_analyses;

#endif
