#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Traces as a fuzzer records them into a map of edges, warm, beside libipt.
. "$(dirname "$0")/bench.sh"
need_corpus

time_edges() {
	"$tools/edges_tool" "$PTMOD_CORPUS/filtered/$1" "$2" >"$tmp/times"
}

# edges CASE whole|runs GOAL
edges() {
	check "$1, $2: the map is libipt's" time_edges "$1" "$2"
	read -r theirs ours <"$tmp/times" || return 0
	diag "$1, $2: libipt $theirs ms, libptmod $ours ms"
	target "$1, $2, edges, times libipt" "$(ratio "$theirs" "$ours")" at-least "$3"
}

edges gzip whole 60
edges python whole 30
edges readelf runs 27
edges readelf whole 27
done_testing
