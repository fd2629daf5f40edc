#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Memory references equal the machine's own log, in every form in which they are given.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"
need_model

kinds='gcc gcc-O0 clang c++ pic'
check "the programs are recorded" in_machine --log log --env "kinds=$kinds" <<'END' || done_testing
ptlog start --memory
record all --lossless -- sh -c 'for kind in $kinds plain; do "$data/refs-$kind"; done'
ptlog set overflow=2000
record overflow --lossless -- "$data/wanderer"
ptlog set overflow=0
ptlog stop
record near --lossless -- "$data/sharing" 1
record padded --lossless -- "$data/sharing" 8
"$data/mem_pool_tool" /tmp/live /tmp/live.ptm "$data/wanderer"
record listed --lossless --live mem --binary --report /tmp/listed.bin -- "$data/sharing" 1
cp /tmp/live.* /tmp/listed.bin .
END

is "every build computes what the plain one does" "$(uniq -c all.out | awk '{ print $1 }')" 6
for kind in $kinds; do
	check "$kind: the references equal the machine's log" equals_log all.ptm log "refs-$kind"
	is "$kind: only the gather is unknown" "$(unknown_in all.ptm "refs-$kind")" gather
done

mem() {
	ptdump mem "$@" 2>summary
}

mem --object refs-gcc all.ptm >listing
like "the summary counts it as left out" "$(cat summary)" '^ptdump: 1 of the unknown are by .* gathers'
check "code that was not rebuilt has no wrong address" equals_log all.ptm log refs-plain
like "but the static ones" "$(mem --lines --object refs-plain all.ptm)" ' 4 W  .*references.c:[0-9]+  on_alarm  refs-plain$'
like "and the share that is unknown" "$(cat summary)" 'unknown \([1-9][0-9]?\.[0-9]+%\)'
like "with the cure" "$(cat summary)" 'build with ptmod-cc'
is "libipt gives the same" "$(ptdump_libipt mem --object refs-gcc all.ptm 2>summary | cksum)" "$(cksum <listing)"
mem -j1 all.ptm >wanted
mem -j3 all.ptm >got
same "and any number of workers" got wanted

# References that are not in the log of their thread, or not as often.
invented() {
	for tid in $(threads_of overflow.ptm wanderer); do
		"$build/ptlog" mem --file log --tid "$tid" | sort >logged
		mem --tid "$tid" --lines overflow.ptm | grep '  wander  ' | tee -a kept | cut -d' ' -f2-5 |
			sort | comm -23 - logged
	done
}

like "gaps are shown" "$(mem --range 0x1-0x1 overflow.ptm)" '^# [0-9]+ gap: overflow$'
is "and no address is wrong after one" "$(invented | head)" ""
check "while many are known again" test "$(wc -l <kept)" -gt 1000

# The stream as Documentation/mem.md describes it, in the listing's form.
read_stream() {
	od -An -v -j16 -w24 -tx4 "$1" | while read -r low1 high1 low2 high2 size kind; do
		case $kind in
		*4) tid=$((0x$low2)) ;;
		*0) echo "$tid $high1$low1 $high2$low2 $((0x$size)) R" ;;
		*1) echo "$tid $high1$low1 $high2$low2 $((0x$size)) W" ;;
		*) echo "kind $kind" ;;
		esac
	done
}

mem --binary --object refs-gcc -o stream all.ptm
is "the binary stream's header" "$(head -c 8 stream)$(od -An -j8 -N8 -tu4 stream | tr -s ' ')" "PTMODMEM 1 24"
read_stream stream >got
same "and its records" got listing
mem --json --object refs-gcc all.ptm | jq -r '"\(.size) \(.type[:1] | ascii_upcase)"' >got
cut -d' ' -f4- listing >wanted
same "JSON" got wanted

by_thread() {
	sort -s -n -k1,1 "$@"
}

mem live.ptm | by_thread >wanted
"$data/mem_pool_tool" pool live.ptm
by_thread pool.[0-9]* >got
same "the callback on the worker pool gets each thread's in order" got wanted
by_thread live.[0-9]* >got
same "and so it does live, while threads change CPUs" got wanted
is "as they did" "$(mem --json live.ptm | awk 'NR % 50 == 0' | jq -r '"\(.tid) \(.cpu)"' | sort -u |
	cut -d' ' -f1 | uniq -d | head -n 3 | wc -l)" 3
mem listed.ptm | by_thread >wanted
read_stream listed.bin | by_thread >got
same "record --live mem" got wanted

# touched BYTES: "first byte, reads, writes" for each line or page in the stream.
touched() {
	od -An -v -j16 -w24 -tu4 stream | awk -v unit="$1" '$6 < 2 {
		address = $4 * 2 ^ 32 + $3
		for (at = address - address % unit; at < address + $5; at += unit) {
			name = sprintf("%x%06x", int(at / 2 ^ 24), at % 2 ^ 24)
			counts[name, $6]++
			seen[name]
		}
	} END { for (name in seen) print name, counts[name, 0] + 0, counts[name, 1] + 0 }' | sort
}

report() {
	mem --json --object refs-gcc --report "$@" all.ptm
}

for unit in lines:64 pages:4096; do
	touched "${unit#*:}" >"${unit%:*}"
	report "${unit%:*}" -n 0 >rows
	jq -r '.rows[] | "\(.address | sub("^(0x)?0*"; "")) \(.reads) \(.writes)"' rows | sort >got
	same "the counts of all ${unit%:*}" got "${unit%:*}"
	is "hottest first, and their sites add up" "$(jq '[.rows[] | .reads + .writes] as $heat |
		$heat == ($heat | sort | reverse) and $heat == [.rows[] | [.sites[].references] | add]' rows)" true
done
is "one interval's working set" "$(report working-set --interval 1000s | jq -r '.rows[] | "\(.lines) \(.pages)"')" \
	"$(wc -l <lines) $(wc -l <pages)"
is "over many, each line is new once" \
	"$(report working-set --interval 100us | jq -r '"\(.rows | length > 3) \([.rows[].new_lines] | add)"')" \
	"true $(wc -l <lines)"

planted=sharing.c:$(grep -n planted "$top/selftests/data/sharing.c" | cut -d: -f1)
for name in lines pages working-set; do
	like "$name has source lines" "$(mem --report $name --object sharing near.ptm)" 'sharing.c:[0-9]+  count  sharing$'
done
mem --report sharing near.ptm >got
like "false sharing is found" "$(head -n 1 got)" "^$(cat near.out)  false sharing by 2 threads .*: 2,000 writes"
is "with each thread's bytes and line" "$(sed -n 's/.* 1,000 writes to bytes \([^ ]*\) .*\/\([^ ]*\) .*/\1 \2/p' got | sort | xargs)" \
	"0-7 $planted 8-15 $planted"
is "and nothing else" "$(wc -l <got)" 3
is "once padded, the report is silent" "$(mem --report sharing padded.ptm; echo "status $?")" "status 0"
like "but for the total, on request" "$(mem --report sharing --true-sharing padded.ptm)" '080  true sharing by 2 threads'

fails "an option of a report needs it" 2 'need --report sharing' ptdump mem --true-sharing near.ptm
fails "the stream is no report" 2 'for the listing' ptdump mem --binary --report lines near.ptm

done_testing
