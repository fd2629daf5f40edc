/* SPDX-License-Identifier: GPL-2.0 */
/* What a followed task does before it returns to user mode. */
#ifndef PTMOD_TASK_WORK_H
#define PTMOD_TASK_WORK_H

#include <linux/types.h>

void ptmod_task_work_run(struct callback_head *work);

#endif
