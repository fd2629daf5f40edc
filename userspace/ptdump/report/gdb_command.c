// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The same line works at a shell's prompt and after gdb's "target remote |". */
#include "cli/clock.h"
#include "cli/input.h"
#include "cli/out.h"
#include "report/gdb_command.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:=@"

char *shell_word(const char *text)
{
	char *word = cli_need(malloc(4 * strlen(text) + 3)), *to = word;
	bool plain = *text && !text[strspn(text, PLAIN)];

	to = stpcpy(to, plain ? "" : "'");
	for (; *text; text++)
		to = *text == '\'' ? stpcpy(to, "'\\''") : mempcpy(to, text, 1);
	stpcpy(to, plain ? "" : "'");
	return word;
}

void print_gdb_command(const struct ptmod_context *context, uint64_t first_tsc, uint64_t last_tsc)
{
	char *path, *time, *line;

	if (context->guest || context->tid <= 0 || !strcmp(input.path, "-"))
		return;
	path = shell_word(input.path);
	time = cli_format(" %s--time %s,%s", clock_is_absolute() ? "--absolute " : "",
			  first_tsc ? label_seconds(clock_ns(first_tsc)).text : "",
			  label_seconds(clock_ns(last_tsc) + 1).text);
	line = cli_format("ptdump gdbserver --tid %d%s %s%s", context->tid, last_tsc ? time : "",
			  *input.path == '-' ? "./" : "", path);
	out_str("in gdb: ");
	out_text(line);
	out_char('\n');
	free(line);
	free(time);
	free(path);
}
