// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Packets are copied span by span, so only whole spans can be left out. A process that is forked
 * to run another program starts in its parent's, and that stretch would bring the parent's code.
 */
#include <ptmod/decode.h>

#include "export/convert/selection.h"
#include "recording/reader.h"

static bool is_wanted(const struct ptmod_convert_opts *opts, int32_t pid, int32_t tid)
{
	return id_is_wanted(opts->pid, pid) && id_is_wanted(opts->tid, tid);
}

static bool is_in_time(const struct ptmod_convert_opts *opts, const struct trace_span *span)
{
	return (!opts->to_tsc || span->tsc < opts->to_tsc) &&
	       (!span->end_tsc || span->end_tsc >= opts->from_tsc);
}

static bool has_shared_spans(const struct ptmod_trace *trace)
{
	vec_for_each(stream, &trace->streams) {
		vec_for_each(span, &stream->spans) {
			if (span->tid == TRACE_TID_BY_TIME)
				return true;
		}
	}
	return false;
}

/* Switches tell who had a CPU, but only the flow tells who was traced on it. */
static int require_no_others(struct ptmod_trace *trace, const struct ptmod_convert_opts *opts,
			     struct ptmod_error *err)
{
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	int status = ptmod_flow_open(&flow, trace, NULL, err);

	if (status)
		return status;
	while ((status = ptmod_flow_next(flow, &step, err)) > 0) {
		const struct ptmod_context *context = step->context;
		bool ran = step->nr_blocks || (step->event->type == PTMOD_EVENT_GAP &&
					       step->event->gap.cause == PTMOD_GAP_NO_CODE);

		if (ran && !is_wanted(opts, context->pid, context->tid)) {
			status = error_set(
				err, -EINVAL,
				"the packets in %s are mixed with those of other tasks; "
				"export all of it, choose a decoded format, or record the task alone",
				ptmod_trace_info(trace)->name);
			break;
		}
	}
	ptmod_flow_close(flow);
	return status;
}

static int32_t process_of(const struct ptmod_trace *trace, const struct ptmod_convert_opts *opts)
{
	const struct ptmod_thread *thread;

	for (size_t i = 0; !opts->pid && (thread = ptmod_trace_thread(trace, i)); i++) {
		if (thread->tid == opts->tid)
			return thread->pid;
	}
	return opts->pid == PTMOD_IDLE_TASK ? 0 : opts->pid;
}

static int find_first_exec(struct selection *selection, const struct image *image)
{
	struct image_changes changes = { 0 };
	int status = image_changes_add(&changes, image);
	bool forked = false;

	image_changes_sort(&changes);
	vec_for_each(change, &changes.all) {
		if (change->pid != selection->pid || selection->exec_tsc)
			continue;
		if (change->type == IMAGE_CHANGE_EXEC && forked)
			selection->exec_tsc = change->tsc;
		forked |= change->type == IMAGE_CHANGE_FORK;
	}
	vec_free(&changes.all);
	return status;
}

int selection_init(struct selection *selection, struct ptmod_trace *trace,
		   const struct ptmod_convert_opts *opts, struct ptmod_error *err)
{
	*selection = (struct selection){ .opts = opts, .pid = -1 };
	if (!opts->pid && !opts->tid)
		return 0;
	selection->pid = process_of(trace, opts);
	if (has_shared_spans(trace))
		return require_no_others(trace, opts, err);
	if (find_first_exec(selection, trace->image))
		return error_nomem(err);
	if (selection->exec_tsc)
		trace_warn(trace,
			   "process %d ran its parent's program until its exec; that is left out",
			   selection->pid);
	return 0;
}

bool selection_has_span(const struct selection *selection, const struct trace_span *span)
{
	/* An empty span of no thread only marks a loss, which may be the task's. */
	bool may_be_others = span->tid != TRACE_TID_BY_TIME && (span->tid >= 0 || span->size);

	if (may_be_others && !is_wanted(selection->opts, span->pid, span->tid))
		return false;
	return is_in_time(selection->opts, span) &&
	       !(may_be_others && span->end_tsc && span->end_tsc <= selection->exec_tsc);
}

/* Adds the code that @fork's child got from its ancestors, the latest first. */
static int add_inherited(struct image_changes *to, const struct image_changes *all,
			 const struct image_change *fork)
{
	int32_t ancestor = fork->parent;

	for (size_t i = fork - all->all.at; i--;) {
		struct image_change change = all->all.at[i];

		if (change.pid != ancestor || change.type == IMAGE_CHANGE_SWITCH)
			continue;
		if (change.type == IMAGE_CHANGE_EXEC)
			break;
		if (change.type == IMAGE_CHANGE_FORK) {
			ancestor = change.parent;
			continue;
		}
		change.pid = fork->pid;
		if (vec_push(&to->all, change))
			return -ENOMEM;
	}
	return 0;
}

int selection_filter_changes(const struct selection *selection, struct image_changes *changes)
{
	struct image_changes kept = { 0 };
	int status = 0;

	if (selection->pid < 0)
		return 0;
	vec_for_each(change, &changes->all) {
		bool own = change->pid == selection->pid;
		struct image_change copy = *change;

		if (change->type == IMAGE_CHANGE_SWITCH && !own)
			copy.pid = copy.tid = -1;
		else if (change->type == IMAGE_CHANGE_SWITCH)
			copy.tsc = max_u64(copy.tsc, selection->exec_tsc);
		else if (change->pid >= 0 && (!own || change->tsc < selection->exec_tsc))
			continue;
		if (change->type == IMAGE_CHANGE_FORK)
			status = status ?: add_inherited(&kept, changes, change);
		else
			status = status ?: vec_push(&kept.all, copy);
	}
	image_changes_sort(&kept);
	vec_free(&changes->all);
	*changes = kept;
	return status;
}
