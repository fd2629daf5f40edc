/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Other code than guest_one's, at the same addresses and under the same CR3 values.
 *
 * cflags: -nostdlib -static -Wl,-N,-Ttext=0x1000,--build-id=none,--no-warn-rwx-segments
 */
#define VARIANT 2
#include "guest_one.S"
