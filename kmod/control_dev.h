/* SPDX-License-Identifier: GPL-2.0 */
/* /dev/ptrace. */
#ifndef PTMOD_CONTROL_DEV_H
#define PTMOD_CONTROL_DEV_H

#include <linux/fs.h>

extern const struct file_operations ptmod_control_fops;

#endif
