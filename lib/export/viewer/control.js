// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
// The mouse and the keys. Text from the trace reaches the page only through textContent.

const byId = id => document.getElementById(id);
const NARROWEST = 10;
let drawPending = false, flameTimer = 0, drag = null, dragged = false;
// Where the mouse last was over a canvas, and what makes the tooltip there.
let hovering = null;
// Each match is its row's index in `rows` times ROW_FACTOR, plus its own in row.matches.
const ROW_FACTOR = 2 ** 32;
let matches = { rows: [], count: 0, order: null, at: -1 };

function updateFlame() {
	weighPaths();
	drawFlame();
	updateTip();
	const step = Math.max((view.to - view.from) / 1000, 1);
	byId("range").textContent =
		`${amount(view.from, view.axis, step)} to ${amount(view.to, view.axis, step)}`;
}

function redraw() {
	if (drawPending)
		return;
	drawPending = true;
	requestAnimationFrame(() => {
		drawPending = false;
		drawTimeline();
		updateTip();
	});
}

function setRange(from, to) {
	const first = trace.first[view.axis], all = Math.max(trace.last[view.axis] - first, NARROWEST);
	const size = Math.min(Math.max(to - from, NARROWEST), all);

	view.from = Math.min(Math.max((from + to - size) / 2, first), first + all - size);
	view.to = view.from + size;
	redraw();
	// Weighing visits every call in range, so it waits for the hand to rest.
	clearTimeout(flameTimer);
	flameTimer = setTimeout(updateFlame, 120);
}

function showAll() {
	setRange(trace.first[view.axis], trace.last[view.axis]);
}

function zoom(factor, centre) {
	setRange(centre - (centre - view.from) * factor, centre + (view.to - centre) * factor);
}

function move(pixels) {
	setRange(fromX(pixels), fromX(pixels + timeline.width));
}

function fit(row, index) {
	const from = row.start(index, view.axis), to = row.end(index, view.axis);
	setRange(from - (to - from) / 20, to + (to - from) / 20);
}

// What lies under the mouse: a track, and in it perhaps a row and an index.
function pick(event) {
	let y = event.offsetY + timeline.top - RULER;
	const track = trace.tracks.find(each => (y -= trackHeight(each)) < 0);

	if (!track || event.offsetY < RULER)
		return {};
	const line = Math.floor((y + trackHeight(track)) / ROW) - 1;
	if (line < 0 || track.folded)
		return { track, heading: true };
	const row = line < pointRows(track) ? track.points : track.rows[line - pointRows(track)];
	for (const slack of row ? [0, 2] : []) {
		const index = row.find(fromX(event.offsetX - slack), view.axis);
		if (index < row.length && row.start(index, view.axis) <= fromX(event.offsetX + slack))
			return { track, row, index };
	}
	return {};
}

function describe({ track, row, index }) {
	if (!row)
		return "";
	const length = axis => amount(row.end(index, axis) - row.start(index, axis), axis);
	const start = trace.hasTime ? `\nat ${amount(row.start(index, TIME), TIME, 1)}` : "";

	if (row === track.points)
		return track.values[index] + start;
	const detail = row.details?.get(index);

	return `${trace.paths[row.path(index)].name.text}\n${detail ? detail + "\n" : ""}` +
		`${trace.hasTime ? length(TIME) + ", " : ""}${length(INSTRUCTIONS)}${start}`;
}

function pickFlame(event) {
	const depth = Math.floor((event.offsetY + flame.top) / ROW);
	return flameBoxes.find(box => box.depth === depth && event.offsetX >= box.x &&
		event.offsetX < box.x + box.width)?.path;
}

function describeFlame(path) {
	if (path === undefined || !weights[0])
		return "";
	return `${trace.paths[path].name.text}\n${amount(weights[path], view.axis)}, ` +
		`${(100 * weights[path] / weights[0]).toFixed(2)}%` +
		(path ? `, ${count(calls[path])} times\nself ${amount(selfWeight(path), view.axis)}` : "");
}

function updateTip() {
	const tip = byId("tip"), text = hovering && !drag ? hovering.describe(hovering) : "";

	tip.textContent = text;
	tip.style.display = text ? "block" : "none";
	if (!text)
		return;
	tip.style.left = Math.max(Math.min(hovering.clientX + 14, innerWidth - tip.offsetWidth), 0) + "px";
	tip.style.top = Math.min(hovering.clientY + 16, innerHeight - tip.offsetHeight) + "px";
}

function hover({ offsetX, offsetY, clientX, clientY }, describe) {
	hovering = { offsetX, offsetY, clientX, clientY, describe };
	updateTip();
}

// The exact name if there is one; else that name in any case; else all that contain the text.
function findNames(text) {
	const lower = text.toLowerCase();
	const tests = [name => name.text === text, name => name.text.toLowerCase() === lower,
		name => name.text.toLowerCase().includes(lower)];
	const test = tests.find(each => trace.names.some(each)) ?? (() => false);

	for (const name of trace.names)
		name.found = !text || test(name);
}

function search() {
	const text = byId("search").value.trim();

	findNames(text);
	matches = { rows: [], count: 0, order: null, at: -1 };
	for (const track of trace.tracks) {
		track.rows.forEach((row, depth) => {
			row.matches = null;
			for (let i = 0; text && i < row.length; i++) {
				if (!trace.paths[row.path(i)].name.found)
					continue;
				(row.matches ??= new Row()).push(row.start(i, TIME), row.start(i, INSTRUCTIONS), 0);
				row.matches.close(row.end(i, TIME), row.end(i, INSTRUCTIONS));
				matches.count++;
			}
			if (row.matches)
				matches.rows.push({ track, depth, row: row.matches });
		});
	}
	byId("matches").textContent = !text ? "" : !matches.count ? "nothing matches" :
		`${count(matches.count)} ${matches.count === 1 ? "match" : "matches"}`;
	redraw();
	drawFlame();
}

function matchAt(key) {
	return { ...matches.rows[Math.floor(key / ROW_FACTOR)], index: key % ROW_FACTOR };
}

// Puts the matches in order of their start, and returns the place of the longest.
function orderMatches() {
	const rowOf = key => matches.rows[Math.floor(key / ROW_FACTOR)].row;
	const start = key => rowOf(key).start(key % ROW_FACTOR, view.axis);
	const length = key => rowOf(key).end(key % ROW_FACTOR, view.axis) - start(key);
	const order = matches.order = matches.rows.flatMap(({ row }, number) =>
		Array.from({ length: row.length }, (_, index) => number * ROW_FACTOR + index));

	order.sort((a, b) => start(a) - start(b));
	return order.reduce((best, key, at) => length(key) > length(order[best]) ? at : best, 0);
}

// The first step goes to the longest match.
function stepMatches(by) {
	if (!matches.count)
		return;
	matches.at = matches.order ? (matches.at + by + matches.count) % matches.count : orderMatches();
	const { track, depth, row, index } = matchAt(matches.order[matches.at]);
	const above = trace.tracks.slice(0, trace.tracks.indexOf(track));

	byId("matches").textContent = `${count(matches.at + 1)} of ${count(matches.count)}`;
	track.folded = false;
	fit(row, index);
	// The pane must have its new height before it can scroll there.
	drawTimeline();
	timeline.element.scrollTop =
		above.reduce((y, each) => y + trackHeight(each), depth * ROW) - timeline.height / 3;
}

function reset() {
	byId("search").value = "";
	view.axis = trace.hasTime ? TIME : INSTRUCTIONS;
	byId("axis").selectedIndex = trace.hasTime ? 0 : 1;
	view.focus = 0;
	for (const track of trace.tracks)
		track.folded = false;
	timeline.element.scrollTop = flame.element.scrollTop = 0;
	search();
	showAll();
}

// A link such as page.html#NAME opens at the longest call of NAME. A lone % stands for itself.
function followLink() {
	if (location.hash.length < 2)
		return;
	byId("search").value =
		new URLSearchParams("name=" + location.hash.slice(1).replace(/[+&]/g, encodeURIComponent)).get("name");
	search();
	stepMatches(1);
}

timeline.canvas.onwheel = event => {
	event.preventDefault();
	if (event.shiftKey)
		timeline.element.scrollTop += event.deltaY || event.deltaX;
	else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
		move(event.deltaX);
	else
		zoom(1.003 ** (event.deltaY * (event.deltaMode ? 30 : 1)), fromX(event.offsetX));
};
timeline.canvas.onmousedown = event => {
	drag = { x: event.clientX, y: event.clientY, distance: 0 };
	dragged = false;
};
timeline.canvas.onmousemove = event => hover(event, at => describe(pick(at)));
timeline.canvas.onclick = event => {
	const { track, heading } = pick(event);
	if (heading && !dragged)
		track.folded = !track.folded;
	redraw();
};
timeline.canvas.ondblclick = event => {
	const { row, index } = pick(event);
	if (row)
		fit(row, index);
};
timeline.element.onscroll = redraw;

flame.canvas.onmousemove = event => hover(event, at => describeFlame(pickFlame(at)));
flame.canvas.onclick = event => {
	view.focus = pickFlame(event) ?? view.focus;
	drawFlame();
	updateTip();
};
flame.element.onscroll = drawFlame;
timeline.canvas.onmouseleave = flame.canvas.onmouseleave = () => {
	hovering = null;
	updateTip();
};

onmousemove = event => {
	if (!drag)
		return;
	timeline.element.scrollTop += drag.y - event.clientY;
	move(drag.x - event.clientX);
	drag = { x: event.clientX, y: event.clientY,
		distance: drag.distance + Math.hypot(drag.x - event.clientX, drag.y - event.clientY) };
	dragged = drag.distance > 3;
};
onmouseup = () => { drag = null; };
onkeydown = event => {
	const centre = (view.from + view.to) / 2;
	const closer = () => zoom(0.7, centre), further = () => zoom(1 / 0.7, centre);
	const left = () => move(-80), right = () => move(80);
	const action = { w: closer, arrowup: closer, s: further, arrowdown: further, a: left,
		arrowleft: left, d: right, arrowright: right,
		enter: () => stepMatches(event.shiftKey ? -1 : 1) }[event.key.toLowerCase()];
	// Controls keep the keys that they use themselves.
	const taken = event.target === byId("search") ||
		(event.key === "Enter" && event.target === byId("reset"));

	if (!action || taken || event.ctrlKey || event.metaKey || event.altKey)
		return;
	event.preventDefault();
	action();
};
onhashchange = followLink;
onresize = () => {
	redraw();
	drawFlame();
};

byId("reset").onclick = reset;
byId("search").oninput = search;
byId("search").onkeydown = event => {
	if (event.key !== "Enter")
		return;
	// From here on the keys zoom and move, and Enter goes on to the next match.
	byId("search").blur();
	stepMatches(event.shiftKey ? -1 : 1);
};
byId("axis").selectedIndex = trace.hasTime ? 0 : 1;
byId("axis").disabled = !trace.hasTime;
byId("axis").onchange = () => {
	view.axis = byId("axis").selectedIndex ? INSTRUCTIONS : TIME;
	byId("axis").blur();
	search();
	showAll();
};

document.title = byId("title").textContent = trace.title;
byId("summary").textContent =
	`${count(trace.callInstructions || trace.calls)} calls, ${count(trace.instructions)} instructions` +
	(trace.gaps ? `, ${count(trace.gaps)} gaps (red)` : "");
byId("summary").title = `${count(trace.calls)} frames are drawn`;
showAll();
drawTimeline();
followLink();
drawTimeline();
updateFlame();
