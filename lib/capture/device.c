// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Opened and closed on the caller's thread. In between, any thread may make a call. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <ptmod/capture.h>

#include "capture/device.h"
#include "capture/host.h"

/* The library's features go to the driver as they are. */
#define FEATURE(ours, theirs, name, meaning)                                                       \
	{                                                                                          \
		PTMOD_FEATURE_##ours / (PTMOD_FEATURE_##ours == PTMOD_OPT_##theirs), name, meaning \
	}

static const struct feature {
	uint32_t bit;
	const char *name, *meaning;
} features[] = {
	FEATURE(MTC, MTC, "mtc", "MTC time stamps"),
	FEATURE(CYC, CYC, "cyc", "cycle counts"),
	FEATURE(NO_TSC, NO_TSC, "no-tsc", "tracing without time"),
	FEATURE(NO_RETCOMP, NO_RETCOMP, "no-retcomp", "uncompressed returns"),
	FEATURE(NO_BRANCH, NO_BRANCH, "no-branch", "tracing without branches"),
	FEATURE(PTWRITE, PTWRITE, "ptwrite", "PTWRITE"),
	FEATURE(PTWRITE_IP, PTWRITE_FUP, "ptwrite-ip", "PTWRITE"),
	FEATURE(POWER, POWER, "power", "power events"),
	FEATURE(EVENTS, EVENTS, "events", "Event Trace"),
	FEATURE(NO_TNT, NO_TNT, "no-tnt", "tracing without TNT packets"),
	FEATURE(CR3, CR3, "cr3", "CR3 filtering"),
};

static const struct feature *first_feature(uint64_t bits)
{
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		if (bits & features[i].bit)
			return &features[i];
	}
	return NULL;
}

const char *ptmod_feature_name(uint32_t feature)
{
	const struct feature *found = first_feature(feature);

	return found && found->bit == feature ? found->name : NULL;
}

int device_call(const struct device *device, unsigned long request, void *arg)
{
	int result;

	do
		result = ioctl(device->fd, request, arg);
	while (result < 0 && errno == EINTR);
	return result < 0 ? -errno : result;
}

static int open_control(struct device *device, struct ptmod_error *err)
{
	*device = (struct device){ .fd = open(PTMOD_CONTROL_PATH, O_RDWR | O_CLOEXEC) };
	return device->fd < 0 ? host_explain_device(errno, err) : 0;
}

static int get_caps(const struct device *device, uint32_t cpu, struct ptmod_caps *caps,
		    struct ptmod_error *err)
{
	int status;

	*caps = (struct ptmod_caps){ .size = sizeof(*caps), .cpu = cpu };
	status = device_call(device, PTMOD_IOC_GET_CAPS, caps);
	if (status == -EINVAL && cpu) {
		memset(caps, 0, sizeof(*caps));
		return 0;
	}
	if (status < 0 || caps->abi_version != PTMOD_ABI_VERSION)
		return error_set(
			err, -EPROTO,
			"%s does not belong to a ptmod module that libptmod %s knows; load the module of the same release",
			PTMOD_CONTROL_PATH, PTMOD_VERSION);
	return 0;
}

int device_open(struct device *device, struct ptmod_error *err)
{
	int status = open_control(device, err);

	for (uint32_t cpu = 0; !status && (!cpu || cpu < device->caps.at[0].nr_cpus); cpu++) {
		struct ptmod_caps caps;

		status = get_caps(device, cpu, &caps, err);
		if (!status && vec_push(&device->caps, caps))
			status = error_nomem(err);
	}
	return status;
}

void device_close(struct device *device)
{
	close_fd(&device->fd);
	vec_free(&device->caps);
}

static void export_cpu(struct ptmod_capture_cpu *to, const struct ptmod_caps *caps)
{
	struct ptmod_capture_cpu info = {
		.features = caps->options,
		.mtc_periods = caps->mtc_periods,
		.cyc_thresholds = caps->cyc_thresholds,
		.psb_periods = caps->psb_periods,
		.nr_ranges = caps->nr_ranges,
		.family = caps->family,
		.model = caps->model,
		.stepping = caps->stepping,
		.tsc_khz = caps->tsc_khz,
		.online = caps->flags & PTMOD_CPU_ONLINE,
		.multi_topa = caps->flags & PTMOD_CPU_MULTI_TOPA,
		.traces_in_vmx = !(caps->flags & PTMOD_CPU_NO_TRACE_IN_VMX),
	};

	sized_export(to, &info, sizeof(info));
}

int ptmod_capture_get_cpu(uint32_t cpu, struct ptmod_capture_cpu *info, struct ptmod_error *err)
{
	struct device device;
	int status = device_open(&device, err);

	if (!status && cpu < device.caps.len) {
		export_cpu(info, &device.caps.at[cpu]);
		status = 1;
	}
	device_close(&device);
	return status;
}

static int explain_option(const struct ptmod_refusal *refusal, int code, struct ptmod_error *err)
{
	const struct feature *feature = first_feature(refusal->detail);

	return error_set(
		err, code,
		"CPU %d does not support the option %s (%s); leave it out, or see 'ptdump check' for what each CPU takes",
		refusal->cpu, feature ? feature->name : "asked for",
		feature ? feature->meaning : "unknown to this library");
}

static int explain_value(const char *name, unsigned int value, const struct ptmod_refusal *refusal,
			 int code, struct ptmod_error *err)
{
	char good[16 * sizeof(", 15")] = "none";
	size_t length = 0;

	for (unsigned int n = 0; n < 16; n++) {
		if (refusal->detail & 1U << n)
			length += snprintf(good + length, sizeof(good) - length, "%s%u",
					   length ? ", " : "", n);
	}
	return error_set(err, code, "CPU %d does not support %s %u; the values it takes: %s",
			 refusal->cpu, name, value, good);
}

/* The refusals that concern one CPU, as what follows "CPU N ". */
static const char *const cpu_reasons[] = {
	[PTMOD_REASON_NO_CPU] = "is absent or offline; choose from /sys/devices/system/cpu/online",
	[PTMOD_REASON_BUSY_PTMOD] =
		"is busy with another ptmod trace, and a trace of whole CPUs (-a, -C) shares them with none; end that one ('fuser -v /dev/ptrace' finds it), or give each its own CPUs with -C",
	[PTMOD_REASON_BUSY_PERF] =
		"is busy: perf holds its trace hardware (an intel_pt event or, on older CPUs, LBR or BTS); end that perf or debugger session",
	[PTMOD_REASON_BUSY_OTHER] =
		"is busy: something other than perf has switched PT on; unload other PT drivers, or detach the hardware debugger",
	[PTMOD_REASON_VMX] =
		"cannot trace while VMX is on; stop all virtual machines and run 'sudo rmmod kvm_intel'",
};

static const char *const other_reasons[] = {
	[PTMOD_REASON_FIELD] = "the driver refused options that contradict each other",
	[PTMOD_REASON_RING_SIZE] =
		"the driver refused the ring's layout; the skid may be at most half of the ring size",
	[PTMOD_REASON_NO_CPU] =
		"none of the chosen CPUs is online; choose from /sys/devices/system/cpu/online",
	[PTMOD_REASON_MEMORY_LIMIT] =
		"the rings would exceed the module's memory limit; lower --ring-size, or raise /sys/module/ptmod/parameters/max_memory_mb",
	[PTMOD_REASON_MEMLOCK] =
		"the rings would exceed the limit on locked memory; lower --ring-size, or raise 'ulimit -l'",
	[PTMOD_REASON_NO_TASK] = "the process to trace has ended",
	[PTMOD_REASON_MAY_NOT_HOLD] =
		"making another user's process wait needs CAP_KILL; record as root",
	[PTMOD_REASON_BUSY_TASK] =
		"the process is being traced already, and can be in only one trace; end the other ('fuser -v /dev/ptrace' finds it)",
	[PTMOD_REASON_KVM_PT_MODE] =
		"KVM gives Intel PT to its guests, so the host cannot trace; load kvm_intel with pt_mode=0",
	[PTMOD_REASON_SECURITY] =
		"a security module, such as SELinux, forbids this process to trace with perf events, and so with ptmod; see the audit log",
	[PTMOD_REASON_LOCKDOWN] =
		"kernel lockdown forbids tracing the kernel; trace user mode, or boot with lockdown=integrity",
	[PTMOD_REASON_BREAKPOINT] =
		"a trigger cannot be set: no debug register is free, or the kernel forbids a breakpoint there; use fewer triggers, or detach debuggers",
};

int device_explain(const struct ptmod_config *config, const struct ptmod_refusal *refusal,
		   int error, struct ptmod_error *err)
{
	uint32_t reason = refusal->reason;

	switch (reason) {
	case PTMOD_REASON_OPTION:
		return explain_option(refusal, -error, err);
	case PTMOD_REASON_MTC_PERIOD:
		return explain_value("mtc-period", config->mtc_period, refusal, -error, err);
	case PTMOD_REASON_CYC_THRESHOLD:
		return explain_value("cyc-threshold", config->cyc_threshold, refusal, -error, err);
	case PTMOD_REASON_PSB_PERIOD:
		return explain_value("psb-period", config->psb_period, refusal, -error, err);
	case PTMOD_REASON_NR_RANGES:
		return error_set(err, -error,
				 "CPU %d has %u address ranges for --filter and --stop-at; %s",
				 refusal->cpu, (unsigned int)refusal->detail,
				 refusal->detail ? "use no more than that" : "leave them out");
	default:
		break;
	}
	if (refusal->cpu >= 0 && reason < ARRAY_SIZE(cpu_reasons) && cpu_reasons[reason])
		return error_set(err, -error, "CPU %d %s", refusal->cpu, cpu_reasons[reason]);
	if (reason < ARRAY_SIZE(other_reasons) && other_reasons[reason])
		return error_set(err, -error, "%s", other_reasons[reason]);
	if (error == ENOMEM)
		return error_set(err, -error, "no memory for the rings; lower --ring-size");
	return error_set(err, -error, "the driver refused the trace: %s; see dmesg",
			 strerror(error));
}
