// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The consumer that decodes. The readers fill buffers, the pool's workers decode them, and the caller's
 * thread reads the counts. A buffer is decoded only after the sideband that came before it.
 */
#include <ptmod/live.h>

#include "capture/capture.h"
#include "capture/collect/code_event.h"
#include "capture/live/code.h"
#include "capture/live/order.h"
#include "capture/live/steps.h"
#include "decode/sched/count_worker.h"
#include "recording/reader.h"

#define DEFAULT_BUFFER_SIZE (1 << 20)
#define MIN_BUFFER_SIZE (4 << 10)
#define MAX_BUFFER_SIZE (256 << 20)
#define DEFAULT_BUFFERS 4
#define MAX_BUFFERS 1024

struct live_worker {
	struct count_worker *counter; /* made when it first has work */
	bool failed; /* it then only hands buffers back, lest a reader wait for ever */
};

struct ptmod_live {
	struct ptmod_capture *capture;
	struct ptmod_live_opts opts;
	struct ptmod_decode_opts decode;
	struct buffer_queue queue;
	struct order order; /* with opts.step */
	struct live_code code;
	struct live_worker workers[PTMOD_MAX_JOBS];
	struct consumer_ops ops;

	/*
	 * Workers hold it for reading while they decode. Changing @trace or taking their counts
	 * needs it for writing, and writers go first, or busy workers would starve them.
	 */
	pthread_rwlock_t trace_lock;
	struct ptmod_trace *trace;
	struct counts counts;
	struct steps steps; /* instead, with opts.step */

	/* Guards what follows, so that sideband never waits for a decode. Inside @trace_lock. */
	pthread_mutex_t lock;
	VEC(struct sideband) pending; /* copies, of which @trace knows nothing yet */
	bool stale; /* until they have been committed */
	bool incomplete; /* one was dropped for lack of memory */
};

static int add_stream(void *state, int32_t cpu, struct ptmod_error *err)
{
	struct ptmod_live *live = state;
	int index = trace_add_stream(live->trace, cpu, err);

	if (index < 0)
		return index;
	return buffer_queue_add_producer(&live->queue, cpu) ? error_nomem(err) : 0;
}

static int begin_span(void *state, uint32_t stream, const struct trace_span *span,
		      const struct ptmod_cpu *setup, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	return buffer_queue_begin(&live->queue, stream, span, setup) ? error_nomem(err) : 0;
}

static int add_bytes(void *state, uint32_t stream, const uint8_t *bytes, size_t size,
		     struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	return buffer_queue_bytes(&live->queue, stream, bytes, size) ? error_nomem(err) : 0;
}

static int end_span(void *state, uint32_t stream, uint64_t tsc, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	(void)err;
	buffer_queue_end(&live->queue, stream, tsc);
	return 0;
}

static int add_switch(void *state, uint32_t stream, const struct sideband *record,
		      struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	return buffer_queue_switch(&live->queue, stream, record) ? error_nomem(err) : 0;
}

static int idle(void *state, uint32_t stream, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	file_versions_check(live->code.versions, false);
	return buffer_queue_idle(&live->queue, stream) ? error_nomem(err) : 0;
}

static int done(void *state, uint32_t stream, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	(void)err;
	buffer_queue_done(&live->queue, stream);
	return 0;
}

static void free_copy(const struct sideband *copy)
{
	free((void *)copy->name);
	free((void *)copy->bytes);
}

static void add_pending(void *arg, const struct sideband *record)
{
	void *bytes = record->nr_bytes ? malloc(record->nr_bytes) : NULL;
	struct sideband copy = *record;
	struct ptmod_live *live = arg;

	/* Every decode follows a look at the memory, and nothing is cut off. */
	copy.flags &= ~SIDEBAND_WATCHED;
	copy.name = record->name ? strdup(record->name) : NULL;
	copy.bytes = bytes ? memcpy(bytes, record->bytes, record->nr_bytes) : NULL;
	pthread_mutex_lock(&live->lock);
	if ((record->name && !copy.name) || (record->nr_bytes && !bytes) ||
	    vec_push(&live->pending, copy)) {
		free_copy(&copy);
		live->incomplete = true;
	}
	live->stale = true;
	pthread_mutex_unlock(&live->lock);
}

static int add_sideband(void *state, const struct sideband *record, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	(void)err;
	if (record->type != SIDEBAND_TASK_EVENTS)
		live_code_add(&live->code, record);
	return 0;
}

static int check_code(void *state, const struct code_event *event, struct ptmod_error *err)
{
	struct ptmod_live *live = state;

	(void)err;
	if (code_event_has(event, PTMOD_VMA_FILE_WRITABLE, PTMOD_VMA_SHARED))
		file_versions_check(live->code.versions, true);
	return 0;
}

static const struct consumer_ops live_consumer_ops = {
	.add_stream = add_stream,
	.begin = begin_span,
	.bytes = add_bytes,
	.end = end_span,
	.idle = idle,
	.done = done,
	.sideband = add_sideband,
	.code_event = check_code,
};

/* The caller holds @trace_lock for writing. */
static int commit_pending(struct ptmod_live *live, struct ptmod_error *err)
{
	int status;

	pthread_mutex_lock(&live->lock);
	status = live->incomplete ? error_nomem(err) : 0;
	vec_for_each(record, &live->pending) {
		status = status ?: trace_add(live->trace, record, err);
		free_copy(record);
	}
	live->pending.len = 0;
	if (live->stale && !status)
		status = trace_commit(live->trace, err);
	live->stale = false;
	pthread_mutex_unlock(&live->lock);
	return status;
}

/* Code was mapped before it ran, so after this every buffer in the queue has its mappings. */
static int catch_up(struct ptmod_live *live, struct ptmod_error *err)
{
	int status = process_filter_drain(&live->capture->processes, err) ?:
			     text_watch_sync(live->capture->text, err);
	bool stale;

	file_versions_check(live->code.versions, true);
	pthread_mutex_lock(&live->lock);
	stale = live->stale;
	pthread_mutex_unlock(&live->lock);
	if (status || !stale)
		return status;
	pthread_rwlock_wrlock(&live->trace_lock);
	status = commit_pending(live, err);
	pthread_rwlock_unlock(&live->trace_lock);
	return status;
}

static struct work_unit unit_of(const struct ptmod_live *live, const struct buffer *buffer,
				const struct span_part *part)
{
	return (struct work_unit){
		.trace = live->trace,
		.stream = buffer->stream,
		.cpu = live->queue.producers.at[buffer->stream].cpu,
		.spans = &part->span,
		.nr_spans = 1,
		.to = part->to,
		.memory = part->span.size ? buffer->bytes.at + part->start : NULL,
		.setup = &part->setup,
		.switches = &buffer->switches,
	};
}

static int count_buffer(struct ptmod_live *live, struct live_worker *worker,
			const struct buffer *buffer, struct ptmod_error *err)
{
	int status = 0;

	if (!worker->counter) {
		struct count_worker *counter = malloc(sizeof(*counter));

		if (!counter || count_worker_init(counter, live->trace->image, &live->decode)) {
			free(counter);
			return error_nomem(err);
		}
		worker->counter = counter;
	}
	vec_for_each(part, &buffer->parts) {
		struct work_unit unit = unit_of(live, buffer, part);

		status = status ?: count_worker_add(worker->counter, &unit, err);
	}
	return status;
}

static bool count_next(void *arg, unsigned int index)
{
	struct ptmod_live *live = arg;
	struct live_worker *worker = &live->workers[index];
	struct buffer *buffer = buffer_queue_take(&live->queue);
	struct ptmod_error err;

	if (!buffer)
		return false;
	thread_pool_unlock(&live->queue.pool);
	if (!worker->failed) {
		worker->failed = catch_up(live, &err);
		pthread_rwlock_rdlock(&live->trace_lock);
		worker->failed = worker->failed || count_buffer(live, worker, buffer, &err);
		pthread_rwlock_unlock(&live->trace_lock);
		if (worker->failed)
			capture_fail(live->capture, &err);
	}
	buffer_queue_give_back(&live->queue, buffer);
	thread_pool_lock(&live->queue.pool);
	return true;
}

static int step_through(struct ptmod_live *live, struct order *order, struct ptmod_error *err)
{
	const struct span_part *part;
	const struct buffer *buffer;
	struct ptmod_error ignored;
	int status, paused;

	part = order_next(order, &buffer);
	if (!part)
		return 0;
	status = catch_up(live, err);
	pthread_rwlock_rdlock(&live->trace_lock);
	for (; part && !status; part = order_next(order, &buffer)) {
		struct work_unit unit = unit_of(live, buffer, part);

		status = steps_add(&live->steps, &unit, part->continued, err);
	}
	paused = live->opts.step(live->opts.step_arg, NULL, status ? &ignored : err);
	pthread_rwlock_unlock(&live->trace_lock);
	return status ?: paused;
}

/* Steps have an order, so one worker makes them all. */
static bool step_next(void *arg, unsigned int index)
{
	struct ptmod_live *live = arg;
	struct ptmod_error err = { 0 };
	int status;

	if (live->workers[index].failed)
		return count_next(live, index);
	status = order_collect(&live->order);
	if (!status)
		return false;
	thread_pool_unlock(&live->queue.pool);
	status = status < 0 ? error_nomem(&err) : step_through(live, &live->order, &err);
	if (status) {
		if (!err.code)
			error_set(&err, status, "stopped by the handler of steps");
		capture_fail(live->capture, &err);
		live->workers[index].failed = true;
		order_fini(&live->order);
	}
	thread_pool_lock(&live->queue.pool);
	return true;
}

static int start_workers(struct ptmod_live *live, struct ptmod_error *err)
{
	int status = thread_pool_start(&live->queue.pool, live->decode.jobs);

	if (status)
		error_set(err, status, "cannot start worker %u: %s; use fewer",
			  live->queue.pool.nr_threads + 1, strerror(-status));
	return status;
}

static int take_options(struct ptmod_live *live, const struct ptmod_live_opts *theirs,
			struct ptmod_error *err)
{
	struct ptmod_live_opts opts;
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	if (status)
		return status;
	buffer_queue_init(&live->queue, opts.buffer_size ?: DEFAULT_BUFFER_SIZE,
			  opts.buffers ?: DEFAULT_BUFFERS, opts.step ? step_next : count_next,
			  live);
	live->order.queue = &live->queue;
	if (live->queue.buffer_size < MIN_BUFFER_SIZE || live->queue.buffer_size > MAX_BUFFER_SIZE)
		return error_set(err, -EINVAL, "the buffer size must be from 4K to 256M");
	if (opts.buffers > MAX_BUFFERS)
		return error_set(err, -EINVAL, "a CPU can have at most %d buffers", MAX_BUFFERS);
	status = decode_opts_import(&live->decode, opts.decode, err);
	live->opts = opts;
	live->steps.opts = &live->opts;
	live->steps.decode = &live->decode;
	live->queue.prompt = opts.step;
	live->ops = live_consumer_ops;
	/* Steps are put in order span by span, so those must end at each switch. */
	if (opts.step)
		live->decode.jobs = 1;
	else
		live->ops.switched = add_switch;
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
	if (!status && !live->opts.step && opts.flags & PTMOD_CAPTURE_MEM)
		return error_set(err, -EINVAL,
				 "with --mem, only mem and log are decoded live; record to a file");
	/* A snapshot comes ring by ring, and the buffers cannot hold one until its turn. */
	if (!status && live->opts.step && opts_want_flight(&opts))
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
	live->trace_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	live->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	status = take_options(live, opts, err);
	if (!status && live_code_init(&live->code, add_pending, live))
		status = error_nomem(err);
	if (!status)
		status = check_capture(live, capture, err);
	if (!status)
		status = capture_open(&live->capture, capture,
				      &(struct consumer){ &live->ops, live }, err);
	if (!status)
		status = trace_create(&live->trace, &reader, NULL, NULL, err);
	if (!status) {
		image_set_store(live->trace->image, live_code_read, &live->code);
		live->capture->prompt = live->queue.prompt;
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
	buffer_queue_close(&live->queue);
	return ptmod_capture_finish(live->capture, err);
}

int ptmod_live_read(struct ptmod_live *live,
		    void (*use)(void *arg, const struct ptmod_live_result *result), void *arg,
		    struct ptmod_error *err)
{
	struct ptmod_totals totals = { .jobs = live->decode.jobs };
	struct ptmod_live_result result = { .trace = live->trace, .totals = &totals };
	int status;

	pthread_rwlock_wrlock(&live->trace_lock);
	status = commit_pending(live, err);
	for (uint32_t i = 0; !status && i < live->decode.jobs; i++) {
		struct count_worker *counter = live->workers[i].counter;

		if (counter && count_worker_take_counts(counter, &live->counts))
			status = error_nomem(err);
		else if (counter)
			count_worker_totals(counter, &totals, i);
	}
	if (live->opts.step)
		totals_merge(&totals, &live->steps.driver.totals, 0);
	if (image_is_relocated(live->trace->image))
		originals_total(&live->steps.originals, live->trace->image, &totals);
	result.counts = counts_at(&live->counts);
	result.nr_counts = live->counts.len;
	thread_pool_lock(&live->queue.pool);
	result.buffers_filled = live->queue.buffers_filled;
	result.waits = live->queue.waits;
	result.wait_ns = live->queue.wait_ns;
	thread_pool_unlock(&live->queue.pool);
	if (!status)
		use(arg, &result);
	pthread_rwlock_unlock(&live->trace_lock);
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
	vec_for_each(record, &live->pending)
		free_copy(record);
	vec_free(&live->pending);
	counts_free(&live->counts);
	steps_fini(&live->steps);
	order_fini(&live->order);
	buffer_queue_fini(&live->queue);
	if (live->trace)
		ptmod_trace_close(live->trace);
	live_code_fini(&live->code);
	free(live);
}
