/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Results, buffered on their way to stdout or a file. A failed write ends the program with a
 * message, and a closed pipe ends it quietly. For one thread; do not mix with stdio's stdout.
 */
#ifndef PTDUMP_OUT_H
#define PTDUMP_OUT_H

#include "cli/cli.h"
#include "cli/format.h"
#include "cli/out_guard.h"
#include "util/outbuf.h"

#define OUT_RESERVE_MAX OUTBUF_ROOM

extern struct outbuf out_buffer;

/* What this thread prints into: out_buffer, unless it has been diverted. */
extern _Thread_local struct outbuf *out_target;

/* Text that any thread can print into. A zeroed one is empty. */
struct out_memory {
	VEC(char) bytes;
	struct outbuf free_part;
};

/*
 * Sends results to @path, which @option gave and which is replaced only when they are whole. NULL
 * and "-" are stdout. Call it once out_guard.h knows the inputs.
 */
void out_redirect(const char *option, const char *path);

/* The results are a trace, and so may take the place of an earlier one of their kind. */
void out_set_kind(enum file_kind kind);

/* Flushes, and gives the descriptor to a writer that has its own buffer. */
int out_fd(void);

/* The same for output that is not text, which a terminal is spared. */
int out_binary_fd(void);

/* cli_check() for such a writer: a closed pipe ends the program quietly. */
void out_check(int status, const struct ptmod_error *err);

void out_flush(void);

/* Flushes and reports any error. main() does this after the command. */
void out_close(void);

/* After a failure: flushes what it can to stdout, or leaves the old output file as it was. */
void out_abandon(void);

/* The least of that, for a signal handler. */
void out_remove_temporary(void);

bool out_reached_terminal(void);

/* Long output is otherwise written by a thread of its own. */
void out_use_one_thread(void);

/* From now on, a closed pipe only swallows the output. */
void out_outlast_reader(void);

/*
 * What is printed between these goes into memory instead, where it lasts until the next capture.
 * The result is NULL if that was more than OUT_RESERVE_MAX bytes.
 */
void out_begin_capture(void);
const char *out_end_capture(size_t *size);

/* Empties @memory, and makes it this thread's output until a call with NULL. */
void out_divert(struct out_memory *memory);

/* Prints it for real. One thread at a time may. */
void out_write_memory(const struct out_memory *memory);

void out_make_room(void);

/* Room for up to OUT_RESERVE_MAX bytes. Give the end of what was written to out_commit(). */
static inline char *out_reserve(size_t size)
{
	/* Also for 0 bytes, so that the result is never NULL. */
	if (unlikely((size_t)(out_target->end - out_target->at) <= size))
		out_make_room();
	return out_target->at;
}

static inline void out_commit(char *end)
{
	out_target->at = end;
}

static inline void out_char(char c)
{
	*out_reserve(1) = c;
	out_target->at++;
}

void out_bytes(const void *bytes, size_t size);

/* For up to OUT_RESERVE_MAX bytes. */
static inline void out_short(const void *bytes, size_t size)
{
	out_commit(mempcpy(out_reserve(size), bytes, size));
}

/* For our own strings. Any that came from a trace or a user goes through out_text(). */
static inline void out_str(const char *string)
{
	if (__builtin_constant_p(strlen(string)) && strlen(string) <= OUT_RESERVE_MAX)
		out_short(string, strlen(string));
	else
		out_bytes(string, strlen(string));
}

/* These return the number of bytes written. */
__printf(1, 2) size_t out_printf(const char *format, ...);
size_t out_text(const char *text);
size_t out_escaped(const char *text, size_t size, size_t (*escape)(char *, const char *, size_t));

static inline size_t out_text_bytes(const char *text, size_t size)
{
	return out_escaped(text, size, ptmod_text_escape);
}

/* One field of a CSV line, escaped as text and quoted if need be. */
void out_csv_field(const char *text);

void out_spaces(size_t count);

static inline void out_u64(uint64_t value)
{
	out_commit(put_u64(out_reserve(PUT_MAX), value));
}

#endif
