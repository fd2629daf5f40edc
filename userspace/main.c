// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <stdio.h>

#include <ptmod/base.h>

int main(void)
{
	printf("ptdump %s\n", ptmod_version());
	return 0;
}
