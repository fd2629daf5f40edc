// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Logs are made with a counting cache, and so with its lookahead and its lanes. Each is condensed
 * before the cache can be flushed. The counts of the runs serve only to choose lookaheads.
 */
#include "decode/cache/lookahead.h"
#include "decode/sched/log_worker.h"

/* Each new time takes a lane out of the vector loop. */
#define MIN_RUNS_PER_STEP 32

/* A reader that wants only a little, as after a seek, must not wait for all lanes to be filled. */
#define BYTES_BEFORE_LANES (3 * WORK_UNIT_SIZE)

/* Lanes advance in step. Their logs start this far apart, so as not to meet in one set of the cache. */
#define LOG_STAGGER 32

struct feeder {
	struct unit_decoder **decoders;
	unsigned int count;
	int ret;
	struct ptmod_error *err;
};

bool log_traffic_suits_lanes(const struct log_traffic *traffic)
{
	return traffic->bytes >= BYTES_BEFORE_LANES &&
	       traffic->runs >= MIN_RUNS_PER_STEP * traffic->steps && batch_avx2_supported();
}

void log_traffic_move(struct log_traffic *to, struct log_traffic *from)
{
	to->bytes += from->bytes;
	to->runs += from->runs;
	to->steps += from->steps;
	*from = (struct log_traffic){ 0 };
}

static bool can_go_on(const struct feeder *feeder, const struct unit_decoder *decoder)
{
	return !feeder->ret && !unit_decoder_is_done(decoder) &&
	       !slow_path_must_pause(&decoder->slow);
}

static struct slow_path *feed_lane(void *arg, unsigned int index)
{
	struct feeder *feeder = arg;
	struct unit_decoder *decoder;

	if (index >= feeder->count)
		return NULL;
	decoder = feeder->decoders[index];
	exec_context_regain_cache(&decoder->slow.exec);
	decoder->slow.in_batch = true;
	while (can_go_on(feeder, decoder)) {
		feeder->ret = unit_decoder_advance(decoder, feeder->err);
		if (decoder->slow.wants_fast_path)
			return &decoder->slow;
	}
	return NULL;
}

/* With @must_move it advances even in a full cache, so that no ceiling can stall a decode. */
static void finish_alone(struct feeder *feeder, struct unit_decoder *decoder, bool must_move)
{
	run_log *log = &decoder->slow.exec.emitter.batch->log;
	struct runs *runs = &decoder->slow.exec.emitter.code->runs;

	exec_context_regain_cache(&decoder->slow.exec);
	decoder->slow.in_batch = false;
	must_move &= !feeder->ret && !unit_decoder_is_done(decoder);
	for (; must_move || can_go_on(feeder, decoder); must_move = false) {
		size_t len = log->len;

		feeder->ret = unit_decoder_advance(decoder, feeder->err);
		runs->nr_taken += log->len - len;
		if (lookahead_review_is_due(runs))
			lookahead_review(runs);
	}
}

static int make_room(struct code_cache *code, const struct unit_decoder *decoder)
{
	if (!code->ceiling)
		return code_cache_init(code, decoder->unit.trace->image,
				       decoder->slow.exec.emitter.opts->cache_bytes, false);
	code_cache_review(code);
	return code_cache_needs_flush(code) ? code_cache_flush(code) : 0;
}

int log_worker_fill(struct log_worker *worker, struct code_cache *code,
		    const struct flow_condenser *condenser, struct unit_decoder **decoders,
		    struct flow_batch **batches, unsigned int count, struct ptmod_error *err)
{
	struct feeder feeder = { decoders, count, .err = err };

	if (make_room(code, decoders[0]))
		return error_nomem(err);
	for (unsigned int i = 0; i < count; i++) {
		if (vec_reserve(&worker->logs[i], FLOW_BATCH_LOG + FLOW_BATCH_LOG_ROOM))
			return error_nomem(err);
	}
	for (unsigned int i = 0; i < count; i++) {
		flow_batch_clear(batches[i]);
		batches[i]->log = worker->logs[i];
		batches[i]->log.len = (size_t)i * LOG_STAGGER;
		slow_path_attach(&decoders[i]->slow, code, batches[i]);
	}
	if (count > 1)
		batch_sched_run(code, true, feed_lane, &feeder);
	for (unsigned int i = 0; i < count; i++) {
		struct flow_batch *batch = batches[i];

		finish_alone(&feeder, decoders[i], !i);
		slow_path_detach(&decoders[i]->slow, &batch->subtotals);
		worker->traffic.bytes += batch->subtotals.trace_bytes;
		worker->traffic.runs += batch->log.len - (size_t)i * LOG_STAGGER;
		worker->traffic.steps += batch->steps.len;
		if (!feeder.ret && (code->cache.failed ||
				    condenser->condense(condenser, &worker->state, code, batch)))
			feeder.ret = error_nomem(err);
		worker->logs[i] = batch->log;
		worker->logs[i].len = 0;
		batch->log = (run_log){ 0 };
	}
	return feeder.ret;
}

void log_worker_fini(struct log_worker *worker, const struct flow_condenser *condenser)
{
	for (unsigned int i = 0; i < BATCH_LANES; i++)
		vec_free(&worker->logs[i]);
	if (worker->state)
		condenser->free(worker->state);
}
