#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Every report on a recording made with --mem equals that on a plain one, and mem's the machine's log.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/slices.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/relocate.sh"
need_model

check "the program is recorded" in_machine <<END || done_testing
$twice
twice awkward "\$data/awkward" branches faults unwinding
END

equals_plain_run awkward

# alike NAME FILTER ARGUMENT...: ptdump prints the same for both recordings.
alike() {
	name=$1 filter=$2
	shift 2
	for run in plain mem; do
		ptdump "$@" "awkward.$run.ptm" 2>/dev/null | sh -c "$filter" >"$run.report"
	done
	same "$name" mem.report plain.report
}

alike "instructions by function" cat top --self -n 0
alike "coverage" cat cover --format lcov
alike "the call stacks" "cut -d';' -f2- | sort" export --format folded --weight instructions
like "source lines" "$(ptdump mem --lines --object awkward awkward.mem.ptm 2>/dev/null | grep -m 1 main)" ' 8 W  .*awkward.cc:[0-9]+  main  awkward$'
unlike "no event names a copy" "$(ptdump insn awkward.mem.ptm 2>/dev/null)" 'ptmod-mem|ptwrite|0x7fd0'
commands='mem insn calls top'
slice_alike "a slice" awkward.mem.ptm "$(window awkward.mem.ptm printf 300)"
fails "packets of copies are not exported" 1 'made with --mem' \
	ptdump export --format perf -o perf.data awkward.mem.ptm
fails "nor is an index made" 1 'made with --mem' ptdump index awkward.mem.ptm

fails "it needs a command" 2 'has to start the program' ptdump record --mem -p $$
fails "filters would miss the copies" 2 'other addresses' ptdump record --mem --filter main -- true
fails "live counts would be those of the copies" 2 'only mem and log' ptdump record --mem --live top -- true

done_testing
