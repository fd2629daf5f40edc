/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the reader of a file format provides, and what it calls to fill a trace. */
#ifndef PTMOD_RECORDING_READER_H
#define PTMOD_RECORDING_READER_H

#include "sideband/sideband.h"
#include "recording/trace.h"
#include "util/base.h"
#include "util/warnings.h"

#define TRACE_MAX_STREAMS 16384
#define TRACE_MAX_SPANS (6 << 20)
#define TRACE_PROBE_SIZE 128

/* The input. A pipe has been spooled to a file; of a directory, this is its file "data". */
struct trace_file {
	int fd; /* the trace closes it */
	uint64_t size;
	char *name; /* for messages */
	char *directory; /* if one was given, else NULL */
};

struct trace_reader {
	enum ptmod_trace_kind kind;
	/* Is the file of this kind? @head is its first TRACE_PROBE_SIZE bytes, padded with 0. */
	bool (*probe)(const uint8_t *head);
	/* Fills the trace from trace_file(). close() is called even if this fails. */
	int (*open)(struct ptmod_trace *trace, void **state, const struct ptmod_trace_opts *opts,
		    struct ptmod_error *err);
	/* As trace_read(). The range has been checked against the stream's end. */
	int (*read)(void *state, uint32_t stream, uint64_t offset, size_t size,
		    struct trace_buffer *buffer, const uint8_t **bytes, struct ptmod_error *err);
	/* As trace_extent(). NULL if the stream is stored in one piece. */
	uint64_t (*extent)(void *state, uint32_t stream, uint64_t offset);
	void (*close)(void *state); /* @state may be NULL */
};

extern const struct trace_reader ptm_reader, perf_reader, raw_reader;

const struct trace_file *trace_file(const struct ptmod_trace *trace);

/* Reads all of @size bytes. Files are read, not mapped, as they may exceed the address limit. */
int trace_file_read(const struct trace_file *file, uint64_t offset, void *to, size_t size,
		    struct ptmod_error *err);

/* These two return the new index. */
int trace_add_setup(struct ptmod_trace *trace, const struct ptmod_cpu *cpu,
		    struct ptmod_error *err);
int trace_add_stream(struct ptmod_trace *trace, int32_t cpu, struct ptmod_error *err);

int trace_add_span(struct ptmod_trace *trace, uint32_t stream, const struct trace_span *span,
		   struct ptmod_error *err);

/*
 * Code is found when it is first needed: under the sysroot, in perf's build ID cache, then at its
 * path. Jitdump and perf map files are found from the maps. Unknown types are ignored.
 */
int trace_add(struct ptmod_trace *trace, const struct sideband *record, struct ptmod_error *err);

/* Takes kernel code and names from copies of /proc/kcore and /proc/kallsyms. */
int trace_add_kcore(struct ptmod_trace *trace, const char *kcore, const char *kallsyms,
		    struct ptmod_error *err);

struct warnings *trace_warnings(const struct ptmod_trace *trace);

/* Leaves a sentence for the user. Repeats are dropped. Threads may call this at once. */
#define trace_warn(trace, ...) warnings_add(trace_warnings(trace), __VA_ARGS__)

/*
 * Makes the records added so far take effect. ptmod_trace_open() does this after open(). A live
 * trace may add and commit more while nobody decodes; see image_generation().
 */
int trace_commit(struct ptmod_trace *trace, struct ptmod_error *err);

/* An empty trace without a file, to be filled by the caller; @reader->open is not called. */
int trace_create(struct ptmod_trace **trace, const struct trace_reader *reader, void *state,
		 const struct ptmod_trace_opts *opts, struct ptmod_error *err);

/* The reader's state if @reader opened the trace, else NULL. */
void *trace_state(const struct ptmod_trace *trace, const struct trace_reader *reader);

/*
 * Reads what writer_attach() stored on @channel, in order. Start with *@cursor 0. Returns 1 with
 * the next attachment in @buffer, 0 at the end, or -EBADMSG for a damaged one, after which the
 * next call goes on. Only a recording has any.
 */
int trace_next_attachment(const struct ptmod_trace *trace, uint32_t channel, size_t *cursor,
			  struct trace_buffer *buffer, struct ptmod_error *err);

#endif
