// SPDX-License-Identifier: GPL-2.0
/* What "subject plugin" loads. */
void plugin_work(void);

static volatile int counter;

void plugin_work(void)
{
	for (int i = 0; i < 3; i++)
		counter++;
}
