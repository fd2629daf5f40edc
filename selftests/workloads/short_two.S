/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The other short process.
 *
 * cflags: -nostdlib -static
 */
#define SECOND
#include "short_one.S"
