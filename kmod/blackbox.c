// SPDX-License-Identifier: GPL-2.0
/*
 * The life of the black box: a flight recorder of the kernel on every CPU, which belongs to no
 * process. The parameter "blackbox" starts and ends it, and a reader of /proc/kcore pauses it.
 *
 * Process context, under the one lock, which is taken before those of the trace.
 */
#include <linux/anon_inodes.h>
#include <linux/ctype.h>
#include <linux/fs.h>
#include <linux/log2.h>
#include <linux/module.h>
#include <linux/security.h>
#include <linux/sizes.h>

#include "blackbox.h"
#include "blackbox_changes.h"
#include "blackbox_freeze.h"
#include "caps.h"
#include "cpu.h"
#include "oops.h"
#include "trace.h"
#include "trace_call.h"
#include "trace_control.h"

/* Time must be finer than a text poke, which takes several calls to all CPUs. */
#define MAX_MTC_NS 2000
/* A ring can be decoded only from its first PSB on. */
#define MIN_PSBS_PER_RING 32
#define MAX_PSB_PERIOD 3
#define MAX_DIGITS 10

static DEFINE_MUTEX(lock); /* for all that follows */
static u64 ring_size; /* 0 for off */
static bool ready; /* the layers below are set up */
static struct ptmod_trace *trace;
static unsigned int nr_pauses;

/* Return: what follows a decimal number, which is then @digits / @scale; or NULL. */
static const char *scan_decimal(const char *text, u64 *digits, u64 *scale)
{
	unsigned int count = 0;
	bool fraction = false;

	for (*digits = 0, *scale = 1; isdigit(*text) || (*text == '.' && !fraction); text++) {
		if (*text == '.') {
			fraction = true;
			continue;
		}
		*digits = *digits * 10 + *text - '0';
		*scale *= fraction ? 10 : 1;
		count++;
	}
	return count && count <= MAX_DIGITS ? text : NULL;
}

/* As "4M", "4 MiB", "1.5mb" or "0x400000", which memparse() would not all take. */
static int parse_size(const char *text, u64 *size)
{
	static const char units[] = "kmg";
	const char *unit;
	u64 scale;

	text = skip_spaces(text);
	if (!strncasecmp(text, "0x", 2))
		return kstrtou64(text, 16, size);
	if (!strncasecmp(text, "off", 3)) {
		*size = 0;
		return *skip_spaces(text + 3) ? -EINVAL : 0;
	}
	text = scan_decimal(text, size, &scale);
	if (!text)
		return -EINVAL;
	text = skip_spaces(text);
	unit = *text ? strchr(units, tolower(*text)) : NULL;
	if (unit) {
		*size <<= 10 * (unit - units + 1);
		text += tolower(text[1]) == 'i' ? 2 : 1;
	}
	text += tolower(*text) == 'b';
	*size = DIV_ROUND_UP(*size, scale);
	return *skip_spaces(text) ? -EINVAL : 0;
}

/* What every CPU takes: the cores of a hybrid part can differ. */
static void common_caps(struct ptmod_caps *common)
{
	struct ptmod_caps caps;
	unsigned int cpu;

	ptmod_cpu_get_caps(raw_smp_processor_id(), common);
	for_each_present_cpu(cpu)
	{
		ptmod_cpu_get_caps(cpu, &caps);
		if (!caps.family)
			continue;
		common->mtc_periods &= caps.mtc_periods;
		common->psb_periods &= caps.psb_periods;
	}
}

static void choose_packets(struct ptmod_config *config, const struct ptmod_caps *caps)
{
	for (unsigned int n = 0; n < BITS_PER_TYPE(caps->mtc_periods); n++) {
		u64 ticks = ptmod_caps_mtc_ticks(caps, n);

		if (caps->mtc_periods & BIT(n) && ticks &&
		    ticks * NSEC_PER_MSEC <= (u64)MAX_MTC_NS * caps->tsc_khz) {
			config->options = PTMOD_OPT_MTC;
			config->mtc_period = n;
		}
	}
	for (unsigned int n = 0; n <= MAX_PSB_PERIOD; n++) {
		if (caps->psb_periods & BIT(n) && SZ_2K << n <= ring_size / MIN_PSBS_PER_RING)
			config->psb_period = n;
	}
}

static void describe_cpus(const struct ptmod_caps *caps)
{
	ptmod_blackbox.tsc_khz = caps->tsc_khz;
	ptmod_blackbox.cpuid_15[0] = caps->cpuid_15[0];
	ptmod_blackbox.cpuid_15[1] = caps->cpuid_15[1];
	ptmod_blackbox.max_nonturbo_ratio = caps->max_nonturbo_ratio;
	ptmod_blackbox.family = caps->family;
	ptmod_blackbox.model = caps->model;
	ptmod_blackbox.stepping = caps->stepping;
}

static const char *explain(int err, enum ptmod_reason reason)
{
	switch (reason) {
	case PTMOD_REASON_MEMORY_LIMIT:
		return "its rings would exceed max_memory_mb; raise that, or ask for less";
	case PTMOD_REASON_BUSY_PERF:
	case PTMOD_REASON_BUSY_OTHER:
		return "perf or another agent is using Intel PT; end that";
	case PTMOD_REASON_VMX:
	case PTMOD_REASON_KVM_PT_MODE:
		return "KVM has Intel PT, or this CPU cannot trace while VMX is on; unload kvm_intel";
	case PTMOD_REASON_LOCKDOWN:
	case PTMOD_REASON_SECURITY:
		return "lockdown or a security module forbids tracing the kernel";
	default:
		return err == -ENOMEM ? "memory is short; ask for less" : "the trace was refused";
	}
}

static int start_trace(void)
{
	struct ptmod_config config = { .flags = PTMOD_F_KERNEL | PTMOD_F_ON_DEMAND,
				       .scope = PTMOD_SCOPE_CPU,
				       .mode = PTMOD_MODE_FLIGHT,
				       .ring_size = ring_size };
	struct ptmod_trace *new;
	struct ptmod_caps caps;
	int err;

	common_caps(&caps);
	choose_packets(&config, &caps);
	describe_cpus(&caps);
	new = ptmod_trace_create_background(&config);
	err = PTR_ERR_OR_ZERO(new) ?: ptmod_trace_start(new) ?: ptmod_blackbox_publish(new);
	if (!err) {
		trace = new;
		return 0;
	}
	if (!IS_ERR(new))
		ptmod_trace_close(new);
	pr_err("no black box: %s (error %d)\n", explain(err, config.refusal.reason), err);
	return err;
}

static int start_all(void)
{
	int err = ptmod_oops_probes_get();

	if (err)
		goto no_probes;
	err = ptmod_changes_start(&ptmod_blackbox);
	if (err) {
		ptmod_oops_probes_put();
		goto no_probes;
	}
	err = start_trace();
	if (err) {
		ptmod_changes_stop();
		ptmod_oops_probes_put();
	}
	return err;

no_probes:
	pr_err("no black box: %s (error %d)\n",
	       err == -ENOMEM ? "memory is short; raise max_memory_mb" :
				"it needs kprobes, which this kernel lacks or forbids",
	       err);
	return err;
}

struct start_work {
	struct work_struct work;
	int err;
};

static void start_in_worker(struct work_struct *work)
{
	container_of(work, struct start_work, work)->err = start_all();
}

/* A trace has its creator's pid namespace and cgroup, so a kernel thread creates this one. */
static int blackbox_start(void)
{
	struct start_work start;

	if (!ring_size || !ready)
		return 0;
	INIT_WORK_ONSTACK(&start.work, start_in_worker);
	queue_work(ptmod_workqueue, &start.work);
	flush_work(&start.work);
	destroy_work_on_stack(&start.work);
	if (start.err)
		ring_size = 0;
	else
		pr_info("the black box keeps %llu KiB of trace for each CPU\n", ring_size / SZ_1K);
	return start.err;
}

static void blackbox_stop(void)
{
	if (!trace)
		return;
	ptmod_blackbox_withdraw();
	ptmod_trace_close(trace);
	trace = NULL;
	ptmod_changes_stop();
	ptmod_oops_probes_put();
}

static int size_set(const char *text, const struct kernel_param *param)
{
	int err = -EBUSY;
	u64 size;

	if (!text || parse_size(text, &size) ||
	    (size && (size < PTMOD_MIN_RING_SIZE || size > PTMOD_MAX_RING_SIZE))) {
		pr_err("blackbox takes a size for each CPU from 16K to 1G, such as 4M, or 0 for none\n");
		return -EINVAL;
	}
	if (mutex_lock_killable(&lock))
		return -EINTR;
	if (ready && !perfmon_capable()) {
		err = -EPERM;
	} else if (!nr_pauses) {
		blackbox_stop();
		ring_size = size ? roundup_pow_of_two(size) : 0;
		err = blackbox_start();
	}
	mutex_unlock(&lock);
	return err;
}

static int size_get(char *buffer, const struct kernel_param *param)
{
	return sprintf(buffer, "%llu\n", READ_ONCE(ring_size));
}

static const struct kernel_param_ops size_ops = { .set = size_set, .get = size_get };
module_param_cb(blackbox, &size_ops, NULL, 0644);
MODULE_PARM_DESC(blackbox, "Trace of the kernel to keep for an oops or a panic, per CPU, as in 4M");

static void blackbox_unpause(void)
{
	if (--nr_pauses || !trace ||
	    cmpxchg(&ptmod_blackbox.state, PTMOD_BLACKBOX_PAUSED, PTMOD_BLACKBOX_RUNNING) !=
		    PTMOD_BLACKBOX_PAUSED)
		return;
	/* Not ptmod_trace_start(): a CPU that VMX has taken meanwhile is only a gap. */
	WRITE_ONCE(trace->started, true);
	ptmod_trace_update(trace, PTMOD_CAUSE_REQUEST);
}

static int pause_release(struct inode *inode, struct file *file)
{
	mutex_lock(&lock);
	blackbox_unpause();
	mutex_unlock(&lock);
	return 0;
}

static const struct file_operations pause_fops = {
	.owner = THIS_MODULE,
	.release = pause_release,
};

/* Return: a descriptor that keeps the black box as it is, or a negative errno. */
int ptmod_blackbox_pause_getfd(void)
{
	int fd;

	if (!capable(CAP_SYS_RAWIO) || security_locked_down(LOCKDOWN_KCORE))
		return -EPERM;
	if (mutex_lock_killable(&lock))
		return -EINTR;
	nr_pauses++;
	if (trace) {
		ptmod_trace_stop(trace);
		ptmod_blackbox_describe_pause(trace);
	}
	fd = anon_inode_getfd("[ptmod-blackbox]", &pause_fops, NULL, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		blackbox_unpause();
	mutex_unlock(&lock);
	return fd;
}

int __init ptmod_blackbox_init(void)
{
	int err;

	mutex_lock(&lock);
	ptmod_blackbox.address = (unsigned long)&ptmod_blackbox;
	ptmod_blackbox.version = PTMOD_BLACKBOX_VERSION;
	ptmod_blackbox.magic = PTMOD_BLACKBOX_MAGIC;
	ready = true;
	err = blackbox_start();
	ready = !err;
	mutex_unlock(&lock);
	return err;
}

void ptmod_blackbox_exit(void)
{
	mutex_lock(&lock);
	ready = false;
	blackbox_stop();
	mutex_unlock(&lock);
}
