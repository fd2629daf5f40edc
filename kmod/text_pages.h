/* SPDX-License-Identifier: GPL-2.0 */
/* Which pages of a process's code have been written. */
#ifndef PTMOD_TEXT_PAGES_H
#define PTMOD_TEXT_PAGES_H

#include <linux/types.h>

struct mm_struct;

int ptmod_text_pages_open(struct mm_struct *mm);
int ptmod_copy_request(void *request, size_t size, const void __user *argument);

#endif
