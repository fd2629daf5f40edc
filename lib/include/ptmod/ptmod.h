/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* All of libptmod. Each header below can also be included alone. */
#ifndef PTMOD_PTMOD_H
#define PTMOD_PTMOD_H

#include <ptmod/base.h>
#include <ptmod/branch_profile.h>
#include <ptmod/calls.h>
#include <ptmod/capture.h>
#include <ptmod/convert.h>
#include <ptmod/cover.h>
#include <ptmod/crash.h>
#include <ptmod/decode.h>
#include <ptmod/diff.h>
#include <ptmod/edges.h>
#include <ptmod/flow.h>
#include <ptmod/fuzz.h>
#include <ptmod/gdb.h>
#include <ptmod/index.h>
#include <ptmod/instrument.h>
#include <ptmod/kvm.h>
#include <ptmod/latency.h>
#include <ptmod/listing.h>
#include <ptmod/live.h>
#include <ptmod/locality.h>
#include <ptmod/log.h>
#include <ptmod/mem.h>
#include <ptmod/messages.h>
#include <ptmod/packet.h>
#include <ptmod/profile.h>
#include <ptmod/slice.h>
#include <ptmod/stepper.h>
#include <ptmod/symbols.h>
#include <ptmod/text.h>
#include <ptmod/timeline.h>
#include <ptmod/trace.h>
#include <ptmod/waits.h>

#endif
