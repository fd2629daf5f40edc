# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154,SC2034
# A job is a folder that the host, the model and the guest share: the command and its verdict.

NEWLINE='
'

# quote WORD...: as words for the guest's shell.
quote() {
	for word; do
		printf " '"
		while [ "${word#*\'}" != "$word" ]; do
			printf "%s'\\\\''" "${word%%\'*}"
			word=${word#*\'}
		done
		printf "%s'" "$word"
	done
}

add_share() {
	[ -d "$1" ] || wrong_usage "cannot share $1: it is no folder"
	shares=$shares$(realpath -- "$1")$NEWLINE
}

add_variable() {
	case ${1%%=*} in
	"$1" | '' | [0-9]* | *[!A-Za-z0-9_]*) wrong_usage "--env takes NAME=TEXT, not '$1'" ;;
	esac
	variables=$variables$(quote "$1")
}

end_job() {
	[ -z "$machine" ] || kill "$machine" 2>/dev/null || :
	wait
	[ -z "$keep_console" ] || cat "$job/console" >"$keep_console" || :
	[ -z "$keep_log" ] || mv "$job/log" "$keep_log" || :
	rm -rf "$job"
}

# Outer folders come first, so that none covers another.
write_mounts() {
	{
		printf '%s\n' "$cache" "$here" "${top:-${bin%/*}}" "$module" "${PTMOD_CORPUS-}" "$folder"
		for path; do
			[ ! -f "$path" ] || [ ! -x "$path" ] || printf '%s\n' "$path"
		done
	} | while read -r path; do
		case $path in
		/tmp/* | /var/tmp/* | /run/*) [ ! -e "$path" ] || realpath "$path" ;;
		esac
	done | sort -u | while read -r path; do
		printf 'reveal%s\n' "$(quote "$path")"
	done
	number=0
	printf '%s\n' "$shares$folder" ${top:+"$top/build"} | sort -u | while read -r path; do
		[ "$path" != / ] || continue
		number=$((number + 1))
		[ $number -le "$SHARE_DEVICES" ] || wrong_usage "too many folders to share"
		ln -s "$path" "$job/share$number"
		printf 'share share%s%s\n' $number "$(quote "$path")"
	done
}

write_command() {
	echo "export PTMOD_VM_BOOT=\$(/run/ptmod/applets/wc -l </run/ptmod/job/boots)"
	printf 'export HOME=/run/ptmod/home USER=root LOGNAME=root%s%s\n' "$(quote "TERM=${TERM:-dumb}" \
		"PATH=$model/bin:$bin:$PATH:/run/ptmod/applets" "MODPROBE_OPTIONS=-d $kernel_dir" \
		"PTMOD_VM=$profile" "PTMOD_VM_KERNEL=$kernel" "PTMOD_KO=$module" \
		"PTMOD_VM_LOG=/run/ptmod/job/log" \
		"PTMOD_VM_VMLINUZ=$kernel_dir/vmlinuz" "PTMOD_VM_INITRAMFS=$initramfs" \
		${PTMOD_CORPUS:+"PTMOD_CORPUS=$PTMOD_CORPUS"})" "$variables"
	printf 'cd%s || exit 125\n' "$(quote "$folder")"
	if [ -n "$load_module" ] && [ -n "$module" ] && [ "$profile" != nopt ]; then
		printf '/run/ptmod/applets/insmod%s || exit 125\n' "$(quote "$module")"
	fi
	# Busybox's shell would run its own applet in place of the host's program of that name.
	printf 'exec /usr/bin/env --%s\n' "$(quote "$@")"
}

make_job() {
	folder=$(pwd -P)
	if [ -n "$top" ]; then
		bin=${PTMOD_BUILD:-$top/build}
		mkdir -p "$top/build"
	else
		bin=$(realpath -m "$here/../../bin")
	fi
	machine=''
	job=$(mktemp -d "${TMPDIR:-/tmp}/ptmod-vm.XXXXXX")
	trap end_job EXIT
	trap 'exit 130' INT
	trap 'exit 143' HUP TERM
	cp "$here/guest/enter" "$job"
	: >"$job/console"
	: >"$job/log"
	: >"$job/violations"
	echo "${limit:-1800}" >"$job/limit"
	write_mounts "$@" >"$job/mounts"
	write_command "$@" >"$job/command"
}

# The command's streams are the model's descriptors 3 to 5.
run_job() {
	[ "$stdin" = on ] || exec </dev/null
	exec 5<&0
	(
		cd "$job" || exit
		ln -s "$snapshot/state" state
		# The machine ends itself at the limit, once it has written its files. If it hangs, we do.
		qemu $((${limit:-1800} ? ${limit:-1800} + 20 : 0)) "mem-path=$(commas "$snapshot/ram"),share=off,readonly=on,rom=off" \
			"clock=$(cat "$snapshot/clock"),stdin=$stdin,switches=$(commas "$switches")" \
			-incoming file:state
	) 3>&1 4>&2 &
	machine=$!
	ending=0
	wait "$machine" 2>/dev/null || ending=$?
	machine=''
}

# show TITLE TEXT: fail with this, if there is any text.
show() {
	[ -n "$2" ] || return 0
	say "$1:"
	printf '%s\n' "$2" >&2
	verdict=125
}

judge_reset() {
	grep -q 'Kernel panic' "$job/console" ||
		show "the kernel complained" "$(kernel_complaints "$job/console")"
	if [ -e "$job/status" ]; then
		show "no reset came" "the command ended with status $(cat "$job/status")"
	fi
	verdict=${verdict:-0}
}

# After "ptlog kdump", a crash is what was asked for.
judge_command() {
	if [ ! -e "$job/kdump" ] || [ "$(wc -l <"$job/boots")" = 1 ]; then
		show "the kernel complained" "$(kernel_complaints "$job/console")"
	fi
	if [ -s "$job/status" ]; then
		verdict=${verdict:-$(cat "$job/status")}
	elif [ -z "$verdict" ]; then
		show "the machine stopped before the command ended" "$(tail -n 20 "$job/console")."
	fi
}

judge_job() {
	verdict=''
	if [ "$ending" = 124 ] || [ -e "$job/timed-out" ]; then
		show "the kernel complained" "$(kernel_complaints "$job/console")"
		show "rules of the hardware were broken" "$(grep -v at-reset "$job/violations" | head)"
		say "stopped after ${limit:-1800} seconds: raise --timeout if the command needs longer"
		exit 124
	fi
	show "rules of the hardware were broken" "$(head -n 20 "$job/violations")"
	if [ "$ending" != 0 ]; then
		refusal=$(grep 'is not NAME' "$job/qemu.log") && wrong_usage "--switch: $refusal"
		show "QEMU failed with status $ending" "$(cat "$job/qemu.log")."
	elif [ -n "$expect_reset" ]; then
		judge_reset
	else
		judge_command
	fi
	exit "$verdict"
}
