// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Loads the window and answers gdb's requests. The process stands at the window's end for ever:
 * gdb moves through the history by itself, and nothing can be changed. Of the registers only the
 * instruction pointer is known.
 */
#include <signal.h>

#include "export/gdb/server.h"
#include "recording/trace.h"

#define MAX_INSTRUCTIONS (1ull << 32)
#define GDB_SIGTRAP 5

int ptmod_gdb_open(struct ptmod_gdb **opened, int in_fd, int out_fd, struct ptmod_error *err)
{
	struct ptmod_gdb *gdb = calloc(1, sizeof(*gdb));
	int status;

	if (!gdb)
		return error_nomem(err);
	status = connection_open(&gdb->link, in_fd, out_fd);
	if (status) {
		ptmod_gdb_close(gdb);
		return error_set(err, status, "cannot start a thread; raise 'ulimit -u'");
	}
	*opened = gdb;
	return 0;
}

/* Threads that ended before an exec are another program's. */
static int add_threads(struct ptmod_gdb *gdb, struct thread_history *histories, size_t count)
{
	struct gdb_memory *memory = &gdb->memory;
	int status;

	memory->image = gdb->trace->image;
	memory->space = histories->space;
	memory->markers.is_32_bit = histories->mode != 64;
	for (size_t i = 0; i < count; i++) {
		if (histories[i].space == memory->space)
			memory->tsc = max_u64(memory->tsc, histories[i].last_tsc);
	}
	status = memory_open(memory);
	for (size_t i = 0; !status && i < count; i++) {
		struct btrace *thread;

		if (histories[i].space != memory->space || !histories[i].instructions)
			continue;
		if (vec_push(&gdb->threads, (struct btrace){ 0 }))
			return -ENOMEM;
		thread = &gdb->threads.at[gdb->threads.len - 1];
		status = btrace_make(thread, &histories[i], memory, !i && gdb->window.signal);
	}
	return status ?: markers_write(&memory->markers);
}

static int load(struct ptmod_gdb *gdb, const struct windows *windows,
		struct thread_history *histories, struct ptmod_error *err)
{
	int status;

	if (!histories->instructions)
		return error_set(err, -ENODATA,
				 "no instruction of thread %d was decoded; see 'ptdump stat'",
				 histories->window->tid);
	gdb->window = (struct ptmod_gdb_window){
		.pid = histories->window->pid,
		.tid = histories->window->tid,
		.signal = windows->signal,
		.nr_left_out = windows->nr_left_out,
		.nr_processes = windows->nr_processes,
		.first_tsc = histories->items.at->block.tsc,
		.last_tsc = histories->last_tsc,
		.has_earlier = histories->has_earlier,
		.at_limit = histories->at_limit,
	};
	status = add_threads(gdb, histories, windows->threads.len);
	if (status)
		return error_set(err, status, "cannot prepare the history for gdb: %s",
				 strerror(-status));
	gdb->selected = gdb->threads.at;
	gdb->window.nr_threads = gdb->threads.len;
	gdb->window.instructions = gdb->selected->instructions;
	gdb->window.gaps = gdb->selected->gaps;
	return 0;
}

int ptmod_gdb_load(struct ptmod_gdb *gdb, struct ptmod_trace *trace,
		   const struct ptmod_gdb_opts *theirs, const struct ptmod_gdb_window **window,
		   struct ptmod_error *err)
{
	struct thread_history *histories;
	struct ptmod_decode_opts decode;
	struct windows windows = { 0 };
	struct ptmod_gdb_opts opts;
	uint64_t limit;
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	status = status ?: sized_import(&decode, sizeof(decode), opts.decode, err);
	if (status)
		return status;
	if (gdb->trace)
		return error_set(err, -EINVAL, "a session with gdb loads one window; open another");
	histories = calloc(PTMOD_GDB_MAX_THREADS, sizeof(*histories));
	if (!histories)
		return error_nomem(err);
	gdb->trace = trace;
	decode.size = sizeof(decode);
	trace_narrow_time(trace, &decode.from_tsc, &decode.to_tsc);
	limit = decode.from_tsc ? PTMOD_GDB_WINDOW_INSTRUCTIONS : PTMOD_GDB_DEFAULT_INSTRUCTIONS;
	limit = min_u64(opts.max_instructions ?: limit, MAX_INSTRUCTIONS);
	status = windows_find(&windows, trace, &decode, limit, err);
	status = status ?: histories_read(histories, &windows, trace, &decode, limit, err);
	status = status ?: load(gdb, &windows, histories, err);
	for (size_t i = 0; i < windows.threads.len; i++)
		thread_history_free(&histories[i]);
	free(histories);
	vec_free(&windows.threads);
	*window = &gdb->window;
	return status;
}

/* gdb has its own numbers. These are the signals that end a process by default. */
static int gdb_signal(int signal)
{
	static const uint8_t numbers[] = {
		[SIGHUP] = 1,	[SIGINT] = 2,	  [SIGQUIT] = 3,  [SIGILL] = 4,	  [SIGTRAP] = 5,
		[SIGABRT] = 6,	[SIGFPE] = 8,	  [SIGKILL] = 9,  [SIGBUS] = 10,  [SIGSEGV] = 11,
		[SIGSYS] = 12,	[SIGPIPE] = 13,	  [SIGALRM] = 14, [SIGTERM] = 15, [SIGXCPU] = 24,
		[SIGXFSZ] = 25, [SIGVTALRM] = 26, [SIGPROF] = 27, [SIGUSR1] = 30, [SIGUSR2] = 31,
	};

	return (unsigned int)signal < ARRAY_SIZE(numbers) ? numbers[signal] : 0;
}

static void answer_status(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	(void)rest;
	put_text(reply, "T%02xthread:p%x.%x;", gdb_signal(gdb->window.signal), gdb->window.pid,
		 gdb->window.tid);
}

/* "pPID.TID" or "TID", where any thread and all are the selected. Returns its index, or -1. */
static ssize_t find_thread(const struct ptmod_gdb *gdb, const char *text)
{
	const char *dot = strchr(text, '.');
	uint64_t tid;

	text = dot ? dot + 1 : text;
	if (!take_hex(&text, &tid) || !tid)
		return gdb->selected - gdb->threads.at;
	for (size_t i = 0; i < gdb->threads.len; i++) {
		if ((uint64_t)gdb->threads.at[i].tid == tid)
			return (ssize_t)i;
	}
	return -1;
}

static bool select_thread(struct ptmod_gdb *gdb, const char *text)
{
	ssize_t index = find_thread(gdb, text);

	if (index >= 0)
		gdb->selected = &gdb->threads.at[index];
	return index >= 0;
}

static void answer_select(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	put_text(reply, select_thread(gdb, rest) ? "OK" : "E01");
}

static void answer_alive(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	put_text(reply, find_thread(gdb, rest) >= 0 ? "OK" : "E01");
}

static void answer_current(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	if (!*rest)
		put_text(reply, "QCp%x.%x", gdb->window.pid, gdb->selected->tid);
}

/* The first action names the thread that is to move, unless all are. */
static void answer_resume(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	const char *named = strpbrk(rest, ":;");

	if (named && *named == ':')
		select_thread(gdb, named + 1);
	put_text(reply, "T%02xthread:p%x.%x;replaylog:end;", GDB_SIGTRAP, gdb->window.pid,
		 gdb->selected->tid);
}

/* The general registers come first, and gdb takes all that follow the reply as unavailable. */
static void answer_registers(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	const struct btrace *thread = gdb->selected;
	size_t width = gdb->memory.markers.is_32_bit ? 4 : 8;

	(void)rest;
	for (size_t i = 0; i < 2 * width * (gdb->memory.markers.is_32_bit ? 8 : 16); i++)
		put_text(reply, "x");
	put_hex(reply, &thread->blocks.at[thread->blocks.len - 1].last, width);
}

static void answer_memory(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	uint64_t address, size;
	uint8_t bytes[4096];

	if (take_hex(&rest, &address) && take_word(&rest, ",") && take_hex(&rest, &size))
		size = memory_read(&gdb->memory, address, bytes, min_u64(size, sizeof(bytes)));
	else
		size = 0;
	if (size)
		put_hex(reply, bytes, size);
	else
		put_text(reply, "E01");
}

static void answer_file(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	host_io_answer(&gdb->files, &gdb->memory, rest, reply);
}

static void answer_no_acks(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	(void)rest;
	gdb->link.no_acks = true;
	put_text(reply, "OK");
}

static void answer_detach(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply)
{
	(void)rest;
	gdb->detached = true;
	put_text(reply, "OK");
}

/* By how the request starts. Others, such as watchpoints, get the empty answer: not supported. */
static const struct request {
	const char *start;
	void (*answer)(struct ptmod_gdb *gdb, const char *rest, struct byte_writer *reply);
	const char *fixed; /* the answer, without that */
} requests[] = {
	{ "m", .answer = answer_memory },
	{ "vFile:", .answer = answer_file },
	{ "qXfer:", .answer = documents_answer },
	{ "g", .answer = answer_registers },
	{ "?", .answer = answer_status },
	{ "Hg", .answer = answer_select },
	{ "Hc", .answer = answer_alive },
	{ "T", .answer = answer_alive },
	{ "qC", .answer = answer_current },
	{ "vCont;", .answer = answer_resume },
	{ "QStartNoAckMode", .answer = answer_no_acks },
	{ "D", .answer = answer_detach },
	{ "vKill", .answer = answer_detach },
	{ "k", .answer = answer_detach },
	{ "qSupported", NULL,
	  "PacketSize=20000;QStartNoAckMode+;multiprocess+;swbreak+;hwbreak+;vContSupported+;"
	  "qXfer:features:read+;qXfer:exec-file:read+;qXfer:auxv:read+;qXfer:threads:read+;"
	  "qXfer:libraries-svr4:read+;qXfer:btrace:read+;qXfer:btrace-conf:read+;Qbtrace:bts+;"
	  "Qbtrace:off+" },
	{ "vCont?", NULL, "vCont;c;C;s;S" },
	{ "qAttached", NULL, "1" },
	{ "Qbtrace:", NULL, "OK" },
	{ "Z0", NULL, "OK" },
	{ "z0", NULL, "OK" },
	{ "Z1", NULL, "OK" },
	{ "z1", NULL, "OK" },
	{ "G", NULL, "E01" },
	{ "P", NULL, "E01" },
	{ "M", NULL, "E01" },
};

static void answer(struct ptmod_gdb *gdb, const char *text, struct byte_writer *reply)
{
	for (const struct request *request = requests; request < requests + ARRAY_SIZE(requests);
	     request++) {
		if (!take_word(&text, request->start))
			continue;
		if (request->answer)
			request->answer(gdb, text, reply);
		else
			bytes_put(reply, request->fixed, strlen(request->fixed));
		return;
	}
}

int ptmod_gdb_serve(struct ptmod_gdb *gdb, struct ptmod_error *err)
{
	int status = 0;

	if (!gdb->selected)
		return error_set(err, -EINVAL, "there is nothing to serve; load a window first");
	while (!status && !gdb->detached && (status = connection_receive(&gdb->link)) > 0) {
		answer(gdb, gdb->link.request, &gdb->link.reply);
		status = connection_send(&gdb->link);
	}
	/* gdb fails if it cannot acknowledge the last answer. */
	if (!status && gdb->detached && !gdb->link.no_acks)
		connection_receive(&gdb->link);
	if (status && status != -EPIPE)
		return error_set(err, status, "cannot talk to gdb: %s", strerror(-status));
	return 0;
}

void ptmod_gdb_close(struct ptmod_gdb *gdb)
{
	if (!gdb)
		return;
	connection_close(&gdb->link);
	host_io_free(&gdb->files);
	memory_close(&gdb->memory);
	vec_for_each(thread, &gdb->threads)
		vec_free(&thread->blocks);
	vec_free(&gdb->threads);
	vec_free(&gdb->document.bytes);
	free(gdb);
}
