// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Keeps no state, so any thread may call. A file that is missing reads as empty. */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <ptmod/capture.h>

#include "capture/host.h"
#include "uapi/ptmod.h"
#include "util/thread.h"

#define THREAD_STACK_SIZE (512 << 10)
#define USE_THE_MODEL \
	"to record on a model of a PT CPU instead, run 'ptmod-vm -- ptdump record ...'"
#define SECURE_BOOT_PATH "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"

bool host_read(char *text, size_t size, const char *path_format, ...)
{
	char path[PATH_MAX];
	va_list args;
	ssize_t got;
	int fd;

	va_start(args, path_format);
	vsnprintf(path, sizeof(path), path_format, args);
	va_end(args);
	memset(text, 0, size);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	got = read(fd, text, size - 1);
	close(fd);
	if (got > 0 && text[got - 1] == '\n')
		text[got - 1] = '\0';
	return got >= 0;
}

void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void host_raise_priority(void)
{
	(void)!nice(HURRY_NICENESS);
}

int host_thread(pthread_t *thread, const char *name, void *(*run)(void *arg), void *arg,
		struct ptmod_error *err)
{
	int error = -thread_start_sized(thread, THREAD_STACK_SIZE, run, arg);

	if (error)
		return error_set(err, -error,
				 "cannot start a thread: %s; raise 'ulimit -u' or 'ulimit -v'",
				 strerror(error));
	pthread_setname_np(*thread, name);
	return 0;
}

#ifdef __x86_64__
uint64_t host_tsc(void)
{
	/* Or RDTSC could run ahead of what it is to date. */
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

static void identify_cpu(struct ptmod_capture_host *host)
{
	unsigned int eax, ebx, ecx, edx;

	__cpuid(0, eax, ebx, ecx, edx);
	host->intel = ebx == signature_INTEL_ebx;
	__cpuid(1, eax, ebx, ecx, edx);
	host->hypervisor = ecx & 1U << 31;
	host->has_pt = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ebx & 1U << 25;
}
#else
uint64_t host_tsc(void)
{
	return 0;
}

static void identify_cpu(struct ptmod_capture_host *host)
{
	(void)host;
}
#endif

static enum ptmod_lockdown lockdown_level(void)
{
	char text[128];

	host_read(text, sizeof(text), "/sys/kernel/security/lockdown");
	if (strstr(text, "[confidentiality]"))
		return PTMOD_LOCKDOWN_CONFIDENTIALITY;
	return strstr(text, "[integrity]") ? PTMOD_LOCKDOWN_INTEGRITY : PTMOD_LOCKDOWN_NONE;
}

void ptmod_capture_get_host(struct ptmod_capture_host *to)
{
	struct ptmod_capture_host host = {
		.lockdown = lockdown_level(),
		.module_loaded = !access("/sys/module/ptmod", F_OK),
	};
	char variable[8];

	identify_cpu(&host);
	/* The variable's value follows four bytes of attributes. */
	host_read(variable, sizeof(variable), SECURE_BOOT_PATH);
	host.secure_boot = variable[4] == 1;
	sized_export(to, &host, sizeof(host));
}

static int explain_no_pt(const struct ptmod_capture_host *host, struct ptmod_error *err)
{
	const char *why = "Intel CPUs have it from Broadwell and Goldmont on";

	if (!host->intel)
		why = "it is not an Intel CPU";
	else if (host->hypervisor)
		why = "this is a virtual machine, and its hypervisor hides PT (use the host, or a bare-metal instance)";
	return error_set(err, -ENODEV, "this CPU has no Intel PT: %s; " USE_THE_MODEL, why);
}

/* What makes the kernel refuse an unsigned module, or NULL. */
static const char *signature_demand(const struct ptmod_capture_host *host)
{
	char text[8];

	if (host->secure_boot)
		return "Secure Boot is on";
	if (host->lockdown != PTMOD_LOCKDOWN_NONE)
		return "the kernel is in lockdown";
	host_read(text, sizeof(text), "/sys/module/module/parameters/sig_enforce");
	return text[0] == 'Y' ? "the kernel enforces module signatures" : NULL;
}

static int explain_no_device(struct ptmod_error *err)
{
	static const char load[] =
		"the ptmod module is not loaded; load it with 'sudo modprobe ptmod', or 'sudo insmod ptmod.ko' where it was built";
	struct ptmod_capture_host host = { .size = sizeof(host) };
	const char *demand;

	ptmod_capture_get_host(&host);
	if (host.module_loaded)
		return error_set(
			err, -ENOENT,
			"the ptmod module is loaded, but %s is missing; in a container, pass in %s and its numbered rings as devices",
			PTMOD_CONTROL_PATH, PTMOD_CONTROL_PATH);
	if (!host.has_pt)
		return explain_no_pt(&host, err);
	demand = signature_demand(&host);
	if (!demand)
		return error_set(err, -ENOENT, "%s", load);
	return error_set(
		err, -ENOENT,
		"%s. As %s, it must be signed: install it through DKMS, and enrol the key with 'sudo mokutil --import /var/lib/dkms/mok.pub'",
		load, demand);
}

int host_explain_device(int error, struct ptmod_error *err)
{
	if (error == ENOENT || error == ENODEV || error == ENXIO)
		return explain_no_device(err);
	if (error == EACCES || error == EPERM)
		return error_set(
			err, -error,
			"no permission to open %s; run as root (sudo), or with CAP_PERFMON and access to %s*",
			PTMOD_CONTROL_PATH, PTMOD_CONTROL_PATH);
	return error_set(err, -error, "cannot open %s: %s", PTMOD_CONTROL_PATH, strerror(error));
}

int host_explain_perf(int error, struct ptmod_error *err)
{
	const char *fix = "the kernel needs CONFIG_PERF_EVENTS, and version 5.12 or later";

	if (error == EACCES || error == EPERM)
		fix = "run as root (sudo), or set the sysctl kernel.perf_event_paranoid to 2 or less; in a container, allow the system call";
	else if (error == EMFILE)
		fix = "raise 'ulimit -n'";
	return error_set(err, -error, "cannot watch for new code with perf_event_open: %s; %s",
			 strerror(error), fix);
}

int host_check_kernel_text(struct ptmod_error *err)
{
	int fd;

	if (lockdown_level() == PTMOD_LOCKDOWN_CONFIDENTIALITY)
		return error_set(
			err, -EPERM,
			"kernel lockdown (confidentiality) forbids tracing the kernel; trace user mode, or boot with lockdown=integrity");
	fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, -errno,
				 "cannot read the kernel's code from /proc/kcore: %s; %s",
				 strerror(errno),
				 errno == ENOENT ? "the kernel needs CONFIG_PROC_KCORE" :
						   "run as root (sudo), or trace user mode only");
	close(fd);
	return 0;
}
