// SPDX-License-Identifier: GPL-2.0
/* Kernel lockdown. It lasts until the next boot, so only the model is put through it. */
#include <sys/mount.h>

#include "support/harness.h"

#define SECURITYFS "/sys/kernel/security"

TEST(locked_down_kernel_is_not_traced)
{
	struct ptmod_config config = config_for(0);
	struct session *session;

	NEED(on_model(), "cannot be undone");
	mount("securityfs", SECURITYFS, "securityfs", 0, NULL);
	ASSERT_EQ(0, write_text(SECURITYFS "/lockdown", "confidentiality"));
	config.flags |= PTMOD_F_KERNEL;
	EXPECT_EQ(EPERM, configure(control_open(), &config));
	EXPECT_EQ(PTMOD_REASON_LOCKDOWN, config.refusal.reason);
	EXPECT_EQ(-1, ioctl(control_open(), PTMOD_IOC_OPEN_KCODE, 0));
	EXPECT_EQ(EPERM, errno);
	session = session_trace(config_for(0), count_job, 100);
	EXPECT_TRUE(traced_whole(session, session->config.pid, 100));
}

TEST_HARNESS_MAIN
