// SPDX-License-Identifier: GPL-2.0
/* All that the library can do with a trace. Any of it may fail, but none may crash, hang or leak. */
#include <fcntl.h>
#include <unistd.h>

#include <ptmod/convert.h>
#include <ptmod/cover.h>
#include <ptmod/crash.h>
#include <ptmod/gdb.h>
#include <ptmod/kvm.h>
#include <ptmod/latency.h>
#include <ptmod/listing.h>
#include <ptmod/locality.h>
#include <ptmod/messages.h>
#include <ptmod/profile.h>
#include <ptmod/slice.h>
#include <ptmod/stepper.h>
#include <ptmod/timeline.h>

#include "fuzz/fuzz.h"

#define MAX_POSITIONS 100000

struct job {
	struct ptmod_trace *trace;
	struct ptmod_calls *calls;
	uint32_t variant;
	int fd;
};

static void list_objects(const struct job *job)
{
	fuzz_objects(job->trace);
}

static void step(const struct job *job)
{
	const struct ptmod_position *position;
	struct ptmod_stepper *stepper;
	size_t left = MAX_POSITIONS;

	if (ptmod_stepper_open(&stepper, job->trace, 0, NULL))
		return;
	while (--left && ptmod_stepper_next(stepper, &position, NULL) > 0)
		fuzz_touch(position->insn ? position->insn->code : NULL, 1);
	ptmod_stepper_sync_backward(stepper, NULL);
	ptmod_stepper_sync_forward(stepper, NULL);
	ptmod_stepper_close(stepper);
}

static void cover(const struct job *job)
{
	const struct ptmod_decode_opts *decode =
		SIZED(ptmod_decode_opts, .jobs = 1, .engine = job->variant);
	const struct ptmod_count *counts;
	struct ptmod_counter *counter;
	struct ptmod_cover *covered;
	size_t len;

	if (ptmod_counter_open(&counter, job->trace, decode, NULL))
		return;
	if (!ptmod_counter_run(counter, NULL) &&
	    !ptmod_counter_counts(counter, &counts, &len, NULL)) {
		ptmod_counts_write_drcov(job->trace, counts, len, NULL, job->fd, NULL);
		if (!ptmod_cover_from_counts(&covered, job->trace, counts, len, NULL, NULL)) {
			ptmod_cover_write_lcov(covered, job->fd, NULL);
			ptmod_cover_free(covered);
		}
	}
	ptmod_counter_close(counter);
}

static void profile(const struct job *job)
{
	const struct ptmod_profile_opts *opts =
		SIZED(ptmod_profile_opts, .by = job->variant, .inlines = true);
	struct ptmod_profile *rows;

	if (!ptmod_profile_from_calls(&rows, job->calls, opts, NULL))
		ptmod_profile_free(rows);
}

static void latency(const struct job *job)
{
	const struct ptmod_latency_opts *opts =
		SIZED(ptmod_latency_opts, .function = "*", .nr_slowest = 3);
	struct ptmod_latency *measured;

	if (!ptmod_latency_measure(&measured, job->calls, opts, NULL))
		ptmod_latency_free(measured);
}

static void crash(const struct job *job)
{
	const struct ptmod_crash_opts *opts =
		SIZED(ptmod_crash_opts, .nr_calls = 8, .nr_instructions = 16);
	const struct ptmod_step *last;
	struct ptmod_listing *listing;
	struct ptmod_crash *found;

	if (ptmod_crash_find(&found, job->calls, opts, NULL))
		return;
	REQUIRE(!ptmod_listing_open(&listing, job->trace, SIZED(ptmod_listing_opts, .source = true),
				    NULL));
	for (size_t i = 0; (last = ptmod_crash_instruction(found, i)); i++)
		ptmod_listing_insn(listing, last->blocks[0], 0, last->blocks[0]->lengths[0]);
	ptmod_listing_close(listing);
	ptmod_crash_free(found);
}

static void timeline(const struct job *job)
{
	const struct ptmod_timeline_opts *opts =
		SIZED(ptmod_timeline_opts, .format = job->variant,
		      .view = SIZED(ptmod_view_opts, .inlines = true, .min_ns = job->variant));

	ptmod_timeline_write(job->calls, opts, job->fd, NULL);
}

static int take_message(void *unused, const struct ptmod_message *message)
{
	(void)unused;
	fuzz_touch(message->text, message->text_size + 1);
	return 0;
}

static int pass_step(void *reader, const struct ptmod_lane *lane, const struct ptmod_step *next)
{
	(void)lane;
	return ptmod_messages_step(reader, next, NULL);
}

static void messages(const struct job *job)
{
	struct ptmod_calls_handlers handlers = { .size = sizeof(handlers), .step = pass_step };
	struct ptmod_messages *reader;

	REQUIRE(!ptmod_messages_open(&reader, job->trace,
				     SIZED(ptmod_messages_opts, .handle = take_message), NULL));
	handlers.arg = reader;
	if (!ptmod_calls_run(job->calls, NULL, &handlers, NULL))
		ptmod_messages_finish(reader, NULL);
	ptmod_messages_close(reader);
}

static void locality(const struct job *job)
{
	struct ptmod_locality_opts opts = { .size = sizeof(opts), .report = job->variant };
	struct ptmod_locality *report;

	if (!ptmod_locality_build(&report, job->trace, &one_worker, &opts, NULL))
		ptmod_locality_free(report);
}

static void kvm_stat(const struct job *job)
{
	for (uint32_t event = PTMOD_KVM_VMEXIT; event <= PTMOD_KVM_TRAP; event++) {
		const struct ptmod_kvm_opts *opts =
			SIZED(ptmod_kvm_opts, .event = event, .grouping = job->variant,
			      .decode = &one_worker);
		const struct ptmod_kvm_report *report;
		struct ptmod_kvm_stat *stat;

		if (ptmod_kvm_stat_open(&stat, opts, NULL))
			continue;
		if (!ptmod_kvm_stat_read(stat, job->trace, NULL) &&
		    !ptmod_kvm_stat_report(stat, PTMOD_KVM_SORT_P99, &report, NULL)) {
			for (size_t i = 0; i < report->nr_rows; i++)
				fuzz_touch_text(report->rows[i]->name);
		}
		ptmod_kvm_stat_close(stat);
	}
}

static void convert(const struct job *job)
{
	const struct ptmod_convert_opts *opts =
		SIZED(ptmod_convert_opts, .fd = job->fd, .name = "the output");

	ptmod_convert_to_perf(job->trace, opts, NULL);
	ptmod_convert_to_raw(job->trace, opts, NULL);
}

static void serve_gdb(const struct job *job)
{
	const struct ptmod_gdb_window *window;
	struct ptmod_gdb *gdb;

	if (ptmod_gdb_open(&gdb, -1, job->fd, NULL))
		return;
	ptmod_gdb_load(gdb, job->trace, SIZED(ptmod_gdb_opts, .decode = &one_worker), &window,
		       NULL);
	ptmod_gdb_close(gdb);
}

/* Of the first thread if @variant is set, and of the second half of the time. */
static void slice(const struct job *job)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(job->trace);
	const struct ptmod_thread *thread = ptmod_trace_thread(job->trace, 0);
	struct ptmod_decode_opts decode = one_worker;

	decode.tid = job->variant && thread ? thread->tid : 0;
	decode.from_tsc = info->first_tsc / 2 + info->last_tsc / 2;
	ptmod_slice_write(job->trace, SIZED(ptmod_slice_opts, .fd = job->fd, .decode = &decode),
			  NULL);
}

static const struct analysis {
	void (*run)(const struct job *job);
	uint32_t variant;
} analyses[] = {
	{ list_objects, 0 },
	{ step, 0 },
	{ cover, PTMOD_ENGINE_FAST },
	{ cover, PTMOD_ENGINE_LIBIPT },
	{ profile, PTMOD_PROFILE_BY_FUNCTION },
	{ profile, PTMOD_PROFILE_BY_LINE },
	{ latency, 0 },
	{ crash, 0 },
	{ timeline, PTMOD_TIMELINE_PERFETTO },
	{ timeline, PTMOD_TIMELINE_FOLDED },
	{ timeline, PTMOD_TIMELINE_HTML },
	{ timeline, PTMOD_TIMELINE_PPROF },
	{ messages, 0 },
	{ locality, PTMOD_LOCALITY_LINES },
	{ locality, PTMOD_LOCALITY_WORKING_SET },
	{ locality, PTMOD_LOCALITY_SHARING },
	{ kvm_stat, PTMOD_KVM_BY_REASON },
	{ kvm_stat, PTMOD_KVM_BY_FUNCTION },
	{ kvm_stat, PTMOD_KVM_BY_VCPU },
	{ convert, 0 },
	{ serve_gdb, 0 },
	{ slice, 0 },
	{ slice, 1 },
};

const size_t fuzz_nr_analyses = ARRAY_SIZE(analyses);

void fuzz_analysis(struct ptmod_trace *trace, size_t number)
{
	struct job job = { .trace = trace, .variant = analyses[number].variant };

	if (ptmod_calls_open(&job.calls, trace, &one_worker, NULL))
		return;
	job.fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	analyses[number].run(&job);
	close(job.fd);
	ptmod_calls_close(job.calls);
}
