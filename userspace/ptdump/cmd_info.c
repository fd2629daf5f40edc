// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump info: what a trace holds, without decoding it. */
#include <ptmod/symbols.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "cli/trace_options.h"
#include "commands.h"
#include "report/report.h"

/* Without --all, a list ends after this many rows. */
#define SHORT_LIST 20

static bool show_all;

static const struct cli_option options[] = {
	{ "all", 'a', NULL, opt_flag, &show_all, "list every thread and every file of code" },
	{ "snapshot", 0, "N", opt_positive, &input.snapshot,
	  "of the snapshots, list only this one" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "info",
	.operands = "[FILE]",
	.about =
		"Tells what a trace holds, without decoding it, and checks a recording for damage.",
	.example = "ptdump info --json trace.ptm",
	.options = options,
	.more_options = { report_options, trace_options },
	.max_operands = 1,
};

static const char *const trace_kinds[] = {
	[PTMOD_TRACE_RAW] = "raw",
	[PTMOD_TRACE_RECORDING] = "recording",
	[PTMOD_TRACE_PERF] = "perf.data",
};

static const char *const object_kinds[] = {
	[PTMOD_OBJECT_FILE] = "file",		[PTMOD_OBJECT_FLAT] = "flat",
	[PTMOD_OBJECT_ANONYMOUS] = "anonymous", [PTMOD_OBJECT_JIT] = "jit",
	[PTMOD_OBJECT_KERNEL] = "kernel",	[PTMOD_OBJECT_GUEST] = "guest",
};

struct build_id_label {
	char text[2 * PTMOD_MAX_BUILD_ID + 1];
};

static struct build_id_label label_build_id(const struct ptmod_object *object)
{
	struct build_id_label label = { "" };

	put_hex_bytes(label.text, object->build_id, object->build_id_size);
	return label;
}

/* Code that a recording holds is not unpacked to ask, and memory without a file is no fault. */
static const char *problem_of(const struct ptmod_object *object)
{
	if (object->stored_bytes || object->kind == PTMOD_OBJECT_ANONYMOUS ||
	    object->kind == PTMOD_OBJECT_GUEST)
		return NULL;
	return ptmod_object_problem(object);
}

static void json_streams(void)
{
	const struct ptmod_stream *stream;

	json_array("streams");
	for (size_t i = 0; (stream = ptmod_trace_stream(input.trace, i)); i++) {
		json_object(NULL);
		json_i64("cpu", stream->cpu);
		json_u64("trace_bytes", stream->size);
		json_u64("spans", stream->nr_spans);
		json_u64("losses", stream->losses);
		json_u64("lost_bytes", stream->lost_bytes);
		json_u64("family", stream->setup->family);
		json_u64("model", stream->setup->model);
		json_u64("stepping", stream->setup->stepping);
		json_end();
	}
	json_end();
}

static void json_threads(void)
{
	const struct ptmod_thread *thread;

	json_array("threads");
	for (size_t i = 0; (thread = ptmod_trace_thread(input.trace, i)); i++) {
		json_object(NULL);
		json_i64("pid", thread->pid);
		json_i64("tid", thread->tid);
		json_string("name", thread->name);
		json_u64("trace_bytes", thread->trace_bytes);
		if (thread->vcpu >= 0)
			json_i64("vcpu", thread->vcpu);
		json_end();
	}
	json_end();
}

static void json_guest_tasks(void)
{
	const struct ptmod_guest_task *task;

	if (!ptmod_trace_guest_task(input.trace, 1))
		return;
	json_array("guest_tasks");
	for (uint32_t i = 1; (task = ptmod_trace_guest_task(input.trace, i)); i++) {
		json_object(NULL);
		json_i64("vm", task->vm);
		json_i64("pid", task->pid);
		json_i64("tid", task->tid);
		json_string("name", task->name);
		json_end();
	}
	json_end();
}

static void json_objects(void)
{
	const struct ptmod_object *object;

	json_array("objects");
	for (uint32_t i = 0; (object = ptmod_object_get(input.trace, i)); i++) {
		json_object(NULL);
		json_string("path", object->path);
		json_string("kind", object_kinds[object->kind]);
		json_string("build_id", object->build_id_size ? label_build_id(object).text : NULL);
		json_u64("stored_bytes", object->stored_bytes);
		json_string("problem", problem_of(object));
		json_end();
	}
	json_end();
}

static bool is_listed(size_t snapshot)
{
	return !input.snapshot || snapshot + 1 == (size_t)input.snapshot;
}

static void json_snapshots(void)
{
	const struct ptmod_snapshot *snapshot;

	json_array("snapshots");
	for (size_t i = 0; (snapshot = ptmod_trace_snapshot(input.trace, i)); i++) {
		if (!is_listed(i))
			continue;
		json_object(NULL);
		json_time("time", snapshot->to_tsc);
		json_string("trigger", snapshot->trigger);
		json_i64("pid", snapshot->pid);
		json_i64("tid", snapshot->tid);
		json_arguments(snapshot);
		json_end();
	}
	json_end();
}

static void json_info(const struct ptmod_trace_info *info, int nr_damaged)
{
	const struct ptmod_fact *fact;
	const char *warning;

	json_object(NULL);
	json_string("file", info->name);
	json_string("kind", trace_kinds[info->kind]);
	json_u64("version", info->version);
	json_u64("file_bytes", info->file_bytes);
	json_bool("cut_off", info->cut_off);
	json_bool("slice", info->is_slice);
	json_u64("damaged_chunks", nr_damaged);
	json_u64("trace_bytes", info->trace_bytes);
	json_u64("losses", info->losses);
	json_u64("lost_bytes", info->lost_bytes);
	json_u64("tsc_hz", info->tsc_hz);
	json_span("duration", info->last_tsc - info->first_tsc);
	if (info->ended)
		json_i64(info->signal ? "signal" : "exit_code", info->signal ?: info->exit_code);
	json_object("facts");
	for (size_t i = 0; (fact = ptmod_trace_fact(input.trace, i)); i++)
		json_string(fact->key, fact->value);
	json_end();
	json_streams();
	json_threads();
	json_guest_tasks();
	json_objects();
	json_snapshots();
	json_array("warnings");
	for (size_t i = 0; (warning = ptmod_trace_warning(input.trace, i)); i++)
		json_string(NULL, warning);
	json_end();
	json_end();
}

static void print_key(const char *key)
{
	size_t width = out_text(key);

	out_spaces(width < 10 ? 11 - width : 1);
}

static void print_slice(const struct ptmod_trace_info *info)
{
	print_key("slice");
	if (info->slice_tid)
		out_printf("thread %d of ", info->slice_tid);
	if (info->slice_pid)
		out_printf("process %d, ", info->slice_pid);
	out_printf("from %s",
		   info->slice_from_tsc ? label_time(info->slice_from_tsc).text : "the start");
	out_printf(" to %s\n",
		   info->slice_to_tsc ? label_time(info->slice_to_tsc).text : "the end");
}

static void print_summary(const struct ptmod_trace_info *info, int nr_damaged)
{
	const struct ptmod_fact *fact;

	print_key("file");
	out_text(info->name);
	out_printf(": %s", trace_kinds[info->kind]);
	if (info->version)
		out_printf(" of format %u", info->version);
	out_printf(", %s%s", label_bytes(info->file_bytes).text, info->cut_off ? ", cut off" : "");
	if (nr_damaged)
		out_printf(", %d damaged chunk%s", nr_damaged, nr_damaged == 1 ? "" : "s");
	out_char('\n');
	for (size_t i = 0; (fact = ptmod_trace_fact(input.trace, i)); i++) {
		print_key(fact->key);
		out_text(fact->value);
		out_char('\n');
	}
	if (info->ended) {
		print_key("ended");
		if (info->signal)
			out_printf("by signal %d (%s)\n", info->signal, strsignal(info->signal));
		else
			out_printf("with status %d\n", info->exit_code);
	}
	if (info->is_slice)
		print_slice(info);
	print_key("trace");
	out_str(label_bytes(info->trace_bytes).text);
	if (info->last_tsc > info->first_tsc && !info->is_slice)
		out_printf(" over %s", label_span(info->last_tsc - info->first_tsc).text);
	if (info->losses)
		out_printf("; some was lost in %s place%s", label_count(info->losses).text,
			   info->losses == 1 ? "" : "s");
	out_char('\n');
}

static void print_streams(void)
{
	const struct ptmod_stream *stream;

	out_printf("\n%6s %5s %11s %9s %7s  %s\n", "stream", "cpu", "trace", "spans", "losses",
		   "family/model/stepping");
	for (size_t i = 0; (stream = ptmod_trace_stream(input.trace, i)); i++) {
		const struct ptmod_cpu *cpu = stream->setup;

		out_printf("%6zu %5s %11s %9s %7s", i,
			   stream->cpu < 0 ? "-" : label_count(stream->cpu).text,
			   label_bytes(stream->size).text, label_count(stream->nr_spans).text,
			   label_count(stream->losses).text);
		if (cpu->family)
			out_printf("  %u/%u/%u", cpu->family, cpu->model, cpu->stepping);
		out_char('\n');
	}
}

/* Counts a row, and tells whether it is to be shown. */
static bool take_row(size_t *count)
{
	return ++*count <= SHORT_LIST || show_all;
}

static void end_list(size_t count)
{
	if (count > SHORT_LIST && !show_all)
		out_printf("and %zu more; --all lists them\n", count - SHORT_LIST);
}

/* A recording of whole CPUs names every thread of the machine; only those that ran matter. */
static void print_threads(void)
{
	const struct ptmod_thread *thread;
	bool sizes_known = false;
	size_t count = 0;

	for (size_t i = 0; (thread = ptmod_trace_thread(input.trace, i)); i++)
		sizes_known |= thread->trace_bytes != 0;
	for (size_t i = 0; (thread = ptmod_trace_thread(input.trace, i)); i++) {
		if ((sizes_known && !thread->trace_bytes && !show_all) || !take_row(&count))
			continue;
		if (count == 1)
			out_printf("\n%8s %8s %11s  %s\n", "pid", "tid", "trace", "name");
		out_printf("%8d %8d %11s  ", thread->pid, thread->tid,
			   sizes_known ? label_bytes(thread->trace_bytes).text : "-");
		out_text(thread->name);
		if (thread->vcpu >= 0)
			out_printf(" (vCPU %d)", thread->vcpu);
		out_char('\n');
	}
	end_list(count);
}

static void print_guest_tasks(void)
{
	const struct ptmod_guest_task *task;
	size_t count = 0;

	for (uint32_t i = 1; (task = ptmod_trace_guest_task(input.trace, i)); i++) {
		if (!task->tid || !take_row(&count))
			continue;
		if (count == 1)
			out_printf("\n%8s %8s %11s  %s\n", "guest VM", "pid", "tid", "name");
		out_printf("%8d %8d %11d  ", task->vm, task->pid, task->tid);
		out_text(task->name);
		out_char('\n');
	}
	end_list(count);
}

static void print_objects(void)
{
	const struct ptmod_object *object;
	size_t count = 0;

	for (uint32_t i = 0; (object = ptmod_object_get(input.trace, i)); i++) {
		if (object->kind == PTMOD_OBJECT_ANONYMOUS || !take_row(&count))
			continue;
		if (count == 1)
			out_printf("\n%11s  %-40s  %s\n", "stored", "build ID", "code");
		out_printf("%11s  %-40s  ",
			   object->stored_bytes ? label_bytes(object->stored_bytes).text :
			   problem_of(object)	? "missing" :
						  "-",
			   object->build_id_size ? label_build_id(object).text : "-");
		out_text(object->path);
		out_char('\n');
	}
	end_list(count);
}

static void print_snapshots(void)
{
	const struct ptmod_snapshot *snapshot;

	for (size_t i = 0; (snapshot = ptmod_trace_snapshot(input.trace, i)); i++) {
		if (!i)
			out_printf("\n%8s %16s  %s\n", "snapshot", "time", "trigger");
		if (!is_listed(i))
			continue;
		out_printf("%8zu %16s  ", i + 1, label_time(snapshot->to_tsc).text);
		out_text(snapshot->trigger);
		if (snapshot->nr_arguments)
			out_printf("\n%25s ", "called with");
		print_arguments(snapshot);
		out_char('\n');
	}
}

static void warn_of_missing_code(void)
{
	const struct ptmod_object *object;
	const char *first = NULL;
	size_t count = 0;

	for (uint32_t i = 0; (object = ptmod_object_get(input.trace, i)); i++) {
		const char *problem = problem_of(object);

		count += !!problem;
		first = first ?: problem;
	}
	out_flush();
	if (count == 1)
		cli_warn("%s", first);
	else if (count)
		cli_warn("%zu files of code are missing, and --json tells why. The first: %s",
			 count, first);
}

int cmd_info(int argc, char **argv)
{
	const struct ptmod_trace_info *info;
	struct ptmod_error err;
	int nr_damaged;

	cli_parse(&command, argc, argv);
	accept_trace_without_pt();
	input_open(argv[0]);
	info = ptmod_trace_info(input.trace);
	nr_damaged = cli_check(ptmod_trace_verify(input.trace, &err), &err);
	if (input.json) {
		json_info(info, nr_damaged);
	} else {
		print_summary(info, nr_damaged);
		print_streams();
		print_threads();
		print_guest_tasks();
		print_objects();
		print_snapshots();
		warn_of_missing_code();
	}
	input.matched = true;
	return input_finish(&(struct ptmod_totals){ 0 });
}
