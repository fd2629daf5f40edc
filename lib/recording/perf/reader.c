// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The reader of perf.data: one pass over the records finds the sideband and the trace. */
#include "recording/perf/reader.h"

#define MAX_FACT 4096

static int end_snapshot(struct perf_trace *perf, struct ptmod_error *err)
{
	struct sideband record = { .type = SIDEBAND_SNAPSHOT,
				   .cpu = -1,
				   .pid = -1,
				   .tid = -1,
				   .tsc = perf->snapshot_tsc,
				   .name = "perf" };

	perf->snapshot++;
	perf->snapshot_tsc = 0;
	return record.tsc ? trace_add(perf->trace, &record, err) : 0;
}

/* perf copies each ring once for a snapshot, so one that comes again starts the next. */
static int add_to_snapshot(struct perf_trace *perf, struct aux_queue *queue, uint64_t tsc,
			   struct ptmod_error *err)
{
	int status = queue->snapshot == perf->snapshot ? end_snapshot(perf, err) : 0;

	queue->snapshot = perf->snapshot;
	perf->snapshot_tsc = max_u64(perf->snapshot_tsc, tsc);
	return status;
}

static int read_auxtrace(struct perf_trace *perf, const struct perf_record *record,
			 struct ptmod_error *err)
{
	struct perf_auxtrace body;
	struct aux_buffer buffer;
	struct aux_queue *queue;
	int status;

	if (!perf_record_body(record, &body, sizeof(body)) || !record->payload.size)
		return 0;
	status = aux_queue(&perf->aux, body.cpu, body.tid, &queue, err);
	if (!status && perf->info.snapshot)
		status = add_to_snapshot(perf, queue, body.reference, err);
	if (status)
		return status;
	queue->cut = record->payload.size < body.size;
	buffer = (struct aux_buffer){
		.file_offset = record->payload.offset,
		.size = record->payload.size,
		.ring_offset = body.offset,
		.reference = body.reference,
	};
	return aux_add_buffer(&perf->aux, queue, &buffer, err);
}

static int visit(void *arg, struct perf_record *record, struct ptmod_error *err)
{
	struct perf_trace *perf = arg;

	switch (record->type) {
	case PERF_TOOL_AUXTRACE_INFO:
		return perf_read_setup(perf, record, err);
	case PERF_TOOL_AUXTRACE:
		return perf->has_pt ? read_auxtrace(perf, record, err) : PERF_WALK_STOP;
	case PERF_TOOL_BUILD_ID:
		return perf_read_build_id(perf, record, err);
	case PERF_TOOL_FINISHED_ROUND:
		return end_snapshot(perf, err);
	case PERF_RECORD_SAMPLE:
		if (!perf->has_pt)
			return PERF_WALK_STOP;
	}
	return perf_read_sideband(perf, record, err);
}

static int add_facts(struct perf_trace *perf, struct ptmod_error *err)
{
	static const struct {
		enum perf_feature feature;
		const char *key;
	} facts[] = {
		{ PERF_FEATURE_COMMAND, "command" },   { PERF_FEATURE_HOSTNAME, "host" },
		{ PERF_FEATURE_OS_RELEASE, "kernel" }, { PERF_FEATURE_CPU_NAME, "processor" },
		{ PERF_FEATURE_VERSION, "perf" },
	};
	char text[MAX_FACT];
	int status = 0;

	for (size_t i = 0; !status && i < ARRAY_SIZE(facts); i++) {
		struct sideband fact = { .type = SIDEBAND_INFO,
					 .name = facts[i].key,
					 .bytes = text };

		if (!perf_file_text(&perf->file, facts[i].feature, text, sizeof(text)))
			continue;
		fact.nr_bytes = strlen(text);
		status = trace_add(perf->trace, &fact, err);
	}
	return status;
}

static bool has_switches(const struct perf_trace *perf)
{
	vec_for_each(event, &perf->file.events) {
		if (event->context_switch)
			return true;
	}
	return perf->info.switches != PERF_SWITCHES_NONE;
}

static void assign_owners(struct perf_trace *perf)
{
	bool blind = !has_switches(perf);

	vec_for_each(queue, &perf->aux.queues) {
		const uint64_t *pid = map_find(&perf->pid_of_tid, queue->tid, 0);

		if (queue->cpu < 0) {
			queue->owner_tid = queue->tid < 0 ? -1 : queue->tid;
			queue->owner_pid = pid ? (int32_t)*pid : queue->owner_tid;
		} else if (perf->timed) {
			queue->owner_pid = -1;
			queue->owner_tid = TRACE_TID_BY_TIME;
			if (queue->shared && blind)
				trace_warn(
					perf->trace,
					"%s does not say when threads took turns on a CPU, so their flow is mixed up; record without --no-switch-events",
					perf->file.file->name);
		} else if (queue->shared || (queue->owner_tid < 0 && queue->buffers.len)) {
			queue->owner_pid = -1;
			queue->owner_tid = -1;
			trace_warn(
				perf->trace,
				"%s has no timestamps to tell a CPU's threads apart; record with tsc=1 and the default clock, or with --per-thread",
				perf->file.file->name);
		}
	}
}

static int refuse(const struct perf_trace *perf, struct ptmod_error *err)
{
	const char *name = perf->file.file->name;

	if (perf->has_foreign_aux)
		return error_set(
			err, -ENOTSUP,
			"%s holds a hardware trace that is not Intel PT; record with perf record -e intel_pt//",
			name);
	if (perf->has_aux_samples)
		return error_set(
			err, -ENOTSUP,
			"%s has its trace inside samples; record without --aux-sample, or with --snapshot",
			name);
	if (perf->file.unfinished)
		return error_set(err, -EBADMSG,
				 "%s is cut off before its trace begins; copy or record it again",
				 name);
	if (perf->has_pt)
		return error_set(
			err, -ENODATA,
			"%s holds no trace: nothing ran, or no snapshot was taken; record it again",
			name);
	return error_set(
		err, -ENODATA,
		"%s holds no Intel PT; record with perf record -e intel_pt//, or for guest exits use ptdump kvm stat",
		name);
}

void perf_warn_unfinished(const struct perf_trace *perf)
{
	trace_warn(
		perf->trace,
		"%s is cut off or damaged, or perf did not end well; what precedes that point is used",
		perf->file.file->name);
}

static int read_records(struct perf_trace *perf, struct ptmod_error *err)
{
	struct perf_file *file = &perf->file;
	struct sideband loss;
	int status = perf_walk(file->file, file->features[PERF_FEATURE_BUILD_ID],
			       perf_read_build_id, perf, err);

	if (status >= 0)
		status = perf_walk(file->file, file->data, visit, perf, err);
	if (status < 0)
		return status;
	file->unfinished |= status == PERF_WALK_CUT;
	if (file->unfinished)
		perf_warn_unfinished(perf);
	status = perf_losses_at_end(&perf->losses, &loss) ? trace_add(perf->trace, &loss, err) : 0;
	return status ?: end_snapshot(perf, err);
}

static int publish(struct perf_trace *perf, uint32_t setup, struct ptmod_error *err)
{
	int status = aux_publish(&perf->aux, perf->trace, setup, perf->info.snapshot, err);

	perf->holes.has_pause_samples &= !perf->lost_records;
	return status ?: holes_publish(&perf->holes, &perf->aux, perf->trace, setup, err);
}

static int perf_open(struct ptmod_trace *trace, void **state, const struct ptmod_trace_opts *opts,
		     struct ptmod_error *err)
{
	struct perf_trace *perf = calloc(1, sizeof(*perf));
	int status;

	*state = perf;
	if (!perf)
		return error_nomem(err);
	perf->trace = trace;
	perf->aux.file = trace_file(trace);
	perf->snapshot = 1;
	status = perf_file_open(&perf->file, trace_file(trace), err);
	status = status ?: read_records(perf, err);
	status = status ?: add_facts(perf, err);
	if (status)
		return status;
	if (!perf->aux.nr_buffers)
		return opts->without_pt && !perf->has_foreign_aux ? 0 : refuse(perf, err);
	assign_owners(perf);
	status = trace_add_setup(trace, &perf->cpu, err);
	if (status >= 0)
		status = publish(perf, status, err);
	return !status && perf->with_kernel ? perf_kernel_add_code(&perf->kernel, trace, err) :
					      status;
}

static int perf_read(void *state, uint32_t stream, uint64_t offset, size_t size,
		     struct trace_buffer *buffer, const uint8_t **bytes, struct ptmod_error *err)
{
	const struct perf_trace *perf = state;

	buffer->bytes.len = 0;
	if (vec_reserve(&buffer->bytes, size))
		return error_nomem(err);
	*bytes = buffer->bytes.at;
	return aux_read(&perf->aux, stream, offset, buffer->bytes.at, size, err);
}

static void perf_close(void *state)
{
	struct perf_trace *perf = state;

	if (!perf)
		return;
	vec_for_each(filter, &perf->filters)
		free(filter->path);
	vec_free(&perf->filters);
	vec_free(&perf->kernel.ranges);
	map_free(&perf->pid_of_tid);
	map_free(&perf->departures);
	perf_losses_free(&perf->losses);
	vec_free(&perf->holes.changes);
	aux_free(&perf->aux);
	perf_file_close(&perf->file);
	free(perf);
}

const struct trace_reader perf_reader = {
	.kind = PTMOD_TRACE_PERF,
	.probe = perf_file_probe,
	.open = perf_open,
	.read = perf_read,
	.close = perf_close,
};
