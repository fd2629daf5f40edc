// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <ptmod/base.h>

const char *ptmod_version(void)
{
	return PTMOD_VERSION;
}
