/* SPDX-License-Identifier: GPL-2.0 */
/* Reads what the kernel tells user space and not modules. Only while the module loads. */
#ifndef PTMOD_SYSFS_H
#define PTMOD_SYSFS_H

#include <linux/fs.h>

static inline int ptmod_sysfs_read_int(const char *path, int *value)
{
	struct file *file = filp_open(path, O_RDONLY, 0);
	char text[16] = {};
	loff_t position = 0;
	ssize_t length;

	if (IS_ERR(file))
		return PTR_ERR(file);
	length = kernel_read(file, text, sizeof(text) - 1, &position);
	filp_close(file, NULL);
	return length < 0 ? length : kstrtoint(text, 10, value);
}

#endif
