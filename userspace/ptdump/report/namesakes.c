// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Collects the functions that ran under one typed name. Clones count as their function. */
#include <stdio.h>

#include "cli/input.h"
#include "report/namesakes.h"
#include "report/report.h"
#include "util/clone_suffix.h"

bool may_have_namesakes(const char *name, bool inlines)
{
	size_t count = ptmod_function_find(input.trace, name, NULL, 0);

	return count > 1 || (inlines && (count || !strpbrk(name, "*?[")));
}

int note_namesake(void *arg, const struct ptmod_call *call)
{
	const struct ptmod_routine *routine = call->frame->routine;
	const char *exact = routine->function ? routine->function->symbol : routine->name;
	size_t length = name_without_clone(routine->name);
	struct namesakes *namesakes = arg;

	for (size_t i = 0; i < namesakes->count; i++) {
		const char *name = namesakes->all[i].name;

		if (!strncmp(name, routine->name, length) && !name[length])
			return 0;
	}
	if (namesakes->count == MAX_NAMESAKES) {
		namesakes->more = true;
		return 0;
	}
	/* One name can have several symbols: a destructor's variants, Rust's instances. */
	if (strpbrk(routine->name, "(<[") || strncmp(exact, "_Z", 2) != 0)
		exact = routine->name;
	namesakes->all[namesakes->count].name = cli_need(strndup(routine->name, length));
	namesakes->all[namesakes->count++].exact =
		cli_need(strndup(exact, name_without_clone(exact)));
	return 0;
}

void check_namesakes(const struct namesakes *namesakes, const char *name)
{
	char *names = NULL;
	size_t size;
	FILE *text;

	if (namesakes->count < 2)
		return;
	text = cli_need(open_memstream(&names, &size));
	for (size_t i = 0; i < namesakes->count; i++)
		fprintf(text, "%s'%s'", i ? ", " : "", namesakes->all[i].name);
	fclose(text);
	if (namesakes->more)
		cli_fail(
			"'%s' fits too many functions; give a pattern to time them together, or name one of %s and more",
			name, (char *)cli_need(names));
	cli_warn("'%s' fits %zu functions, which are timed apart: %s", name, namesakes->count,
		 (char *)cli_need(names));
	free(names);
}

void namesakes_free(struct namesakes *namesakes)
{
	for (size_t i = 0; i < namesakes->count; i++) {
		free(namesakes->all[i].name);
		free(namesakes->all[i].exact);
	}
}
