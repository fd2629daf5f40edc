// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
// Reads the records that html.c wrote into rows of slices, and a tree of call paths.
"use strict";

const BEGIN = 0, END = 1, MESSAGE = 2, COUNTER = 3, NAME = 4, TRACK = 5, TITLE = 6;
const DETAIL = 8, ARROW = 9, KINDS = 16;
const TRACK_CALLS = 0, TRACK_COUNTER = 2;
// A slice is five numbers: its start and end on each of the two axes, and its path.
const STRIDE = 5, TIME = 0, INSTRUCTIONS = 2, PATH = 4;

// Slices that do not overlap, in order.
class Row {
	constructor() {
		this.data = new Float64Array(STRIDE);
		this.length = 0;
	}

	push(ns, instructions, path) {
		if (this.length * STRIDE === this.data.length) {
			const bigger = new Float64Array(this.data.length * 2);
			bigger.set(this.data);
			this.data = bigger;
		}
		const at = this.length++ * STRIDE;
		this.data[at + TIME] = this.data[at + TIME + 1] = ns;
		this.data[at + INSTRUCTIONS] = this.data[at + INSTRUCTIONS + 1] = instructions;
		this.data[at + PATH] = path;
	}

	close(ns, instructions) {
		const at = (this.length - 1) * STRIDE;
		this.data[at + TIME + 1] = ns;
		this.data[at + INSTRUCTIONS + 1] = instructions;
	}

	start(index, axis) { return this.data[index * STRIDE + axis]; }
	end(index, axis) { return this.data[index * STRIDE + axis + 1]; }
	path(index) { return this.data[index * STRIDE + PATH]; }

	// The first slice from `low` on that ends at or after `value`.
	find(value, axis, low = 0) {
		let high = this.length;
		while (low < high) {
			const middle = (low + high) >>> 1;
			if (this.end(middle, axis) < value)
				low = middle + 1;
			else
				high = middle;
		}
		return low;
	}
}

class Reader {
	constructor(base64) {
		const text = atob(base64);
		this.bytes = new Uint8Array(text.length);
		for (let i = 0; i < text.length; i++)
			this.bytes[i] = text.charCodeAt(i);
		this.at = 0;
		this.decoder = new TextDecoder();
	}

	number() {
		let value = 0, byte = 0x80;
		for (let scale = 1; byte & 0x80; scale *= 128) {
			byte = this.bytes[this.at++];
			value += (byte & 0x7f) * scale;
		}
		return value;
	}

	text() {
		const size = this.number();
		return this.decoder.decode(this.bytes.subarray(this.at, this.at += size));
	}

	double() {
		return new DataView(this.bytes.buffer).getFloat64((this.at += 8) - 8, true);
	}
}

function colourOf(text, isState) {
	if (isState)
		return text.startsWith("[gap") ? "#f0625d" : text.startsWith("[syscall") ? "#9fcfc4" :
			/^\[(waiting|preempted|yielded)/.test(text) ? "#f0c060" : "#aab4c8";
	let hash = 2166136261;
	for (let i = 0; i < text.length; i++)
		hash = Math.imul(hash ^ text.charCodeAt(i), 16777619) >>> 0;
	return `hsl(${25 + hash % 290} 62% ${72 + (hash >>> 12) % 10}%)`;
}

// Path 0 is the root of all calls, and path 1 that of all spans.
function childPath(trace, parent, name) {
	const children = trace.paths[parent].children ??= new Map();
	let index = children.get(name);
	if (index === undefined) {
		index = trace.paths.push({ name: trace.names[name], parent, children: null }) - 1;
		children.set(name, index);
	}
	return index;
}

function readEvent(trace, reader, kind, track) {
	const ns = track.ns += reader.number();
	const instructions = track.instructions += reader.number();

	trace.first[TIME] = Math.min(trace.first[TIME], ns);
	trace.last[TIME] = Math.max(trace.last[TIME], ns);
	trace.last[INSTRUCTIONS] = Math.max(trace.last[INSTRUCTIONS], instructions);
	if (kind === BEGIN) {
		const name = reader.number();
		track.path = childPath(trace, track.path, name);
		(track.rows[track.depth++] ??= new Row()).push(ns, instructions, track.path);
		trace.calls += track.kind === TRACK_CALLS && !trace.names[name].isState;
	} else if (kind === END) {
		track.rows[--track.depth].close(ns, instructions);
		track.path = trace.paths[track.path].parent;
	} else {
		const value = kind === MESSAGE ? reader.text() : reader.double();
		track.points.push(ns, instructions, track.values.push(value) - 1);
		if (kind === COUNTER && Number.isFinite(value)) {
			track.least = Math.min(track.least, value);
			track.most = Math.max(track.most, value);
		}
	}
}

/**
 * A track's wake-ups do not overlap, so they make a row. In place of a path, each has its waker.
 * @param {Reader} reader
 * @param {{arrows: Row, ns: number, instructions: number}} track
 */
function readArrow(reader, track) {
	const waker = reader.number();

	track.arrows.push(track.ns - reader.number(), track.instructions, waker);
	track.arrows.close(track.ns, track.instructions);
}

function load(base64) {
	const reader = new Reader(base64);
	const root = () => ({ name: { text: "all", colour: "#dfe2e8" }, parent: -1, children: null });
	const trace = {
		names: [], tracks: [], paths: [root(), root()], calls: 0,
		first: { [TIME]: Infinity, [INSTRUCTIONS]: 0 }, last: { [TIME]: 0, [INSTRUCTIONS]: 0 },
	};

	for (;;) {
		const head = reader.number(), kind = head % KINDS;
		const track = trace.tracks[(head - kind) / KINDS];

		if (kind <= COUNTER) {
			readEvent(trace, reader, kind, track);
			continue;
		}
		if (kind === DETAIL) {
			const row = track.rows[track.depth - 1];
			(row.details ??= new Map()).set(row.length - 1, reader.text());
			continue;
		}
		if (kind === ARROW) {
			readArrow(reader, track);
			continue;
		}
		const number = reader.number();
		if (kind === NAME) {
			const text = reader.text();
			trace.names.push({ text, isState: !!number, colour: colourOf(text, number), found: true });
		} else if (kind === TRACK) {
			trace.tracks.push({
				kind: number, name: reader.text(), rows: [], points: new Row(), values: [],
				ns: 0, instructions: 0, depth: 0, path: number === TRACK_CALLS ? 0 : 1,
				least: 0, most: 0, folded: false, arrows: new Row(), top: 0,
			});
		} else if (kind === TITLE) {
			trace.hasRate = !!number;
			trace.title = reader.text();
		} else {
			trace.instructions = number;
			trace.gaps = reader.number();
			trace.hasTime = !!reader.number();
			trace.callInstructions = reader.number();
			trace.first[TIME] = Math.min(trace.first[TIME], trace.last[TIME]);
			return trace;
		}
	}
}
