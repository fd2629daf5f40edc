/* SPDX-License-Identifier: GPL-2.0 */
/* The handlers of the ToPA interrupt. */
#ifndef PTMOD_NMI_H
#define PTMOD_NMI_H

int ptmod_nmi_init(void);
void ptmod_nmi_exit(void);

#endif
