// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Takes samples in, checks that they can answer the question, and makes the report. A sample that
 * is too short for its format is counted as lost.
 */
#include "analysis/kvm/stat.h"
#include "image/image.h"

static int add_format(void *arg, const char *format, struct ptmod_error *err)
{
	struct ptmod_kvm_stat *stat = arg;

	return kvm_formats_add(&stat->formats, format) ? error_nomem(err) : 0;
}

/* Marks the tracepoint as of use, or says how to get a recording that has it. */
static int require(struct ptmod_kvm_stat *stat, enum kvm_point point, struct ptmod_error *err)
{
	const struct kvm_format *format = &stat->formats.of[point];
	bool has_code = point != KVM_ENTRY && point != KVM_TRAP_EXIT;

	stat->points |= 1 << point;
	if (!format->text && point <= KVM_EXIT)
		return error_set(
			err, -ENODATA,
			"%s holds no KVM exits; record them with ptdump kvm stat record, ptdump record --vm or perf kvm stat record",
			stat->source);
	if (!format->text && stat->formats.arm && point != KVM_MMIO)
		return error_set(err, -ENODATA,
				 "%s is from arm64, which has no %s; try --event trap",
				 stat->source, point == KVM_PIO ? "I/O ports" : "MSRs");
	if (!format->text)
		return error_set(err, -ENODATA,
				 "%s lacks the tracepoint %s; record again with -e kvm:%s",
				 stat->source, kvm_point_name(point), kvm_point_name(point));
	if (has_code && !format->code.size)
		return error_set(err, -ENOTSUP,
				 "the %s in %s is neither x86's nor arm64's; read it with perf",
				 kvm_point_name(point), stat->source);
	return 0;
}

int kvm_stat_check(struct ptmod_kvm_stat *stat, struct ptmod_error *err)
{
	static const enum kvm_point accesses[] = {
		[PTMOD_KVM_VMEXIT] = KVM_EXIT, [PTMOD_KVM_MMIO] = KVM_MMIO,
		[PTMOD_KVM_IOPORT] = KVM_PIO,  [PTMOD_KVM_MSR] = KVM_MSR,
		[PTMOD_KVM_TRAP] = KVM_EXIT,
	};
	const struct kvm_formats *formats = &stat->formats;
	bool traps = stat->opts.event == PTMOD_KVM_TRAP;
	int status;

	if (stat->checked)
		return 0;
	stat->points = 1 << KVM_ENTRY | 1 << KVM_EXIT;
	if (traps && formats->of[KVM_TRAP_ENTER].text && formats->of[KVM_TRAP_EXIT].text)
		status = require(stat, KVM_TRAP_ENTER, err) ?: require(stat, KVM_TRAP_EXIT, err);
	else
		status = require(stat, KVM_ENTRY, err) ?:
				 require(stat, accesses[stat->opts.event], err);
	if (!status && stat->opts.event == PTMOD_KVM_MMIO)
		status = require(stat, KVM_EXIT, err);
	if (!status && traps && !formats->arm)
		return error_set(err, -ENODATA,
				 "%s is from x86, and traps are arm64's; try --event vmexit",
				 stat->source);
	stat->checked = !status;
	return status;
}

static int add_thread(struct ptmod_kvm_stat *stat, int32_t pid, int32_t tid,
		      struct ptmod_error *err)
{
	struct kvm_thread thread = { .pid = pid, .tid = tid };
	uint64_t *nr_vcpus = map_insert(&stat->nr_vcpus, pid, 0), *index;

	if (stat->threads.len == KVM_MAX_THREADS)
		return error_set(
			err, -E2BIG,
			"%s has more than %d vCPU threads, which is the limit; record less",
			stat->source, KVM_MAX_THREADS);
	if (!nr_vcpus)
		return error_nomem(err);
	thread.vcpu = (*nr_vcpus)++;
	if (vec_push(&stat->threads, thread))
		return error_nomem(err);
	index = map_insert(&stat->thread_index, pid, tid);
	if (!index)
		return error_nomem(err);
	*index = stat->threads.len - 1;
	return *index;
}

/* Returns its index. */
static int find_thread(struct ptmod_kvm_stat *stat, int32_t pid, int32_t tid,
		       struct ptmod_error *err)
{
	const uint64_t *index = map_find(&stat->thread_index, pid, tid);

	return index ? (int)*index : add_thread(stat, pid, tid, err);
}

static bool is_wanted(const struct ptmod_kvm_opts *opts, const struct kvm_sample *sample)
{
	if (opts->tid && opts->tid != sample->tid)
		return false;
	for (size_t i = 0; i < opts->nr_pids; i++) {
		if (opts->pids[i] == sample->pid)
			return true;
	}
	return !opts->nr_pids;
}

static int add_sample(void *arg, const struct kvm_sample *sample, struct ptmod_error *err)
{
	struct ptmod_kvm_stat *stat = arg;
	enum kvm_point point = kvm_point_of(&stat->formats, sample->id);
	int status = kvm_stat_check(stat, err);
	struct kvm_event event;

	if (status || !(stat->points >> point & 1) || !is_wanted(&stat->opts, sample))
		return status;
	if (!kvm_event_parse(&stat->formats, point, sample, &event)) {
		stat->report.lost++;
		return 0;
	}
	status = find_thread(stat, sample->pid, sample->tid, err);
	if (status < 0)
		return status;
	event.thread = status;
	return order_add(&stat->order, &event, err);
}

static int end_round(void *arg, uint64_t lost, struct ptmod_error *err)
{
	struct ptmod_kvm_stat *stat = arg;

	stat->report.lost += lost;
	return order_end_round(&stat->order, err);
}

struct kvm_sink kvm_stat_sink(struct ptmod_kvm_stat *stat)
{
	return (struct kvm_sink){ add_format, add_sample, end_round, stat };
}

/* Where the tracepoint names the vCPU, threads need no numbering. */
static int note_thread(void *arg, const struct kvm_sample *sample, struct ptmod_error *err)
{
	struct ptmod_kvm_stat *stat = arg;
	int status;

	if (stat->formats.of[KVM_ENTRY].vcpu.size)
		return KVM_STOP;
	if (kvm_point_of(&stat->formats, sample->id) == NR_KVM_POINTS)
		return 0;
	status = find_thread(stat, sample->pid, sample->tid, err);
	return status < 0 ? status : 0;
}

static int skip_round(void *arg, uint64_t lost, struct ptmod_error *err)
{
	(void)arg;
	(void)lost;
	(void)err;
	return 0;
}

static int compare_threads(const void *left, const void *right)
{
	const struct kvm_thread *a = left, *b = right;

	return (a->tid > b->tid) - (a->tid < b->tid);
}

/* VMMs start the threads of their vCPUs in order, but which one runs first is chance. */
static int number_vcpus(struct ptmod_kvm_stat *stat, const struct ptmod_trace *trace,
			struct ptmod_error *err)
{
	struct kvm_sink sink = { add_format, note_thread, skip_round, stat };
	int status = kvm_read(trace, &sink, err);
	size_t count = stat->threads.len;

	vec_sort(&stat->threads, compare_threads);
	stat->threads.len = 0;
	map_free(&stat->thread_index);
	map_free(&stat->nr_vcpus);
	for (size_t i = 0; status >= 0 && i < count; i++)
		status = add_thread(stat, stat->threads.at[i].pid, stat->threads.at[i].tid, err);
	return status < 0 ? status : 0;
}

static int find_tasks(struct ptmod_kvm_stat *stat, const struct ptmod_trace *trace,
		      struct ptmod_error *err)
{
	const struct ptmod_decode_opts *wanted = &stat->wanted;
	int status = sized_import(&stat->wanted, sizeof(*wanted), stat->opts.decode, err);

	stat->decode = *wanted;
	stat->decode.size = sizeof(stat->decode);
	stat->decode.guest_pid = stat->decode.guest_tid = 0;
	stat->decode.guest_name = NULL;
	if (status ||
	    (stat->opts.grouping < PTMOD_KVM_BY_PROCESS &&
	     guest_task_matches(NULL, wanted->guest_pid, wanted->guest_tid, wanted->guest_name)))
		return status;
	if (!ptmod_trace_guest_task(trace, 1))
		return error_set(
			err, -ENODATA,
			"%s holds no tasks of a guest; record a Linux guest that has BTF with ptdump record --vm",
			stat->source);
	stat->tasks = trace;
	return 0;
}

int ptmod_kvm_stat_read(struct ptmod_kvm_stat *stat, struct ptmod_trace *trace,
			struct ptmod_error *err)
{
	const struct ptmod_kvm_opts *opts = &stat->opts;
	struct kvm_sink sink = kvm_stat_sink(stat);
	int status = 0;

	if (stat->source)
		return error_set(err, -EBUSY, "these statistics have had their input; open others");
	stat->source = ptmod_trace_info(trace)->name;
	status = find_tasks(stat, trace, err);
	if (!status && (opts->vcpu_plus_one || opts->each || opts->grouping == PTMOD_KVM_BY_VCPU))
		status = number_vcpus(stat, trace, err);
	if (!status && opts->grouping == PTMOD_KVM_BY_FUNCTION)
		status = guest_open(&stat->guest, trace, &stat->decode, err);
	status = status ?: kvm_read(trace, &sink, err);
	status = status ?: kvm_stat_check(stat, err);
	return status ?: order_flush(&stat->order, err);
}

int ptmod_kvm_stat_report(struct ptmod_kvm_stat *stat, enum ptmod_kvm_order order,
			  const struct ptmod_kvm_report **report, struct ptmod_error *err)
{
	struct table *table = stat->opts.grouping ? &stat->groups : &stat->reasons;
	struct ptmod_kvm_report *sum = &stat->report;

	if (table_sort(table, order))
		return error_nomem(err);
	*sum = (struct ptmod_kvm_report){
		.rows = table->sorted.at,
		.nr_rows = table->sorted.len,
		.lost = sum->lost,
		.without_task = sum->without_task,
		.arch = stat->formats.arm ? "arm64" : "x86",
		.decoded = stat->guest ? guest_totals(stat->guest) : NULL,
	};
	vec_for_each(row, &table->sorted) {
		sum->samples += (*row)->samples;
		sum->total_ns += (*row)->total_ns;
	}
	vec_for_each(thread, &stat->threads)
		sum->unfinished += kvm_stat_is_unfinished(stat, thread);
	*report = sum;
	return 0;
}

void ptmod_kvm_stat_reset(struct ptmod_kvm_stat *stat)
{
	table_free(&stat->reasons);
	table_free(&stat->groups);
	stat->report.lost = stat->report.without_task = 0;
}

int ptmod_kvm_stat_open(struct ptmod_kvm_stat **stat, const struct ptmod_kvm_opts *opts,
			struct ptmod_error *err)
{
	struct ptmod_kvm_stat *opened;
	struct ptmod_kvm_opts options;
	int status = sized_import(&options, sizeof(options), opts, err);

	if (status)
		return status;
	if (options.event > PTMOD_KVM_TRAP || options.grouping > PTMOD_KVM_BY_THREAD)
		return error_set(err, -EINVAL,
				 "libptmod %s knows no such event or grouping; upgrade the library",
				 PTMOD_VERSION);
	opened = calloc(1, sizeof(*opened));
	if (!opened)
		return error_nomem(err);
	opened->opts = options;
	opened->order.take = kvm_stat_pair;
	opened->order.arg = opened;
	*stat = opened;
	return 0;
}

void ptmod_kvm_stat_close(struct ptmod_kvm_stat *stat)
{
	if (!stat)
		return;
	ptmod_kvm_stat_reset(stat);
	guest_close(stat->guest);
	order_free(&stat->order);
	kvm_formats_free(&stat->formats);
	vec_free(&stat->threads);
	map_free(&stat->thread_index);
	map_free(&stat->nr_vcpus);
	free(stat);
}
