/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PTMOD_KCODE_DEV_H
#define PTMOD_KCODE_DEV_H

int ptmod_kcode_getfd(void);

#endif
