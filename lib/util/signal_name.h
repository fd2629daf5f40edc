/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Signals by the names that "kill -l" gives them. */
#ifndef PTMOD_UTIL_SIGNAL_NAME_H
#define PTMOD_UTIL_SIGNAL_NAME_H

#include <signal.h>
#include <stdio.h>
#include <string.h>

struct signal_name {
	char text[24];
};

/* "SEGV", "RTMIN+2", or the number of one that has no name. */
static inline struct signal_name signal_name(int number)
{
	struct signal_name name;

	if (sigabbrev_np(number))
		snprintf(name.text, sizeof(name.text), "%s", sigabbrev_np(number));
	else if (number >= SIGRTMIN && number <= SIGRTMAX)
		snprintf(name.text, sizeof(name.text), "RTMIN+%d", number - SIGRTMIN);
	else
		snprintf(name.text, sizeof(name.text), "%d", number);
	return name;
}

/* In either case, with or without SIG. Returns 0 if there is none. */
static inline int signal_number(const char *text, size_t length)
{
	size_t skip = length > 3 && !strncasecmp(text, "SIG", 3) ? 3 : 0;
	char wanted[sizeof(struct signal_name)], digits[sizeof(wanted)], from_last[sizeof(wanted)];

	snprintf(wanted, sizeof(wanted), "%.*s", (int)(length - skip), text + skip);
	if (!strcasecmp(wanted, "RTMIN") || !strcasecmp(wanted, "RTMAX"))
		return strcasecmp(wanted, "RTMIN") ? SIGRTMAX : SIGRTMIN;
	if (!strcasecmp(wanted, "IO"))
		return SIGIO;
	for (int number = 1; number <= SIGRTMAX; number++) {
		snprintf(digits, sizeof(digits), "%d", number);
		snprintf(from_last, sizeof(from_last), "RTMAX-%d", SIGRTMAX - number);
		if (!strcasecmp(wanted, signal_name(number).text) || !strcmp(wanted, digits) ||
		    (number >= SIGRTMIN && !strcasecmp(wanted, from_last)))
			return number;
	}
	return 0;
}

#endif
