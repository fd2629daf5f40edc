// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the running Linux task, so that the log can name threads as the kernel does. Kernel
 * memory is read by physical address, which also works in user mode under page-table isolation.
 */
#include "model.h"

#define TASK_SEARCH_BYTES 8192

static struct {
	struct host_identity caller;
	const struct cpu *asking;
	bool known;
	uint64_t direct_map;
	size_t ids, name; /* offsets in struct task_struct */
} layout;

void task_forget(void)
{
	layout.known = false;
	layout.asking = NULL;
	for (unsigned int i = 0; i < cpu_count; i++)
		cpus[i].task.slot = 0;
}

/* A thread of the guest describes itself. The search happens at its next visit to the kernel. */
bool task_identify(struct cpu *cpu, const struct host_identity *identity)
{
	if (layout.known)
		return true;
	layout.caller = *identity;
	layout.asking = cpu;
	return false;
}

static void learn_layout(struct cpu *cpu, uint64_t slot)
{
	uint64_t task = physical_word(cpu, slot), physical;
	uint8_t bytes[TASK_SEARCH_BYTES], *ids, *name;

	if (!qemu_plugin_translate_vaddr(task, &physical) ||
	    !physical_read(cpu, physical, bytes, sizeof(bytes)))
		return;
	ids = memmem(bytes, sizeof(bytes), &layout.caller.tid, 2 * sizeof(uint32_t));
	name = memmem(bytes, sizeof(bytes), layout.caller.name, strlen(layout.caller.name));
	if (!ids || !name)
		return;
	layout.direct_map = task - physical;
	layout.ids = ids - bytes;
	layout.name = name - bytes;
	layout.known = true;
}

/* Called at RDTSC until this CPU's current_task is found: by then the kernel has its own GS. */
void task_in_kernel(struct cpu *cpu)
{
	uint64_t slot;

	if ((!layout.known && layout.asking != cpu) || reg_read(cpu, CS) & 3 ||
	    !qemu_plugin_translate_vaddr(reg_read(cpu, GS_BASE) + layout.caller.current_task,
					 &slot))
		return;
	if (!layout.known)
		learn_layout(cpu, slot);
	if (layout.known)
		cpu->task.slot = slot;
}

void task_update(struct cpu *cpu)
{
	struct task *task = &cpu->task;
	uint32_t ids[2] = { 0 };
	uint64_t address;

	if ((!watch.log && !watch.count) || !task->slot || cpu->context.guest)
		return;
	address = physical_word(cpu, task->slot);
	cpu->counts[COUNT_SWITCHES] += address != task->address;
	task->address = address;
	if (!watch.log)
		return;
	address -= layout.direct_map;
	physical_read(cpu, address + layout.ids, ids, sizeof(ids));
	physical_read(cpu, address + layout.name, task->name, sizeof(task->name));
	task->tid = ids[0];
	task->pid = ids[1];
	task->chosen = watch.all_tasks ||
		       (watch.name[0] && !strncmp(task->name, watch.name, TASK_NAME_SIZE - 1));
	cpu->log.stale = true;
}
