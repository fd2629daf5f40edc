// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A black box tells where a crash found each CPU, and a recording only where each oops was. */
#include <inttypes.h>

#include <ptmod/calls.h>

#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/kernel_stops.h"
#include "report/report.h"

static bool is_wanted(const struct ptmod_kernel_stop *stop, const struct ptmod_snapshot *snapshot)
{
	const struct ptmod_decode_opts *decode = &input.decode;

	if ((decode->pid && stop->pid != decode->pid) || (decode->tid && stop->tid != decode->tid))
		return false;
	if (stop->kind == PTMOD_STOP_BYSTANDER)
		return decode->pid || decode->tid;
	return !snapshot ||
	       (snapshot->tid == stop->tid && !strcmp(snapshot->trigger, kernel_stop_name(stop)));
}

const struct ptmod_kernel_stop *choose_kernel_stop(int cpu, bool of_end,
						   const struct ptmod_snapshot *snapshot)
{
	const struct ptmod_kernel_stop *stop, *chosen = NULL;

	for (size_t i = 0; (stop = ptmod_trace_kernel_stop(input.trace, i)); i++) {
		if ((cpu >= 0 ? stop->cpu == cpu : of_end && is_wanted(stop, snapshot)) &&
		    (!chosen || stop->kind != PTMOD_STOP_BYSTANDER))
			chosen = stop;
	}
	if (cpu >= 0 && !chosen)
		cli_fail("%s has no oops or panic that stopped CPU %d; leave out --on-cpu",
			 input.path, cpu);
	return chosen;
}

const char *kernel_stop_name(const struct ptmod_kernel_stop *stop)
{
	static const char *const names[] = {
		[PTMOD_STOP_BYSTANDER] = "stopped",
		[PTMOD_STOP_OOPS] = "oops",
		[PTMOD_STOP_PANIC] = "panic",
	};

	return names[stop->kind];
}

void print_kernel_stop(const struct ptmod_kernel_stop *stop)
{
	if (stop->kind == PTMOD_STOP_BYSTANDER)
		out_str(" was stopped");
	else
		out_printf(" caused %s on CPU %d",
			   stop->kind == PTMOD_STOP_OOPS ? "an oops" : "a panic", stop->cpu);
}

void print_unseen_stop(const struct ptmod_kernel_stop *stop)
{
	struct ptmod_context context = {
		.pid = stop->pid, .tid = stop->tid, .cpu = stop->cpu, .vm = -1, .vcpu = -1
	};
	bool has_ip = stop->has_ip && stop->kind != PTMOD_STOP_PANIC;
	char thread[PTMOD_LABEL_MAX];

	if (input.json) {
		json_object("untraced");
		json_string("kernel", kernel_stop_name(stop));
		json_context(&context);
		if (has_ip)
			json_address("ip", stop->ip);
		json_end();
		return;
	}
	ptmod_context_label(input.trace, &context, thread);
	out_text(thread);
	print_kernel_stop(stop);
	if (has_ip)
		out_printf(" at 0x%" PRIx64, stop->ip);
	out_str(stop->kind == PTMOD_STOP_BYSTANDER && !is_kernel_address(stop->ip) ?
			", in user mode\n" :
			", but the trace lacks that moment\n");
}
