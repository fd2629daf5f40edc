// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * kvm stat --exit: the calls around one VM exit. A vCPU's thread alternates between host phases
 * and guest phases, which are numbered. The time of packets lags behind that of tracepoints, so it
 * only picks the phases, and does not cut them. One pass finds the exit, and a second prints.
 */
#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "kvm/kvm.h"
#include "report/report.h"

/* Decoded on each side of the exit, for the callers of what runs then: the longer of these. */
#define MARGIN_NS 50000000
#define MARGIN_BYTES (16 << 20)

#define MAX_FRAMES 64

struct stack {
	struct ptmod_frame frames[MAX_FRAMES]; /* the innermost first */
	size_t nr_frames;
};

struct phases {
	uint64_t number;
	bool in_guest;
	const struct ptmod_lane *guest_lane;
};

struct exit_search {
	uint64_t exit_tsc;
	struct phases phases;
	uint64_t host_phase; /* the one that the exit begins, or 0 */
	struct stack stack; /* the guest's, at the exit */
	uint64_t last_heading; /* the last phase whose heading is printed */
};

static uint64_t phase_of(const struct phases *phases, const struct ptmod_context *context)
{
	return phases->number + (context->guest != phases->in_guest);
}

static int count_phases(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	struct phases *phases = &((struct exit_search *)arg)->phases;

	phases->number = phase_of(phases, step->context);
	phases->in_guest = step->context->guest;
	if (phases->in_guest)
		phases->guest_lane = lane;
	return 0;
}

static void copy_stack(struct stack *stack, const struct ptmod_lane *lane)
{
	for (stack->nr_frames = 0; stack->nr_frames < MAX_FRAMES; stack->nr_frames++) {
		const struct ptmod_frame *frame = ptmod_lane_frame(lane, stack->nr_frames);

		if (!frame)
			break;
		stack->frames[stack->nr_frames] = *frame;
	}
}

static bool may_hide_exits(const struct ptmod_event *event)
{
	return event && event->type == PTMOD_EVENT_GAP && event->gap.cause != PTMOD_GAP_NO_CODE;
}

static int find_exit(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	struct exit_search *search = arg;

	if (step->tsc <= search->exit_tsc) {
		if (search->phases.in_guest && !step->context->guest) {
			search->host_phase = search->phases.number + 1;
			copy_stack(&search->stack, search->phases.guest_lane);
		}
		if (may_hide_exits(step->event))
			search->host_phase = 0;
	}
	return count_phases(arg, lane, step);
}

static void print_stack(const struct stack *stack)
{
	if (input.json) {
		json_object(NULL);
		json_string("type", "stack");
		json_array("frames");
		for (size_t i = 0; i < stack->nr_frames; i++) {
			json_object(NULL);
			json_frame(&stack->frames[i], false);
			json_end();
		}
		json_end();
		json_end();
		return;
	}
	out_str("\nThe guest's stack at the exit:\n");
	for (size_t i = 0; i < stack->nr_frames; i++) {
		out_printf("  #%-3zu", i);
		out_text(stack->frames[i].routine->name);
		out_str("\n");
	}
}

static void print_headings(struct exit_search *search, uint64_t phase)
{
	while (search->last_heading < phase && !input.json) {
		print_calls_end();
		out_str(++search->last_heading == search->host_phase ?
				"\nThe host's calls, up to the next entry:\n" :
				"\nThe guest's calls since its last entry:\n");
		print_calls_header();
	}
}

static int take_call(void *arg, const struct ptmod_call *call)
{
	struct exit_search *search = arg;
	uint64_t phase = phase_of(&search->phases, call->lane->context);

	if (phase + 1 < search->host_phase || phase > search->host_phase)
		return 0;
	print_headings(search, phase);
	print_call(call, false);
	return 0;
}

static void choose_window(const struct ptmod_kvm_exit *exit)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(input.trace);
	uint64_t start_ns = exit->entry_ns ?: exit->begin_ns;
	uint64_t first_ns = ptmod_trace_tsc_to_ns(input.trace, info->first_tsc);
	uint64_t last_ns = ptmod_trace_tsc_to_ns(input.trace, info->last_tsc);
	uint64_t margin_ns = (last_ns - first_ns) / (info->trace_bytes / MARGIN_BYTES + 1);

	margin_ns = max_u64(margin_ns, MARGIN_NS);
	opt_time_absolute(NULL, NULL);
	input.decode.tid = exit->tid;
	if (start_ns > first_ns + margin_ns)
		input.decode.from_tsc = ptmod_trace_ns_to_tsc(input.trace, start_ns - margin_ns);
	input.decode.to_tsc = ptmod_trace_ns_to_tsc(input.trace, exit->end_ns + margin_ns);
}

int kvm_show_exit_calls(const struct ptmod_kvm_exit *exit)
{
	struct exit_search search = { .exit_tsc =
					      ptmod_trace_ns_to_tsc(input.trace, exit->exit_ns) };
	struct ptmod_calls_handlers handlers = { .size = sizeof(handlers),
						 .arg = &search,
						 .step = find_exit };
	struct ptmod_calls *calls;
	struct ptmod_error err;

	kvm_print_exit(exit);
	if (!ptmod_trace_info(input.trace)->trace_bytes)
		cli_fail("%s holds no trace of that exit; record with ptdump record --vm",
			 input.path);
	choose_window(exit);
	calls = open_calls();
	cli_check(ptmod_calls_run(calls, &call_view, &handlers, &err), &err);
	if (!search.host_phase)
		cli_fail(
			"the trace in %s misses that exit; record with ptdump record --vm --lossless",
			input.path);
	print_stack(&search.stack);

	search.phases = (struct phases){ 0 };
	search.last_heading = search.host_phase - 2;
	handlers.step = count_phases;
	handlers.call = take_call;
	cli_check(ptmod_calls_run(calls, &call_view, &handlers, &err), &err);
	print_headings(&search, search.host_phase);
	print_calls_end();
	return finish_calls(calls);
}
