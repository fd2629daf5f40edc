#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The worker pool under ThreadSanitizer, on a recording of many pieces.
# timeout: 900
. "$(dirname "$0")/../tap.sh"

watched=$build/tsan/ptdump
export TSAN_OPTIONS='halt_on_error=1 exitcode=66'
cd "$tmp" || exit

# The runtime of older compilers cannot cope with the address randomisation of newer kernels.
watch() {
	setarch -R "$watched" "$@"
}

# no_race COMMAND...: with four workers, it prints what the usual build does with one.
no_race() {
	ptdump "$@" -j 1 >wanted 2>/dev/null
	run watch "$@" -j 4
	if [ "$status" = 0 ]; then
		same "$*" "$tmp/out" wanted
	else
		fail "$*" "status $status: $(head -n 60 "$tmp/err")"
	fi
}

"$top/selftests/machine/ptmod-vm" -- ptdump record --lossless --psb-period 0 --no-retcomp --cyc -- \
	sh -c "$workloads/subject threads 2000; ls -l /usr/share | sort >/dev/null" >log 2>&1 ||
	bail_out "cannot record: $(cat log)"
like "the build has the sanitizer" "$(nm "$watched" | grep __tsan_init)" __tsan_init
like "the trace is cut into pieces" "$(ptdump stat --stats -j 4 2>&1)" '[0-9]{2} pieces|pieces: +[0-9]{2}'

no_race top --by ip --csv
no_race top --by ip --csv --engine libipt --last 2ms
check "and libipt does the work in that" ptdump_libipt top --by ip --csv --last 2ms
no_race top --by line
no_race stat
no_race calls --depth 3
no_race insn --ips --last 5ms
no_race mem --report pages --last 5ms
done_testing
