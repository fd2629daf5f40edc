// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump kvm stat: picks the form, and holds the options that say what to count. */
#include "cli/input.h"
#include "commands.h"
#include "kvm/kvm.h"

struct kvm_query kvm_query = { .opts.size = sizeof(kvm_query.opts) };

const char *opt_kvm_pids(const char *text, void *unused)
{
	static VEC(int32_t) pids;
	char *copy = cli_need(strdup(text)), *rest = copy;
	const char *expected = NULL;

	(void)unused;
	while (rest && !expected) {
		cli_push(&pids, 0);
		expected = opt_positive(strsep(&rest, ","), &pids.at[pids.len - 1]);
	}
	kvm_query.opts.pids = pids.at;
	kvm_query.opts.nr_pids = pids.len;
	free(copy);
	return expected ? "process ids, such as 812 or 812,907" : NULL;
}

static const char *opt_key(const char *text, void *to)
{
	static const struct {
		const char *name;
		enum ptmod_kvm_order order;
	} keys[] = {
		{ "sample", PTMOD_KVM_SORT_SAMPLES },  { "percent_sample", PTMOD_KVM_SORT_SAMPLES },
		{ "time", PTMOD_KVM_SORT_TOTAL },      { "percent_time", PTMOD_KVM_SORT_TOTAL },
		{ "max_t", PTMOD_KVM_SORT_MAX },       { "min_t", PTMOD_KVM_SORT_MIN },
		{ "mean_t", PTMOD_KVM_SORT_MEAN },     { "ev_name", PTMOD_KVM_SORT_NAME },
		{ "median_t", PTMOD_KVM_SORT_MEDIAN }, { "p99_t", PTMOD_KVM_SORT_P99 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (!strcmp(text, keys[i].name)) {
			*(enum ptmod_kvm_order *)to = keys[i].order;
			return NULL;
		}
	}
	return "sample, time, max_t, min_t, mean_t, median_t, p99_t or ev_name";
}

/* A bare number is microseconds, as in perf. */
static const char *opt_slow(const char *text, void *to)
{
	uint32_t microseconds;

	kvm_query.list_slow = true;
	if (opt_u32(text, &microseconds))
		return opt_duration(text, to);
	*(uint64_t *)to = microseconds * 1000ULL;
	return NULL;
}

const struct cli_option kvm_query_options[] = {
	{ .help = "What to count" },
	{ "event", 0, "vmexit|mmio|ioport|msr|trap", opt_choice, &kvm_query.opts.event,
	  "exits (default), accesses to devices or MSRs, or arm64's traps" },
	{ "pid", 'p', "PID[,PID]", opt_kvm_pids, NULL, "only the guests of these VMMs" },
	{ "vcpu", 0, "N", opt_vcpu, &kvm_query.opts.vcpu_plus_one, "only this vCPU" },
	{ "tid", 0, "N", opt_positive, &kvm_query.opts.tid, "only this thread" },
	{ "reason", 0, "NAME", opt_string, &kvm_query.opts.reason,
	  "only this reason, such as HLT or 0x3f8:POUT" },
	{ .help = "How to show it" },
	{ "by", 0, "reason|guest-function|guest-ip|vcpu|guest-process|guest-thread", opt_choice,
	  &kvm_query.opts.grouping,
	  "what a row stands for; guest-function, -process and -thread need a recording with the guest's trace" },
	{ "key", 'k', "KEY", opt_key, &kvm_query.order,
	  "sort by sample (default), time (the total), max_t, min_t, mean_t, median_t, p99_t or ev_name" },
	{ "duration", 0, "USECS", opt_slow, &kvm_query.slow_ns,
	  "first list each event that took longer; halts only with --reason" },
	/* perf's, so that its command lines work. */
	{ "stdio", 0, NULL, opt_ignored, NULL, NULL },
	{ "force", 'f', NULL, opt_ignored, NULL, NULL },
	{ 0 },
};

int cmd_kvm(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(int argc, char **argv);
	} forms[] = { { "report", kvm_report }, { "record", kvm_record }, { "live", kvm_live } };

	if (argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")))
		return kvm_report(argc, argv);
	cli_set_command("kvm stat");
	if (argc < 2 || strcmp(argv[1], "stat") != 0)
		cli_usage_error("the command is 'kvm stat', followed by report, record or live");
	for (size_t i = 0; argc > 2 && i < ARRAY_SIZE(forms); i++) {
		if (!strcmp(argv[2], forms[i].name))
			return forms[i].run(argc - 2, argv + 2);
	}
	return kvm_report(argc - 1, argv + 1);
}
