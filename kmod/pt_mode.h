/* SPDX-License-Identifier: GPL-2.0 */
/* Keeping off the hardware while KVM gives it to guests. */
#ifndef PTMOD_PT_MODE_H
#define PTMOD_PT_MODE_H

int ptmod_pt_mode_init(void);
void ptmod_pt_mode_exit(void);

#endif
