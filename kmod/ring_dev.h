/* SPDX-License-Identifier: GPL-2.0 */
/* The files of rings: /dev/ptraceN, and those from PTMOD_IOC_OPEN_RING. */
#ifndef PTMOD_RING_DEV_H
#define PTMOD_RING_DEV_H

#include <linux/fs.h>

#include "trace.h"

extern const struct file_operations ptmod_ring_fops;

int ptmod_ring_dev_open(struct ptmod_trace *trace, unsigned int cpu);
void ptmod_ring_dev_add(struct ptmod_trace *trace, const struct file *control_file);
void ptmod_ring_dev_remove(struct ptmod_trace *trace);

#endif
