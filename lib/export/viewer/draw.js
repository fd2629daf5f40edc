// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
// Draws the timeline and the flame graph. The work grows with the pixels, not with the calls.

const ROW = 17, RULER = 22, COUNTER_ROWS = 3, CHARACTER = 6.7;
const INK = "#1d2330", FADED = "#eceef2", MARK = "#e0007a";
const ARROW_INK = "#1746a2", ARROW_SPACING = 12;

const trace = load(document.getElementById("data").textContent);
const view = { axis: trace.hasTime ? TIME : INSTRUCTIONS, from: 0, to: 1, focus: 0 };

function count(value) {
	return Math.round(value).toLocaleString("en");
}

// With `step`, has as many decimals as tell neighbours that far apart.
function amount(value, axis, step) {
	if (axis === INSTRUCTIONS)
		return count(value) + (step ? "" : " instructions");
	if (!trace.hasRate)
		return count(value) + " ticks";
	const [unit, size] = [["s", 1e9], ["ms", 1e6], ["us", 1e3], ["ns", 1]]
		.find(([, ns]) => Math.abs(value) >= ns || ns === 1);
	const decimals = step ? Math.ceil(Math.log10(size / step) - 1e-9) : size > 1 ? 3 : 0;
	return (value / size).toFixed(Math.max(decimals, 0)) + unit;
}

// A canvas that stays in place while the pane around it scrolls.
class Pane {
	constructor(id) {
		this.element = document.getElementById(id);
		[this.canvas, this.filler] = this.element.children;
		this.context = this.canvas.getContext("2d");
	}

	begin(height) {
		this.width = this.element.clientWidth;
		this.height = this.element.clientHeight;
		this.filler.style.height = Math.max(height - this.height, 0) + "px";
		this.top = this.element.scrollTop;
		this.canvas.style.width = this.width + "px";
		this.canvas.style.height = this.height + "px";
		this.canvas.width = this.width * devicePixelRatio;
		this.canvas.height = this.height * devicePixelRatio;
		this.context.scale(devicePixelRatio, devicePixelRatio);
		this.context.font = "11px monospace";
		this.context.textBaseline = "middle";
	}

	fill(colour, x, y, width, height) {
		this.context.fillStyle = colour;
		this.context.fillRect(x, y, width, height);
	}

	text(text, x, y, width = Infinity) {
		const room = Math.floor((width - 5) / CHARACTER);
		if (room < 2)
			return;
		this.context.fillStyle = INK;
		this.context.fillText(text.length > room ? text.slice(0, room - 1) + "\u2026" : text,
			x + 3, y + ROW / 2);
	}

	box(name, x, y, width, detail = "") {
		this.fill(name.found === false && !name.isState ? FADED : name.colour, x, y,
			width > 4 ? width - 1 : width, ROW - 1);
		if (name.isState && width > 4)
			this.fill(this.stripes ??= stripes(this.context), x, y, width - 1, ROW - 1);
		this.text(detail ? `${name.text} ${detail}` : name.text, x, y, width);
	}
}

// Sets what is no call, such as time off the CPU, apart from every colour that a function may have.
function stripes(context) {
	const tile = document.createElement("canvas"), pen = tile.getContext("2d");

	tile.width = tile.height = 6;
	pen.fillStyle = "#ffffffc0";
	for (let i = 0; i < 6; i++)
		pen.fillRect(i, 5 - i, 2, 1);
	return context.createPattern(tile, "repeat");
}

const timeline = new Pane("timeline"), flame = new Pane("flame");

function toX(value) {
	return (value - view.from) / (view.to - view.from) * timeline.width;
}

function fromX(x) {
	return view.from + x / timeline.width * (view.to - view.from);
}

function pointRows(track) {
	return !track.points.length ? 0 : track.kind === TRACK_COUNTER ? COUNTER_ROWS : 1;
}

function trackHeight(track) {
	return ROW * (1 + (track.folded ? 0 : pointRows(track) + track.rows.length)) + 3;
}

// Calls `each(index, x, width)` for at most one slice in each pixel.
function eachVisible(row, each) {
	for (let i = row.find(view.from, view.axis); i < row.length;) {
		const x = Math.max(toX(row.start(i, view.axis)), 0);
		if (x > timeline.width)
			break;
		const end = Math.max(Math.min(toX(row.end(i, view.axis)), timeline.width + 1), x + 1);
		each(i, x, end - x);
		i = row.find(fromX(Math.floor(end) + 0.5), view.axis, i + 1);
	}
}

function drawCounter(track, y) {
	const { points, values } = track, height = COUNTER_ROWS * ROW - 2;
	let x = 0, value = values[points.find(view.from, view.axis) - 1];
	const drawTo = end => {
		const size = (value - track.least) / (track.most - track.least || 1) * height + 1;
		if (value === undefined)
			return;
		timeline.fill("#8fb4e8", x, y + height - size, end - x, size);
		timeline.text(String(value), x, y + height - ROW, end - x);
	};

	eachVisible(points, (index, start) => {
		drawTo(start);
		x = start;
		value = values[Math.max(index, points.find(fromX(start + 1), view.axis) - 1)];
	});
	drawTo(timeline.width);
}

function drawMessages(track, y) {
	const { points, values } = track;

	eachVisible(points, (index, x) => {
		const next = index + 1 < points.length ? toX(points.start(index + 1, view.axis)) : Infinity;
		timeline.fill("#2f6fd0", x, y, 2, ROW - 1);
		timeline.text(values[index], x + 1, y, next - x);
	});
}

function drawTrack(track, y) {
	timeline.fill("#f3f5f9", 0, y, timeline.width, ROW - 1);
	timeline.text((track.folded ? "\u25b8 " : "\u25be ") + track.name, 2, y);
	if (track.folded)
		return;
	if (track.points.length)
		(track.kind === TRACK_COUNTER ? drawCounter : drawMessages)(track, y + ROW);
	y += ROW * (1 + pointRows(track));
	for (let depth = Math.max(Math.floor(-y / ROW), 0);
	     depth < track.rows.length && y + depth * ROW < timeline.height; depth++) {
		const row = track.rows[depth];
		eachVisible(row, (index, x, width) => timeline.box(trace.paths[row.path(index)].name,
			x, y + depth * ROW, width, row.details?.get(index)));
		drawMatches(row, y + depth * ROW);
	}
}

// A pixel shows only its first slice, so narrow matches are drawn over the others.
function drawMatches(row, y) {
	if (!row.matches)
		return;
	eachVisible(row.matches, (index, x, width) => {
		if (width < 3)
			timeline.fill(MARK, x, y, 2, ROW - 1);
		else
			timeline.fill(MARK, x, y + ROW - 3, width, 2);
	});
}

/**
 * The middle of the track's innermost slice at that time, or else of its heading.
 * @param {{top: number, folded: boolean, rows: Row[]}} track
 * @param {number} ns
 * @returns {number}
 */
function heightAt(track, ns) {
	const covers = row => {
		const index = row.find(ns, TIME);
		return index < row.length && row.start(index, TIME) <= ns;
	};
	let depth = 0;

	while (!track.folded && depth < track.rows.length && covers(track.rows[depth]))
		depth++;
	return track.top + (depth + 0.5) * ROW;
}

/**
 * From each waker to where the track's thread has a CPU again.
 * @param {{arrows: Row}} track
 */
function drawArrows(track) {
	const { arrows } = track, pen = timeline.context;
	let last = -Infinity;

	pen.strokeStyle = pen.fillStyle = ARROW_INK;
	eachVisible(arrows, (index, start) => {
		if (start < last + ARROW_SPACING)
			return;
		last = start;
		const from = arrows.start(index, TIME), to = arrows.end(index, TIME);
		const y0 = heightAt(trace.tracks[arrows.path(index)], from), y1 = heightAt(track, to);
		const x = toX(to), angle = Math.atan2(y1 - y0, x - toX(from));

		pen.beginPath();
		pen.moveTo(toX(from), y0);
		pen.lineTo(x, y1);
		pen.stroke();
		pen.beginPath();
		pen.moveTo(x, y1);
		for (const side of [-0.4, 0.4])
			pen.lineTo(x - 8 * Math.cos(angle + side), y1 - 8 * Math.sin(angle + side));
		pen.fill();
	});
}

function drawRuler() {
	const least = Math.max((view.to - view.from) / timeline.width * 130, 1);
	const power = 10 ** Math.floor(Math.log10(least));
	const step = power * [1, 2, 5, 10].find(factor => power * factor >= least);

	timeline.fill("#fff", 0, 0, timeline.width, RULER);
	for (let i = 0, first = Math.ceil(view.from / step); i < 100; i++) {
		const x = Math.round(toX((first + i) * step));
		timeline.fill("#9aa3b2", x, 4, 1, RULER - 4);
		timeline.text(amount((first + i) * step, view.axis, step), x + 1, 2);
	}
}

function drawTimeline() {
	timeline.begin(trace.tracks.reduce((sum, track) => sum + trackHeight(track), RULER));
	let y = RULER - timeline.top;
	for (const track of trace.tracks) {
		if (y + trackHeight(track) > 0 && y < timeline.height)
			drawTrack(track, y);
		track.top = y;
		y += trackHeight(track);
	}
	if (view.axis === TIME)
		trace.tracks.forEach(drawArrows);
	drawRuler();
}

// Of each path, within the timeline's range.
const weights = new Float64Array(trace.paths.length), calls = new Float64Array(trace.paths.length);
let flameBoxes = [];

function weighPaths() {
	const { axis, from, to } = view;

	weights.fill(0);
	calls.fill(0);
	for (const track of trace.tracks.filter(each => each.kind === TRACK_CALLS)) {
		track.rows.forEach((row, depth) => {
			for (let i = row.find(from, axis); i < row.length && row.start(i, axis) <= to; i++) {
				const weight = Math.min(row.end(i, axis), to) - Math.max(row.start(i, axis), from);
				weights[row.path(i)] += weight;
				calls[row.path(i)]++;
				weights[0] += depth ? 0 : weight;
			}
		});
	}
	if (!weights[view.focus])
		view.focus = 0;
}

function selfWeight(path) {
	return [...trace.paths[path].children?.values() ?? []]
		.reduce((left, child) => left - weights[child], weights[path]);
}

function layOutFlame(width) {
	const boxes = [];
	for (let path = view.focus; path >= 0; path = trace.paths[path].parent)
		boxes.push({ path, x: 0, width });
	boxes.reverse().forEach((box, depth) => { box.depth = depth; });
	for (let i = boxes.length - 1; i < boxes.length; i++) {
		const { path, depth } = boxes[i];
		let x = boxes[i].x;
		const children = [...trace.paths[path].children?.values() ?? []]
			.filter(child => weights[child] / weights[view.focus] * width >= 0.5)
			.sort((a, b) => weights[b] - weights[a]);
		for (const child of children) {
			const size = weights[child] / weights[view.focus] * width;
			boxes.push({ path: child, x, width: size, depth: depth + 1 });
			x += size;
		}
	}
	return boxes;
}

function drawFlame() {
	flameBoxes = layOutFlame(flame.element.clientWidth);
	document.getElementById("focus").textContent = view.focus ?
		`focused on ${trace.paths[view.focus].name.text}; click "all" to leave` : "";
	flame.begin((flameBoxes[flameBoxes.length - 1].depth + 1) * ROW);
	for (const { path, x, width, depth } of flameBoxes) {
		const y = depth * ROW - flame.top;
		if (y > -ROW && y < flame.height)
			flame.box(trace.paths[path].name, x, y, width);
	}
}
