/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The different functions that ran under one typed name: overloads and template instances. */
#ifndef PTDUMP_REPORT_NAMESAKES_H
#define PTDUMP_REPORT_NAMESAKES_H

#include <ptmod/calls.h>

#define MAX_NAMESAKES 8

struct namesakes {
	struct {
		char *name;
		char *exact; /* fits this one and its clones alone */
	} all[MAX_NAMESAKES];
	size_t count;
	bool more;
};

/* Whether @name is no pattern, and may fit several functions. */
bool may_have_namesakes(const char *name, bool inlines);

/* A callback for calls; @arg is a struct namesakes. */
int note_namesake(void *arg, const struct ptmod_call *call);

/* Lists them if there are several, and fails if there are too many. */
void check_namesakes(const struct namesakes *namesakes, const char *name);

void namesakes_free(struct namesakes *namesakes);

#endif
