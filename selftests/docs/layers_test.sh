#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Dependencies run one way, as the table in Documentation/architecture.md has them.
. "$(dirname "$0")/../tap.sh"

cd "$top" || exit

# "USER USED" for each pair that the table allows, and "USER USED !" if USED stands further down.
sed -n '/^| in .lib/,/^$/p' Documentation/architecture.md | tr -d '`,' | awk -F '|' 'NR > 2 {
	users = split($2, user, " ")
	for (i = 1; i <= users; i++)
		above[user[i]] = 1
	for (i = 1; i <= users; i++)
		for (j = split($2 $3, used, " "); j; j--)
			print user[i], used[j] (used[j] in above ? "" : " !")
}' >"$tmp/allowed"

# forbidden: those of the lines "USER USED WHERE" that the table does not allow.
forbidden() {
	awk 'NR == FNR { allowed[$0] = 1; next } !(($1 " " $2) in allowed)' "$tmp/allowed" - | sort -u
}

includes() {
	grep -rE '^#include "[a-z]*/' lib | grep -v '"uapi/' |
		sed -E 's@^(lib/([^/]*)/[^:]*):#include "(([^/]*)/.*)"@\2 \4 \1 includes \3@'
}

calls() {
	find lib -name '*.c' | sed 's/c$/o/' | (cd "$build" && xargs nm -gA) | awk '
		{ split($1, path, "[/:]") }
		$(NF - 1) == "U" { wants[path[2] " " $NF] = $1; next }
		{ home[$NF] = path[2] }
		END {
			for (want in wants) {
				split(want, part, " ")
				if (part[2] in home)
					print part[1], home[part[2]], wants[want], "uses", part[2]
			}
		}'
}

unlike "each row names only rows above it" "$(cat "$tmp/allowed")" '!'
is "the table has every folder" "$(cut -d ' ' -f 1 "$tmp/allowed" | sort -u | xargs)" \
	"$(find lib -name '*.c' | cut -d / -f 2 | sort -u | xargs)"
includes >"$tmp/includes"
calls >"$tmp/calls"
like "includes are found" "$(cat "$tmp/includes")" '^decode image '
like "calls are found" "$(cat "$tmp/calls")" '^analysis decode '
is "no include runs the wrong way" "$(forbidden <"$tmp/includes")" ""
is "no call runs the wrong way" "$(forbidden <"$tmp/calls")" ""
is "one that did would be noticed" "$(echo 'decode export here' | forbidden)" 'decode export here'
is "no path leads round the include folders" "$(grep -rE '^#include.*\.\./' lib userspace kmod)" ""
done_testing
