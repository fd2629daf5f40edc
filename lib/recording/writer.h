/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Writes a recording. Calls copy their input and return; threads of the writer's own, with all
 * signals blocked, compress and write. A call waits only when its own queue is full: each
 * stream has one, and the sideband another.
 *
 * Any thread may call, but only one at a time for each stream. Once a write has failed, as on a
 * full disk, every call returns that error; the file still opens up to its last whole chunk.
 */
#ifndef PTMOD_RECORDING_WRITER_H
#define PTMOD_RECORDING_WRITER_H

#include "sideband/sideband.h"
#include "recording/trace.h"

struct writer;

struct collector;
struct output;

/* How the writer has code copied from the running system. See capture/collect/collect.h. */
struct collector_ops {
	int (*open)(struct collector **opened, struct output *output, bool eager);
	bool (*add)(struct collector *collector, const struct sideband *record);
	int (*add_kernel)(struct collector *collector, struct ptmod_error *err);
	void (*note_run)(struct collector *collector, int32_t pid, uint64_t tsc);
	bool (*has_jit)(struct collector *collector);
	void (*close)(struct collector *collector);
};

struct writer_opts {
	int fd; /* empty and open for writing, or a pipe; the caller closes it afterwards */
	const char *name; /* for messages */
	/* Set this if the recorder is itself traced: compressing makes more trace than it saves. */
	bool no_compression;
	/* Store the code of existing processes at once, not when each is first seen to run. */
	bool eager;
	int niceness; /* added to that of the thread that writes, if that is allowed */
	bool copies; /* from another recording, so this machine's clocks say nothing */
};

/* Without @collect, records are stored as they come, and no code with them. */
int writer_open_collecting(struct writer **opened, const struct writer_opts *opts,
			   const struct collector_ops *collect, struct ptmod_error *err);

static inline int writer_open(struct writer **opened, const struct writer_opts *opts,
			      struct ptmod_error *err)
{
	return writer_open_collecting(opened, opts, NULL, err);
}

/* NULL if it has none. */
struct collector *writer_collector(const struct writer *writer);

/* For those who store code of their own. */
struct output *writer_output(struct writer *writer);

/* These two return the new index. Streams and set-ups may be added at any time. */
int writer_add_setup(struct writer *writer, const struct ptmod_cpu *cpu, struct ptmod_error *err);
int writer_add_stream(struct writer *writer, int32_t cpu, struct ptmod_error *err);

/*
 * Begins a span at the stream's present end, and ends any that is open. The writer counts offsets
 * itself, and ignores @span's offset, size and end_tsc. An empty span is kept if it has a loss.
 * Snapshots must not overlap: of a later one, write only what is new.
 */
int writer_begin_span(struct writer *writer, uint32_t index, const struct trace_span *span,
		      struct ptmod_error *err);

/* Appends to the open span. The bytes may be cut anywhere. */
int writer_trace(struct writer *writer, uint32_t index, const void *bytes, size_t size,
		 struct ptmod_error *err);

void writer_end_span(struct writer *writer, uint32_t index, uint64_t end_tsc);

/*
 * Stores a record, and with a collector the code that it names:
 *  - SIDEBAND_MAP opens the file at once (through /proc, so deleted files and containers work),
 *    checks its build ID or inode, and stores it once with its symbols and lines. The vdso, and
 *    at the end jitdump and perf map files, are stored too. So pass maps on promptly.
 *  - SIDEBAND_KSYMBOL copies the code from /proc/kcore, after writer_add_kernel().
 * Code that cannot be had is no error: the recording says why.
 */
int writer_add(struct writer *writer, const struct sideband *record, struct ptmod_error *err);

/* The same for a SIDEBAND_SWITCH, by its stream's caller. It takes no lock that streams share. */
int writer_add_switch(struct writer *writer, uint32_t index, const struct sideband *record,
		      struct ptmod_error *err);

/*
 * Stores the kernel's text, modules, BPF programs and kallsyms, and from then on modules that are
 * loaded. Call it once text pokes are being collected; it may take a second. Fails if /proc/kcore
 * or the addresses in /proc/kallsyms are not to be had. The writer must have a collector.
 */
int writer_add_kernel(struct writer *writer, struct ptmod_error *err);

/* Stores a piece of file number @file, for a SIDEBAND_FILE that follows. */
int writer_add_piece(struct writer *writer, uint64_t file, uint64_t offset, const void *bytes,
		     size_t size, struct ptmod_error *err);

/* Nothing more is written, so the file will count as cut off. writer_close() must follow. */
void writer_abandon(struct writer *writer);

#define WRITER_MAX_ATTACHMENT (1 << 20)

enum writer_channel {
	WRITER_CHANNEL_KVM_FORMATS = 1,
	WRITER_CHANNEL_KVM_EVENTS = 2,
};

/* Stores bytes that opening a trace does not read, as one chunk. See trace_next_attachment(). */
int writer_attach(struct writer *writer, uint32_t channel, const void *bytes, size_t size,
		  struct ptmod_error *err);

/* Queues what is held back in part-filled chunks. Call it a few times a second. */
int writer_flush(struct writer *writer, struct ptmod_error *err);

struct writer_totals {
	uint64_t trace_bytes, file_bytes;
};

/* Writes all that is left, marks the file as whole and frees the writer. @totals may be NULL. */
int writer_close(struct writer *writer, struct writer_totals *totals, struct ptmod_error *err);

#endif
