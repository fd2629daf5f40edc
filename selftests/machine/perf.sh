# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Linux's intel_pt driver records on the model, and perf decodes on the host. Source after tap.sh.

need_program perf
cd "$tmp" || exit
head -c 6000 "$top/LICENSES/GPL-2.0" >text
HOME=$tmp PTMOD_CACHE=${PTMOD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ptmod}
export PTMOD_CACHE

# perf_records 'MACHINE OPTIONS' 'PREFIX' ARGUMENT...: leaves perf.data, the log and the counters.
perf_records() {
	options=$1 prefix=$2
	shift 2
	rm -rf perf.data log
	# shellcheck disable=SC2086
	check "perf records with no violation: $options" "$top/selftests/machine/ptmod-vm" \
		--no-module --log log $options -c "set -e
			ptlog start
			$prefix perf record -o /tmp/perf.data --no-bpf-event -N -B \"\$@\" >/dev/null
			ptlog stop
			ptlog counters >counters
			cp -r /tmp/perf.data ." -- "$@"
}

counter() {
	sed -n "s/^$1 //p" counters
}

# perf_equals_log THREADS: each of them decodes to exactly its log.
perf_equals_log() {
	perf script --itrace=i1ie -F tid,ip >decoded 2>&1
	unlike "perf script reports no error" "$(grep -Ev '^ *[0-9]+ +[0-9a-f]+ *$' decoded)" .
	"$build/ptlog" threads --file log >tids
	is "the log has $1 threads" "$(wc -l <tids)" "$1"
	while read -r tid _ count name; do
		"$build/ptlog" ips --file log --tid "$tid" | sed 's/^0*//' >logged
		awk -v tid="$tid" '$1 == tid { print $2 }' decoded >own
		same "perf decodes exactly the $count instructions of $name" own logged
	done <tids
}

# The reader shares the program's CPU at a higher priority, so that it never falls behind.
perf_wraps_its_ring() {
	perf_records "$1" 'taskset 2' -r 1 -e intel_pt//u -m 16,32K -- gzip -c text
	diag "$(counter trace_bytes) bytes, $(counter pmis) interrupts"
	check "the ring wrapped" test "$(counter trace_bytes)" -gt 32768 -a "$(counter pmis)" -gt 1
	perf_equals_log 1
}
