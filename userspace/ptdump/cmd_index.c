// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump index: writes FILE.idx, with which later commands decode only what they need. */
#include <ptmod/index.h>

#include "cli/format.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "commands.h"
#include "report/report.h"

static const struct cli_option options[] = {
	{ "json", 0, NULL, opt_flag, &input.json, "print JSON" },
	{ "jobs", 'j', "N", opt_jobs, &input.decode.jobs, "workers (default: one for each CPU)" },
	{ "stats", 0, NULL, opt_flag, &input.stats, "tell on stderr how the work was done" },
	{ "strict", 0, NULL, opt_flag, &input.strict, "exit with status 3 if the trace has gaps" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "index",
	.operands = "[FILE]",
	.about = "Writes FILE.idx, which holds the call stacks at many places in the trace.\n"
		 "Other commands find it, and then decode only the parts that they need.",
	.example = "ptdump index && ptdump calls --time 2.5s,2.501s",
	.options = options,
	.more_options = { trace_options },
	.max_operands = 1,
};

int cmd_index(int argc, char **argv)
{
	struct ptmod_index_info info = { .size = sizeof(info) };
	struct ptmod_calls *calls;
	struct ptmod_error err;
	char *path;

	cli_parse(&command, argc, argv);
	input_open(argv[0]);
	cli_check(ptmod_calls_open(&calls, input.trace, &input.decode, &err), &err);
	cli_check(ptmod_index_save(calls, &info, &err), &err);
	progress_clear();
	path = cli_format("%s" PTMOD_INDEX_SUFFIX, input.path);
	if (input.json) {
		json_object(NULL);
		json_string("file", path);
		json_u64("bytes", info.file_bytes);
		json_u64("checkpoints", info.checkpoints);
		json_end();
	} else {
		out_text(path);
		out_printf(": %s, %s checkpoint%s\n", label_bytes(info.file_bytes).text,
			   label_count(info.checkpoints).text, info.checkpoints == 1 ? "" : "s");
	}
	free(path);
	return finish_calls(calls);
}
