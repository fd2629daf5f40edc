# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154,SC2034
# The fuzz targets, their seeds, and how they are run.

TARGETS='flow recording perf jitdump log guest gdb vmcore'

# shellcheck source=selftests/cli/kvm.sh
. "$top/selftests/cli/kvm.sh"

seeds_tool() {
	"$build/selftests/fuzz/seeds_tool" "$@"
}

seed_perf() {
	seeds_tool recording "$(realpath "$workloads/fuzzed")" &&
		ptdump export --format perf -o pt sealed 2>/dev/null && rm -rf sealed unsealed pt.* || return
	random_exits 12 | "$build/selftests/cli/kvm_file_tool" vmx exits &&
		random_exits 12 | "$build/selftests/cli/kvm_file_tool" svm piped piped &&
		random_exits 12 | "$build/selftests/cli/kvm_file_tool" vmx compressed compressed
}

# The target adds the frame to each line. The path is that of the program in stored/v2.ptm.
seed_gdb() {
	printf '%s\n' qSupported:swbreak+ '?' Hgp8f.97 Tp8f.8f qC g m8000000000000000,40 m401000,40 \
		'vCont;s:p8f.8f' Z0,1000,1 M0,1:00 QStartNoAckMode D >session
	printf 'qXfer:%s:0,fff\n' features:read:target.xml exec-file:read: auxv:read: threads:read: \
		libraries-svr4:read: btrace-conf:read: btrace:read:delta btrace:read:new \
		btrace:read:all >documents
	printf 'vFile:%s\n' setfs:0 open:2f746d702f70726f6772616d,0,0 open:2f5b70746d6f645d,0,0 \
		fstat:0 pread:0,800,40 pread:1,ffff,0 close:0 >files
	# shellcheck disable=SC2016
	printf '+$g#67-$g#00\003$$?#3f$m0' >frames
}

# write_seeds TARGET FOLDER
write_seeds() (
	mkdir -p "$2" && cd "$2" || exit
	case $1 in
	perf) seed_perf ;;
	gdb) seed_gdb ;;
	vmcore) "$build/selftests/fuzz/vmcore_seeds_tool" ;;
	*) seeds_tool "$1" "$workloads/fuzzed" ;;
	esac
)

# fuzz TARGET ARGUMENT...: an input may take 10 seconds and 1 GB.
fuzz() {
	fuzzer=$build/asan/selftests/fuzz/$1_fuzz
	case $1 in
	flow | guest | recording) set -- "$@" -dict="$top/selftests/fuzz/packets.dict" ;;
	esac
	shift
	env -u DEBUGINFOD_URLS HOME="$tmp" TMPDIR="$tmp" UBSAN_OPTIONS=print_stacktrace=1 \
		ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=12:handle_abort=1 \
		"$fuzzer" -timeout=$((10 * ${PTMOD_TIME_FACTOR:-1})) -malloc_limit_mb=1024 \
		-rss_limit_mb=2048 -artifact_prefix="$tmp/" -print_funcs=0 "$@"
}

# What matters in a fuzzer's output when it has found something.
finding() {
	grep -a -m 1 -A 24 -E 'ERROR|runtime error' "$1" || tail "$1"
}
