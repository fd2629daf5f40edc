// SPDX-License-Identifier: GPL-2.0
// Added to an exported page, this uses it with the mouse and the keys, and notes what it sees.
(async () => {
	const notes = { errors: [] };
	const element = id => document.getElementById(id);
	const rest = () => new Promise(done => setTimeout(done, 300));
	const canvas = document.querySelector("#timeline canvas");
	const flameCanvas = document.querySelector("#flame canvas");
	let drawn = [], boxes = 0, marks = 0;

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

	const press = (key, more = {}) => act(() => (document.activeElement ?? document.body)
		.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, ...more })));
	const type = text => act(() => {
		element("search").focus();
		element("search").value = text;
		element("search").dispatchEvent(new Event("input"));
	});
	const said = id => element(id).textContent;

	async function check(name) {
		await act(() => element("reset").click());
		await type("no such function");
		notes.none = said("matches");
		marks = 0;
		await type(name);
		notes.matches = said("matches");
		notes.marks = marks;
		notes.steps = [];
		for (const shiftKey of [false, false, true]) {
			await press("Enter", { shiftKey });
			notes.steps.push(said("matches"));
		}
		notes.tips = [hover({ on: canvas, y: 60, ...label(canvas, name), x: canvas.clientWidth / 2 })];
		notes.keys = [said("range")];
		for (const key of ["s", "ArrowDown", "ArrowUp", "W", "w", "ArrowRight"]) {
			await press(key);
			notes.keys.push(said("range"));
		}
		for (let i = 0; i < 12; i++)
			await press("s");
		notes.tips.push(said("tip"));

		await act(() => {
			mouse(canvas, "mousedown", 300, 30 - timeline.top);
			mouse(canvas, "mousemove", 200, 30 - timeline.top);
			mouse(canvas, "mouseup", 200, 30 - timeline.top);
			mouse(canvas, "click", 200, 30 - timeline.top);
		});
		notes.foldedByDrag = trace.tracks[0].folded;
		await act(() => {
			for (const type of ["mousedown", "mouseup", "click"])
				mouse(canvas, type, 200, 30);
			mouse(flameCanvas, "click", 5, 25);
		});
		notes.focus = said("focus");
		notes.self = hover({ on: flameCanvas, x: 5, y: 25 });
		await act(() => element("reset").click());
		notes.reset = [said("range"), said("focus"), said("matches"), element("search").value,
			trace.tracks.some(track => track.folded)];

		await act(() => { location.hash = "100%"; });
		notes.link = element("search").value;
		document.body.style.width = "700px";
		notes.overflows = [...document.querySelectorAll(".bar")].some(bar => bar.scrollWidth > 700);
		document.body.style.width = "";
		await act(() => element("reset").click());
	}

	onerror = message => notes.errors.push(message);
	alert = () => notes.errors.push("a name ran as a script");
	// A browser without a screen draws no frames of its own accord.
	requestAnimationFrame = callback => setTimeout(callback, 0);
	watch("fillRect", on => {
		boxes++;
		marks += on === canvas && on.getContext("2d").fillStyle === MARK;
	});
	watch("fillText", (on, text, x, y) => drawn.push({ on, text, x, y }));
	watch("stroke", () => notes.arrows = true);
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
		await check(name);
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
