#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# guest_scenes.sh FOLDER: runs in the machine, and leaves recordings of guests for guest_test.sh.
# Each scene leaves NAME.ptm, and in NAME.vcpus what the VMMs said of their vCPUs.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
set -e

folder=$1
vmm=$workloads/vmm

# Each has its own pipes, so that the death of either ends a read.
start_vmms() {
	rm -f "$tmp/to-one" "$tmp/to-two" "$tmp/from-one" "$tmp/from-two"
	mkfifo "$tmp/to-one" "$tmp/to-two" "$tmp/from-one" "$tmp/from-two"
	"$vmm" --wait "$workloads/guest_one" <"$tmp/to-one" >"$tmp/from-one" &
	one=$!
	"$vmm" --wait "$workloads/guest_two" <"$tmp/to-two" >"$tmp/from-two" &
	two=$!
	exec 5>"$tmp/to-one" 6>"$tmp/to-two" 7<"$tmp/from-one" 8<"$tmp/from-two"
	read -r _ <&7
	read -r _ <&8
}

# Both VMs run at once.
run_guests() {
	echo >&5
	echo >&6
	for from in 7 7 7 8 8 8; do
		read -r line <&"$from"
		echo "$line"
	done >"$tmp/out"
}

end_vmms() {
	echo >&5
	echo >&6
	wait "$one"
	wait "$two"
}

# Through its page cache, the machine would write to the host a page at a time.
keep() {
	dd if="$trace" of="$folder/$1.ptm" bs=4M oflag=direct status=none
	sed -n /^vcpu/p "$tmp/out" | sort -k 2n -k 3n >"$folder/$1.vcpus"
}

modprobe kvm-amd
# The emulated CPU may be slow to read the code of a VM that has ended.
echo 600000 >/sys/module/ptmod/parameters/vm_linger_ms
ptlog start

record --flight=16M --ring-size 16M -k -- sh -c "$vmm $workloads/guest_one; $vmm $workloads/guest_two"
keep command

scene() {
	name=$1
	shift
	record "$@"
	keep "$name"
}
scene changes -k -- "$vmm" "$workloads/guest_changes"
scene ring3-all -a -- "$workloads/ring3"
scene ring3 -- "$workloads/ring3"
ptlog set overflow=300
scene overflows -k -- "$vmm" "$workloads/guest_one"
ptlog set overflow=0

start_vmms
mount -t tmpfs tmpfs /sys/module
mkdir -p /sys/module/kvm_intel/parameters
echo 1 >/sys/module/kvm_intel/parameters/pt_mode
ptdump record --vm "$one" --duration 1ms -o "$trace" 2>"$folder/pt_mode" || :
umount /sys/module
start_recorder --ring-size 16M --vm "$one,$two"
run_guests
end_vmms
end_recorder
keep vm

start_vmms
start_recorder --ring-size 64M -a -K --no-mtc --psb-period 0 --no-retcomp
run_guests
end_recorder INT
end_vmms
keep all
ptlog stop
