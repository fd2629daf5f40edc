// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Takes in sideband records: threads, clock and facts stay here, and code goes to the image.
 * Nothing is looked up before trace_commit(), so records may come in any order.
 */
#include <sys/wait.h>

#include "recording/trace_private.h"
#include "recording/waits.h"
#include "sideband/arguments.h"

#define NS_PER_SECOND 1000000000ull

static const char *keep_name(struct trace_private *priv, const struct sideband *record)
{
	const char *name = record->name ? record->name : "";

	return pool_intern(&priv->pool, name, strnlen(name, SIDEBAND_MAX_NAME));
}

/* A new thread has the name NULL, which stands for its parent's. */
static int add_name(struct trace_private *priv, const struct sideband *record,
		    struct ptmod_error *err)
{
	struct history_entry name = { .tsc = record->tsc, .order = priv->nr_records };
	struct history_entry parent = name;
	int ret;

	if (record->tid < 0)
		return 0;
	ret = trace_find_thread(priv, record->pid, record->tid, err);
	if (ret < 0)
		return ret;
	if (record->type == SIDEBAND_FORK) {
		parent.number = (uint32_t)record->parent.tid;
		ret = histories_add(&priv->parents, record->tid, parent);
	} else {
		name.pointer = (void *)keep_name(priv, record);
		ret = !name.pointer;
	}
	return ret || histories_add(&priv->names, record->tid, name) ? error_nomem(err) : 0;
}

static int add_vcpu(struct trace_private *priv, const struct sideband *record,
		    struct ptmod_error *err)
{
	int thread = trace_find_thread(priv, record->pid, record->tid, err);

	if (thread < 0)
		return thread;
	priv->threads.at[thread].vcpu = (int32_t)record->vcpu.id;
	return 0;
}

static int add_fact(struct trace_private *priv, const struct sideband *record,
		    struct ptmod_error *err)
{
	struct ptmod_fact fact;

	if (priv->facts.len == TRACE_MAX_FACTS)
		return 0;
	fact.key = keep_name(priv, record);
	fact.value = pool_copy(&priv->pool, record->bytes, record->nr_bytes);
	if (fact.key && !strcmp(fact.key, "kernel"))
		image_set_kernel_release(priv->trace.image, fact.value);
	return !fact.key || !fact.value || vec_push(&priv->facts, fact) ? error_nomem(err) : 0;
}

static int add_snapshot(struct trace_private *priv, const struct sideband *record,
			struct ptmod_error *err)
{
	struct ptmod_argument *arguments =
		record->nr_bytes ? pool_alloc(&priv->pool, MAX_ARGUMENTS * sizeof(*arguments)) :
				   NULL;
	struct ptmod_snapshot snapshot = {
		.to_tsc = record->tsc,
		.trigger = keep_name(priv, record),
		.pid = record->pid,
		.tid = record->tid,
		.arguments = arguments,
	};

	if (!snapshot.trigger || (record->nr_bytes && !arguments))
		return error_nomem(err);
	for (size_t i = 0; arguments && argument_register(record, i); i++) {
		arguments[i].name = argument_register(record, i);
		arguments[i].value = load_le((const uint8_t *)record->bytes + 8 * i, 8);
		snapshot.nr_arguments++;
	}
	return vec_push(&priv->snapshots, snapshot) ? error_nomem(err) : 0;
}

static int add_signal(struct trace_private *priv, const struct sideband *record,
		      struct ptmod_error *err)
{
	struct ptmod_signal signal = {
		.tsc = record->tsc,
		.ip = record->signal.ip,
		.address = record->signal.address,
		.pid = record->pid,
		.tid = record->tid,
		.number = record->signal.number,
		.code = record->signal.code,
		.flags = record->signal.flags,
	};

	return vec_push(&priv->signals, signal) ? error_nomem(err) : 0;
}

static int add_stop(struct trace_private *priv, const struct sideband *record,
		    struct ptmod_error *err)
{
	struct ptmod_kernel_stop stop = { .tsc = record->tsc,
					  .ip = record->stop.ip,
					  .cpu = record->cpu,
					  .pid = record->pid,
					  .tid = record->tid,
					  .kind = record->stop.kind,
					  .has_ip = record->flags & SIDEBAND_HAS_IP };

	if (record->stop.kind > PTMOD_STOP_PANIC || priv->stops.len == TRACE_MAX_STREAMS)
		return 0;
	return vec_push(&priv->stops, stop) ? error_nomem(err) : 0;
}

static void add_clock(struct trace_private *priv, const struct sideband *record)
{
	unsigned __int128 hz;

	if (priv->clock.type || !record->clock.mult || record->clock.shift > 63)
		return;
	hz = ((unsigned __int128)NS_PER_SECOND << record->clock.shift) / record->clock.mult;
	if (!hz || hz > UINT64_MAX)
		return;
	priv->clock = *record;
	priv->info.tsc_hz = hz;
}

static void add_end(struct ptmod_trace_info *info, const struct sideband *record)
{
	info->ended = true;
	info->signal = WIFSIGNALED(record->status) ? WTERMSIG(record->status) : 0;
	info->exit_code = WIFEXITED(record->status) ? WEXITSTATUS(record->status) : 0;
	info->end_pid = record->pid;
	info->end_tid = record->tid;
	info->end_tsc = record->tsc;
}

static void add_slice(struct trace_private *priv, const struct sideband *record)
{
	struct ptmod_trace_info *info = &priv->info;

	info->is_slice = true;
	info->slice_snapshot = record->slice.snapshot;
	info->slice_pid = record->pid;
	info->slice_tid = record->tid;
	info->slice_from_tsc = priv->trace.from_tsc = record->slice.from_tsc;
	info->slice_to_tsc = priv->trace.to_tsc = record->slice.to_tsc;
	info->first_tsc = record->slice.first_tsc;
}

/* After a part that is lost, the rest is of no use. */
static int add_slice_start(struct byte_writer *start, const struct sideband *record,
			   struct ptmod_error *err)
{
	if (record->nr_bytes && record->count == start->bytes.len)
		bytes_put(start, record->bytes, record->nr_bytes);
	return start->failed ? error_nomem(err) : 0;
}

int trace_add(struct ptmod_trace *trace, const struct sideband *record, struct ptmod_error *err)
{
	struct trace_private *priv = trace_private(trace);
	int ret = 0;

	if (priv->nr_records == trace_limit(priv, TRACE_MAX_RECORDS))
		return error_too_many(&priv->info, "sideband records", priv->nr_records, err);
	priv->nr_records++;
	switch (record->type) {
	case SIDEBAND_COMM:
	case SIDEBAND_EXEC:
	case SIDEBAND_FORK:
		ret = add_name(priv, record, err);
		break;
	case SIDEBAND_VM_ENTRY:
		ret = add_vcpu(priv, record, err);
		break;
	case SIDEBAND_WAIT:
		return waits_add(trace, record, err);
	case SIDEBAND_SWITCH:
		ret = turns_add(&priv->turns, record, err);
		break;
	case SIDEBAND_TURN:
		return turns_add(&priv->turns, record, err);
	case SIDEBAND_INFO:
		return add_fact(priv, record, err);
	case SIDEBAND_MARKS:
		return marks_add(trace, record, err);
	case SIDEBAND_TASK_EVENTS:
		return task_log_add(trace, record, err);
	case SIDEBAND_SNAPSHOT:
		return add_snapshot(priv, record, err);
	case SIDEBAND_SIGNAL:
		return add_signal(priv, record, err);
	case SIDEBAND_KERNEL_STOP:
		return add_stop(priv, record, err);
	case SIDEBAND_SLICE:
		add_slice(priv, record);
		return 0;
	case SIDEBAND_SLICE_START:
		return add_slice_start(&trace->slice_start, record, err);
	case SIDEBAND_CLOCK:
		add_clock(priv, record);
		return 0;
	case SIDEBAND_END:
		add_end(&priv->info, record);
		return 0;
	case SIDEBAND_WARNING:
		trace_warn(trace, "%s", record->name ? record->name : "");
		return 0;
	case SIDEBAND_LOST:
		trace_warn(trace, "records of mappings and threads were lost while recording, so "
				  "the processes of that time have gaps; trace fewer at once, and "
				  "avoid CPU hotplug and suspend");
		break;
	default:
		break;
	}
	return ret ? ret : image_add(trace->image, record, err);
}

int trace_add_kcore(struct ptmod_trace *trace, const char *kcore, const char *kallsyms,
		    struct ptmod_error *err)
{
	return image_add_kcore(trace->image, kcore, kallsyms, err);
}

static int compare_snapshots(const void *left, const void *right)
{
	const struct ptmod_snapshot *a = left, *b = right;

	return a->to_tsc < b->to_tsc ? -1 : a->to_tsc > b->to_tsc;
}

static int compare_signals(const void *left, const void *right)
{
	const struct ptmod_signal *a = left, *b = right;

	return compare_u64(a->tsc, b->tsc);
}

int trace_commit(struct ptmod_trace *trace, struct ptmod_error *err)
{
	struct trace_private *priv = trace_private(trace);
	int ret = trace_count_spans(priv, err);

	if (ret)
		return ret;
	histories_sort(&priv->names);
	histories_sort(&priv->parents);
	marks_sort(&priv->marks);
	task_log_commit(&priv->task_log);
	turns_sort(&priv->turns);
	vec_for_each(thread, &priv->threads) {
		const char *name = ptmod_trace_thread_name(trace, thread->tid, UINT64_MAX);

		thread->name = name ? name : "";
	}
	vec_sort(&priv->signals, compare_signals);
	vec_sort(&priv->snapshots, compare_snapshots);
	for (size_t i = 1; i < priv->snapshots.len; i++)
		priv->snapshots.at[i].from_tsc = priv->snapshots.at[i - 1].to_tsc;
	priv->info.nr_threads = priv->threads.len;
	priv->info.nr_snapshots = priv->snapshots.len;
	ret = image_commit(trace->image, err);
	priv->info.nr_objects = image_nr_objects(trace->image);
	return ret;
}

int ptmod_trace_add_code(struct ptmod_trace *trace, const struct ptmod_code_opts *opts,
			 struct ptmod_error *err)
{
	struct ptmod_code_opts code;
	int ret = sized_import(&code, sizeof(code), opts, err);

	if (!ret)
		ret = image_add_code(trace->image, &code, err);
	trace_private(trace)->info.nr_objects = image_nr_objects(trace->image);
	return ret;
}
