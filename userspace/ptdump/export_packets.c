// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump export --format perf and raw: one file, or for raw a folder with one for each stream. */
#include <sys/stat.h>
#include <unistd.h>

#include <ptmod/convert.h>

#include "cli/input.h"
#include "cli/out.h"
#include "export_packets.h"

static struct ptmod_convert_opts convert_opts(const char *name)
{
	const struct ptmod_decode_opts *decode = &input.decode;

	return (struct ptmod_convert_opts){
		.size = sizeof(struct ptmod_convert_opts),
		.fd = out_binary_fd(),
		.name = name ? name : "standard output",
		.pid = decode->pid,
		.tid = decode->tid,
		.from_tsc = decode->from_tsc,
		.to_tsc = decode->to_tsc,
		.progress = progress_show,
	};
}

static void write_one_file(bool perf)
{
	struct ptmod_convert_opts opts = convert_opts(input.output);
	struct ptmod_error err;
	char *directory = NULL;
	struct stat status;

	if (input.output && strcmp(input.output, "-") && !fstat(opts.fd, &status) &&
	    S_ISREG(status.st_mode))
		directory = cli_format("%s.code", input.output);
	opts.code_directory = directory;
	out_check((perf ? ptmod_convert_to_perf : ptmod_convert_to_raw)(input.trace, &opts, &err),
		  &err);
	free(directory);
}

static void write_stream(const char *directory, uint32_t index)
{
	int32_t cpu = ptmod_trace_stream(input.trace, index)->cpu;
	struct ptmod_convert_opts opts;
	struct ptmod_error err;
	char *path;
	int status;

	path = cli_format("%s/%s%u.pt", directory, cpu < 0 ? "stream" : "cpu",
			  cpu < 0 ? index : (uint32_t)cpu);
	input.output = path;
	input_redirect_output(input.path);
	opts = convert_opts(path);
	opts.stream_plus_one = index + 1;
	status = ptmod_convert_to_raw(input.trace, &opts, &err);
	if (status == -ENODATA)
		out_abandon();
	else
		cli_check(status, &err);
	out_close();
	input.output = NULL;
	free(path);
}

static bool names_directory(const char *path)
{
	struct stat status;

	return path && *path &&
	       (path[strlen(path) - 1] == '/' || (!stat(path, &status) && S_ISDIR(status.st_mode)));
}

int export_packets(bool perf, const char *path)
{
	const char *directory = !perf && names_directory(input.output) ? input.output : NULL;
	const struct ptmod_decode_opts *decode = &input.decode;
	const struct ptmod_trace_info *info;
	struct ptmod_totals totals = { 0 };

	if (decode->side || decode->vm || decode->vcpu_plus_one || decode->cr3 ||
	    decode->guest_pid || decode->guest_tid || decode->guest_name)
		cli_usage_error(
			"this format is not decoded, so only --pid, --tid and times can filter it");
	cli_refuse("engine stats", "is for decoding, and this format is not decoded");
	out_set_kind(perf ? FILE_PERF_EXPORT : FILE_RAW_TRACE);
	if (directory)
		input.output = NULL;
	input_open(path);
	info = ptmod_trace_info(input.trace);
	if (directory && mkdir(directory, out_guard_mode()) && errno != EEXIST)
		cli_fail("cannot make %s: %s; choose another place", directory, strerror(errno));
	for (uint32_t i = 0; directory && i < info->nr_streams; i++)
		write_stream(directory, i);
	if (!directory)
		write_one_file(perf);
	input.matched = true;
	input_finish(&totals);
	if (info->losses)
		cli_warn("trace was lost in %s places, which are marked in the output",
			 label_count(info->losses).text);
	return input.strict && info->losses ? EXIT_GAPS : EXIT_DONE;
}
