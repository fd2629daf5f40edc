/* SPDX-License-Identifier: GPL-2.0 */
/* /dev/ptraceN. */
#ifndef PTMOD_RING_DEV_H
#define PTMOD_RING_DEV_H

#include <linux/fs.h>

extern const struct file_operations ptmod_ring_fops;

#endif
