// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Words for who ran, and for whose code it was. */
#include <inttypes.h>
#include <stdio.h>

#include <ptmod/calls.h>

static char *put_guest(char *to, int32_t vm, uint64_t vmcs)
{
	if (vm >= 0)
		return to + sprintf(to, "guest VM %d", vm);
	if (vmcs)
		return to + sprintf(to, "guest VMCS 0x%" PRIx64, vmcs);
	return to + sprintf(to, "guest");
}

void ptmod_context_label(const struct ptmod_trace *trace, const struct ptmod_context *context,
			 char *label)
{
	const struct ptmod_guest_task *task = ptmod_trace_guest_task(trace, context->guest_task);
	const char *name;

	if (task && task->tid) {
		task = task->last;
		label = put_guest(label, context->vm, context->vmcs);
		label += sprintf(label, " %s %d", task->name, task->tid);
		if (task->tid != task->pid)
			sprintf(label, " of %s %d", task->process_name, task->pid);
	} else if (context->guest) {
		label = put_guest(label, context->vm, context->vmcs);
		if (context->vcpu >= 0)
			label += sprintf(label, " vCPU %d%s", context->vcpu, task ? " idle" : "");
		if (context->guest_space)
			sprintf(label, " CR3 0x%" PRIx64, context->guest_space);
	} else if (context->tid > 0) {
		name = ptmod_trace_thread_name(trace, context->tid, UINT64_MAX);
		sprintf(label, "%.64s %d", name && *name ? name : "thread", context->tid);
	} else if (context->cpu >= 0) {
		sprintf(label, "%s %d", context->tid ? "CPU" : "idle CPU", context->cpu);
	} else {
		sprintf(label, "stream %u", context->stream);
	}
}

void ptmod_mapping_label(struct ptmod_trace *trace, uint32_t number, char *label)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(trace, number);
	char *to = label;

	*label = '\0';
	if (!mapping)
		return;
	if (mapping->vm >= 0 || mapping->vmcs || mapping->object->kind == PTMOD_OBJECT_GUEST)
		to = put_guest(to, mapping->vm, mapping->vmcs);
	if (mapping->cr3)
		sprintf(to, "%sCR3 0x%" PRIx64, to == label ? "" : " ", mapping->cr3);
}
