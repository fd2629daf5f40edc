// SPDX-License-Identifier: GPL-2.0
/* Logs from the kernel whenever its parameter is written. */
#include <linux/module.h>

#include <ptmod/log.h>

static int say(const char *text, const struct kernel_param *param)
{
	int number, err = kstrtoint(text, 0, &number);

	if (err)
		return err;
	PTLOG("the kernel got %d %s", number, PTLOG_STR("from sysfs"));
	PTLOG("and says no more");
	return 0;
}

static const struct kernel_param_ops say_ops = { .set = say };
module_param_cb(say, &say_ops, NULL, 0200);

MODULE_DESCRIPTION("Test of <ptmod/log.h>");
MODULE_LICENSE("GPL");
