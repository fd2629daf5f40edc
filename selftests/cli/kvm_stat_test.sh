#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# ptdump kvm stat on files that are built here: VMX, kvm_trap_*, odd forms and bad input.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/cli/kvm.sh
. "$top/selftests/cli/kvm.sh"
cd "$tmp" || exit 1

report() {
	ptdump kvm stat "$@" 2>&1
}

random_exits 9000 >events
build_kvm_file vmx many.data <events
if command -v perf >/dev/null && [ "$(uname -m)" = x86_64 ]; then
	for event in vmexit mmio ioport msr; do
		perf kvm -i many.data stat report --stdio --event="$event" >perf.out 2>&1 ||
			perf kvm -i many.data stat report --event="$event" >perf.out 2>&1
		grep -q 'us ( +-' perf.out || { skip "VMX $event" "this perf has another layout"; continue; }
		perf_columns <perf.out | sort >wanted
		report --event "$event" many.data | perf_columns | sort >got
		same "VMX $event equals perf's report" got wanted
	done
else
	skip "VMX equals perf's report" "needs perf on x86"
fi

echo round | build_kvm_file other other.data
fails "another architecture's reasons are not taken for x86's" 1 "neither x86's nor arm64's" \
	ptdump kvm stat other.data

report many.data >plain
for form in piped compressed; do
	build_kvm_file vmx "$form.data" "$form" <events
	report - <"$form.data" >got
	same "$form form" got plain
done
grep -v round events | build_kvm_file vmx no-rounds.data
report no-rounds.data >got
same "a file without rounds" got plain

# is_sorted KEY JSON-KEY
is_sorted() {
	report --json --key "$1" many.data | grep -o '"rows".*' | grep -o "\"$2\": *[0-9.]*" |
		cut -d: -f2 >values
	[ "$(wc -l <values)" = 7 ] && sort -c -g -r values
}
for pair in sample:samples time:total_ns max_t:max_ns min_t:min_ns mean_t:mean_ns \
	median_t:median_ns p99_t:p99_ns; do
	check "--key ${pair%:*}" is_sorted "${pair%:*}" "${pair#*:}"
done
is "--key ev_name" "$(report -k ev_name many.data | counts | sed 's/=[0-9]*//g')" \
	"CPUID EPT_MISCONFIG EPT_VIOLATION EXTERNAL_INTERRUPT HLT IO_INSTRUCTION MSR_WRITE"

# exits_of AWK-CONDITION
exits_of() {
	awk '$1 == "kvm_exit" && '"$1"' { n++ } END { print "Total Samples:" n "," }' events
}
# shellcheck disable=SC2016 # The conditions are awk's.
{
	like "--pid" "$(report --pid 200 many.data)" "$(exits_of '$4 == 200')"
	like "--pid with a list" "$(report -p 100,200 many.data)" "Samples:9000,"
	like "--vcpu" "$(report --vcpu 1 many.data)" "$(exits_of '$5 % 100 == 2')"
	like "both" "$(report --vcpu=0 --pid=100 many.data)" "$(exits_of '$5 == 101')"
	like "--tid" "$(report --tid 202 many.data)" "$(exits_of '$5 == 202')"
	like "--reason" "$(report --reason hlt many.data)" "$(exits_of '$7 == 12')"
}
like "the heading names the filters" "$(report --vcpu 1 -p 100,200 many.data)" \
	'^Analyze events for pid\(s\) 100,200, VCPU 1:$'
like "--by vcpu" "$(report --by vcpu -k ev_name many.data | counts)" \
	'^100/0=[0-9]+ 100/1=[0-9]+ 200/0=[0-9]+ 200/1=[0-9]+$'
is "--by guest-ip" "$(report --by guest-ip --reason CPUID many.data | counts)" \
	"0x10a0=$(awk '$1 == "kvm_exit" && $7 == 10' events | wc -l)"

# ramp COUNT: exits that take 1, 2, ... COUNT microseconds, out of order.
ramp() {
	awk -v count="$1" 'BEGIN {
		for (i = 0; i < count; i++) {
			printf "kvm_exit %.0f 0 1 1 1 10 0\n", time += 1000
			printf "kvm_entry %.0f 0 1 1 0\n", time += (i * 7 % count + 1) * 1000
		}
	}' | build_kvm_file vmx ramp.data
}
ramp 1000
like "exact percentiles" "$(report ramp.data)" ' 1\.00us +1000\.00us +500\.50us .* 500\.00us +990\.00us$'
is "--duration lists the slow ones" "$(report --duration 997 ramp.data | grep -c 'CPUID at 0x0 took')" 3
ramp 20000
# shellcheck disable=SC2016 # awk's
check "percentiles of many are within 0.4%" awk -v row="$(report ramp.data | grep CPUID)" 'BEGIN {
	n = split(row, column); median = column[n - 1] / 10000; p99 = column[n] / 19800
	exit !(median > 0.996 && median < 1.004 && p99 > 0.996 && p99 < 1.004) }'

# one_each ISA REASON...
one_each() {
	isa=$1 time=0
	shift
	for reason; do
		echo "kvm_exit $((time += 1000)) 0 1 1 $isa $reason 0"
		echo "kvm_entry $((time += 1000)) 0 1 1 0"
	done
}
one_each 1 200 201 250 0x80000021 0x4000030 48 | build_kvm_file vmx names.data
is "VMX names: from the file, by number, with flags" "$(report names.data | counts)" \
	'EPT_VIOLATION=2 \x1b[31m<b>=1 250=1 INVALID_STATE FAILED_VMENTRY=1 NEWER_THAN_US=1'
one_each 2 0x4e 0x500 0x501 0x72 0xffffffff | build_kvm_file svm names.data
is "SVM names" "$(report names.data | counts)" \
	'0x501=1 PF excp=1 cpuid=1 invalid_guest_state=1 newer=1'

cat >arm <<-EOF
	kvm_entry 1000 0 50 52 0
	kvm_entry 2000 1 50 51 0
	kvm_exit 3000 0 50 52 0 0 0
	kvm_entry 4000 0 50 52 0
	kvm_exit 5000 0 50 52 0 2 0
	kvm_entry 6000 0 50 52 0
	kvm_exit 7000 0 50 52 1 2 0
	kvm_exit 8000 1 50 51 0 1 0
	kvm_entry 9000 1 50 51 0
	kvm_entry 17000 0 50 52 0
	kvm_exit 18000 1 50 51 0x3f 2 0
	kvm_entry 19000 1 50 51 0
	kvm_exit 20000 1 50 51 0x24 2 0
EOF
build_kvm_file arm64 arm.data <arm
is "arm64: exceptions and classes stay apart" "$(report arm.data | counts)" \
	"0x3f=1 IRQ=1 SERROR=1 UNKNOWN=1 WFx=1"
is "arm64: traps from kvm_exit" "$(report --event trap arm.data | counts)" "0x3f=1 UNKNOWN=1 WFx=1"
is "arm64: vCPUs in order of their threads" "$(report --vcpu 0 arm.data | counts)" "0x3f=1 SERROR=1"
like "the last exit is unfinished" "$(report --json arm.data)" '"unfinished": ?1,'
cat arm - <<-EOF | build_kvm_file arm64-trap trap.data
	kvm_trap_enter 7500 0 50 52 7 1
	kvm_trap_exit 10000 0 50 52 7
	kvm_trap_enter 18100 1 50 51 3 0x27
	kvm_trap_exit 18200 1 50 51 3
EOF
is "kvm_trap_enter names the traps" "$(report --event trap trap.data | counts)" "MOPS=1 WFx=1"
like "and kvm_trap_exit ends them" "$(report --event trap --vcpu 7 trap.data)" \
	'Samples:1, .* time:2\.50us'

build_kvm_file arm64 mmio.data <<-EOF
	kvm_exit 1000 0 50 52 0x24 2 0
	kvm_mmio 2000 0 50 52 0x9000000 2
	kvm_entry 6000 0 50 52 0
	kvm_exit 7000 0 50 52 0x24 2 0
	kvm_mmio 8000 0 50 52 0x9000018 0
	kvm_mmio 10000 0 50 52 0x9000018 1
	kvm_entry 19000 0 50 52 0
EOF
like "arm64: an MMIO write lasts to the entry" "$(report --event mmio mmio.data)" '0x9000000:W +1 .* 4\.00us'
like "and a read until it has its value" "$(report --event mmio mmio.data)" '0x9000018:R +1 .* 3\.00us'

{ one_each 1 10 && echo "lost 17"; } | build_kvm_file vmx lost.data
like "lost events are told" "$(report lost.data)" '^Lost events: 17$'
fails "and fail --strict" 3 'were lost' ptdump kvm stat --strict lost.data

awk 'BEGIN { for (i = 1; i <= 66000; i++)
	printf "kvm_mmio %d 0 1 1 %d 2\nkvm_entry %d 0 1 1 0\n", 10 * i, i, 10 * i + 5 }' |
	build_kvm_file vmx wide.data
like "rows past the limit are counted together" "$(report --event mmio wide.data | head)" \
	'\(others\) +464 '

capped() {
	prlimit --as=1000000000 --cpu=10 ptdump kvm stat "$@"
}
awk 'BEGIN { for (i = 1; i <= 262145; i++) printf "kvm_entry %d 0 1 %d 0\n", i, i }' |
	build_kvm_file vmx crowd.data
fails "too many threads" 1 'vCPU threads, which is the limit' capped crowd.data
awk 'BEGIN { for (i = 1; i <= 70000; i++)
	printf "kvm_exit %d 0 1 1 2 %d 0\nkvm_entry %d 0 1 1 0\n", 1e6 - 10 * i, i, 1e6 - 10 * i + 5 }' |
	build_kvm_file svm backwards.data
like "a file that runs backwards, with a reason for each exit" "$(capped backwards.data)" \
	'^Total Samples:70000, .* time:350\.00us'

head -c 100000 piped.data >cut.data
fails "a cut pipe is used as far as it goes" 0 'cut off' ptdump kvm stat cut.data
head -c 100000 many.data >cut.data
fails "a cut file" 1 'cut off before the formats' ptdump kvm stat cut.data
fails "traps on x86" 1 'try --event vmexit' ptdump kvm stat --event trap many.data
fails "ports on arm64" 1 'no I/O ports' ptdump kvm stat --event ioport arm.data
fails "functions without trace" 1 'record --vm' ptdump kvm stat --by guest-function many.data
fails "an exit without trace" 1 'record --vm' ptdump kvm stat --exit slowest many.data
fails "no such exit" 1 'no such exit' ptdump kvm stat --exit 9001 many.data
fails "a foreign file" 1 'not a trace' ptdump kvm stat events
fails "another command on exits" 1 'ptdump kvm stat' ptdump top many.data
fails "a wrong key" 2 'max_t' ptdump kvm stat --key speed many.data
fails "no stat" 2 'followed by report' ptdump kvm report
fails "no such VMM" 1 'no process' ptdump kvm stat record -p 4194303

done_testing
