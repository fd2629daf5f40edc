// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds where a program switches stacks, on the caller's thread, and passes on what the driver saw
 * there, on the ring's.
 *
 * - A switch has a breakpoint where the old stack pointer is still there, and one where the new
 *   one is. A stack is resumed with the pointer that it was left with.
 * - Go moves stacks, so a goroutine is known by the runtime's own pointer to it, in R14.
 */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ptmod/symbols.h>

#include "capture/proc.h"
#include "capture/stack_switch.h"
#include "capture/host.h"
#include "x86/stack_use.h"

/* In runtime.gogo since Go 1.17: mov %rdx,%r14; mov (%rbx),%rsp. Stripping leaves no name. */
#define GOGO_CODE "\x49\x89\xd6\x48\x8b\x23"
#define GOGO_LOAD 3
#define GOGO "runtime.gogo"
#define MARKS_PER_RECORD 1024

bool stack_switch_is_named(const struct ptmod_capture_opts *opts)
{
	return opts->stack_switch && strcasecmp(opts->stack_switch, "none") != 0;
}

static int add_mark(struct filters *filters, struct ptmod_place place, uint32_t kind,
		    const char *name, struct ptmod_error *err)
{
	uint32_t index = filters->triggers.count;

	if (index == PTMOD_MAX_TRIGGERS)
		return error_set(
			err, -E2BIG,
			"the switch of stacks in '%s' and the triggers need more than the CPU's %d breakpoints; use fewer triggers",
			name, PTMOD_MAX_TRIGGERS);
	filters->triggers.triggers[filters->triggers.count++] = (struct ptmod_trigger){
		.place = place,
		.kind = kind == MARK_GOROUTINE ? PTMOD_TRIGGER_GOROUTINE : PTMOD_TRIGGER_MARK,
	};
	filters->names[index] = name;
	filters->marks[index] = kind;
	return 0;
}

/* The offset of Go's load of the stack pointer in the file, or 0 if it is no Go program. */
static uint64_t find_gogo(int fd)
{
	char path[32];
	struct ptmod_code_opts code = { .size = sizeof(code), .path = path, .elf = true };
	const struct ptmod_object *object = NULL;
	struct ptmod_trace *trace;
	struct ptmod_bytes bytes;
	uint64_t offset = 0;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (ptmod_trace_open_raw(&trace, NULL, 0, NULL, NULL))
		return 0;
	if (ptmod_trace_add_code(trace, &code, NULL) >= 0)
		object = ptmod_object_get(trace, 0);
	if (object && ptmod_object_section(object, ".go.buildinfo", &bytes))
		object = NULL;
	for (size_t i = 0; object && !offset && !ptmod_object_code(object, i, &bytes); i++) {
		const uint8_t *at = memmem(bytes.bytes, bytes.size, GOGO_CODE, strlen(GOGO_CODE));

		offset = at ? bytes.offset + (at - bytes.bytes) + GOGO_LOAD : 0;
	}
	ptmod_trace_close(trace);
	return offset;
}

static bool is_same_file(int a, int b)
{
	struct stat first, second;

	return !fstat(a, &first) && !fstat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* Returns 1 if @fd is a Go program, which then has its breakpoint. @fd must outlast the filters. */
static int add_go(struct filters *filters, int fd, struct ptmod_error *err)
{
	struct ptmod_place place = { .fd = fd };

	for (uint32_t i = 0; i < filters->triggers.count; i++) {
		if (filters->marks[i] == MARK_GOROUTINE &&
		    is_same_file(filters->triggers.triggers[i].place.fd, fd))
			return 1;
	}
	place.start = fd < 0 ? 0 : find_gogo(fd);
	return place.start ? add_mark(filters, place, MARK_GOROUTINE, GOGO, err) ?: 1 : 0;
}

/* A Go function has its package in its name, unlike the C code that is linked with it. */
static int note_go_functions(struct filters *filters, struct ptmod_error *err)
{
	for (uint32_t i = 0; i < filters->triggers.count; i++) {
		struct ptmod_trigger *trigger = &filters->triggers.triggers[i];
		const char *name = filters->names[i];
		int found;

		if (name[strcspn(name, ".@")] != '.')
			continue;
		if (trigger->kind == PTMOD_TRIGGER_ENTER && trigger->place.fd >= 0)
			filters->is_go[i] = find_gogo(trigger->place.fd);
		if (trigger->kind != PTMOD_TRIGGER_SLOW_CALL)
			continue;
		found = add_go(filters, trigger->place.fd, err);
		if (found < 0)
			return found;
		filters->is_go[i] = found;
		if (found)
			trigger->kind = PTMOD_TRIGGER_SLOW_GO_CALL;
	}
	return 0;
}

/* Nothing fails for want of these breakpoints: goroutines are then ambiguous, and say so. */
static void try_program(struct filters *filters, const char *path)
{
	struct filter_symbol file = { .where.fd = -1 };
	struct stat status;

	if (!stat(path, &status) && S_ISREG(status.st_mode) && status.st_mode & 0111)
		file.where.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (file.where.fd >= 0 && !vec_reserve(&filters->symbols.list, 1) &&
	    add_go(filters, file.where.fd, NULL) > 0)
		filters->symbols.list.at[filters->symbols.list.len++] = file;
	else
		close_fd(&file.where.fd);
}

/* The program may also be an argument of the command, as of env, taskset or timeout. */
static void try_programs(struct ptmod_capture *capture)
{
	char path[32];

	if (capture->driver.target == TARGET_COMMAND) {
		try_program(&capture->filters, capture->command.path);
		for (char *const *argument = capture->opts.command + 1; *argument; argument++)
			try_program(&capture->filters, *argument);
	}
	vec_for_each(task, &capture->driver.tasks) {
		snprintf(path, sizeof(path), "/proc/%d/exe", proc_live_thread(*task));
		try_program(&capture->filters, path);
	}
}

static int add_at(struct filters *filters, struct ptmod_place place, int32_t offset, uint32_t kind,
		  const char *name, struct ptmod_error *err)
{
	place.start += offset;
	return add_mark(filters, place, kind, name, err);
}

/* A function that only calls the switch is left and resumed at its entry and its returns. */
static int add_function(struct filters *filters, const struct filter_symbol *symbol,
			const char *name, struct ptmod_error *err)
{
	uint8_t bytes[STACK_USE_MAX_CODE], class = ELFCLASS64;
	struct function_code code = { .bytes = bytes, .size = symbol->length };
	const struct code_offsets *ins;
	struct stack_use use;
	int status;

	if (code.size > sizeof(bytes) || pread(symbol->where.fd, &class, 1, EI_CLASS) != 1 ||
	    pread(symbol->where.fd, bytes, code.size, symbol->where.start) != (ssize_t)code.size)
		code.size = 0;
	code.mode = class == ELFCLASS32 ? 32 : 64;
	stack_use_scan(&code, &use);
	ins = use.loads.len ? &use.loads : &use.returns;
	if (!ins->len || (use.loads.len && !use.saves))
		return error_set(
			err, -EINVAL,
			"'%s' does not both leave a stack and come back on it; give --stack-switch the short function that swaps stack pointers, or one that calls setjmp and longjmp and returns",
			name);
	status = add_at(filters, symbol->where, 0, MARK_STACK_OUT, name, err);
	for (size_t i = 0; !status && i < ins->len; i++)
		status = add_at(filters, symbol->where,
				use.loads.len ? ins->list[i].to : ins->list[i].at, MARK_STACK_IN,
				name, err);
	return status;
}

static int add_named(struct filters *filters, const struct symbol_scope *scope, const char *name,
		     struct ptmod_error *err)
{
	bool go = !strncmp(name, GOGO, strlen(GOGO));
	size_t next = filters->symbols.list.len;
	uint32_t before = filters->triggers.count;
	int status;

	if (scope->by_address || !scope->user)
		return error_set(
			err, -EINVAL,
			"--stack-switch is for the user code of a command or of -p, not for whole CPUs");
	if (go && name[strlen(GOGO)] == '@')
		try_program(filters, name + strlen(GOGO) + 1);
	else if (go && scope->objects.files.len)
		try_program(filters, scope->objects.files.at[0].path);
	for (uint32_t i = 0; go && i < filters->triggers.count; i++) {
		if (filters->marks[i] == MARK_GOROUTINE)
			return 0;
	}
	if (go)
		return error_set(
			err, before == PTMOD_MAX_TRIGGERS ? -E2BIG : -ENOENT,
			"found no Go runtime of version 1.17 or later for '%s', or no free breakpoint; write runtime.gogo@PATH, or use fewer triggers",
			name);
	status = filter_symbols_add(&filters->symbols, scope, name, true, err);
	for (; !status && next < filters->symbols.list.len; next++)
		status = add_function(filters, &filters->symbols.list.at[next], name, err);
	return status;
}

int stack_switch_resolve(struct ptmod_capture *capture, const struct symbol_scope *scope,
			 struct ptmod_error *err)
{
	struct filters *filters = &capture->filters;
	int status = note_go_functions(filters, err);
	uint32_t needed;

	if (!status && stack_switch_is_named(&capture->opts))
		status = add_named(filters, scope, capture->opts.stack_switch, err);
	needed = filters->triggers.count;
	if (!status && !capture->opts.stack_switch && !(capture->opts.flags & PTMOD_CAPTURE_MEM) &&
	    scope->user && !scope->by_address && !(capture->opts.flags & PTMOD_CAPTURE_LOG_ONLY))
		try_programs(capture);
	filters->nr_optional = filters->triggers.count - needed;
	return status;
}

static int pass(struct ring *ring, const struct sideband_mark *marks, size_t count,
		struct ptmod_error *err)
{
	struct sideband record = {
		.type = SIDEBAND_MARKS,
		.cpu = ring->spans.cpu,
		.pid = -1,
		.tid = -1,
		.tsc = marks->tsc,
		.bytes = marks,
		.nr_bytes = count * sizeof(*marks),
	};

	return consumers_call(&ring->capture->consumers, sideband, &record, err);
}

int stack_switch_pass_marks(struct ring *ring, struct ptmod_error *err)
{
	const struct filters *filters = &ring->capture->filters;
	const struct ring_view *view = &ring->view;
	struct sideband_mark marks[MARKS_PER_RECORD];
	size_t count = 0;
	int status = 0;

	for (uint64_t n = view->record_from; !status && n < view->record_to; n++) {
		const struct ptmod_record *record = view_record(view, n);

		if (record->offset > view->data_to)
			break;
		if (record->type != PTMOD_RECORD_BREAKPOINT)
			continue;
		marks[count++] = (struct sideband_mark){
			.tsc = record->tsc,
			.ip = record->breakpoint.ip,
			.value = record->breakpoint.value,
			.tid = (int32_t)record->tid,
			.kind = filters->marks[record->breakpoint.index % PTMOD_MAX_TRIGGERS] ?:
					MARK_TRIGGER,
		};
		if (count == ARRAY_SIZE(marks)) {
			status = pass(ring, marks, count, err);
			count = 0;
		}
	}
	return status || !count ? status : pass(ring, marks, count, err);
}
