// SPDX-License-Identifier: GPL-2.0
/* Unloading and loading the driver. */
#include <sys/syscall.h>

#include "support.h"

/* Return: the file that the driver can be loaded from again, or NULL. */
const char *driver_file(void)
{
	return getenv("PTMOD_KO");
}

/* Return: 0 or errno. */
int driver_unload(void)
{
	return syscall(SYS_delete_module, "ptmod", O_NONBLOCK) ? errno : 0;
}

void driver_load(void)
{
	int fd = open(driver_file(), O_RDONLY | O_CLOEXEC);

	must(fd >= 0 && !syscall(SYS_finit_module, fd, "", 0));
	close(fd);
}
