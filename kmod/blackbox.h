/* SPDX-License-Identifier: GPL-2.0 */
/* The flight recorder that runs with no process. */
#ifndef PTMOD_BLACKBOX_H
#define PTMOD_BLACKBOX_H

int ptmod_blackbox_pause_getfd(void);
int ptmod_blackbox_init(void);
void ptmod_blackbox_exit(void);

#endif
