// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * One exit opened. A vCPU's thread runs in legs, by turns in the host and in the guest. The time
 * of packets lags behind that of tracepoints, so it only picks the legs, and does not cut them.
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

struct legs {
	uint64_t number;
	bool in_guest;
	const struct ptmod_lane *guest_lane;
};

struct opening {
	uint64_t exit_tsc;
	struct legs legs;
	uint64_t host_leg; /* the one that the exit begins, or 0 */
	struct stack stack; /* the guest's, at the exit */
	uint64_t titled; /* the last leg whose heading is printed */
};

static uint64_t leg_of(const struct legs *legs, const struct ptmod_context *context)
{
	return legs->number + (context->guest != legs->in_guest);
}

static int count_legs(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	struct legs *legs = &((struct opening *)arg)->legs;

	legs->number = leg_of(legs, step->context);
	legs->in_guest = step->context->guest;
	if (legs->in_guest)
		legs->guest_lane = lane;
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
	struct opening *opening = arg;

	if (step->tsc <= opening->exit_tsc) {
		if (opening->legs.in_guest && !step->context->guest) {
			opening->host_leg = opening->legs.number + 1;
			copy_stack(&opening->stack, opening->legs.guest_lane);
		}
		if (may_hide_exits(step->event))
			opening->host_leg = 0;
	}
	return count_legs(arg, lane, step);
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

static void print_headings(struct opening *opening, uint64_t leg)
{
	while (opening->titled < leg && !input.json) {
		print_calls_end();
		out_str(++opening->titled == opening->host_leg ?
				"\nThe host's calls, up to the next entry:\n" :
				"\nThe guest's calls since its last entry:\n");
		print_calls_header();
	}
}

static int take_call(void *arg, const struct ptmod_call *call)
{
	struct opening *opening = arg;
	uint64_t leg = leg_of(&opening->legs, call->lane->context);

	if (leg + 1 < opening->host_leg || leg > opening->host_leg)
		return 0;
	print_headings(opening, leg);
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

	if (margin_ns < MARGIN_NS)
		margin_ns = MARGIN_NS;
	opt_time_absolute(NULL, NULL);
	input.decode.tid = exit->tid;
	if (start_ns > first_ns + margin_ns)
		input.decode.from_tsc = ptmod_trace_ns_to_tsc(input.trace, start_ns - margin_ns);
	input.decode.to_tsc = ptmod_trace_ns_to_tsc(input.trace, exit->end_ns + margin_ns);
}

int kvm_open_exit(const struct ptmod_kvm_exit *exit)
{
	struct opening opening = { .exit_tsc = ptmod_trace_ns_to_tsc(input.trace, exit->exit_ns) };
	struct ptmod_calls_handlers handlers = { .size = sizeof(handlers),
						 .arg = &opening,
						 .step = find_exit };
	struct ptmod_calls *calls;
	struct ptmod_error err;
	int status;

	kvm_print_exit(exit);
	if (!ptmod_trace_info(input.trace)->trace_bytes)
		cli_fail("%s holds no trace of that exit; record with ptdump record --vm",
			 input.path);
	choose_window(exit);
	cli_check(ptmod_calls_open(&calls, input.trace, &input.decode, &err), &err);
	cli_check(ptmod_calls_run(calls, &call_view, &handlers, &err), &err);
	if (!opening.host_leg)
		cli_fail(
			"the trace in %s misses that exit; record with ptdump record --vm --lossless",
			input.path);
	print_stack(&opening.stack);

	opening.legs = (struct legs){ 0 };
	opening.titled = opening.host_leg - 2;
	handlers.step = count_legs;
	handlers.call = take_call;
	cli_check(ptmod_calls_run(calls, &call_view, &handlers, &err), &err);
	print_headings(&opening, opening.host_leg);
	print_calls_end();
	status = input_finish(ptmod_calls_totals(calls));
	ptmod_calls_close(calls);
	return status;
}
