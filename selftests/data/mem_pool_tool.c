// SPDX-License-Identifier: GPL-2.0
/*
 * Takes references through the library's callback on three workers, and writes each thread's to
 * the file PREFIX.TID as "ptdump mem" lists them. With a command they are taken live, and the
 * trace goes to FILE; without, they are read from it.
 */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include <ptmod/live.h>
#include <ptmod/mem.h>

#define WORKERS 3
#define MAX_THREADS 16

/* No lock: a thread's references always come to the same worker. */
static struct worker {
	int32_t tids[MAX_THREADS];
	FILE *files[MAX_THREADS];
} workers[WORKERS];

static struct ptmod_error error;
static struct ptmod_mem *mem;
static pthread_t main_thread;
static const char *prefix;

static void check(int status)
{
	if (status < 0)
		errx(1, "%s", error.message);
}

static FILE *file_of(struct worker *worker, int32_t tid)
{
	char path[4096];
	size_t i = 0;

	while (worker->files[i] && worker->tids[i] != tid) {
		if (++i == MAX_THREADS)
			errx(1, "too many threads");
	}
	if (!worker->files[i]) {
		snprintf(path, sizeof(path), "%s.%d", prefix, tid);
		worker->files[i] = fopen(path, "wx");
		worker->tids[i] = tid;
	}
	if (!worker->files[i])
		err(1, "thread %d may have changed its worker", tid);
	return worker->files[i];
}

static int take(void *unused, const struct ptmod_references *batch)
{
	FILE *file = file_of(&workers[batch->worker], batch->context->tid);

	(void)unused;
	if (batch->gap || pthread_equal(pthread_self(), main_thread))
		return -EINVAL;
	for (const struct ptmod_reference *at = batch->at; at < batch->at + batch->len; at++)
		fprintf(file, "%d %016" PRIx64 " %016" PRIx64 " %" PRIu64 " %c\n",
			batch->context->tid, at->ip, at->address, at->size,
			at->flags & PTMOD_REFERENCE_WRITE ? 'W' : 'R');
	return 0;
}

static const struct ptmod_mem_opts mem_opts = {
	.size = sizeof(mem_opts),
	.handle = take,
	.workers = WORKERS,
};

static int take_step(void *unused, const struct ptmod_step *step, struct ptmod_error *why)
{
	(void)unused;
	return step ? ptmod_mem_step(mem, step, why) : ptmod_mem_flush(mem, why);
}

/* Small buffers, so that spans are cut and the readers wait. */
static void run_live(const char *path, char **command)
{
	struct ptmod_capture_opts capture = {
		.size = sizeof(capture),
		.flags = PTMOD_CAPTURE_LOSSLESS,
		.output = path,
		.command = command,
	};
	struct ptmod_live_opts opts = {
		.size = sizeof(opts),
		.buffer_size = 16384,
		.buffers = 2,
		.step = take_step,
	};
	struct ptmod_live *live;

	check(ptmod_live_open(&live, &capture, &opts, &error));
	check(ptmod_mem_open(&mem, ptmod_live_trace(live), &mem_opts, &error));
	check(ptmod_capture_start(ptmod_live_capture(live), &error));
	while (!ptmod_capture_wait(ptmod_live_capture(live), 1000))
		;
	check(ptmod_live_finish(live, &error));
	ptmod_mem_close(mem);
	ptmod_live_close(live);
}

static void run_on_file(const char *path)
{
	const struct ptmod_totals *totals;
	struct ptmod_trace *trace;

	check(ptmod_trace_open(&trace, path, NULL, &error));
	check(ptmod_mem_open(&mem, trace, &mem_opts, &error));
	check(ptmod_mem_run(mem, NULL, &totals, &error));
	ptmod_mem_close(mem);
	ptmod_trace_close(trace);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: mem_pool_tool PREFIX FILE [COMMAND...]");
	main_thread = pthread_self();
	prefix = argv[1];
	if (argc > 3)
		run_live(argv[2], argv + 3);
	else
		run_on_file(argv[2]);
	return 0;
}
