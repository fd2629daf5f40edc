/* SPDX-License-Identifier: GPL-2.0 */
/* The checks of a configuration that hold for every CPU. */
#ifndef PTMOD_CONFIG_H
#define PTMOD_CONFIG_H

#include "uapi/ptmod.h"

struct cpumask;

int ptmod_config_check(struct ptmod_config *config, const struct cpumask *cpus);

#endif
