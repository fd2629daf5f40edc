#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# record --mem on threads, processes, signals and changing code, where no two runs are alike. So the
# references are held against the log of the same run, which has ours too and the copies' addresses.
# timeout: 3600
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/relocate.sh"
need_model

scenes='waiting changing processes'
check "the programs are recorded" in_machine --log log --env "scenes=$scenes" <<'END' || done_testing
ptlog start --memory
record tasks --mem -- sh -c '"$data/awkward" $scenes; "$data/refs-plain"'
ptlog stop
record live --mem --live mem --report /tmp/listing -- "$data/sharing-plain" 1
cp /tmp/listing live.listing
record ended --mem --duration 3s -- sh -c 'sleep 6; echo went on'
ptdump record --mem -o /tmp/crash.ptm -- "$data/awkward" crash || echo $? >crash.status
cp /tmp/crash.ptm .
ptdump record --mem --trigger signal:SEGV -o /tmp/caught.ptm -- "$data/awkward" faults >/dev/null || :
cp /tmp/caught.ptm .
COPIED=1 timeout 300 ptdump record --mem -o /tmp/haste.ptm -- "$data/awkward" haste >haste.out || :
END

# shellcheck disable=SC2086
{ "$data/awkward" $scenes; "$data/refs-plain"; } >wanted
same "the same output" tasks.out wanted
# Of the 28 bytes of FLDENV, QEMU reads only those that it needs.
for tid in $(ptdump info --json tasks.ptm | jq '.threads[].tid'); do
	"$build/ptlog" mem --file log --tid "$tid" | cut -d' ' -f2- | sort >logged
	ptdump mem --tid "$tid" tasks.ptm 2>/dev/null | grep -v '^#\| 28 R$' | tee -a all | cut -d' ' -f3- | sort |
		comm -23 - logged
done >invented
is "no reference is invented" "$(head invented)" ""
check "of many" test "$(wc -l <all)" -gt 300000
# The thread that spins is in writable code for as long as the scheduler likes.
ptdump mem --unknown --lines tasks.ptm >listing 2>summary
diag "$(cat summary)"
spinner=$(awk '$(NF - 1) == "spins" { print $1; exit }' listing)
# shellcheck disable=SC2016
check "under 1% of the other threads' are unknown" awk -v spinner="$spinner" '
	$1 != spinner { all++; unknown += $3 == "?" } END { exit unknown * 100 > all }' listing
is "only code that it has changed is a gap" "$(grep '^#' listing | grep -v 'missing code')" ""
check "and that seldom" test "$(grep -c '^#' listing)" -lt 100

ptdump mem live.ptm 2>/dev/null | sort -s -n -k1,1 >wanted
sort -s -n -k1,1 live.listing >got
same "--live mem" got wanted
like "false sharing is found" "$(ptdump mem --report sharing live.ptm 2>/dev/null)" \
	"^$(cat live.out)  false sharing by 2 threads .*: 2,000 writes"

is "a program outlives its recording" "$(cat ended.out)" "went on"
is "a crash is one" "$(cat crash.status)" 139
like "at its own instruction" "$(ptdump crash crash.ptm 2>&1)" \
	"signal 11 .* on 0x[0-9a-f]*$(nm "$data/awkward" | sed -n 's/.*\(...\) t at_load$/\1/p') "
like "a signal can be a trigger" "$(ptdump info --json caught.ptm | jq '.snapshots | length')" '^[1-9]'
is "a timer of 10 us does not starve it" "$(cat haste.out)" "$("$data/awkward" haste)"

done_testing
