// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/warnings.h"

void warnings_add(struct warnings *warnings, const char *format, ...)
{
	va_list args;
	size_t i = 0;
	char *text;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		return;
	pthread_mutex_lock(&warnings->lock);
	while (i < warnings->len && strcmp(warnings->texts[i], text) != 0)
		i++;
	if (i == warnings->len && i < MAX_WARNINGS)
		warnings->texts[warnings->len++] = text;
	else
		free(text);
	pthread_mutex_unlock(&warnings->lock);
}

const char *warnings_get(struct warnings *warnings, size_t index)
{
	const char *text;

	pthread_mutex_lock(&warnings->lock);
	text = index < warnings->len ? warnings->texts[index] : NULL;
	pthread_mutex_unlock(&warnings->lock);
	return text;
}

void warnings_free(struct warnings *warnings)
{
	while (warnings->len)
		free(warnings->texts[--warnings->len]);
}
