# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Decides which tests run, and which of them share a boot of the virtual PT machine.

# header FILE KEY: the value of each "# KEY: value" line near the top.
header() {
	sed -n -E "1,30s@^(#|//|/\\*| \\*) $2:( +|\$)@@p" "$1" | sed 's@ *\*/$@@'
}

find_tests() {
	case $1 in
	test) kinds='_test\.c|_test\.sh|_vm\.sh' ;;
	full) kinds='_test\.c|_test\.sh|_vm\.sh|_full\.sh' ;;
	bench) kinds='_bench\.sh' ;;
	esac
	find selftests -maxdepth 2 -type f | grep -E "($kinds)\$" | LC_ALL=C sort
	[ "$1" = bench ] || find_pages
}

# The pages of the manual that show commands.
find_pages() {
	grep -lsE '^ *```(sh|console)$' README.md Documentation/*.md || :
}

# select_paths WORD...: filters standard input. A word after "no:" leaves tests out.
select_paths() {
	grep -F -- "$(printf '%s\n' "$@" | grep -v '^no:')" |
		grep -vF -- "$(printf '%s\n' "$@" no:// | sed -n 's/^no://p')"
}

# places SUITE FILE: a line for each run of the test, "host" or "vm OPTIONS".
places() {
	case $2 in
	*.md) echo host && return ;;
	esac
	found=$(
		header "$2" vm | sed 's/^/vm /'
		case $2 in
		*_vm.sh) header "$2" vm | grep -q '' || echo vm ;;
		esac
		[ "$1" != full ] || header "$2" vm-full | sed 's/^/vm /'
	)
	if [ -n "$found" ] && [ -n "${PTMOD_ON_HOST-}" ]; then
		found=vm
	fi
	echo "${found:-host}" | awk '{ $1 = $1; print }'
}

# plan_tests SUITE WORD...: a line "FILE PLACE" for each run.
plan_tests() {
	wanted=$1
	shift
	for file in $(find_tests "$wanted" | select_paths "$@"); do
		places "$wanted" "$file" | sed "s@^@$file @"
	done
}

# write_jobs FOLDER: splits a plan into files of "NAME FILE PLACE" lines. Boots are the longest
# jobs, so they sort first.
write_jobs() {
	awk -v folder="$1" '{
		place = substr($0, length($1) + 2)
		if (place == "host")
			job = sprintf("host-%03d", NR)
		else if (!(job = boot[place]))
			job = boot[place] = sprintf("boot-%02d", place == "vm" ? 0 : ++boots)
		name = $1
		if (!sub(/^selftests\//, "", name) && name !~ /\//)
			name = "top/" name
		if (runs[name]++)
			name = name "." runs[name]
		print name, $0 >>(folder "/" job)
		close(folder "/" job)
	}'
}
