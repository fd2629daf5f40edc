// SPDX-License-Identifier: GPL-2.0
/* Checks and installs the ranges and triggers of a trace. locate.c finds them in each task. */
#include <linux/file.h>
#include <linux/fs.h>

#include "ptmod.h"

#define NR_DEBUG_REGISTERS 4

static bool is_canonical(u64 address)
{
	return sign_extend64(address, boot_cpu_data.x86_virt_bits - 1) == address;
}

static int code_get_file(struct ptmod_trace *trace, int fd, struct path *path)
{
	struct file *file;
	int err = -EINVAL;

	if (!ptmod_follows_tasks(trace))
		return -EINVAL;
	file = fget(fd);
	if (!file)
		return -EBADF;
	if (S_ISREG(file_inode(file)->i_mode))
		err = ptmod_probes_watch_mappings(trace);
	if (!err) {
		*path = file->f_path;
		path_get(path);
	}
	fput(file);
	return err;
}

static int code_get(struct ptmod_trace *trace, const struct ptmod_place *place, u64 length,
		    struct ptmod_code *code)
{
	u64 last = place->start + length - 1;

	if (place->reserved || !length || last < place->start)
		return -EINVAL;
	code->start = place->start;
	code->length = length;
	if (place->fd == -1)
		return is_canonical(place->start) && is_canonical(last) ? 0 : -EINVAL;
	return last <= MAX_LFS_FILESIZE ? code_get_file(trace, place->fd, &code->file) : -EINVAL;
}

static void code_put(struct ptmod_code *code)
{
	if (code->file.dentry)
		path_put(&code->file);
	*code = (struct ptmod_code){};
}

static int ranges_check_count(struct ptmod_trace *trace, struct ptmod_ranges *request)
{
	struct ptmod_caps caps;
	unsigned int cpu;

	for_each_cpu(cpu, trace->cpus) {
		ptmod_cpu_get_caps(cpu, &caps);
		if (caps.family && request->count > caps.nr_ranges)
			return ptmod_refuse(&request->refusal, -EOPNOTSUPP, PTMOD_REASON_NR_RANGES,
					    cpu, caps.nr_ranges);
	}
	return 0;
}

static int range_get(struct ptmod_trace *trace, const struct ptmod_ip_range *range,
		     struct ptmod_code *code)
{
	if (range->reserved ||
	    (range->kind != PTMOD_RANGE_FILTER && range->kind != PTMOD_RANGE_STOP))
		return -EINVAL;
	return code_get(trace, &range->place, range->length, code);
}

/* @codes gets the old ranges in exchange. */
static void ranges_install(struct ptmod_trace *trace, const struct ptmod_ranges *request,
			   struct ptmod_code *codes)
{
	struct ptmod_filter filter = { .count = request->count };

	for (u32 i = 0; i < request->count; i++) {
		filter.kinds[i] = request->ranges[i].kind;
		if (!codes[i].file.dentry) {
			filter.ranges[i].first = codes[i].start;
			filter.ranges[i].last = codes[i].start + codes[i].length - 1;
		}
	}
	mutex_lock(&trace->places_lock);
	for (u32 i = 0; i < PTMOD_MAX_RANGES; i++)
		swap(trace->ranges[i], codes[i]);
	WRITE_ONCE(trace->nr_ranges, request->count);

	raw_spin_lock_irq(&trace->tasks_lock);
	write_seqcount_begin(&trace->filter_seq);
	trace->filter = filter;
	WRITE_ONCE(trace->has_places, true);
	write_seqcount_end(&trace->filter_seq);
	raw_spin_unlock_irq(&trace->tasks_lock);

	ptmod_locate_all(trace);
	mutex_unlock(&trace->places_lock);
	ptmod_trace_update(trace, PTMOD_CAUSE_RANGES);
}

int ptmod_places_set_ranges(struct ptmod_trace *trace, struct ptmod_ranges *request)
{
	struct ptmod_code codes[PTMOD_MAX_RANGES] = {};
	int err;

	if (request->count > PTMOD_MAX_RANGES)
		return ptmod_refuse(&request->refusal, -EINVAL, PTMOD_REASON_FIELD, -1, 0);
	err = ranges_check_count(trace, request);
	for (u32 i = 0; i < request->count && !err; i++) {
		err = range_get(trace, &request->ranges[i], &codes[i]);
		if (err)
			ptmod_refuse(&request->refusal, err, PTMOD_REASON_PLACE, -1, i);
	}
	if (!err)
		ranges_install(trace, request, codes);
	for (u32 i = 0; i < PTMOD_MAX_RANGES; i++)
		code_put(&codes[i]);
	return err;
}

static bool is_in_kernel(const struct ptmod_code *code)
{
	return !code->file.dentry && code->start >= TASK_SIZE_MAX;
}

static int tripwire_get_place(struct ptmod_trace *trace, const struct ptmod_trigger *trigger,
			      struct ptmod_code *code)
{
	int err = code_get(trace, &trigger->place, 1, code);

	if (err)
		return err;
	if (!code->file.dentry && !code->start)
		return -EINVAL;
	if (trigger->kind == PTMOD_TRIGGER_SLOW_CALL)
		return ptmod_follows_tasks(trace) && !is_in_kernel(code) ? 0 : -EINVAL;
	if (is_in_kernel(code) && !(trace->config.flags & PTMOD_F_KERNEL))
		return -EINVAL;
	return 0;
}

static int tripwire_get(struct ptmod_trace *trace, const struct ptmod_trigger *trigger,
			struct ptmod_tripwire *tripwire)
{
	bool has_place = memchr_inv(&trigger->place, 0, sizeof(trigger->place));

	if (trigger->reserved || (trigger->min_ns && trigger->kind != PTMOD_TRIGGER_SLOW_CALL))
		return -EINVAL;
	tripwire->trace = trace;
	tripwire->kind = trigger->kind;
	tripwire->min_ns = trigger->min_ns;
	switch (trigger->kind) {
	case PTMOD_TRIGGER_ENTER:
	case PTMOD_TRIGGER_SLOW_CALL:
		return tripwire_get_place(trace, trigger, &tripwire->code);
	case PTMOD_TRIGGER_EXIT:
		return has_place || !trace->pid ? -EINVAL : 0;
	case PTMOD_TRIGGER_CRASH:
		return has_place ? -EINVAL : 0;
	default:
		return -EINVAL;
	}
}

static unsigned long tripwires_of_kind(const struct ptmod_trace *trace, u32 kind)
{
	unsigned long found = 0;

	for (u32 i = 0; i < trace->nr_tripwires; i++) {
		if (trace->tripwires[i].kind == kind)
			found |= BIT(i);
	}
	return found;
}

static int tripwires_arm_cpus(struct ptmod_trace *trace, unsigned long tripwires)
{
	unsigned int cpu;
	int err = 0;

	if (tripwires == trace->cpu_tripwires)
		return 0;
	ptmod_cpus_lock();
	trace->cpu_tripwires = tripwires;
	for_each_cpu(cpu, trace->cpus) {
		ptmod_breakpoints_disarm_cpu(trace->rings[cpu]);
		if (!err && cpu_online(cpu))
			err = ptmod_breakpoints_arm_cpu(trace->rings[cpu]);
	}
	ptmod_cpus_unlock();
	return err;
}

static int tripwires_arm(struct ptmod_trace *trace)
{
	unsigned long enters = tripwires_of_kind(trace, PTMOD_TRIGGER_ENTER);
	unsigned long calls = tripwires_of_kind(trace, PTMOD_TRIGGER_SLOW_CALL);
	unsigned long on_cpus = 0;
	unsigned int i;
	int err;

	if (hweight_long(enters) + 2 * hweight_long(calls) > NR_DEBUG_REGISTERS)
		return -ENOSPC;
	for_each_set_bit(i, &enters, PTMOD_MAX_TRIGGERS) {
		if (!ptmod_follows_tasks(trace) || is_in_kernel(&trace->tripwires[i].code))
			on_cpus |= BIT(i);
	}
	if (calls || enters != on_cpus)
		WRITE_ONCE(trace->has_places, true);
	err = tripwires_arm_cpus(trace, on_cpus) ?: ptmod_locate_all(trace);
	if (err)
		return err;
	WRITE_ONCE(trace->exit_tripwires, tripwires_of_kind(trace, PTMOD_TRIGGER_EXIT));
	WRITE_ONCE(trace->crash_tripwires, tripwires_of_kind(trace, PTMOD_TRIGGER_CRASH));
	return 0;
}

static void tripwires_clear(struct ptmod_trace *trace)
{
	if (trace->nr_tripwires) {
		trace->nr_tripwires = 0;
		tripwires_arm_cpus(trace, 0);
		ptmod_locate_disarm_all(trace);
	}
	for (u32 i = 0; i < PTMOD_MAX_TRIGGERS; i++)
		code_put(&trace->tripwires[i].code);
}

static int tripwires_install(struct ptmod_trace *trace, struct ptmod_triggers *request)
{
	int err;

	for (u32 i = 0; i < request->count; i++) {
		trace->tripwires[i].index = i;
		err = tripwire_get(trace, &request->triggers[i], &trace->tripwires[i]);
		if (err)
			return ptmod_refuse(&request->refusal, err, PTMOD_REASON_PLACE, -1, i);
	}
	trace->nr_tripwires = request->count;
	err = tripwires_arm(trace);
	return err ? ptmod_refuse(&request->refusal, err, PTMOD_REASON_BREAKPOINT, -1, 0) : 0;
}

int ptmod_places_set_triggers(struct ptmod_trace *trace, struct ptmod_triggers *request)
{
	int err = -EALREADY;

	if (request->count > PTMOD_MAX_TRIGGERS)
		return ptmod_refuse(&request->refusal, -EINVAL, PTMOD_REASON_FIELD, -1, 0);
	mutex_lock(&trace->places_lock);
	if (!trace->nr_tripwires) {
		err = tripwires_install(trace, request);
		if (err)
			tripwires_clear(trace);
	}
	mutex_unlock(&trace->places_lock);
	return err;
}

void ptmod_places_release(struct ptmod_trace *trace)
{
	mutex_lock(&trace->places_lock);
	tripwires_clear(trace);
	WRITE_ONCE(trace->nr_ranges, 0);
	for (u32 i = 0; i < PTMOD_MAX_RANGES; i++)
		code_put(&trace->ranges[i]);
	mutex_unlock(&trace->places_lock);
}
