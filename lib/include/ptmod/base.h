/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What every part of libptmod shares: errors, option structs and the version.
 *
 * A call that can fail returns a negative errno. If its last argument, a struct ptmod_error, is
 * not NULL, it also leaves there a sentence that names the cause and the fix.
 *
 * A struct that the caller allocates starts with its own size, so that it can grow. Fields that
 * an older caller lacks count as zero, zero always means the default, and so does a NULL pointer
 * to options. A struct that the library allocates only ever grows at its end.
 */
#ifndef PTMOD_BASE_H
#define PTMOD_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PTMOD_API extern "C" __attribute__((visibility("default")))
#else
#define PTMOD_API __attribute__((visibility("default")))
#endif

struct ptmod_error {
	int code; /* the negative errno that the call returned */
	char message[1020];
};

/* The library's version, such as "0.1.0". */
PTMOD_API const char *ptmod_version(void);

#endif
