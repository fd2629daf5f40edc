// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump check: can this machine trace, with what features, and if not, what to do. */
#include <sys/utsname.h>

#include <ptmod/capture.h>

#include "check/selftest.h"
#include "cli/json.h"
#include "cli/out.h"
#include "commands.h"

#define LABEL "  %-16s"

struct verdict {
	bool user, kernel;
	struct ptmod_error why_not_user, why_not_kernel;
	struct utsname system;
	struct ptmod_capture_host host;
};

static const char *const lockdown_names[] = { "none", "integrity", "confidentiality" };

static bool get_cpu(uint32_t number, struct ptmod_capture_cpu *cpu)
{
	cpu->size = sizeof(*cpu);
	return ptmod_capture_get_cpu(number, cpu, NULL) > 0;
}

static void print_values(const char *label, uint32_t allowed)
{
	if (!allowed)
		return;
	out_printf(LABEL, label);
	for (unsigned int n = 0; allowed >> n; n++) {
		if (allowed & 1U << n)
			out_printf(" %u", n);
	}
	out_char('\n');
}

static void print_features(const char *label, uint32_t features)
{
	bool any = false;

	out_printf(LABEL, label);
	for (uint32_t bit = 1; ptmod_feature_name(bit); bit <<= 1) {
		if (features & bit)
			any = out_printf(" %s", ptmod_feature_name(bit));
	}
	out_str(any ? "\n" : " -\n");
}

static void print_cpus(uint32_t first, uint32_t last, const struct ptmod_capture_cpu *cpu)
{
	if (first == last)
		out_printf("CPU %u: ", first);
	else
		out_printf("CPUs %u-%u: ", first, last);
	if (!cpu->online) {
		out_str("offline\n");
		return;
	}
	out_printf("family %u, model %u, stepping %u, TSC at %u MHz\n", cpu->family, cpu->model,
		   cpu->stepping, (cpu->tsc_khz + 500) / 1000);
	print_features("options", cpu->features);
	print_features("lacks", ~cpu->features);
	print_values("mtc-period", cpu->mtc_periods);
	print_values("cyc-threshold", cpu->cyc_thresholds);
	print_values("psb-period", cpu->psb_periods);
	out_printf(LABEL " %u\n", "address ranges", cpu->nr_ranges);
	out_printf(LABEL " %s\n", "ToPA",
		   cpu->multi_topa ? "many entries" : "one entry, so a late interrupt loses trace");
	out_printf(LABEL " %s\n", "with VMX on", cpu->traces_in_vmx ? "traces" : "cannot trace");
}

static bool alike(const struct ptmod_capture_cpu *a, const struct ptmod_capture_cpu *b)
{
	return a->online == b->online && a->features == b->features && a->model == b->model &&
	       a->nr_ranges == b->nr_ranges && a->mtc_periods == b->mtc_periods &&
	       a->cyc_thresholds == b->cyc_thresholds && a->psb_periods == b->psb_periods &&
	       a->multi_topa == b->multi_topa && a->traces_in_vmx == b->traces_in_vmx;
}

static void print_host(const struct ptmod_capture_host *host)
{
	out_printf(LABEL " %s\n", "Intel PT", host->has_pt ? "yes" : "no");
	out_printf(LABEL " %s\n", "module", host->module_loaded ? "loaded" : "not loaded");
	out_printf(LABEL " %s\n", "hypervisor", host->hypervisor ? "yes" : "no");
	out_printf(LABEL " %s\n", "Secure Boot", host->secure_boot ? "on" : "off");
	out_printf(LABEL " %s\n", "lockdown", lockdown_names[host->lockdown]);
}

static void print_text(const struct verdict *verdict)
{
	struct ptmod_capture_cpu cpu, next;
	bool more = get_cpu(0, &next);

	out_printf("ptdump %s on Linux %s\n", ptmod_version(), verdict->system.release);
	print_host(&verdict->host);
	for (uint32_t first = 0, last = 0; more; first = ++last) {
		cpu = next;
		while ((more = get_cpu(last + 1, &next)) && alike(&cpu, &next))
			last++;
		print_cpus(first, last, &cpu);
	}
	if (verdict->kernel)
		out_str("This machine can trace, in user and kernel mode.\n");
	else if (verdict->user)
		out_printf("This machine can trace user mode. For --kernel: %s.\n",
			   verdict->why_not_kernel.message);
}

static void json_values(const char *key, uint32_t allowed)
{
	json_array(key);
	for (unsigned int n = 0; allowed >> n; n++) {
		if (allowed & 1U << n)
			json_u64(NULL, n);
	}
	json_end();
}

static void json_cpu(uint32_t number, const struct ptmod_capture_cpu *cpu)
{
	json_object(NULL);
	json_u64("cpu", number);
	json_bool("online", cpu->online);
	json_u64("family", cpu->family);
	json_u64("model", cpu->model);
	json_u64("stepping", cpu->stepping);
	json_u64("tsc_khz", cpu->tsc_khz);
	json_array("options");
	for (uint32_t bit = 1; ptmod_feature_name(bit); bit <<= 1) {
		if (cpu->features & bit)
			json_string(NULL, ptmod_feature_name(bit));
	}
	json_end();
	json_values("mtc_periods", cpu->mtc_periods);
	json_values("cyc_thresholds", cpu->cyc_thresholds);
	json_values("psb_periods", cpu->psb_periods);
	json_u64("address_ranges", cpu->nr_ranges);
	json_bool("multi_topa", cpu->multi_topa);
	json_bool("traces_in_vmx", cpu->traces_in_vmx);
	json_end();
}

/* Leaves the object open. */
static void print_json(const struct verdict *verdict)
{
	struct ptmod_capture_cpu cpu;

	json_object(NULL);
	json_string("version", ptmod_version());
	json_string("kernel", verdict->system.release);
	json_bool("intel_pt", verdict->host.has_pt);
	json_bool("module_loaded", verdict->host.module_loaded);
	json_bool("hypervisor", verdict->host.hypervisor);
	json_bool("secure_boot", verdict->host.secure_boot);
	json_string("lockdown", lockdown_names[verdict->host.lockdown]);
	json_bool("can_trace", verdict->user);
	json_string("problem", verdict->user ? NULL : verdict->why_not_user.message);
	json_bool("can_trace_kernel", verdict->kernel);
	json_string("kernel_problem",
		    verdict->user && !verdict->kernel ? verdict->why_not_kernel.message : NULL);
	json_array("cpus");
	for (uint32_t number = 0; get_cpu(number, &cpu); number++)
		json_cpu(number, &cpu);
	json_end();
}

/* Returns how many modes failed. */
static unsigned int run_selftest(bool json)
{
	static const char *const outcomes[] = { "ok", "skipped", "failed" };
	struct selftest_result result;
	unsigned int failures = 0;

	if (json)
		json_array("selftest");
	else
		out_str("\nSelf-test:\n");
	for (size_t i = 0; selftest_run(i, &result); i++) {
		failures += result.outcome == SELFTEST_FAILED;
		if (json) {
			json_object(NULL);
			json_string("mode", result.mode);
			json_string("outcome", outcomes[result.outcome]);
			json_string("detail", result.detail.message);
			json_end();
		} else {
			out_printf(LABEL " %-8s", result.mode, outcomes[result.outcome]);
			out_text(result.detail.message);
			out_char('\n');
			out_flush();
		}
	}
	if (json)
		json_end();
	return failures;
}

int cmd_check(int argc, char **argv)
{
	bool json = false, selftest = false;
	const struct cli_option options[] = {
		{ "selftest", 0, NULL, opt_flag, &selftest,
		  "trace a known workload in each mode, and verify its flow" },
		{ "json", 0, NULL, opt_flag, &json, "print JSON" },
		{ 0 },
	};
	const struct cli_command command = {
		.name = "check",
		.about = "Tells whether this machine can trace, and with what options. "
			 "If it cannot, says what is in the way and exits with 1.",
		.example = "sudo ptdump check\nsudo ptdump check --selftest",
		.options = options,
	};
	struct verdict verdict = { .host.size = sizeof(verdict.host) };
	unsigned int failures = 0;

	cli_parse(&command, argc, argv);
	uname(&verdict.system);
	ptmod_capture_get_host(&verdict.host);
	verdict.user = !ptmod_capture_check(0, &verdict.why_not_user);
	verdict.kernel =
		verdict.user && !ptmod_capture_check(PTMOD_CAPTURE_KERNEL, &verdict.why_not_kernel);
	if (json)
		print_json(&verdict);
	else
		print_text(&verdict);
	if (selftest && verdict.user)
		failures = run_selftest(json);
	if (json)
		json_end();
	out_flush();
	if (!verdict.user)
		cli_warn("%s", verdict.why_not_user.message);
	if (failures)
		cli_warn("%u modes failed; please report a bug, with this output and that of dmesg",
			 failures);
	return verdict.user && !failures ? EXIT_DONE : EXIT_FAILED;
}
