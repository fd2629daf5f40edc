# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154,SC2034
# Builds the machine's own parts into the cache, each under a digest of its sources.

# forget PREFIX COUNT: keep only that many of the pieces with this prefix, the last used.
forget() {
	# shellcheck disable=SC2012
	ls -dt "$cache/$1"-*/.complete | tail -n +$(($2 + 1)) | while read -r stamp; do
		old=${stamp%/*}
		rm -rf "$stamp" "$old" "$cache/locks/${old##*/}.log"
	done
}

# recent_piece PREFIX DIGEST COUNT DESCRIPTION COMMAND: a piece that changes with the sources.
recent_piece() {
	if [ -e "$cache/$1-$2/.complete" ]; then
		touch "$cache/$1-$2/.complete"
	else
		piece "$1-$2" "$4" "$5"
		forget "$1" "$3"
	fi
}

compile() {
	gcc -std=gnu11 -O2 -g -pthread -D_GNU_SOURCE -Wall -Wextra "$@"
}

make_model() {
	need pkg-config pkg-config
	pkg-config --exists glib-2.0 || die "glib.h is missing: install the package libglib2.0-dev"
	# shellcheck disable=SC2046
	compile -shared -fPIC -fvisibility=hidden -flto -isystem "$cache/qemu/include" \
		$(pkg-config --cflags glib-2.0) -o pt.so "$here"/plugin/*.c
	mkdir bin
	compile -static -o bin/ptlog "$here"/ptlog/*.c
}

use_model() {
	need gcc gcc
	sum=$(cat "$here"/protocol.h "$here"/plugin/*.[ch] "$here"/ptlog/*.[ch] | digest)
	recent_piece model "$sum" 32 "building the model" make_model
	model=$cache/model-$sum
}

# copy_modules MODULE...: these and what they need, numbered in the order to load them.
copy_modules() {
	number=10
	modprobe -d "$kernel_dir" -S "$(cat "$kernel_dir/release")" -C /dev/null -D -a "$@" |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r file; do
		case $file in
		*.xz) xz -dc "$file" ;;
		*) cat "$file" ;;
		esac >"modules/$number.ko"
		number=$((number + 1))
	done
}

make_sleep_module() {
	mkdir -p sleep/guest
	cp "$here/protocol.h" sleep
	cp "$here/guest/sleep.c" sleep/guest
	echo 'obj-m := ptmod_vm_sleep.o' >sleep/Kbuild
	echo 'ptmod_vm_sleep-y := guest/sleep.o' >>sleep/Kbuild
	"$kernel_dir/make" M="$PWD/sleep" modules
}

make_initramfs() {
	need cpio cpio
	need make make
	make_sleep_module
	mkdir tree
	cd tree || exit
	mkdir dev modules proc root run sys
	cp "$cache/busybox/bin/busybox" "$here/guest/init" .
	compile -static -s -o agent "$here/guest/agent.c"
	copy_modules virtio_pci 9pnet_virtio 9p
	strip -g -o modules/sleep.ko ../sleep/ptmod_vm_sleep.ko
	find . | cpio -o -H newc -R 0:0 >../initramfs
	cd ..
	rm -r sleep tree
}

use_initramfs() {
	use_busybox
	sum=$(cat "$here/protocol.h" "$here/guest/agent.c" "$here/guest/init" \
		"$here/guest/sleep.c" "$kernel_dir/release" | digest)
	recent_piece initramfs "$sum" 16 "packing the initramfs" make_initramfs
	initramfs=$cache/initramfs-$sum/initramfs
}

make_installed_module() {
	build_module "$here/module" .
}

# A checkout builds the module from its own sources; an installed machine has a copy of them.
use_module() {
	top=${here%/userspace/ptmod-vm}
	[ "$top" != "$here" ] || top=''
	[ -z "$module" ] || return 0
	if [ -n "$top" ] && [ -e "$top/Kbuild" ]; then
		module=$top/build/kmod/$kernel/ptmod.ko
		build_module "$top" "${module%/*}"
	elif [ -e "$here/module/Kbuild" ]; then
		sum=$(find "$here/module/" "$kernel_dir/release" -type f -exec cat {} + | digest)
		recent_piece module "$sum" 8 "building ptmod.ko for Linux $kernel" make_installed_module
		module=$cache/module-$sum/ptmod.ko
	fi
}
