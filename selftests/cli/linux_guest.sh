# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# A Linux guest under QEMU and KVM inside the machine. It boots the machine's own kernel.

# unpack_kernel KERNEL: makes vmlinux, which spares the emulated CPU. The boot header says where it is.
unpack_kernel() {
	vmlinuz=$("$top/userspace/ptmod-vm/setup" kernel "$1")/vmlinuz
	start=$((($(od -An -tu1 -j 497 -N 1 "$vmlinuz") + 1) * 512 + $(od -An -tu4 -j 584 -N 4 "$vmlinuz")))
	size=$(($(od -An -tu4 -j 588 -N 4 "$vmlinuz") - 4))
	tail -c +$((start + 1)) "$vmlinuz" | head -c $size | zstd -qdcf >vmlinux
}

# pack_guest KERNEL FILE...: on the host, makes vmlinux, work.cpio and guest.env in this folder. The
# guest has the files in its root, says "ready", reads a line and runs the commands in ./work.
pack_guest() {
	unpack_kernel "$1"
	shift
	mkdir root
	cp "$@" root
	for library in $(ldd "$@" 2>/dev/null | grep -o '\s/[^ ]*'); do
		install -D "$library" "root$library"
	done
	cat - work >root/work <<-'END'
		#!/busybox sh
		/busybox mkdir /bin /share
		/busybox --install -s /bin
		mount -t proc proc /proc
		for module in /modules/*.ko; do
			insmod "$module"
		done
		mount -t 9p -o trans=virtio,msize=512000 share /share
		[ ! -e /share/kallsyms ] || { cp /proc/kallsyms /copy && cp /copy /share/kallsyms; }
		echo ready
		read -r _
	END
	printf '%s\n' 'echo finished' 'read -r _' >>root/work
	chmod +x root/work
	(cd root && find . | cpio -o -H newc -R 0:0 --quiet) >work.cpio
	echo "qemu_root='$("$top/userspace/ptmod-vm/setup" qemu)'" >guest.env
}

# await WORD: in the machine, passes on the guest's lines up to one that starts so.
await() {
	while read -r line <&4; do
		echo "$line"
		case $line in "$1"*) return ;; esac
	done
	return 1
}

# boot_guest: in the machine, sets $qemu. Descriptor 3 is the guest's input. It takes its TSC for
# ten times as fast as it is, or timer ticks could crowd out its work.
boot_guest() {
	# shellcheck disable=SC1091
	. ./guest.env
	modprobe kvm-amd
	mkdir -p /tmp/share
	mkfifo /tmp/in /tmp/out
	cat "$PTMOD_VM_INITRAMFS" work.cpio >/tmp/initramfs
	"$qemu_root/usr/bin/qemu-system-x86_64" -L "$qemu_root/usr/share/qemu" \
		-L "$qemu_root/usr/share/seabios" -nodefaults -display none -serial stdio -no-reboot \
		-accel kvm -cpu host,-kvmclock -m 192 -machine pc,smm=off \
		-virtfs local,path=/tmp/share,mount_tag=share,security_model=none \
		-kernel vmlinux -initrd /tmp/initramfs \
		-append 'console=ttyS0 quiet panic=-1 rdinit=/work pti=on cryptomgr.notests nowatchdog
			tsc=reliable tsc_early_khz=24000000 no_timer_check
			rcupdate.rcu_cpu_stall_suppress=1' </tmp/in >/tmp/out &
	qemu=$!
	exec 3>/tmp/in 4</tmp/out
	await ready
}
