#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The recorder's readers and writers, and live decoding, under ThreadSanitizer.
# vm:
. "$(dirname "$0")/../tap.sh"

export TSAN_OPTIONS='halt_on_error=1 exitcode=66'
cd "$tmp" || exit

record() {
	setarch -R "$build/tsan/ptdump" record --lossless --ring-size 256K "$@" -- \
		"$workloads/subject" threads 2000
}

check "record" record
check "record --live" record --live top --workers 3 --buffer-size 8K --buffers 2 --psb-period 0
done_testing
