// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The handler may run on any thread, with any lock held: it uses no heap and no stdio stream. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include <ptmod/text.h>

#include "cli/mapped_input.h"
#include "cli/out.h"

#define LINE_SIZE 1024

/* The line of /proc/self/maps that holds @address ends with the file's name. */
static const char *file_at(uintptr_t address, char line[LINE_SIZE])
{
	int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	size_t length = 0;
	char *rest;

	while (fd >= 0 && read(fd, &line[length], 1) == 1) {
		if (line[length] != '\n') {
			length += length < LINE_SIZE - 1;
			continue;
		}
		line[length] = '\0';
		length = 0;
		if (strtoull(line, &rest, 16) <= address && address < strtoull(rest + 1, NULL, 16))
			return strchr(line, '/');
	}
	return NULL;
}

static void on_bus_error(int signal_number, siginfo_t *info, void *context)
{
	char line[LINE_SIZE], text[PTMOD_TEXT_ESCAPED_MAX(LINE_SIZE) + 128], *end;
	const char *file = NULL;

	(void)context;
	if (info->si_code == BUS_ADRERR)
		file = file_at((uintptr_t)info->si_addr, line);
	if (!file) {
		signal(signal_number, SIG_DFL);
		raise(signal_number);
		return;
	}
	end = stpcpy(text, "ptdump: ");
	end += ptmod_text_escape(end, file, strlen(file));
	end = stpcpy(end, " shrank while it was read; try again once it is complete\n");
	write_all(STDERR_FILENO, text, end - text);
	out_remove_temporary();
	_exit(EXIT_FAILED);
}

void mapped_input_catch_faults(void)
{
	struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };

	sigaction(SIGBUS, &action, NULL);
}
