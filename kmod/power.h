/* SPDX-License-Identifier: GPL-2.0 */
/* Suspend, reboot, kexec and panic. */
#ifndef PTMOD_POWER_H
#define PTMOD_POWER_H

void ptmod_power_init(void (*on_resume)(void));
void ptmod_power_exit(void);

#endif
