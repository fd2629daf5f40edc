// SPDX-License-Identifier: GPL-2.0
/* Strings cross between a library and its program in both directions. */
#include <stdio.h>

#include <ptmod/log.h>

const char *library_say(int expect, const char *name);

const char *library_say(int expect, const char *name)
{
	if (expect)
		printf("the library got %s\n", name);
	else
		PTLOG("the library got %s", name);
	return PTLOG_STR("its own");
}
