// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The sink that decodes, and its pool of workers. */
#include <unistd.h>

#include <ptmod/live.h>

#include "capture/capture.h"
#include "decode/sched/count_worker.h"
#include "capture/live/code.h"
#include "capture/live/order.h"
#include "capture/live/steps.h"
#include "recording/reader.h"
#include "util/thread.h"

#define DEFAULT_BUFFER_SIZE (1 << 20)
#define MIN_BUFFER_SIZE (4 << 10)
#define MAX_BUFFER_SIZE (256 << 20)
#define DEFAULT_BUFFERS 4
#define MAX_BUFFERS 1024

struct live_worker {
	struct ptmod_live *live;
	struct count_worker *counter; /* made when it first has work */
	pthread_t thread;
	bool running;
};

struct ptmod_live {
	struct ptmod_capture *capture;
	struct ptmod_live_opts opts;
	struct ptmod_decode_opts decode;
	struct feed feed;
	struct live_code code;
	struct live_worker workers[PTMOD_MAX_JOBS];
	int32_t own_pid; /* whose trace is dropped, or 0: decoding it would only make more */

	/* Workers share it; to change @trace or to read counts takes it whole. */
	pthread_rwlock_t world;
	struct ptmod_trace *trace;
	struct counts counts;
	struct steps steps; /* instead, with opts.step */

	pthread_mutex_t lock;
	VEC(struct sideband) news; /* copies, of which @trace knows nothing yet */
	bool stale; /* until they have been committed */
};

static int add_stream(void *state, int32_t cpu, struct ptmod_error *err)
{
	struct ptmod_live *live = state;
	int index = trace_add_stream(live->trace, cpu, err);

	if (index < 0)
		return index;
	return feed_add_lane(&live->feed, cpu) ? error_nomem(err) : 0;
}

static int begin_span(void *state, uint32_t stream, const struct trace_span *span,
		      const struct ptmod_cpu *setup, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	if (live->own_pid && span->pid == live->own_pid)
		return 0;
	return feed_begin(&live->feed, stream, span, setup) ? error_nomem(err) : 0;
}

static int add_bytes(void *state, uint32_t stream, const uint8_t *bytes, size_t size,
		     struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	return feed_bytes(&live->feed, stream, bytes, size) ? error_nomem(err) : 0;
}

static int end_span(void *state, uint32_t stream, uint64_t tsc, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	(void)err;
	feed_end(&live->feed, stream, tsc);
	return 0;
}

static int idle(void *state, uint32_t stream, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	return feed_idle(&live->feed, stream) ? error_nomem(err) : 0;
}

static int done(void *state, uint32_t stream, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	(void)err;
	feed_done(&live->feed, stream);
	return 0;
}

static void free_copy(const struct sideband *copy)
{
	free((void *)copy->name);
	free((void *)copy->bytes);
}

static int add_news(struct ptmod_live *live, const struct sideband *record, struct ptmod_error *err)
{
	void *bytes = record->nr_bytes ? malloc(record->nr_bytes) : NULL;
	struct sideband copy = *record;
	bool failed;

	copy.name = record->name ? strdup(record->name) : NULL;
	copy.bytes = bytes ? memcpy(bytes, record->bytes, record->nr_bytes) : NULL;
	pthread_mutex_lock(&live->lock);
	failed = (record->name && !copy.name) || (record->nr_bytes && !bytes) ||
		 vec_push(&live->news, copy);
	live->stale = true;
	pthread_mutex_unlock(&live->lock);
	if (!failed)
		return 0;
	free_copy(&copy);
	return error_nomem(err);
}

static int add_sideband(void *state, const struct sideband *record, struct ptmod_error *err)
{
	struct sideband numbered = *record, file;
	struct ptmod_live *live = state;
	int status = live_code_add(&live->code, &numbered, &file);

	if (status < 0)
		return error_nomem(err);
	if (status)
		status = add_news(live, &file, err);
	return status ? status : add_news(live, &numbered, err);
}

static const struct sink_ops live_sink_ops = {
	.add_stream = add_stream,
	.begin = begin_span,
	.bytes = add_bytes,
	.end = end_span,
	.idle = idle,
	.done = done,
	.sideband = add_sideband,
};

/* The caller has the world to itself. */
static int commit_news(struct ptmod_live *live, struct ptmod_error *err)
{
	int status = 0;

	pthread_mutex_lock(&live->lock);
	vec_for_each(record, &live->news) {
		status = status ? status : trace_add(live->trace, record, err);
		free_copy(record);
	}
	live->news.len = 0;
	if (live->stale && !status)
		status = trace_commit(live->trace, err);
	live->stale = false;
	pthread_mutex_unlock(&live->lock);
	return status;
}

/* Code was mapped before it ran, so after this every buffer in the queue has its mappings. */
static int catch_up(struct ptmod_live *live, struct ptmod_error *err)
{
	int status = watch_drain(&live->capture->watch, err);
	bool stale;

	pthread_mutex_lock(&live->lock);
	stale = live->stale;
	pthread_mutex_unlock(&live->lock);
	if (status || !stale)
		return status;
	pthread_rwlock_wrlock(&live->world);
	status = commit_news(live, err);
	pthread_rwlock_unlock(&live->world);
	return status;
}

static struct work_unit piece_of(const struct ptmod_live *live, const struct buffer *buffer,
				 const struct stretch *stretch)
{
	return (struct work_unit){
		.trace = live->trace,
		.stream = buffer->stream,
		.cpu = live->feed.lanes.at[buffer->stream].cpu,
		.spans = &stretch->span,
		.nr_spans = 1,
		.to = stretch->to,
		.memory = stretch->span.size ? buffer->bytes.at + stretch->start : NULL,
		.setup = &stretch->setup,
	};
}

static int count_buffer(struct live_worker *worker, const struct buffer *buffer,
			struct ptmod_error *err)
{
	struct ptmod_live *live = worker->live;
	int status = 0;

	if (!worker->counter) {
		struct count_worker *counter = malloc(sizeof(*counter));

		if (!counter || count_worker_init(counter, live->trace->image, &live->decode)) {
			free(counter);
			return error_nomem(err);
		}
		worker->counter = counter;
	}
	vec_for_each(stretch, &buffer->stretches) {
		struct work_unit piece = piece_of(live, buffer, stretch);

		status = status ? status : count_worker_add(worker->counter, &piece, err);
	}
	return status;
}

/* After an error it still hands the buffers back, lest a reader wait for ever. */
static void *work(void *arg)
{
	struct live_worker *worker = arg;
	struct ptmod_live *live = worker->live;
	struct ptmod_error err;
	struct buffer *buffer;
	int status = 0;

	while ((buffer = feed_take(&live->feed))) {
		status = status ? status : catch_up(live, &err);
		pthread_rwlock_rdlock(&live->world);
		status = status ? status : count_buffer(worker, buffer, &err);
		pthread_rwlock_unlock(&live->world);
		if (status)
			monitor_fail(live->capture, &err);
		feed_give_back(&live->feed, buffer);
	}
	return NULL;
}

static int step_through(struct ptmod_live *live, struct order *order, struct ptmod_error *err)
{
	const struct stretch *stretch;
	const struct buffer *buffer;
	struct ptmod_error ignored;
	int status, paused;

	stretch = order_next(order, &buffer);
	if (!stretch)
		return 0;
	status = catch_up(live, err);
	pthread_rwlock_rdlock(&live->world);
	for (; stretch && !status; stretch = order_next(order, &buffer)) {
		struct work_unit piece = piece_of(live, buffer, stretch);

		status = steps_add(&live->steps, &piece, stretch->continued, err);
	}
	paused = live->opts.step(live->opts.step_arg, NULL, status ? &ignored : err);
	pthread_rwlock_unlock(&live->world);
	return status ?: paused;
}

static void *work_in_order(void *arg)
{
	struct ptmod_live *live = ((struct live_worker *)arg)->live;
	struct order order = { .feed = &live->feed };
	struct ptmod_error err = { 0 };
	struct buffer *buffer;
	int status = 0, more;

	while (!status && (more = order_collect(&order)))
		status = more < 0 ? error_nomem(&err) : step_through(live, &order, &err);
	if (status && !err.code)
		error_set(&err, status, "stopped by the handler of steps");
	if (status)
		monitor_fail(live->capture, &err);
	order_fini(&order);
	while ((buffer = feed_take(&live->feed)))
		feed_give_back(&live->feed, buffer);
	return NULL;
}

static int start_workers(struct ptmod_live *live, struct ptmod_error *err)
{
	for (uint32_t i = 0; i < live->decode.jobs; i++) {
		struct live_worker *worker = &live->workers[i];
		int status;

		worker->live = live;
		status = thread_start(&worker->thread, live->opts.step ? work_in_order : work,
				      worker);
		if (status)
			return error_set(err, status, "cannot start worker %u: %s; use fewer",
					 i + 1, strerror(-status));
		worker->running = true;
	}
	return 0;
}

static int take_options(struct ptmod_live *live, const struct ptmod_live_opts *theirs,
			struct ptmod_error *err)
{
	struct ptmod_live_opts opts;
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	if (status)
		return status;
	feed_init(&live->feed, opts.buffer_size ? opts.buffer_size : DEFAULT_BUFFER_SIZE,
		  opts.buffers ? opts.buffers : DEFAULT_BUFFERS);
	if (live->feed.buffer_size < MIN_BUFFER_SIZE || live->feed.buffer_size > MAX_BUFFER_SIZE)
		return error_set(err, -EINVAL, "the buffer size must be from 4K to 256M");
	if (opts.buffers > MAX_BUFFERS)
		return error_set(err, -EINVAL, "a CPU can have at most %d buffers", MAX_BUFFERS);
	status = decode_opts_import(&live->decode, opts.decode, err);
	live->opts = opts;
	live->steps.opts = &live->opts;
	live->steps.decode = &live->decode;
	live->feed.prompt = opts.step;
	if (opts.step)
		live->decode.jobs = 1;
	return status;
}

static int check_capture(const struct ptmod_live *live, const struct ptmod_capture_opts *theirs,
			 struct ptmod_error *err)
{
	struct ptmod_capture_opts opts;
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	if (!status && (opts.flags & (PTMOD_CAPTURE_KERNEL | PTMOD_CAPTURE_NO_USER) || opts.nr_vms))
		return error_set(
			err, -EINVAL,
			"only user mode is decoded live; record the kernel or a guest to a file");
	/* A snapshot comes ring by ring, and the buffers cannot hold one until its turn. */
	if (!status && live->opts.step && plan_is_flight(&opts))
		return error_set(
			err, -EINVAL,
			"a flight recorder's snapshots cannot be listed live; record them to a file");
	return status;
}

static void close_nothing(void *state)
{
	(void)state;
}

int ptmod_live_open(struct ptmod_live **result, const struct ptmod_capture_opts *capture,
		    const struct ptmod_live_opts *opts, struct ptmod_error *err)
{
	static const struct trace_reader reader = { PTMOD_TRACE_RECORDING, .close = close_nothing };
	struct ptmod_live *live = calloc(1, sizeof(*live));
	int status;

	*result = NULL;
	if (!live)
		return error_nomem(err);
	live->world = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	live->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	live_code_init(&live->code);
	status = take_options(live, opts, err);
	if (!status)
		status = check_capture(live, capture, err);
	if (!status)
		status = capture_open(&live->capture, capture,
				      &(struct capture_sink){ &live_sink_ops, live }, err);
	if (!status && live->capture->plan.subject == SUBJECT_CPUS)
		live->own_pid = getpid();
	if (!status)
		status = trace_create(&live->trace, &reader, NULL, NULL, err);
	if (!status) {
		image_set_store(live->trace->image, live_code_read, &live->code);
		live->capture->prompt = live->feed.prompt;
		status = start_workers(live, err);
	}
	if (!status)
		status = capture_prepare(live->capture, err);
	if (status)
		ptmod_live_close(live);
	else
		*result = live;
	return status;
}

struct ptmod_capture *ptmod_live_capture(struct ptmod_live *live)
{
	return live->capture;
}

struct ptmod_trace *ptmod_live_trace(struct ptmod_live *live)
{
	return live->trace;
}

int ptmod_live_finish(struct ptmod_live *live, struct ptmod_error *err)
{
	capture_stop_threads(live->capture);
	feed_close(&live->feed);
	for (size_t i = 0; i < ARRAY_SIZE(live->workers); i++) {
		if (live->workers[i].running)
			pthread_join(live->workers[i].thread, NULL);
		live->workers[i].running = false;
	}
	return ptmod_capture_finish(live->capture, err);
}

int ptmod_live_read(struct ptmod_live *live,
		    void (*use)(void *arg, const struct ptmod_live_result *result), void *arg,
		    struct ptmod_error *err)
{
	struct ptmod_totals totals = { .jobs = live->decode.jobs };
	struct ptmod_live_result result = { .trace = live->trace, .totals = &totals };
	int status;

	pthread_rwlock_wrlock(&live->world);
	status = commit_news(live, err);
	for (uint32_t i = 0; !status && i < live->decode.jobs; i++) {
		struct count_worker *counter = live->workers[i].counter;

		if (counter && count_worker_take_counts(counter, &live->counts))
			status = error_nomem(err);
		else if (counter)
			count_worker_totals(counter, &totals, i);
	}
	if (live->opts.step)
		totals_merge(&totals, &live->steps.driver.totals, 0);
	result.counts = counts_at(&live->counts);
	result.nr_counts = live->counts.len;
	pthread_mutex_lock(&live->feed.lock);
	result.buffers_filled = live->feed.buffers_filled;
	result.waits = live->feed.waits;
	result.wait_ns = live->feed.wait_ns;
	pthread_mutex_unlock(&live->feed.lock);
	if (!status)
		use(arg, &result);
	pthread_rwlock_unlock(&live->world);
	return status;
}

void ptmod_live_close(struct ptmod_live *live)
{
	if (!live)
		return;
	if (live->capture)
		ptmod_live_finish(live, NULL);
	ptmod_capture_close(live->capture);
	for (size_t i = 0; i < ARRAY_SIZE(live->workers); i++) {
		if (live->workers[i].counter)
			count_worker_fini(live->workers[i].counter);
		free(live->workers[i].counter);
	}
	vec_for_each(record, &live->news)
		free_copy(record);
	vec_free(&live->news);
	counts_free(&live->counts);
	steps_fini(&live->steps);
	feed_fini(&live->feed);
	if (live->trace)
		ptmod_trace_close(live->trace);
	live_code_fini(&live->code);
	free(live);
}
