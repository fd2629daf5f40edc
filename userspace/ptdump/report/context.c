// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The thread, vCPU and object that a line is about, as columns and as JSON. */
#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/report.h"

static void json_known(const char *key, int32_t value)
{
	if (value >= 0)
		json_i64(key, value);
}

static void json_space(uint64_t vmcs, uint64_t cr3)
{
	if (vmcs)
		json_address("vmcs", vmcs);
	if (cr3)
		json_address("cr3", cr3);
}

void json_context(const struct ptmod_context *context)
{
	json_known("pid", context->pid);
	json_known("tid", context->tid);
	json_known("cpu", context->cpu);
	if (context->guest) {
		json_bool("guest", true);
		json_known("vm", context->vm);
		json_known("vcpu", context->vcpu);
	}
	if (context->guest_task) {
		json_known("guest_pid", context->guest_pid);
		json_known("guest_tid", context->guest_tid);
		json_string("guest_comm",
			    ptmod_trace_guest_task(input.trace, context->guest_task)->name);
	}
	json_space(context->guest ? context->vmcs : 0, context->cr3);
}

void json_mapping(uint32_t number)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(input.trace, number);

	json_string("object", mapping ? mapping->object->path : NULL);
	if (!mapping)
		return;
	if (mapping->vm >= 0 || mapping->vmcs || mapping->object->kind == PTMOD_OBJECT_GUEST)
		json_bool("guest", true);
	json_known("vm", mapping->vm);
	json_space(mapping->vmcs, mapping->cr3);
}

char *put_thread(char *to, const struct ptmod_context *context)
{
	if (context->guest && context->vm >= 0) {
		to = put_u64(mempcpy(to, "vm", 2), context->vm);
		if (context->guest_task && context->guest_tid)
			return put_u64(mempcpy(to, ":", 1), context->guest_tid);
		return context->vcpu < 0 ? to : put_u64(mempcpy(to, "/", 1), context->vcpu);
	}
	if (context->guest)
		return context->vmcs ? put_hex(mempcpy(to, "vm@", 3), context->vmcs) :
				       mempcpy(to, "guest", 5);
	if (context->tid > 0)
		return put_u64(to, context->tid);
	if (context->cpu >= 0)
		return put_u64(mempcpy(to, "cpu", 3), context->cpu);
	return mempcpy(to, "-", 1);
}

void print_object(uint32_t number)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(input.trace, number);
	char label[PTMOD_LABEL_MAX];

	out_text(mapping ? mapping->object->name : "-");
	ptmod_mapping_label(input.trace, number, label);
	if (*label)
		out_printf(" (%s)", label);
}

void print_column(const char *text, size_t width)
{
	size_t size = strlen(text), padding = size < width ? width - size : 0;
	char *to = out_reserve(padding + size);

	memset(to, ' ', padding);
	out_commit(mempcpy(to + padding, text, size));
}

void print_time_and_thread(uint64_t tsc, const struct ptmod_context *context, size_t thread_width)
{
	char thread[2 * PUT_MAX];

	*put_thread(thread, context) = '\0';
	print_column(label_time(tsc).text, 12);
	out_char(' ');
	print_column(thread, thread_width);
}
