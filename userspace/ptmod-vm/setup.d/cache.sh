# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# The cache that all checkouts share: each piece is a folder, made once under a lock.

cache=${PTMOD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ptmod}
case $cache in
/*) ;;
*) cache=$PWD/$cache ;;
esac
PATH=$PATH:/usr/sbin:/sbin

say() {
	printf 'ptmod-vm: %s\n' "$*" >&2
}

die() {
	say "$*"
	exit 125
}

# need PROGRAM PACKAGE
need() {
	command -v "$1" >/dev/null || die "$1 is missing: install the package $2"
}

# digest: a short name for standard input.
digest() {
	sha256sum | cut -c1-16
}

# progress: on a terminal, shows each line of standard input in place of the last; else a few.
progress() {
	lines=0
	while IFS= read -r line; do
		lines=$((lines + 1))
		if [ -t 2 ]; then
			printf '\r\033[K  %.70s' "$line"
		elif [ $((lines % 200)) = 0 ]; then
			printf '  %.70s\n' "$line"
		fi
	done >&2
	[ ! -t 2 ] || printf '\r\033[K' >&2
}

# piece NAME DESCRIPTION COMMAND...: unless $cache/NAME is complete, run COMMAND in it.
# Never call this where set -e is off (in a condition, or before && or ||).
piece() {
	[ ! -e "$cache/$1/.complete" ] || return 0
	[ "$(uname -m)" = x86_64 ] || die "the machine runs this host's programs, so it must be x86-64"
	mkdir -p "$cache/locks" || die "cannot write to $cache: set PTMOD_CACHE to another folder"
	(
		dir=$cache/$1 log=$cache/locks/$1.log what=$2
		exec 9>"$cache/locks/$1"
		flock -n 9 || {
			say "waiting for another process that is $what"
			flock 9
		}
		[ ! -e "$dir/.complete" ] || exit 0
		shift 2
		say "$what (once)"
		rm -rf "$dir"
		mkdir "$dir"
		cd "$dir" || exit
		(
			set -e
			"$@"
			touch "$dir/.complete"
		) 2>&1 </dev/null | tee "$log" | progress
		[ ! -e .complete ] || exit 0
		tail -n 20 "$log" >&2
		die "$what failed; the log is $log"
	)
}
