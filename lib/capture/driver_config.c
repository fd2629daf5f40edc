// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Runs on the caller's thread before tracing begins; the others only read the result. */
#include <ctype.h>

#include "capture/driver_config.h"
#include "capture/mtc_period.h"
#include "capture/proc.h"

#define KNOWN_FLAGS ((2 * PTMOD_CAPTURE_LOSSY - 1) | PTMOD_CAPTURE_MEM | PTMOD_CAPTURE_NO_SYSCALLS)
#define KNOWN_FEATURES (2 * PTMOD_FEATURE_CR3 - 1)
#define DEFAULT_RING_SIZE (8U << 20)
#define FLIGHT_BYTES_PER_RECORD 128
#define MAX_FIELD 15
#define DEFAULT_PSB_PERIOD 3

static int parse_cpus(struct driver_config *driver, const char *list, struct ptmod_error *err)
{
	const char *at = list;

	while (isdigit((unsigned char)*at)) {
		char *end;
		unsigned long first = strtoul(at, &end, 10), last = first;

		if (*end == '-' && isdigit((unsigned char)end[1]))
			last = strtoul(end + 1, &end, 10);
		if (last < first || last >= DRIVER_MAX_CPUS || (*end && *end != ','))
			break;
		for (; first <= last; first++)
			CPU_SET_S(first, sizeof(driver->cpus), driver->cpus);
		if (!*end)
			return 0;
		at = end + 1;
	}
	return error_set(err, -EINVAL, "'%s' is no list of CPUs; write it as 0,2-3", list);
}

static bool has_task(const struct driver_config *driver, int32_t id)
{
	vec_for_each(task, &driver->tasks) {
		if (*task == id)
			return true;
	}
	return false;
}

static int add_tasks(struct driver_config *driver, const int32_t *ids, size_t count, bool threads,
		     struct ptmod_error *err)
{
	for (size_t i = 0; i < count; i++) {
		int32_t process = proc_status(ids[i], "Tgid");
		int32_t id = threads ? ids[i] : process;

		if (process <= 0)
			return error_set(err, -ESRCH, "there is no %s %d; 'ps -eL' lists them",
					 threads ? "thread" : "process", ids[i]);
		if (!has_task(driver, id) && vec_push(&driver->tasks, id))
			return error_nomem(err);
	}
	return 0;
}

static int plan_tasks(struct driver_config *driver, const struct ptmod_capture_opts *opts,
		      struct ptmod_error *err)
{
	int status = add_tasks(driver, opts->pids, opts->nr_pids, false, err);

	if (!status)
		status = add_tasks(driver, opts->vms, opts->nr_vms, false, err);
	if (!status)
		status = add_tasks(driver, opts->tids, opts->nr_tids, true, err);
	for (size_t i = 0; !status && i < opts->nr_vms; i++) {
		if (!proc_may_have_vm(opts->vms[i]))
			status = error_set(
				err, -EINVAL,
				"process %d runs no KVM virtual machine; give the pid of the VMM, such as QEMU's, or wait for one with -p and --kernel",
				opts->vms[i]);
	}
	return status;
}

static const char *mem_contradiction(const struct ptmod_capture_opts *opts, enum target target)
{
	bool by_address = opts->nr_filters || opts->nr_stops ||
			  (opts->stack_switch && strcasecmp(opts->stack_switch, "none") != 0);

	for (size_t i = 0; i < opts->nr_triggers; i++)
		by_address |= opts->triggers[i].kind == PTMOD_ON_ENTER ||
			      opts->triggers[i].kind == PTMOD_ON_SLOW_CALL;
	if (target != TARGET_COMMAND)
		return "--mem has to start the program itself; give a command, and none of -p, -t, -a, -C and --vm";
	if (opts->flags & (PTMOD_CAPTURE_KERNEL | PTMOD_CAPTURE_NO_USER))
		return "--mem is for user mode; leave out -k and -K";
	if (by_address)
		return "with --mem the code runs at other addresses, so --filter, --stop-at, --stack-switch and triggers on functions would miss it; choose code later, with 'ptdump mem --object'";
	if (opts->flags & PTMOD_CAPTURE_LOG_ONLY || opts->without & PTMOD_FEATURE_PTWRITE ||
	    opts->features &
		    (PTMOD_FEATURE_NO_BRANCH | PTMOD_FEATURE_NO_TNT | PTMOD_FEATURE_NO_TSC))
		return "--mem needs branches, time and PTWRITE; leave out the option that turns one off";
	return NULL;
}

/* What is wrong with @opts, or NULL. */
static const char *contradiction(const struct ptmod_capture_opts *opts, enum target target)
{
	bool lossless = opts->flags & PTMOD_CAPTURE_LOSSLESS;

	if (opts->flags & ~KNOWN_FLAGS || (opts->features | opts->without) & ~KNOWN_FEATURES)
		return "a flag is newer than this libptmod; upgrade the library";
	if (target == TARGET_TASKS && opts->flags & PTMOD_CAPTURE_SYSTEM)
		return "-a traces every process; leave out either it or the tasks";
	if (opts->nr_tids && (opts->nr_pids || opts->nr_vms))
		return "one recording takes either processes or single threads, not both";
	if (lossless && opts->flags & PTMOD_CAPTURE_LOSSY)
		return "--lossless makes tasks wait and --lossy forbids that; leave out one";
	if (lossless && target == TARGET_CPUS)
		return "--lossless makes tasks wait, so it needs a command or -p, not whole CPUs";
	if (lossless && opts_want_flight(opts))
		return "a flight recorder overwrites by design; leave out --lossless";
	if (opts->flags & PTMOD_CAPTURE_START_OFF && target != TARGET_COMMAND &&
	    target != TARGET_SELF)
		return "--start-off is for a command that switches its own trace on";
	if (opts->flags & PTMOD_CAPTURE_WAIT_ALL &&
	    (target != TARGET_COMMAND || opts->flags & PTMOD_CAPTURE_NO_CHILDREN))
		return "--wait-all is for a command whose children are traced";
	if (opts->features & opts->without ||
	    (opts->mtc_period_plus_one && opts->without & PTMOD_FEATURE_MTC) ||
	    ((opts->features & PTMOD_FEATURE_PTWRITE_IP || opts->flags & PTMOD_CAPTURE_LOG_ONLY) &&
	     opts->without & PTMOD_FEATURE_PTWRITE))
		return "an option is both asked for and turned off";
	if (opts->mtc_period_plus_one > MAX_FIELD + 1 || opts->cyc_threshold > MAX_FIELD ||
	    opts->psb_period_plus_one > MAX_FIELD + 1)
		return "mtc-period, cyc-threshold and psb-period are exponents from 0 to 15; 'ptdump check' lists those that this CPU takes";
	if (opts->ring_size > PTMOD_MAX_RING_SIZE ||
	    (opts->ring_size && opts->ring_size < PTMOD_MIN_RING_SIZE))
		return "the ring size must be from 16K to 1G";
	if (opts->cr3 & 0x1f)
		return "the low five bits of a CR3 filter must be zero";
	return opts->flags & PTMOD_CAPTURE_MEM ? mem_contradiction(opts, target) : NULL;
}

static uint32_t driver_flags(const struct ptmod_capture_opts *opts, enum target target)
{
	uint32_t flags = opts->flags & PTMOD_CAPTURE_NO_USER ? 0 : PTMOD_F_USER;

	if (opts->flags & (PTMOD_CAPTURE_KERNEL | PTMOD_CAPTURE_NO_USER) || opts->nr_vms)
		flags |= PTMOD_F_KERNEL | PTMOD_F_GUESTS;
	/* A live decode would keep them all, for nobody. */
	if (!(opts->flags & (PTMOD_CAPTURE_NO_OUTPUT | PTMOD_CAPTURE_LOG_ONLY)))
		flags |= PTMOD_F_SIGNALS;
	if (target == TARGET_CPUS)
		return flags;
	if (!(opts->flags & PTMOD_CAPTURE_NO_CHILDREN) && !opts->nr_tids)
		flags |= PTMOD_F_CHILDREN;
	if (target == TARGET_COMMAND)
		flags |= PTMOD_F_ON_EXEC;
	if (target == TARGET_SELF || opts->flags & PTMOD_CAPTURE_START_OFF)
		flags |= PTMOD_F_THREADS_OFF;
	/* One of the caller's own threads might be held with a lock that saving needs. */
	if (opts_want_flight(opts) && !(opts->flags & PTMOD_CAPTURE_NO_HOLD) &&
	    target != TARGET_SELF)
		flags |= PTMOD_F_HOLD_FROZEN;
	if (target != TARGET_SELF)
		flags |= PTMOD_F_NOTICES;
	return flags;
}

void driver_config_never_wait(struct driver_config *driver)
{
	driver->config.flags &= ~(PTMOD_F_NOTICES | PTMOD_F_HOLD_FROZEN);
	if (driver->config.mode == PTMOD_MODE_LOSSLESS)
		driver->config.mode = PTMOD_MODE_STREAM;
}

static enum target choose_subject(const struct ptmod_capture_opts *opts)
{
	if (opts->nr_pids || opts->nr_tids || opts->nr_vms)
		return TARGET_TASKS;
	if (opts->cpus || opts->flags & PTMOD_CAPTURE_SYSTEM)
		return TARGET_CPUS;
	return opts->command ? TARGET_COMMAND : TARGET_SELF;
}

int driver_config_init(struct driver_config *driver, const struct ptmod_capture_opts *opts,
		       struct ptmod_error *err)
{
	struct ptmod_config *config = &driver->config;
	const char *problem;
	int status;

	driver->target = choose_subject(opts);
	problem = contradiction(opts, driver->target);
	if (problem)
		return error_set(err, -EINVAL, "%s", problem);
	driver->all_cpus = !opts->cpus;
	status = opts->cpus ? parse_cpus(driver, opts->cpus, err) : 0;
	if (!status)
		status = plan_tasks(driver, opts, err);
	*config = (struct ptmod_config){
		.size = sizeof(*config),
		.flags = driver_flags(opts, driver->target) | PTMOD_F_ON_DEMAND,
		.scope = opts->nr_tids ? PTMOD_SCOPE_THREAD : PTMOD_SCOPE_PROCESS,
		.mode = opts_want_flight(opts) ? PTMOD_MODE_FLIGHT : PTMOD_MODE_STREAM,
		.pid = driver->tasks.len ? driver->tasks.at[0] : 0,
	};
	if (driver->target == TARGET_CPUS)
		config->scope = PTMOD_SCOPE_CPU;
	if (opts->flags & PTMOD_CAPTURE_LOSSLESS ||
	    (driver->target == TARGET_COMMAND && !opts_want_flight(opts)))
		config->mode = PTMOD_MODE_LOSSLESS;
	if (opts->flags & PTMOD_CAPTURE_LOSSY)
		driver_config_never_wait(driver);
	return status;
}

/* What all the chosen CPUs that are online can do. @nr_cpus counts the offline ones too. */
static struct ptmod_caps common_caps(const struct driver_config *driver,
				     const struct device *device)
{
	struct ptmod_caps common = device->caps.at[0];

	common.options = UINT32_MAX;
	common.mtc_periods = UINT16_MAX;
	common.psb_periods = UINT16_MAX;
	common.nr_cpus = 0;
	for (size_t cpu = 0; cpu < device->caps.len; cpu++) {
		const struct ptmod_caps *caps = &device->caps.at[cpu];

		if (!driver_config_has_cpu(driver, device, cpu))
			continue;
		common.nr_cpus++;
		if (!(caps->flags & PTMOD_CPU_ONLINE))
			continue;
		common.options &= caps->options;
		common.mtc_periods &= caps->mtc_periods;
		common.psb_periods &= caps->psb_periods;
	}
	return common;
}

static uint32_t choose_options(struct driver_config *driver, const struct ptmod_capture_opts *opts,
			       const struct ptmod_caps *caps)
{
	uint32_t wanted = PTMOD_OPT_PTWRITE, options = opts->features;

	if (opts->mtc_period_plus_one)
		options |= PTMOD_OPT_MTC;
	if (opts->cyc_threshold)
		options |= PTMOD_OPT_CYC;
	if (opts->cr3)
		options |= PTMOD_OPT_CR3;
	if (options & PTMOD_OPT_PTWRITE_FUP)
		options |= PTMOD_OPT_PTWRITE;
	if (!(options & PTMOD_OPT_NO_TSC) && caps->mtc_periods)
		wanted |= PTMOD_OPT_MTC;
	options |= wanted & caps->options & ~opts->without;
	if (opts->flags & PTMOD_CAPTURE_LOG_ONLY) {
		/* Emulated PTWRITE spells its values in branches. */
		driver->branches_kept = !(options & PTMOD_OPT_PTWRITE);
		if (!driver->branches_kept)
			options |= PTMOD_OPT_NO_BRANCH | PTMOD_OPT_PTWRITE_FUP;
	}
	return options;
}

/* The smallest allowed value that is not below @wanted, or else the largest. */
static uint8_t nearest(uint16_t allowed, unsigned int wanted)
{
	uint8_t value = 0;

	for (unsigned int n = 0; n <= MAX_FIELD; n++) {
		if (!(allowed & 1U << n))
			continue;
		value = n;
		if (n >= wanted)
			break;
	}
	return value;
}

/* A snapshot can be decoded only from its first PSB on, so a small ring gets them more often. */
static uint8_t default_psb_period(const struct ptmod_caps *caps, uint64_t ring_size)
{
	unsigned int n = DEFAULT_PSB_PERIOD;

	while (n && 2048U << n > ring_size / 32)
		n--;
	return nearest(caps->psb_periods, n);
}

static uint64_t choose_ring_size(uint64_t wanted, const struct ptmod_caps *caps)
{
	uint64_t room = caps->memory_limit - min_u64(caps->memory_used, caps->memory_limit);
	uint64_t size = PTMOD_MIN_RING_SIZE;

	/* By default, leave as much again for the records. */
	while (wanted ? size < wanted :
			size < DEFAULT_RING_SIZE && 4 * size * caps->nr_cpus <= room)
		size *= 2;
	return size;
}

/* Sets the size of the rings, and all that follows from it. */
static void set_ring_size(struct ptmod_config *config, uint64_t size,
			  const struct ptmod_capture_opts *opts, const struct ptmod_caps *caps)
{
	uint64_t bytes_per_record =
		FLIGHT_BYTES_PER_RECORD / (config->flags & PTMOD_F_SYSCALLS ? 2 : 1);

	config->ring_size = size;
	config->psb_period = opts->psb_period_plus_one ? opts->psb_period_plus_one - 1 :
							 default_psb_period(caps, size);
	config->nr_records = 0;
	config->watermark = 0;
	config->skid = min_u64(opts->skid, UINT32_MAX);
	if (config->mode == PTMOD_MODE_FLIGHT)
		config->nr_records =
			min_u64(max_u64(size / bytes_per_record, 4096), PTMOD_MAX_RECORDS);
}

/* Whether the driver's marks are sure to be in the trace. */
static bool can_mark_switches(const struct ptmod_config *config,
			      const struct ptmod_capture_opts *opts)
{
	return config->scope == PTMOD_SCOPE_CPU && config->flags & PTMOD_F_KERNEL &&
	       !(config->options & (PTMOD_OPT_NO_TSC | PTMOD_OPT_NO_BRANCH | PTMOD_OPT_CR3)) &&
	       !opts->nr_filters;
}

/* Whether time alone can tell whose each packet is. Else each switch pauses the hardware. */
static bool can_time_switches(const struct ptmod_config *config, const struct ptmod_caps *caps)
{
	const uint32_t unplaced =
		PTMOD_OPT_NO_TSC | PTMOD_OPT_NO_BRANCH | PTMOD_OPT_POWER | PTMOD_OPT_EVENTS;
	uint64_t crystal_ticks = 1ULL << config->mtc_period;

	return config->scope == PTMOD_SCOPE_CPU && !(config->flags & PTMOD_F_KERNEL) &&
	       (config->options & (unplaced | PTMOD_OPT_MTC)) == PTMOD_OPT_MTC &&
	       caps->cpuid_15[0] && caps->cpuid_15[1] &&
	       (crystal_ticks * caps->cpuid_15[1] / caps->cpuid_15[0] + 1) * 1000000 <=
		       (uint64_t)PTMOD_MAX_SWITCH_NS * caps->tsc_khz;
}

static struct mtc_use mtc_use_of(const struct driver_config *driver,
				 const struct ptmod_capture_opts *opts)
{
	return (struct mtc_use){
		/* Timed switches need the finest period. */
		.flight = opts_want_flight(opts) &&
			  (driver->target != TARGET_CPUS || opts->nr_filters),
		.filtered = opts->nr_filters,
		.no_branches = driver->config.options & PTMOD_OPT_NO_BRANCH,
		.stack_switches = driver->stack_switches,
	};
}

/* Waits and system calls are shown among the calls of a file, and only where the flow leads to them. */
static uint32_t task_record_flags(const struct driver_config *driver,
				  const struct ptmod_capture_opts *opts)
{
	if (opts->flags & (PTMOD_CAPTURE_NO_OUTPUT | PTMOD_CAPTURE_LOG_ONLY) ||
	    opts->features & PTMOD_FEATURE_NO_BRANCH)
		return 0;
	/* A task that leaves the traced CPUs may run on another, and be woken from one. */
	if (driver->target == TARGET_CPUS)
		return driver->all_cpus ? PTMOD_F_WAITS : 0;
	if (opts->flags & (PTMOD_CAPTURE_NO_SYSCALLS | PTMOD_CAPTURE_NO_USER | PTMOD_CAPTURE_MEM) ||
	    opts->nr_filters)
		return PTMOD_F_WAITS;
	return PTMOD_F_WAITS | PTMOD_F_SYSCALLS;
}

int driver_config_fit(struct driver_config *driver, const struct ptmod_capture_opts *opts,
		      const struct device *device, struct ptmod_error *err)
{
	struct ptmod_caps caps = common_caps(driver, device);
	struct ptmod_config *config = &driver->config;

	for (size_t cpu = 0; cpu < DRIVER_MAX_CPUS; cpu++) {
		if (CPU_ISSET_S(cpu, sizeof(driver->cpus), driver->cpus) &&
		    (cpu >= device->caps.len || !device->caps.at[cpu].size))
			return error_set(err, -ENODEV, "there is no CPU %zu; choose from 0-%zu",
					 cpu, device->caps.len - 1);
	}
	if (opts->flags & PTMOD_CAPTURE_MEM && !(caps.options & PTMOD_OPT_PTWRITE))
		return error_set(
			err, -EOPNOTSUPP,
			"--mem puts addresses in the trace with the PTWRITE instruction, which this CPU lacks; record on one that has it, such as Alder Lake, Sapphire Rapids or later");
	if (!driver->all_cpus) {
		config->cpus = (uintptr_t)driver->cpus;
		config->cpus_size = CPU_ALLOC_SIZE(device->caps.len);
	}
	config->flags |= task_record_flags(driver, opts);
	set_ring_size(config, choose_ring_size(opts->ring_size, &caps), opts, &caps);
	config->options = choose_options(driver, opts, &caps);
	config->cr3 = opts->cr3;
	config->cyc_threshold = opts->cyc_threshold;
	if (opts->mtc_period_plus_one)
		config->mtc_period = opts->mtc_period_plus_one - 1;
	else if (config->options & PTMOD_OPT_MTC)
		config->mtc_period = mtc_default_period(&caps, mtc_use_of(driver, opts));
	/* Decoding its own trace would only make more. */
	if (driver->live && driver->target == TARGET_CPUS)
		config->flags |= PTMOD_F_NOT_SELF;
	/* A live decoder keeps switches by buffer, without the flags that a snapshot's have. */
	if (!driver->span_for_each_turn && !(driver->live && opts_want_flight(opts)) &&
	    (can_time_switches(config, &caps) || can_mark_switches(config, opts)))
		config->flags |= PTMOD_F_TIMED_SWITCHES;
	return 0;
}

static bool wants_smaller_rings(const struct ptmod_config *config)
{
	return config->ring_size > PTMOD_MIN_RING_SIZE &&
	       (config->refusal.reason == PTMOD_REASON_MEMLOCK ||
		config->refusal.reason == PTMOD_REASON_MEMORY_LIMIT);
}

/* Only the driver knows what is left of RLIMIT_MEMLOCK, and whether the limit applies. */
int driver_config_apply(struct driver_config *driver, const struct ptmod_capture_opts *opts,
			const struct device *device)
{
	struct ptmod_caps caps = common_caps(driver, device);
	struct ptmod_config *config = &driver->config;
	int status;

	while ((status = device_call(device, PTMOD_IOC_CONFIGURE, config))) {
		if (opts->ring_size || !wants_smaller_rings(config))
			return status;
		set_ring_size(config, config->ring_size / 2, opts, &caps);
	}
	return 0;
}
