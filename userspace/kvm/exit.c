// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* One exit opened: the calls of its thread from the entry before it to the entry after it. */
#include "cli/input.h"
#include "cli/out.h"
#include "kvm/kvm.h"
#include "report/report.h"

static int take_call(void *arg, const struct ptmod_call *call)
{
	bool *any = arg;

	if (!*any)
		print_calls_header();
	*any = true;
	print_call(call, false);
	return 0;
}

int kvm_open_exit(const struct ptmod_kvm_exit *exit)
{
	bool any = false;
	struct ptmod_calls_handlers handlers = { .size = sizeof(handlers),
						 .arg = &any,
						 .call = take_call };
	struct ptmod_calls *calls;
	struct ptmod_error err;
	int status;

	kvm_print_exit(exit);
	if (!ptmod_trace_info(input.trace)->trace_bytes)
		cli_fail("%s holds no trace of that exit; record with ptdump record --vm",
			 input.path);
	input.decode.tid = exit->tid;
	if (exit->entry_ns)
		input.decode.from_tsc = ptmod_trace_ns_to_tsc(input.trace, exit->entry_ns);
	input.decode.to_tsc = ptmod_trace_ns_to_tsc(input.trace, exit->end_ns);
	cli_check(ptmod_calls_open(&calls, input.trace, &input.decode, &err), &err);
	cli_check(ptmod_calls_run(calls, &call_view, &handlers, &err), &err);
	print_calls_end();
	status = input_finish(ptmod_calls_totals(calls));
	ptmod_calls_close(calls);
	return status;
}
