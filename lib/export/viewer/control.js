// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
// The mouse and the keys. Text from the trace reaches the page only through textContent.

const byId = id => document.getElementById(id);
const NARROWEST = 10;
let drawPending = false, flameTimer = 0, drag = null;

function updateFlame() {
	weighPaths();
	drawFlame();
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
	return `${trace.paths[row.path(index)].name.text}\n` +
		`${trace.hasTime ? length(TIME) + ", " : ""}${length(INSTRUCTIONS)}${start}`;
}

function pickFlame(event) {
	const depth = Math.floor((event.offsetY + flame.top) / ROW);
	return flameBoxes.find(box => box.depth === depth && event.offsetX >= box.x &&
		event.offsetX < box.x + box.width)?.path;
}

function showTip(event, text) {
	const tip = byId("tip");

	tip.textContent = text;
	tip.style.display = text ? "block" : "none";
	tip.style.left = Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth), 0) + "px";
	tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight) + "px";
}

function search() {
	const text = byId("search").value.toLowerCase();

	for (const name of trace.names)
		name.found = name.text.toLowerCase().includes(text);
	redraw();
	drawFlame();
}

function fitLongestFound() {
	let best = null, longest = -1, y = 0;

	for (const track of trace.tracks) {
		track.rows.forEach((row, depth) => {
			for (let i = 0; i < row.length; i++) {
				const length = row.end(i, view.axis) - row.start(i, view.axis);
				if (length > longest && trace.paths[row.path(i)].name.found) {
					longest = length;
					best = { track, row, index: i, y: y + depth * ROW };
				}
			}
		});
		y += trackHeight(track);
	}
	if (!best)
		return;
	best.track.folded = false;
	timeline.element.scrollTop = best.y - timeline.height / 3;
	fit(best.row, best.index);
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
timeline.canvas.onmousedown = event => { drag = { x: event.clientX, y: event.clientY }; };
timeline.canvas.onmousemove = event => showTip(event, drag ? "" : describe(pick(event)));
timeline.canvas.onclick = event => {
	const { track, heading } = pick(event);
	if (heading)
		track.folded = !track.folded;
	redraw();
};
timeline.canvas.ondblclick = event => {
	const { row, index } = pick(event);
	if (row)
		fit(row, index);
};
timeline.element.onscroll = redraw;

flame.canvas.onmousemove = event => {
	const path = pickFlame(event);
	showTip(event, path === undefined || !weights[0] ? "" :
		`${trace.paths[path].name.text}\n${amount(weights[path], view.axis)}, ` +
		`${(100 * weights[path] / weights[0]).toFixed(2)}%` +
		(path ? `, ${count(calls[path])} times` : ""));
};
flame.canvas.onclick = event => {
	view.focus = pickFlame(event) ?? view.focus;
	drawFlame();
};
flame.element.onscroll = drawFlame;
timeline.canvas.onmouseleave = flame.canvas.onmouseleave = event => showTip(event, "");

onmousemove = event => {
	if (!drag)
		return;
	timeline.element.scrollTop += drag.y - event.clientY;
	move(drag.x - event.clientX);
	drag = { x: event.clientX, y: event.clientY };
};
onmouseup = () => { drag = null; };
onkeydown = event => {
	const centre = (view.from + view.to) / 2;
	if (event.target === byId("search") || event.ctrlKey || event.metaKey)
		return;
	({ w: () => zoom(0.7, centre), s: () => zoom(1 / 0.7, centre),
	   a: () => move(-80), d: () => move(80) })[event.key]?.();
};
onresize = () => {
	redraw();
	drawFlame();
};

byId("reset").onclick = showAll;
byId("search").oninput = search;
byId("search").onkeydown = event => {
	if (event.key === "Enter")
		fitLongestFound();
};
byId("axis").selectedIndex = trace.hasTime ? 0 : 1;
byId("axis").disabled = !trace.hasTime;
byId("axis").onchange = () => {
	view.axis = byId("axis").selectedIndex ? INSTRUCTIONS : TIME;
	showAll();
};

document.title = byId("title").textContent = trace.title;
byId("summary").textContent = `${count(trace.calls)} calls, ${count(trace.instructions)} instructions` +
	(trace.gaps ? `, ${count(trace.gaps)} gaps (red)` : "");
showAll();
// A link such as page.html#NAME opens at the longest call of NAME.
if (location.hash) {
	byId("search").value = decodeURIComponent(location.hash.slice(1));
	drawTimeline();
	search();
	fitLongestFound();
	byId("search").value = "";
	search();
}
drawTimeline();
updateFlame();
