#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Dependencies run one way: between the library's folders, as the table in architecture.md has
# them, and between the files of the driver and of capture.
. "$(dirname "$0")/../tap.sh"

cd "$top" || exit

# The table's rows, as "FOLDER USED...".
sed -n '/^| in .lib/,/^$/p' Documentation/architecture.md | tr -d '`,' |
	awk -F '|' 'NR > 2 && NF { print $2, $3 }' >"$tmp/rows"

# forbidden: those of the lines "USER USED WHAT" whose files the table does not let use each other.
# A file is in the row of its innermost folder. Naming a folder allows the earlier rows inside it.
forbidden() {
	awk 'function row(path) {
		while (path ~ /\// && !(path in rank))
			sub(/\/[^\/]*$/, "", path)
		return path
	}
	NR == FNR { rank[$1] = NR; for (i = 2; i <= NF; i++) may[$1, $i] = 1; next }
	{
		user = row($1); used = row($2); folder = used; sub(/\/.*/, "", folder)
		named = (user, used) in may || (user, folder) in may
		if (!(user in rank && used in rank) || user != used && !(named && rank[used] < rank[user]))
			print
	}' "$tmp/rows" - | sort -u
}

# includes FOLDER: "USER USED includes" for the files under it.
includes() {
	(cd "$1" && grep -r --include='*.[ch]' '^#include "' .) | grep -v '"uapi/' |
		sed -E 's@^\./([^:]*):#include "([^"]*)".*@\1 \2 includes@'
}

# calls SOURCES OBJECTS: "USER USED SYMBOL" for the sources under a folder, from their objects.
calls() {
	(cd "$1" && find . -name '*.c' ! -name '*.mod.c') | sed 's@^\./@@; s/c$/o/' |
		(cd "$2" && xargs nm -gA) | awk '
		{ sub(/:.*/, "", $1) }
		$(NF - 1) == "U" { wants[$1 " " $NF] = 1; next }
		{ home[$NF] = $1 }
		END {
			for (want in wants) {
				split(want, part, " ")
				if (part[2] in home)
					print part[1], home[part[2]], part[2]
			}
		}'
}

# circles: the files of the lines "USER USED" that need each other. NAME.h is one with NAME.c.
circles() {
	sed -E 's/\.[cho] / /g' | cut -d ' ' -f 1,2 | { tsort >/dev/null; } 2>&1
}

includes lib >"$tmp/includes"
calls lib "$build/lib" >"$tmp/calls"
like "includes are found" "$(cat "$tmp/includes")" '^decode/[^ ]* image/'
like "calls are found" "$(cat "$tmp/calls")" '^analysis/[^ ]* decode/'
is "the table has only folders that exist" \
	"$(while read -r folder _; do [ -d "lib/$folder" ] || echo "$folder"; done <"$tmp/rows")" ""
is "no include runs the wrong way" "$(forbidden <"$tmp/includes")" ""
is "no call runs the wrong way" "$(forbidden <"$tmp/calls")" ""
for wrong in 'image/a.c recording/b.h' 'decode/cache/a.c decode/engine/b.h' 'new/a.c util/b.h'; do
	is "one would be noticed: $wrong" "$(echo "$wrong" | forbidden)" "$wrong"
done

like "a circle would be noticed" "$(printf 'a.c b.h x\nb.o a.o y\n' | circles)" 'loop'
is "the files of capture form no circle" \
	"$(grep -h '^capture/[^ ]* capture/' "$tmp/includes" "$tmp/calls" | circles)" ""

module=$(userspace/ptmod-vm/setup module 2>"$tmp/err") || bail_out "$(cat "$tmp/err")"
calls kmod "${module%/*}/kmod" >"$tmp/kmod"
like "the driver's calls are found" "$(cat "$tmp/kmod")" '^ring\.o topa\.o '
includes kmod | sed 's@ kmod/@ @' >>"$tmp/kmod"
is "the files of the driver form no circle" "$(circles <"$tmp/kmod")" ""
is "each uses only those before it in Kbuild" "$(grep -oE '[a-z_]+\.o\>' Kbuild |
	awk 'NR == FNR { rank[$1] = NR; next } rank[$1] < rank[$2]' - "$tmp/kmod")" ""

is "no path leads round the include folders" \
	"$(grep -rE '^#include.*\.\./' lib kmod userspace/ptdump userspace/ptmod-cc userspace/ptmod-afl)" ""
is "the tools see no private header but those of util and of perf's records" \
	"$(includes userspace | while read -r user used _; do
		[ ! -e "lib/$used" ] || echo "$user $used"
	done | grep -vE ' (util/|sideband/perf_)')" ""
is "nothing that is installed comes from the tests" \
	"$(grep -nE '^[^#]*selftests' scripts/install scripts/install.mk debian/*.install
	grep -rn '^#include.*selftests' lib kmod userspace)" ""
done_testing
