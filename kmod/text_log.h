/* SPDX-License-Identifier: GPL-2.0 */
/* A log of the changes to traced code that go through the kernel. */
#ifndef PTMOD_TEXT_LOG_H
#define PTMOD_TEXT_LOG_H

struct ptmod_trace;

int ptmod_text_log_open(struct ptmod_trace *trace);

#endif
