#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The decoded flow equals the model's log, instruction for instruction and thread by thread.
# vm:
# vm-full: --profile recent --unkind 2
# vm-full: --profile broadwell
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

head -c 3000 "$top/uapi/ptmod.h" >"$tmp/text"
logged gzip record -- gzip -c "$tmp/text"
equals_log "a dynamically linked program, from its first instruction" 1

logged subject record -- "$subject" threads 300
equals_log "threads that move between CPUs" 4

# Links give the three programs one name in the log.
for program in sh cat wc; do
	mkdir "$tmp/$program"
	ln -s "$(command -v $program)" "$tmp/$program/stage"
done
logged stage record -- "$tmp/sh/stage" -c "$tmp/cat/stage $tmp/text | $tmp/wc/stage -c"
is "the pipeline's output is its own" "$(cat "$tmp/out")" 3000
equals_log "a shell pipeline" 3

logged subject record -- "$subject" signals 10
equals_log "signals, a fault and the vdso" 1

logged subject record -- "$subject" plugin 5 "$workloads/libsubject.so"
equals_log "a library that is loaded twice" 1

logged subject32 record -- "$workloads/subject32"
equals_log "a 32-bit program and its vdso" 1
done_testing
