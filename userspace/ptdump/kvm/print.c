// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The report in the columns of "perf kvm stat report", with two more after them; or as JSON. */
#include <inttypes.h>

#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "kvm/kvm.h"

#define MIN_NAME_WIDTH 20
#define MAX_NAME_WIDTH 60

static const struct {
	const char *name, *title;
} events[] = {
	[PTMOD_KVM_VMEXIT] = { "vmexit", "VM-EXIT" },
	[PTMOD_KVM_MMIO] = { "mmio", "MMIO Access" },
	[PTMOD_KVM_IOPORT] = { "ioport", "IO Port Access" },
	[PTMOD_KVM_MSR] = { "msr", "MSR Access" },
	[PTMOD_KVM_TRAP] = { "trap", "TRAP-EVENT" },
}, groupings[] = {
	[PTMOD_KVM_BY_REASON] = { "reason", NULL },
	[PTMOD_KVM_BY_FUNCTION] = { "guest-function", "Guest Function" },
	[PTMOD_KVM_BY_IP] = { "guest-ip", "Guest Address" },
	[PTMOD_KVM_BY_VCPU] = { "vcpu", "VM/VCPU" },
	[PTMOD_KVM_BY_PROCESS] = { "guest-process", "Guest Process" },
	[PTMOD_KVM_BY_THREAD] = { "guest-thread", "Guest Thread" },
};

static double microseconds(uint64_t ns)
{
	return (double)ns / 1000;
}

static void print_scope(void)
{
	const struct ptmod_kvm_opts *opts = &kvm_query.opts;

	out_str(opts->nr_pids ? "\n\nAnalyze events for pid(s) " :
				"\n\nAnalyze events for all VMs");
	for (size_t i = 0; i < opts->nr_pids; i++)
		out_printf("%s%d", i ? "," : "", opts->pids[i]);
	if (opts->tid)
		out_printf(", tid %d", opts->tid);
	if (opts->vcpu_plus_one)
		out_printf(", VCPU %d:\n\n", opts->vcpu_plus_one - 1);
	else
		out_str(", all VCPUs:\n\n");
}

static void print_row(const struct ptmod_kvm_report *report, const struct ptmod_kvm_row *row,
		      size_t width)
{
	size_t length = strlen(row->name);

	out_spaces(width > length ? width - length : 0);
	out_text(row->name);
	out_printf(" %10" PRIu64 " %8.2f%% %8.2f%% %9.2fus %9.2fus %9.2fus ( +-%7.2f%% )",
		   row->samples, percent(row->samples, report->samples),
		   percent(row->total_ns, report->total_ns), microseconds(row->min_ns),
		   microseconds(row->max_ns), row->mean_ns / 1000, row->mean_error * 100);
	out_printf(" %9.2fus %9.2fus\n", microseconds(row->median_ns), microseconds(row->p99_ns));
}

static void print_table(const struct ptmod_kvm_report *report)
{
	const char *title = groupings[kvm_query.opts.grouping].title;
	size_t width = MIN_NAME_WIDTH;

	for (size_t i = 0; i < report->nr_rows; i++) {
		size_t length = strlen(report->rows[i]->name);

		if (length > width && length <= MAX_NAME_WIDTH)
			width = length;
	}
	print_scope();
	out_printf("%*s %10s %9s %9s %11s %11s %16s %21s %11s\n\n", (int)width,
		   title ? title : events[kvm_query.opts.event].title, "Samples", "Samples%",
		   "Time%", "Min Time", "Max Time", "Avg time", "Median", "P99");
	for (size_t i = 0; i < report->nr_rows; i++)
		print_row(report, report->rows[i], width);
	out_printf("\nTotal Samples:%" PRIu64 ", Total events handled time:%.2fus.\n\n",
		   report->samples, microseconds(report->total_ns));
	if (report->lost)
		out_printf("Lost events: %" PRIu64 "\n\n", report->lost);
}

static void json_row(const struct ptmod_kvm_report *report, const struct ptmod_kvm_row *row)
{
	json_object(NULL);
	json_string("name", row->name);
	json_u64("samples", row->samples);
	json_double("samples_percent", percent(row->samples, report->samples));
	json_double("time_percent", percent(row->total_ns, report->total_ns));
	json_u64("total_ns", row->total_ns);
	json_u64("min_ns", row->min_ns);
	json_u64("max_ns", row->max_ns);
	json_double("mean_ns", row->mean_ns);
	json_double("mean_error_percent", row->mean_error * 100);
	json_u64("median_ns", row->median_ns);
	json_u64("p99_ns", row->p99_ns);
	json_end();
}

static void json_report(const struct ptmod_kvm_report *report)
{
	json_object(NULL);
	json_string("event", events[kvm_query.opts.event].name);
	json_string("by", groupings[kvm_query.opts.grouping].name);
	json_string("arch", report->arch);
	json_u64("samples", report->samples);
	json_u64("total_ns", report->total_ns);
	json_u64("unfinished", report->unfinished);
	json_u64("lost", report->lost);
	json_array("rows");
	for (size_t i = 0; i < report->nr_rows; i++)
		json_row(report, report->rows[i]);
	json_end();
	json_end();
}

void kvm_print_report(const struct ptmod_kvm_report *report)
{
	if (input.json)
		json_report(report);
	else
		print_table(report);
}

void kvm_print_exit(const struct ptmod_kvm_exit *exit)
{
	if (input.json) {
		json_object(NULL);
		json_u64("exit", exit->number);
		json_string("reason", exit->reason);
		json_i64("pid", exit->pid);
		json_i64("tid", exit->tid);
		json_i64("vcpu", exit->vcpu);
		json_address("guest_ip", exit->guest_ip);
		json_u64("time_ns", exit->begin_ns);
		json_u64("duration_ns", exit->end_ns - exit->begin_ns);
		json_end();
		return;
	}
	out_printf("%s  exit %" PRIu64 ": VM %d, vCPU %d, tid %d: ",
		   label_seconds(exit->begin_ns).text, exit->number, exit->pid, exit->vcpu,
		   exit->tid);
	out_text(exit->reason);
	out_printf(" at 0x%" PRIx64 " took %.2fus\n", exit->guest_ip,
		   microseconds(exit->end_ns - exit->begin_ns));
}

bool kvm_is_idle(const struct ptmod_kvm_exit *exit)
{
	static const char *const halts[] = { "HLT", "hlt", "idle-halt", "WFx" };

	for (size_t i = 0; !kvm_query.opts.reason && i < ARRAY_SIZE(halts); i++) {
		if (!strcmp(exit->reason, halts[i]))
			return true;
	}
	return false;
}

void kvm_list_if_slow(void *unused, const struct ptmod_kvm_exit *exit)
{
	(void)unused;
	if (exit->end_ns - exit->begin_ns > kvm_query.slow_ns && !kvm_is_idle(exit))
		kvm_print_exit(exit);
}
