// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Building, saving and loading an index. It holds, in this order: its fingerprint, whether stacks
 * were switched, the routines, the inferred callers, the totals and the checkpoints.
 *
 * Checkpoints name routines by index. So loading makes the routines again, in their order, from
 * their addresses; if any comes out differently, the symbols have changed.
 */
#include <ptmod/index.h>

#include "callstack/calls.h"
#include "decode/sched/originals.h"
#include "index/fingerprint.h"
#include "index/index_file.h"
#include "recording/trace.h"

static int note_call(void *arg, const struct ptmod_call *call)
{
	struct checkpoints *checkpoints = &((struct ptmod_calls *)arg)->checkpoints;

	if (call->type == PTMOD_CALL_GAP)
		checkpoints->all.at[checkpoints->all.len - 1].nr_gaps++;
	if (call->type != PTMOD_CALL_ENTER)
		return 0;
	return checkpoints_note_routine(checkpoints, call->frame->routine);
}

static int note_folded(void *arg, const struct lane *lane, const struct stretch *stretch,
		       const struct call_sum *sums)
{
	struct ptmod_calls *calls = arg;

	(void)lane;
	for (size_t i = 0; i < stretch->nr_sums; i++) {
		const struct routine *routine =
			call_sum_routine(calls->routines, &sums[stretch->first_sum + i]);

		if (!routine || checkpoints_note_routine(&calls->checkpoints, &routine->public))
			return -ENOMEM;
	}
	return 0;
}

/* Each pass begins the checkpoints anew. */
static void forget_nothing(void *arg)
{
	(void)arg;
}

int ptmod_index_build(struct ptmod_calls *calls, struct ptmod_error *err)
{
	struct calls_request request = { .handlers = { .arg = calls, .call = note_call },
					 .folding = FOLD_SUM,
					 .folded = note_folded,
					 .start_over = forget_nothing,
					 .takes_checkpoints = true,
					 .notes_routines = true };

	if (calls->trace->from_tsc || calls->trace->to_tsc)
		return error_set(
			err, -EINVAL,
			"a slice of time holds the stacks at its start, and takes no index");
	if (calls->decode.from_tsc || calls->decode.to_tsc)
		return error_set(err, -EINVAL, "an index is of a whole trace; give no time window");
	if (originals_refuse(calls->trace->image, "an index", err))
		return -ENOTSUP;
	if (calls->checkpoints.knows_routines && calls->checkpoints.complete)
		return 0;
	checkpoints_free(&calls->checkpoints);
	return calls_run(calls, &request, err);
}

/* Such filters can leave out a part of a lane, or another lane that shares its stacks. */
static bool cuts_processes(const struct ptmod_decode_opts *opts)
{
	return opts->vm || opts->vcpu_plus_one || opts->cr3 || opts->side || opts->guest_pid ||
	       opts->guest_tid || opts->guest_name;
}

static bool calls_are_filtered(const struct ptmod_calls *calls)
{
	return calls->decode.pid || calls->decode.tid || cuts_processes(&calls->decode);
}

static int stat_trace(const struct ptmod_calls *calls, struct stat *file, struct ptmod_error *err)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(calls->trace);

	if (!stat(info->name, file) && S_ISREG(file->st_mode) &&
	    (uint64_t)file->st_size == info->file_bytes)
		return 0;
	return error_set(
		err, -ENOENT,
		"%s is no file, or is still growing, and so can have no index; save it first",
		info->name);
}

/* With only the start to begin at, no routine is needed, and a small trace gets a tiny index. */
static int write_content(const struct ptmod_calls *calls, const struct stat *file,
			 struct byte_writer *out)
{
	struct fingerprint fingerprint = fingerprint_of(calls->trace, file);
	const struct checkpoints *checkpoints = &calls->checkpoints;

	bytes_put(out, &fingerprint, sizeof(fingerprint));
	if (checkpoints->all.len == 1)
		return out->failed ? -ENOMEM : 0;
	bytes_put_u64(out, checkpoints->has_switches);
	bytes_put_u64(out, calls->routines->all.len);
	vec_for_each(routine, &calls->routines->all) {
		struct saved_routine saved = routine_save(*routine);

		if (saved.kind == ROUTINE_INLINED)
			return -EINVAL;
		bytes_put(out, &saved, sizeof(saved));
	}
	bytes_put_u64(out, fingerprint_of_routines(calls->routines));
	inferred_callers_save(&calls->inferred, out);
	bytes_put(out, &checkpoints->totals, sizeof(checkpoints->totals));
	bytes_put_vec(out, &checkpoints->all);
	bytes_put_vec(out, &checkpoints->packed);
	return out->failed ? -ENOMEM : 0;
}

int ptmod_index_save(struct ptmod_calls *calls, struct ptmod_index_info *theirs,
		     struct ptmod_error *err)
{
	struct ptmod_index_info info = { .size = sizeof(info) };
	struct byte_writer content = { 0 };
	struct stat file;
	int status = stat_trace(calls, &file, err);

	if (!status && calls_are_filtered(calls))
		status = error_set(err, -EINVAL, "an index is of a whole trace; give no filters");
	status = status ?: ptmod_index_build(calls, err);
	if (status)
		return status;
	status = write_content(calls, &file, &content);
	if (status == -EINVAL)
		error_set(err, status, "save the index before any run with inlined functions");
	else if (status)
		error_nomem(err);
	else
		status = index_file_write(ptmod_trace_info(calls->trace)->name, &file, &content,
					  &info.file_bytes, err);
	vec_free(&content.bytes);
	info.checkpoints = calls->checkpoints.all.len;
	if (theirs)
		sized_export(theirs, &info, sizeof(info));
	return status;
}

static int read_routines(struct routines *routines, struct byte_reader *in)
{
	struct saved_routine saved;
	size_t count = bytes_get_count(in, sizeof(saved));
	uint64_t fingerprint;

	for (size_t i = 0; i < count; i++) {
		bytes_get(in, &saved, sizeof(saved));
		if (routines_remake(routines, &saved) < 0)
			return -ENOMEM;
	}
	fingerprint = bytes_get_u64(in);
	if (in->failed)
		return -EBADMSG;
	return routines->all.len == count && fingerprint == fingerprint_of_routines(routines) ?
		       0 :
		       -ESTALE;
}

static int read_checkpoints(struct checkpoints *checkpoints, struct byte_reader *in)
{
	bytes_get(in, &checkpoints->totals, sizeof(checkpoints->totals));
	bytes_get_vec(in, &checkpoints->all);
	bytes_get_vec(in, &checkpoints->packed);
	in->failed |= !checkpoints->all.len || in->at != in->end;
	checkpoints->complete = true;
	checkpoints->knows_routines = true;
	return bytes_status(in);
}

static const char *what_changed(const struct fingerprint *then, const struct fingerprint *now)
{
	if (then->library != now->library)
		return "from another version of ptmod";
	if (then->trace != now->trace)
		return "stale, as the trace has been changed or copied";
	return then->code != now->code ? "stale, as the code differs" : NULL;
}

/* Stores what is wrong with it in @why. */
static int read_content(struct ptmod_calls *calls, const struct stat *file, struct byte_reader *in,
			const char **why)
{
	struct fingerprint now = fingerprint_of(calls->trace, file), then;
	struct routines *routines;
	int status;

	bytes_get(in, &then, sizeof(then));
	*why = in->failed ? "damaged" : what_changed(&then, &now);
	if (*why || in->at == in->end)
		return in->failed ? -EBADMSG : *why ? -ESTALE : 0;
	calls->checkpoints.has_switches = bytes_get_u64(in);
	if (calls->checkpoints.has_switches && calls->misses_threads) {
		*why = "of all threads, which may share their stacks";
		return -EINVAL;
	}
	routines = routines_new(calls->trace);
	status = routines ? read_routines(routines, in) : -ENOMEM;
	status = status ?: inferred_callers_restore(&calls->inferred, in);
	status = status ?: read_checkpoints(&calls->checkpoints, in);
	*why = status == -ESTALE ? "stale, as the symbols differ" : "damaged";
	if (status) {
		routines_free(routines);
		inferred_callers_free(&calls->inferred);
		checkpoints_free(&calls->checkpoints);
		return status;
	}
	routines_free(calls->routines);
	calls->routines = routines;
	calls->has_inferred = true;
	calls->index_has_others = calls_are_filtered(calls);
	return 0;
}

int ptmod_index_load(struct ptmod_calls *calls, struct ptmod_error *err)
{
	const char *name = ptmod_trace_info(calls->trace)->name, *why;
	struct byte_writer content = { 0 };
	struct stat file;
	int status;

	if (calls->routines->all.len || calls->has_inferred || cuts_processes(&calls->decode) ||
	    (calls_are_filtered(calls) && !calls->decode.from_tsc))
		return error_set(
			err, -EINVAL,
			"load an index before the first run, and with no filter but time, or time and a process or thread");
	status = stat_trace(calls, &file, err) ?: index_file_read(name, &file, &content, err);
	if (!status) {
		struct byte_reader in = { .at = content.bytes.at,
					  .end = content.bytes.at + content.bytes.len };

		status = read_content(calls, &file, &in, &why);
		if (status == -ENOMEM)
			error_nomem(err);
		else if (status)
			index_refuse(name, status, why, err);
	}
	vec_free(&content.bytes);
	return status;
}
