// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Works out whose slice it is, and has its parts written. */
#include "export/slice/slice.h"
#include "image/synthesize.h"
#include "recording/kvm.h"
#include "recording/reader.h"

#define MAX_ANCESTORS 1024

static int find_threads(struct slice *slice)
{
	const struct ptmod_decode_opts *decode = &slice->decode;
	const struct ptmod_thread *thread;

	slice->pid = -1;
	if (!decode->pid && !decode->tid)
		return 0;
	for (size_t i = 0; (thread = ptmod_trace_thread(slice->trace, i)); i++) {
		if (!id_is_wanted(decode->pid, thread->pid) ||
		    !id_is_wanted(decode->tid, thread->tid))
			continue;
		if (slice->pid >= 0 && slice->pid != thread->pid)
			return error_set(slice->err, -EINVAL,
					 "processes %d and %d both had that thread; add --pid",
					 slice->pid, thread->pid);
		slice->pid = thread->pid;
		if (!map_insert(&slice->tids, (uint32_t)thread->tid, 0))
			return error_nomem(slice->err);
	}
	if (slice->pid < 0)
		return error_set(slice->err, -ENODATA,
				 "%s has no such process or thread; 'ptdump info' lists them",
				 ptmod_trace_info(slice->trace)->name);
	return 0;
}

static bool is_start(const struct image_change *change)
{
	return change->type == IMAGE_CHANGE_FORK || change->type == IMAGE_CHANGE_EXEC;
}

/* Each ancestor counts from its own fork or exec to the fork of the next, up to the first exec. */
static int add_ancestors(struct slice *slice, const struct image_changes *changes,
			 const struct image_change *fork)
{
	for (const struct image_change *start = fork; slice->ancestors.len < MAX_ANCESTORS;) {
		struct life life = { fork->parent, 0, fork->tsc };
		bool found = false;

		while (!found && start > changes->all.at) {
			start--;
			found = is_start(start) && start->pid == life.pid;
		}
		life.from = found ? start->tsc : 0;
		if (vec_push(&slice->ancestors, life))
			return -ENOMEM;
		if (!found || start->type == IMAGE_CHANGE_EXEC)
			break;
		fork = start;
	}
	return 0;
}

static int find_ancestors(struct slice *slice)
{
	struct image_changes changes = { 0 };
	int status = slice->pid < 0 ? 0 : image_changes_add(&changes, slice->trace->image);

	image_changes_sort(&changes);
	vec_for_each(change, &changes.all) {
		if (status || change->pid != slice->pid)
			continue;
		if (change->type == IMAGE_CHANGE_FORK)
			status = add_ancestors(slice, &changes, change);
		if (change->type == IMAGE_CHANGE_EXEC && slice->ancestors.len && !slice->exec_tsc)
			slice->exec_tsc = change->tsc;
	}
	vec_free(&changes.all);
	return status ? error_nomem(slice->err) : 0;
}

static int add_streams(struct slice *slice)
{
	int status = 0;

	vec_for_each(setup, &slice->trace->setups)
		status = status < 0 ? status : writer_add_setup(slice->writer, setup, slice->err);
	vec_for_each(stream, &slice->trace->streams) {
		status = status < 0 ? status :
				      writer_add_stream(slice->writer, stream->cpu, slice->err);
		vec_for_each(span, &stream->spans)
			slice->encodes |= slice->pid >= 0 && span->tid == TRACE_TID_BY_TIME;
	}
	return status < 0 ? status : 0;
}

static int add_description(struct slice *slice, uint32_t snapshot)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(slice->trace);
	uint64_t to_tsc = slice->decode.to_tsc == UINT64_MAX ? 0 : slice->decode.to_tsc;
	struct sideband record = {
		.type = SIDEBAND_SLICE,
		.pid = slice->pid < 0 ? info->slice_pid : slice->pid,
		.tid = slice->decode.tid ?: info->slice_tid,
		.slice = { slice->decode.from_tsc, to_tsc, info->first_tsc,
			   snapshot ?: info->slice_snapshot },
	};

	return writer_add(slice->writer, &record, slice->err);
}

static int add_start(struct slice *slice)
{
	struct sideband record = { .type = SIDEBAND_SLICE_START };
	struct byte_writer start = { 0 };
	int status = slice_find_start(slice, &start);

	for (; !status && record.count < start.bytes.len; record.count += record.nr_bytes) {
		record.bytes = start.bytes.at + record.count;
		record.nr_bytes = min_u64(start.bytes.len - record.count, SIDEBAND_MAX_BYTES);
		status = writer_add(slice->writer, &record, slice->err);
	}
	vec_free(&start.bytes);
	return status;
}

/* KVM's events pass through this to the slice's own. */
struct exit_filter {
	const struct slice *slice;
	struct kvm_sink store;
	uint64_t from_ns;
};

static int pass_format(void *arg, const char *format, struct ptmod_error *err)
{
	const struct kvm_sink *store = &((struct exit_filter *)arg)->store;

	return store->format(store->arg, format, err);
}

static int pass_sample(void *arg, const struct kvm_sample *sample, struct ptmod_error *err)
{
	const struct exit_filter *filter = arg;

	if (!slice_keeps_thread(filter->slice, sample->tid) || sample->time < filter->from_ns)
		return 0;
	return filter->store.sample(filter->store.arg, sample, err);
}

static int pass_round(void *arg, uint64_t lost, struct ptmod_error *err)
{
	const struct kvm_sink *store = &((struct exit_filter *)arg)->store;

	return store->round(store->arg, lost, err);
}

/* Later events stay, as an exit that begins in the slice may end at any time. */
static int copy_exits(struct slice *slice)
{
	struct kvm_store store = { .writer = slice->writer };
	struct exit_filter filter = { slice, .store = kvm_store_sink(&store) };
	struct kvm_sink sink = { pass_format, pass_sample, pass_round, &filter };
	struct trace_buffer buffer = { 0 };
	size_t cursor = 0;
	int status = trace_next_attachment(slice->trace, WRITER_CHANNEL_KVM_FORMATS, &cursor,
					   &buffer, slice->err);

	if (slice->decode.from_tsc)
		filter.from_ns = ptmod_trace_tsc_to_ns(slice->trace, slice->first_tsc);
	if (status > 0)
		status = kvm_read(slice->trace, &sink, slice->err) ?:
				 pass_round(&filter, 0, slice->err);
	trace_buffer_free(&buffer);
	kvm_store_free(&store);
	return status;
}

static int write_parts(struct slice *slice, const struct ptmod_slice_opts *opts)
{
	int status = add_streams(slice) ?: add_description(slice, opts->snapshot);

	status = status ?: slice->encodes ? slice_encode_flow(slice) : slice_copy_spans(slice);
	status = status ?: slice_find_usage(slice);
	status = status ?: add_start(slice);
	status = status ?: slice_copy_records(slice);
	return status ?: copy_exits(slice);
}

static int check_request(const struct slice *slice)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(slice->trace);
	const struct ptmod_decode_opts *decode = &slice->decode;

	if (info->kind != PTMOD_TRACE_RECORDING)
		return error_set(slice->err, -EINVAL,
				 "%s is no recording of ptmod's, so it holds no code to put in a "
				 "slice; export it with --format perf or raw",
				 info->name);
	if (decode->side || decode->vm || decode->vcpu_plus_one || decode->cr3 ||
	    decode->guest_pid || decode->guest_tid || decode->guest_name)
		return error_set(slice->err, -EINVAL,
				 "a slice is of a time, a process or a thread; for a VM or a vCPU, "
				 "give its process or thread on the host");
	return 0;
}

static int write_slice(struct slice *slice, const struct ptmod_slice_opts *opts)
{
	struct writer_opts output = { .fd = opts->fd, .name = opts->name, .copies = true };
	int status = check_request(slice) ?: find_threads(slice) ?: find_ancestors(slice), closed;

	status = status ?: writer_open(&slice->writer, &output, slice->err);
	if (status)
		return status;
	status = write_parts(slice, opts);
	if (status)
		writer_abandon(slice->writer);
	closed = writer_close(slice->writer, NULL, status ? NULL : slice->err);
	return status ?: closed;
}

int ptmod_slice_write(struct ptmod_trace *trace, const struct ptmod_slice_opts *theirs,
		      struct ptmod_error *err)
{
	struct slice slice = { .trace = trace, .err = err, .first_tsc = UINT64_MAX };
	struct ptmod_slice_opts opts;
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	status = status ?: sized_import(&slice.decode, sizeof(slice.decode), opts.decode, err);
	if (status)
		return status;
	slice.decode.size = sizeof(slice.decode);
	trace_narrow_time(trace, &slice.decode.from_tsc, &slice.decode.to_tsc);
	slice.decode.to_tsc = slice.decode.to_tsc ?: UINT64_MAX;
	slice.stream_starts = calloc(trace->streams.len + 1, sizeof(*slice.stream_starts));
	status = slice.stream_starts ? write_slice(&slice, &opts) : error_nomem(err);
	free(slice.stream_starts);
	map_free(&slice.tids);
	vec_free(&slice.ancestors);
	vec_free(&slice.near);
	map_free(&slice.near_places);
	usage_free(&slice.usage);
	return status;
}
