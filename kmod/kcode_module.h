/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PTMOD_KCODE_MODULE_H
#define PTMOD_KCODE_MODULE_H

#include <linux/module.h>

#include "kcode_queue.h"

void ptmod_kcode_module(struct ptmod_kcode_queue *queue, struct module *mod,
			enum module_state state);

#endif
