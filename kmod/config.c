// SPDX-License-Identifier: GPL-2.0
/*
 * Checks a configuration and fills in its defaults. Each CPU's own limits are in caps.c.
 *
 * Process context, no locks. Unknown bits and non-zero reserved fields are refused, so that they
 * can be given a meaning later.
 */
#include <linux/cpumask.h>
#include <linux/errno.h>
#include <linux/log2.h>

#include "config.h"
#include "refusal.h"
#include "security.h"

#define MODE_FLAGS (PTMOD_F_USER | PTMOD_F_KERNEL)
#define TASK_FLAGS                                                                        \
	(PTMOD_F_CHILDREN | PTMOD_F_ON_EXEC | PTMOD_F_THREADS_OFF | PTMOD_F_HOLD_FROZEN | \
	 PTMOD_F_NOTICES | PTMOD_F_SYSCALLS)
#define CPU_FLAGS (PTMOD_F_TIMED_SWITCHES | PTMOD_F_NOT_SELF)
#define RECORD_FLAGS (PTMOD_F_GUESTS | PTMOD_F_SIGNALS | PTMOD_F_WAITS)
#define ALL_FLAGS (MODE_FLAGS | TASK_FLAGS | CPU_FLAGS | RECORD_FLAGS | PTMOD_F_ON_DEMAND)
#define ALL_OPTIONS (2 * PTMOD_OPT_CR3 - 1)
#define CR3_RESERVED 0x1f

#define BYTES_PER_RECORD 256
#define MIN_DEFAULT_RECORDS 1024
#define MAX_DEFAULT_RECORDS 65536
#define MIN_FLUSH_MS 10
#define MAX_FLUSH_MS 60000
#define DEFAULT_FLUSH_MS 250

/* In user mode, time places a switch, as nothing is traced around it. In the kernel, a TIP does. */
static bool config_can_time_switches(const struct ptmod_config *config)
{
	if (config->options & PTMOD_OPT_NO_TSC)
		return false;
	if (config->flags & PTMOD_F_KERNEL)
		return !(config->options & (PTMOD_OPT_NO_BRANCH | PTMOD_OPT_CR3));
	return config->options & PTMOD_OPT_MTC;
}

static bool config_fields_agree(const struct ptmod_config *config)
{
	u32 flags = config->flags, options = config->options;

	if (flags & ~ALL_FLAGS || options & ~ALL_OPTIONS || config->reserved ||
	    config->scope > PTMOD_SCOPE_CPU || config->mode > PTMOD_MODE_FLIGHT || config->pid < 0)
		return false;
	if (!(flags & MODE_FLAGS) || (flags & PTMOD_F_GUESTS && !(flags & PTMOD_F_KERNEL)))
		return false;
	if (config->scope == PTMOD_SCOPE_CPU &&
	    (flags & TASK_FLAGS || config->mode == PTMOD_MODE_LOSSLESS))
		return false;
	if (config->scope != PTMOD_SCOPE_CPU && flags & CPU_FLAGS)
		return false;
	if (flags & PTMOD_F_TIMED_SWITCHES && !config_can_time_switches(config))
		return false;
	if (options & PTMOD_OPT_PTWRITE_FUP && !(options & PTMOD_OPT_PTWRITE))
		return false;
	if (config->cr3 & CR3_RESERVED || (config->cr3 && !(options & PTMOD_OPT_CR3)))
		return false;
	return config->flush_ms >= MIN_FLUSH_MS && config->flush_ms <= MAX_FLUSH_MS;
}

static bool is_power_of_2_between(u64 value, u64 least, u64 most)
{
	return is_power_of_2(value) && value >= least && value <= most;
}

static bool config_size_rings(struct ptmod_config *config)
{
	u64 size = config->ring_size ?: PTMOD_DEFAULT_RING_SIZE;

	if (!is_power_of_2_between(size, PTMOD_MIN_RING_SIZE, PTMOD_MAX_RING_SIZE))
		return false;
	config->ring_size = size;
	if (!config->nr_records)
		config->nr_records = clamp_t(u64, size / BYTES_PER_RECORD, MIN_DEFAULT_RECORDS,
					     MAX_DEFAULT_RECORDS);
	if (!config->watermark)
		config->watermark = size / 8 * 3;
	if (!config->skid)
		config->skid = size / 4;
	return is_power_of_2_between(config->nr_records, PTMOD_MIN_RECORDS, PTMOD_MAX_RECORDS) &&
	       config->watermark <= size && config->skid <= size / 2;
}

int ptmod_config_check(struct ptmod_config *config, const struct cpumask *cpus)
{
	struct ptmod_refusal *refusal = &config->refusal;
	unsigned int cpu;

	if (!config->flush_ms)
		config->flush_ms = DEFAULT_FLUSH_MS;
	if (!config_fields_agree(config))
		return ptmod_refuse(refusal, -EINVAL, PTMOD_REASON_FIELD, -1, 0);
	if (!config_size_rings(config))
		return ptmod_refuse(refusal, -EINVAL, PTMOD_REASON_RING_SIZE, -1, 0);

	for_each_cpu(cpu, cpus) {
		if (!cpu_present(cpu))
			return ptmod_refuse(refusal, -ENODEV, PTMOD_REASON_NO_CPU, cpu, 0);
	}
	if (!cpumask_intersects(cpus, cpu_online_mask))
		return ptmod_refuse(refusal, -ENODEV, PTMOD_REASON_NO_CPU,
				    cpumask_empty(cpus) ? -1 : cpumask_first(cpus), 0);
	return ptmod_security_check(config, refusal);
}
