// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <stdarg.h>
#include <stdio.h>

#include "util/base.h"

int error_set(struct ptmod_error *err, int code, const char *format, ...)
{
	va_list args;

	if (!err)
		return code;
	err->code = code;
	va_start(args, format);
	vsnprintf(err->message, sizeof(err->message), format, args);
	va_end(args);
	return code;
}

int sized_import(void *ours, size_t our_size, const void *theirs, struct ptmod_error *err)
{
	const uint8_t *bytes = theirs;
	size_t size;

	memset(ours, 0, our_size);
	if (!theirs)
		return 0;
	memcpy(&size, theirs, sizeof(size));
	if (size < sizeof(size))
		return error_set(err, -EINVAL,
				 "a struct has no size; set its size field to sizeof");
	for (size_t i = our_size; i < size; i++) {
		if (bytes[i])
			return error_set(err, -E2BIG,
					 "an option is newer than libptmod %s; upgrade the library",
					 PTMOD_VERSION);
	}
	memcpy(ours, theirs, min_u64(size, our_size));
	return 0;
}

void sized_export(void *theirs, const void *ours, size_t our_size)
{
	size_t size;

	memcpy(&size, theirs, sizeof(size));
	if (size < sizeof(size))
		return;
	memset(theirs, 0, size);
	memcpy(theirs, ours, min_u64(size, our_size));
	memcpy(theirs, &size, sizeof(size));
}
