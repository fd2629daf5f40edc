#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# ptdump kvm stat against perf's own reports on real recordings.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/cli/kvm.sh
. "$top/selftests/cli/kvm.sh"
need_corpus
svm=$PTMOD_CORPUS/kvm/x86-svm
arm=$PTMOD_CORPUS/kvm/arm64

# as_perf NAME FILTER OPTION...
as_perf() {
	name=$1 filter=$2
	shift 2
	perf_columns <"$svm/$name.txt" | awk "$filter" >"$tmp/wanted"
	ptdump kvm stat report "$@" "$svm/perf.data" | perf_columns | awk "$filter" >"$tmp/got"
	same "SVM: $name" "$tmp/got" "$tmp/wanted"
}
as_perf vmexit 1
as_perf mmio 1 --event=mmio
as_perf ioport 1 --event=ioport
# That perf's "time" is the mean, and its minimum is 0 with --vcpu.
as_perf vmexit-key-time 1 --key=mean_t
for vcpu in 0 1; do
	# shellcheck disable=SC2016 # awk's
	as_perf "vmexit-vcpu$vcpu" '/%/ { $5 = "" } 1' --vcpu="$vcpu"
done
is "SVM: msr" "$(ptdump kvm stat --event msr "$svm/perf.data" | counts)" "0x1b:R=130"

sed -n '/exit  *count/,$p' "$arm/case.txt" | awk 'NR > 1 && NF { $1 = $1; print }' >"$tmp/wanted"
ptdump kvm stat "$arm/perf.data" | awk '/\+-/ { gsub(/us/, ""); print $1, $2, $5, $6, $7 }' >"$tmp/got"
same "arm64: from the exit to the next entry" "$tmp/got" "$tmp/wanted"

# The list also has each vCPU's last exit, which never ends.
awk '{ print $1 "=" $2 - 2 * ($1 == "DABT_LOW") }' "$arm/trap-counts.txt" >"$tmp/wanted"
ptdump kvm stat --event trap "$arm/perf.data" | counts | tr ' ' '\n' >"$tmp/got"
same "arm64: traps" "$tmp/got" "$tmp/wanted"
like "arm64: those two are told" "$(ptdump kvm stat --event trap --json "$arm/perf.data")" \
	'"unfinished": ?2,'
like "arm64: vCPU 0" "$(ptdump kvm stat --vcpu 0 "$arm/perf.data" | counts)" \
	'HVC64=260 SYS64=185 SMC64=70 WFx=45 '
like "arm64: vCPU 1" "$(ptdump kvm stat --vcpu 1 "$arm/perf.data" | counts)" \
	'HVC64=110 SMC64=105 SYS64=85 WFx=75 '

done_testing
