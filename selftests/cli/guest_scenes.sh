#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# guest_scenes.sh FOLDER: runs in the machine, and leaves recordings of guests for guest_test.sh.
# Each scene leaves NAME.ptm, and in NAME.vcpus what the VMMs said of their vCPUs.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
set -e

folder=$1
vmm=$workloads/vmm

# Each reads its own lines, and both write to descriptor 4.
start_vmms() {
	rm -f "$tmp/one" "$tmp/two" "$tmp/said"
	mkfifo "$tmp/one" "$tmp/two" "$tmp/said"
	exec 4<>"$tmp/said"
	"$vmm" --wait "$workloads/guest_one" <"$tmp/one" >&4 &
	one=$!
	"$vmm" --wait "$workloads/guest_two" <"$tmp/two" >&4 &
	two=$!
	exec 5>"$tmp/one" 6>"$tmp/two"
	read -r _ <&4
	read -r _ <&4
}

# Both VMs run at once.
run_guests() {
	echo >&5
	echo >&6
	for _ in 1 2 3 4 5 6; do
		read -r line <&4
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
	grep ^vcpu "$tmp/out" | sort -k 2n -k 3n >"$folder/$1.vcpus"
}

modprobe kvm-amd
# The emulated CPU may be slow to read the code of a VM that has ended.
echo 600000 >/sys/module/ptmod/parameters/vm_linger_ms
ptlog start

record --flight=16M --ring-size 16M -k -- sh -c "$vmm $workloads/guest_one; $vmm $workloads/guest_two"
keep command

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
