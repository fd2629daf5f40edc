// SPDX-License-Identifier: GPL-2.0
// Added to an exported page, this uses it with the mouse and the keys, and notes what it sees.
(async () => {
	const notes = { errors: [] };
	const element = id => document.getElementById(id);
	const rest = () => new Promise(done => setTimeout(done, 300));
	const canvas = document.querySelector("#timeline canvas");
	const flameCanvas = document.querySelector("#flame canvas");
	let drawn = [], boxes = 0;

	function mouse(target, type, x, y, more = {}) {
		const { left, top } = target.getBoundingClientRect();
		const options = { clientX: left + x, clientY: top + y, bubbles: true, ...more };
		target.dispatchEvent(new (type === "wheel" ? WheelEvent : MouseEvent)(type, options));
	}

	function watch(method, note) {
		const original = CanvasRenderingContext2D.prototype[method];
		CanvasRenderingContext2D.prototype[method] = function (...args) {
			note(this.canvas, ...args);
			original.apply(this, args);
		};
	}

	// Does something, and returns how many boxes that made the page draw.
	async function act(action) {
		drawn = [];
		boxes = 0;
		action();
		await rest();
		return boxes;
	}

	const label = (on, start) => drawn.find(each => each.on === on && each.text.startsWith(start));
	const hover = ({ on, x, y }) => {
		mouse(on, "mousemove", x + 2, y);
		return element("tip").textContent;
	};

	onerror = message => notes.errors.push(message);
	alert = () => notes.errors.push("a name ran as a script");
	// A browser without a screen draws no frames of its own accord.
	requestAnimationFrame = callback => setTimeout(callback, 0);
	watch("fillRect", () => boxes++);
	watch("fillText", (on, text, x, y) => drawn.push({ on, text, x, y }));
	drawPending = false;

	try {
		const name = decodeURIComponent(location.search.slice(1));

		notes.summary = element("summary").textContent;
		notes.boxes = await act(() => element("reset").click());
		notes.all = element("range").textContent;
		notes.flame = hover(label(flameCanvas, "all"));
		await act(() => mouse(canvas, "wheel", 700, 100, { deltaY: -1000 }));
		notes.zoomed = element("range").textContent;
		await act(() => dispatchEvent(new KeyboardEvent("keydown", { key: "a" })));
		notes.moved = element("range").textContent;
		await act(() => {
			element("axis").selectedIndex = 1;
			element("axis").dispatchEvent(new Event("change"));
		});
		await act(() => {
			element("search").value = name;
			element("search").dispatchEvent(new Event("input"));
			element("search").dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
		});
		notes.found = hover({ ...label(canvas, name), x: canvas.clientWidth / 2 });
	} catch (error) {
		notes.errors.push(String(error));
	}
	notes.scripts = document.scripts.length;
	document.documentElement.textContent = "NOTES " + btoa(JSON.stringify(notes));
})();
