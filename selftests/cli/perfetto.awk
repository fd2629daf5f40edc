# SPDX-License-Identifier: GPL-2.0
# Reads what protoc makes of a Perfetto trace, and prints "TRACK|DEPTH|START|NAME" for each slice.
# A thread's track is called by its ID. With -v arrows=1 it prints "FROM>TO" for each flow instead,
# and with -v details=1 "NAME|DETAIL" for each slice that has one.
# It prints "wrong: ..." for what Perfetto would not take.

function wrong(what) {
	print "wrong: line " NR ": " what
}

function end_flow(id, track) {
	if (!(id in flow_track) || flow_time[id] > field["timestamp"] + 0)
		wrong("a flow ends before it begins")
	if (arrows)
		print flow_track[id] ">" tracks[track]
}

function event(    track) {
	track = field["track_uuid"]
	if (!(track in tracks))
		wrong("an unknown track")
	if ("flow_ids" in field) {
		flow_track[field["flow_ids"]] = tracks[track]
		flow_time[field["flow_ids"]] = field["timestamp"] + 0
		return
	}
	if ("terminating_flow_ids" in field)
		end_flow(field["terminating_flow_ids"], track)
	if (field["timestamp"] + 0 < now[track])
		wrong("time runs backwards")
	now[track] = field["timestamp"] + 0
	if (field["type"] == "END" && --depth[track] < 0)
		wrong("an end without a begin")
	if (field["type"] != "BEGIN")
		return
	if (!(field["name_iid"] in names) || !cleared || field["sequence_flags"] != 2)
		wrong("an unknown name")
	if (!arrows && !details)
		print tracks[track] "|" depth[track] + 0 "|" field["timestamp"] "|" names[field["name_iid"]]
	if (details && "string_value" in field)
		print names[field["name_iid"]] "|" field["string_value"]
	depth[track]++
}

$1 ~ /^[0-9]/ {
	wrong("an unknown field")
}

$1 ~ /:$/ {
	value = $0
	sub(/^[^:]*: "?/, "", value)
	sub(/"$/, "", value)
	field[substr($1, 1, length($1) - 1)] = value
}

/^}/ {
	if (field["sequence_flags"] % 2)
		cleared = 1
	if ("iid" in field)
		names[field["iid"]] = field["name"]
	if ("uuid" in field)
		tracks[field["uuid"]] = "tid" in field ? field["tid"] : field["name"]
	if ("type" in field)
		event()
	split("", field)
}

END {
	for (track in depth)
		if (depth[track])
			wrong("a slice stays open")
}
