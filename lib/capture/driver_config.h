/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Turns a caller's options into the requests that the driver takes. */
#ifndef PTMOD_CAPTURE_DRIVER_CONFIG_H
#define PTMOD_CAPTURE_DRIVER_CONFIG_H

#include <sched.h>

#include <ptmod/capture.h>

#include "capture/device.h"

#define DRIVER_MAX_CPUS 8192

enum target {
	TARGET_TASKS,
	TARGET_CPUS,
	TARGET_COMMAND,
	TARGET_SELF,
};

struct driver_config {
	enum target target;
	VEC(int32_t) tasks; /* as the driver is to follow them */
	bool all_cpus;
	bool live; /* a decoder takes the spans as they come */
	bool span_for_each_turn; /* and needs a thread for each */
	cpu_set_t cpus[DRIVER_MAX_CPUS / CPU_SETSIZE];
	struct ptmod_config config; /* but for a command's pid */
	bool stack_switches; /* there are breakpoints on them */
	bool branches_kept; /* PTMOD_CAPTURE_LOG_ONLY had to be ignored */
};

/* Does what needs no driver, so that a mistake is reported on any machine. */
int driver_config_init(struct driver_config *driver, const struct ptmod_capture_opts *opts,
		       struct ptmod_error *err);

/* Fills in the defaults that depend on the CPUs. */
int driver_config_fit(struct driver_config *driver, const struct ptmod_capture_opts *opts,
		      const struct device *device, struct ptmod_error *err);

/* Sets the trace up: 0 or a negative errno. Rings of the default size shrink to fit the limits. */
int driver_config_apply(struct driver_config *driver, const struct ptmod_capture_opts *opts,
			const struct device *device);

static inline bool opts_want_flight(const struct ptmod_capture_opts *opts)
{
	return opts->flags & PTMOD_CAPTURE_FLIGHT || opts->nr_triggers;
}

static inline bool driver_config_has_cpu(const struct driver_config *driver,
					 const struct device *device, size_t cpu)
{
	return driver->all_cpus ? device->caps.at[cpu].size :
				  CPU_ISSET_S(cpu, sizeof(driver->cpus), driver->cpus);
}

/* As with PTMOD_CAPTURE_LOSSY. */
void driver_config_never_wait(struct driver_config *driver);

#endif
