// SPDX-License-Identifier: GPL-2.0
/*
 * Asks lockdown and the security modules whether the calling task may have a trace, with the
 * questions that perf would ask for it. Process context.
 */
#include <linux/perf_event.h>
#include <linux/security.h>

#include "refusal.h"
#include "security.h"

/*
 * No kernel exports security_perf_event_open(), but making an event for a CPU calls it, with
 * PERF_SECURITY_CPU. The guard in cpu.c does not serve: only a CPU's first user makes one.
 */
static int security_ask_for_cpu(struct perf_event_attr *attr)
{
	struct perf_event *event =
		perf_event_create_kernel_counter(attr, raw_smp_processor_id(), NULL, NULL, NULL);

	/* The CPU has just gone offline, which perf finds out only after it has asked. */
	if (event == ERR_PTR(-ENODEV))
		return 0;
	return IS_ERR(event) ? PTR_ERR(event) : perf_event_release_kernel(event);
}

static int security_ask_for_kernel(struct perf_event_attr *attr)
{
#if !defined(HAVE_PERF_ALLOW_KERNEL)
	return 0;
#elif defined(HAVE_PERF_ALLOW_ATTR)
	return perf_allow_kernel(attr);
#else
	return perf_allow_kernel();
#endif
}

/* Return: 0, or the errno with which the trace is forbidden. */
int ptmod_security_check(const struct ptmod_config *config, struct ptmod_refusal *refusal)
{
	bool kernel = config->flags & PTMOD_F_KERNEL;
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = !kernel,
	};
	int err;

	/* A trace of the kernel gives away its addresses, as perf's samples would. */
	if (kernel && security_locked_down(LOCKDOWN_PERF))
		return ptmod_refuse(refusal, -EPERM, PTMOD_REASON_LOCKDOWN, -1, 0);
	err = security_ask_for_cpu(&attr);
	if (!err && kernel)
		err = security_ask_for_kernel(&attr);
	if (err && err != -ENOMEM)
		return ptmod_refuse(refusal, err, PTMOD_REASON_SECURITY, -1, 0);
	return err;
}
