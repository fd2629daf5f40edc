# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154,SC2034
# Starts QEMU. Each kind of machine boots once; every run resumes a private copy of that snapshot.

SHARE_DEVICES=5

choose_cpu() {
	case $profile in
	skylake | nopt) cpu=Skylake-Client,level=0x16 ;;
	cascadelake) cpu=Skylake-Client,level=0x16,model=0x55,stepping=7 ;;
	broadwell) cpu=Broadwell,level=0x14 ;;
	recent) cpu=Skylake-Client,level=0x16,model=0x8f,stepping=8 ;;
	hybrid) cpu=Skylake-Client,level=0x1a,model=0x97,stepping=2 ;;
	svm) cpu=EPYC,level=0x16,+svm,+npt ;;
	*) wrong_usage "there is no profile '$profile': choose skylake, cascadelake, broadwell, recent, hybrid, svm or nopt" ;;
	esac
}

# With tsc_early_khz the kernel measures the APIC timer, which in QEMU does not run off the crystal.
# A busy or suspended host would look like a soft lock-up or an RCU stall. The NMI watchdog runs.
kernel_arguments() {
	echo "console=ttyS0 loglevel=5 panic=-1 oops=panic tsc=reliable tsc_early_khz=2400000" \
		"no_timer_check nosoftlockup rcupdate.rcu_cpu_stall_suppress=1" \
		"cryptomgr.notests audit=0$kargs"
}

# commas TEXT: as a value in one of QEMU's options.
commas() {
	case $1 in
	*,*) printf '%s\n' "$1" | sed 's/,/,,/g' ;;
	*) printf '%s\n' "$1" ;;
	esac
}

# qemu SECONDS MEMORY_OPTIONS MODEL_OPTIONS ARGUMENT...: becomes QEMU, in the job's folder.
# The folders to share are links there, named as their tags.
qemu() {
	seconds=$1 ram=$2 options=$3
	shift 3
	for tag in root job $(seq -f share%g $SHARE_DEVICES); do
		case $tag in
		root) path=/,readonly=on ;;
		job) path=. ;;
		*) [ -e "$tag" ] && path=$tag/ || path=.,readonly=on ;;
		esac
		set -- "$@" -fsdev "local,id=$tag,security_model=none,multidevs=remap,path=$path" \
			-device "virtio-9p-pci,fsdev=$tag,mount_tag=$tag"
	done
	tree=$cache/qemu/usr
	QEMU_MODULE_DIR=$tree/lib/x86_64-linux-gnu/qemu exec timeout --foreground -k 10 "$seconds" \
		"$tree/bin/qemu-system-x86_64" -L "$tree/share/qemu" -L "$tree/share/seabios" \
		-nodefaults -no-user-config -display none -no-reboot -run-with exit-with-parent=on \
		-machine pc,smm=off,vmport=off,memory-backend=ram -accel tcg,thread=multi,tb-size=512 \
		-cpu "$cpu,check=off,-x2apic" -smp "$cpus" -m "$memory" \
		-object "memory-backend-file,id=ram,size=${memory}M,$ram" \
		-global migration.x-ignore-shared=on -serial file:console \
		-kernel "$kernel_dir/vmlinuz" -initrd "$initramfs" -append "$(kernel_arguments)" \
		-plugin "$(commas "$model/pt.so"),profile=$profile,$options" "$@" >qemu.log 2>&1
}

# Prints the kernel's log from its first complaint, if there is one. Those of RETBleed and SRSO
# are about the CPU.
kernel_complaints() {
	tr -d '\r' <"$1" | awk '/RETBleed: |Return Stack Overflow: / { next }
		/WARNING:|BUG[: ]|Oops|Kernel panic|cut here/ ||
		/unchecked MSR access|NMI received for unknown/ { found = 1 } found && lines++ < 80'
}

save_when_ready() {
	exec 5>monitor
	read -r _ || return 0
	printf 'migrate file:state\nquit\n' >&5
	cat
}

make_snapshot() {
	mkfifo monitor
	qemu 1200 mem-path=ram,share=on booting=on -monitor stdio 3>&1 <monitor | save_when_ready
	rm monitor
	cat qemu.log console
	[ -s state ] && [ -s clock ] && [ -z "$(kernel_complaints console)" ]
}

# Of the model, only what the kernel sees while it boots goes into the snapshot's name.
use_snapshot() {
	sum=$({
		echo "$profile $cpus $memory $kargs $initramfs"
		stat -c %Y "$cache/qemu/.complete" "$kernel_dir/.complete"
		cat "$here/vm.d/qemu.sh" "$here/plugin/profile.c" "$here/plugin/cpuid.c" \
			"$here/plugin/msr.c" "$here/plugin/hardware.h"
	} | digest)
	recent_piece snapshot "$sum" "${PTMOD_SNAPSHOTS:-24}" "booting Linux $kernel on $profile" \
		make_snapshot
	snapshot=$cache/snapshot-$sum
}
