/* SPDX-License-Identifier: GPL-2.0 */
/* The black box's log of changes to the kernel's code. */
#ifndef PTMOD_BLACKBOX_CHANGES_H
#define PTMOD_BLACKBOX_CHANGES_H

struct ptmod_blackbox;

int ptmod_changes_start(struct ptmod_blackbox *header);
void ptmod_changes_stop(void);
void ptmod_changes_check(void);
void ptmod_changes_forget(void);

#endif
