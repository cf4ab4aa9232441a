// Draws the page from the two data blocks. Names come from recorded processes, so they reach the
// document only as textContent, never as markup.
"use strict";

const ROW_PIXELS = 19;
const FRAME_PIXELS_MIN = 2;
const TOP_ROWS = 10;
const ROOT = -1;
const TROUBLES = /^(stacks_cut|throttled|dropped|shed|lost_)/; // the counters worth showing

const $ = id => document.getElementById(id);
const facts = JSON.parse($("facts").textContent);
// nodes: parent, frame, parent...  cells: event, first slice, slices, node, weight in each, event...
const {nodes, cells, frames: frameRows} = JSON.parse($("profile").textContent);
const frames = frameRows.map(([name, binary, kind, named]) => ({name, binary, kind, named}));
const parentOf = node => nodes[2 * node];
const frameOf = node => nodes[2 * node + 1];
const isCode = frame => frames[frame].kind !== "mark";

const view = {event: 0, first: 0, last: facts.slices.count - 1, zoom: []};
let stacks = []; // {node, weight} for the event and span in view
let tree = null;
let graphPixels = 0;
let matches = []; // by frame

function element(tag, text = "", className = "") {
    return Object.assign(document.createElement(tag), {textContent: text, className});
}

const sum = numbers => numbers.reduce((a, b) => a + b, 0);
const percent = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
const count = number => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function formatSpan(nanoseconds) {
    const units = [["h", 3600e9], ["min", 60e9], ["s", 1e9], ["ms", 1e6], ["µs", 1e3]];
    const [unit, size] = units.find(([, size]) => nanoseconds >= size) || ["ns", 1];
    return `${Number((nanoseconds / size).toPrecision(3))} ${unit}`;
}

function formatWeight(weight) {
    return facts.events[view.event].unit === "nanoseconds" ? formatSpan(weight) : count(weight);
}

function formatSlice(slice) {
    const {start_ms: start, width_ms: width} = facts.slices;
    if (!facts.start)
        return `+${formatSpan(slice * width * 1e6)}`;
    return new Date(start + slice * width).toISOString().replace("T", " ").replace("Z", " UTC");
}

function forEachCell(visit) {
    for (let i = 0; i < cells.length; i += 5)
        if (cells[i] === view.event)
            for (let n = 0; n < cells[i + 2]; n++)
                visit(cells[i + 1] + n, cells[i + 3], cells[i + 4]);
}

// The frames of a stack, leaf first.
function pathOf(node) {
    const path = [];
    for (; node > 0; node = parentOf(node))
        path.push(frameOf(node));
    return path;
}

// A branch holds its stacks, and sorts them into children only when it is wide enough to draw.
class Branch {
    constructor(frame, parent) {
        Object.assign(this, {frame, parent, depth: parent ? parent.depth + 1 : 0});
        Object.assign(this, {weight: 0, stacks: [], sorted: null});
    }

    add(stack) {
        this.weight += stack.weight;
        this.stacks.push(stack);
    }

    get name() {
        return this.frame === ROOT ? "all" : frames[this.frame].name;
    }

    get children() {
        if (!this.sorted) {
            const found = new Map();
            for (const stack of this.stacks.filter(stack => stack.path.length > this.depth)) {
                const frame = stack.path[this.depth];
                if (!found.has(frame))
                    found.set(frame, new Branch(frame, this));
                found.get(frame).add(stack);
            }
            this.sorted = [...found.values()].sort((a, b) => a.name < b.name ? -1 : 1);
        }
        return this.sorted;
    }

    get ancestry() {
        return this.parent ? [...this.parent.ancestry, this] : [this];
    }
}

function buildTree() {
    const weights = new Map();
    forEachCell((slice, node, weight) => {
        if (slice >= view.first && slice <= view.last)
            weights.set(node, (weights.get(node) || 0) + weight);
    });

    tree = new Branch(ROOT, null);
    stacks = [...weights].map(([node, weight]) => ({node, weight, path: pathOf(node)}));
    for (const stack of stacks) {
        if (!$("inverted").checked)
            stack.path.reverse();
        tree.add(stack);
    }
}

function describe(branch) {
    const place = branch.frame !== ROOT && isCode(branch.frame) ? frames[branch.frame].binary : "";
    return `${percent(branch.weight, tree.weight)}, ${formatWeight(branch.weight)}: ` +
        branch.name + (place && ` in ${place}`);
}

function frameClass(index) {
    if (index === ROOT)
        return "mark";
    const frame = frames[index];
    return (frame.named || !isCode(index) ? frame.kind : "unnamed") + (matches[index] ? " match" : "");
}

// The same name always gets the same shade.
function tintOf(name) {
    let hash = 0;
    for (let i = 0; i < name.length; i++)
        hash = (hash * 31 + name.charCodeAt(i)) % 101;
    return hash / 100;
}

function frameElement(branch, left, width) {
    const box = element("div", width * graphPixels > 28 ? branch.name : "", frameClass(branch.frame));
    box.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; ` +
        `top: ${branch.depth * ROW_PIXELS}px; --tint: ${tintOf(branch.name)}`;
    box.title = describe(branch);
    box.onmouseenter = () => { $("detail").textContent = box.title; };
    box.onclick = () => {
        view.zoom = branch.ancestry.slice(1).map(step => step.frame);
        drawGraph();
    };
    return box;
}

// The zoom is a path of frames, so it outlives a change of span or event where it can.
function zoomedBranch() {
    let branch = tree;
    for (const frame of view.zoom) {
        const child = branch.children.find(candidate => candidate.frame === frame);
        if (!child)
            break;
        branch = child;
    }
    return branch;
}

function drawGraph() {
    const top = zoomedBranch();
    const boxes = document.createDocumentFragment();
    let deepest = top.depth;

    graphPixels = $("graph").clientWidth;
    for (const branch of top.ancestry.slice(0, -1))
        boxes.appendChild(frameElement(branch, 0, 1)).classList.add("above");
    for (const pending = [[top, 0]]; pending.length > 0;) {
        let [branch, left] = pending.pop();
        boxes.append(frameElement(branch, left, top.weight ? branch.weight / top.weight : 1));
        deepest = Math.max(deepest, branch.depth);
        for (const child of branch.children) {
            if (child.weight / top.weight * graphPixels >= FRAME_PIXELS_MIN)
                pending.push([child, left]);
            left += child.weight / top.weight;
        }
    }
    $("graph").replaceChildren(boxes);
    $("graph").style.height = `${(deepest + 1) * ROW_PIXELS}px`;
    $("detail").textContent = describe(top);
}

function drawTimeline() {
    const weights = new Array(facts.slices.count).fill(0);
    forEachCell((slice, node, weight) => { weights[slice] += weight; });

    const tallest = Math.max(...weights, 1);
    $("timeline").replaceChildren(...weights.map(weight => {
        const bar = element("div");
        bar.style.height = `${100 * weight / tallest}%`;
        return bar;
    }));
    $("axis-start").textContent = formatSlice(0);
    $("axis-end").textContent = formatSlice(facts.slices.count);
}

function drawSelection() {
    const whole = view.last - view.first + 1 === facts.slices.count;
    [...$("timeline").children].forEach((bar, slice) =>
        bar.classList.toggle("outside", slice < view.first || slice > view.last));
    $("selected").textContent = whole ? "" :
        `${formatSpan((view.last - view.first + 1) * facts.slices.width_ms * 1e6)} ` +
        `from ${formatSlice(view.first)}`;
}

function searchTest(text) {
    const pattern = /^\/(.+)\/$/.exec(text);
    try {
        const expression = pattern && new RegExp(pattern[1]);
        return name => pattern ? expression.test(name) : name.toLowerCase().includes(text.toLowerCase());
    } catch {
        return () => false; // The user has not finished typing it.
    }
}

function search() {
    const text = $("search").value;
    const test = searchTest(text);
    matches = text ? frames.map(frame => test(frame.name)) : [];

    const found = stacks.filter(stack => stack.path.some(frame => matches[frame]));
    $("matched").textContent =
        text && `${percent(sum(found.map(stack => stack.weight)), tree.weight)} match`;
    drawGraph();
}

// A row without a name is a sentence, and takes the whole width.
function fillTable(id, rows) {
    $(id).replaceChildren(...rows.filter(([, value]) => value).map(([name, value]) => {
        const row = element("tr");
        if (name)
            row.append(element("th", name));
        row.append(Object.assign(element("td", value), {colSpan: name ? 1 : 2, title: value}));
        return row;
    }));
}

// As in the report, a wait is charged to the function that called the kernel.
function ownFrame(node) {
    const path = pathOf(node);
    const code = path.filter(isCode);
    return isCode(path[0]) ? path[0] : code.find(frame => frames[frame].kind !== "kernel") ?? code[0];
}

function fillTop() {
    const own = new Map();
    for (const {node, weight} of stacks) {
        const frame = ownFrame(node);
        own.set(frame, (own.get(frame) || 0) + weight);
    }
    fillTable("top", [...own].sort((a, b) => b[1] - a[1]).slice(0, TOP_ROWS)
        .map(([frame, weight]) => [percent(weight, tree.weight), frames[frame].name]));
}

function fillHosts() {
    const hosts = Object.entries(facts.host_list);
    const [, host] = hosts[0];
    const labels = Object.entries(host.labels || {}).map(pair => pair.join("=")).join(", ");
    const shape = [[host.cpus_online, "CPU"], [host.cores, "core"], [host.packages, "socket"],
                   [host.numa_nodes, "NUMA node"]];

    fillTable("hosts", hosts.length > 1 ?
        hosts.map(([name, each]) => [name, `${each.arch}, ${each.cpus_online} CPUs, ${each.release}`]) :
        [["Name", host.hostname], ["Kernel", host.release], ["Architecture", host.arch],
         ["Processor", host.cpu_description], ["CPU id", host.cpuid],
         ["Topology", shape.filter(([n]) => n).map(([n, noun]) => counted(n, noun)).join(", ")],
         ["Memory", host.memory_kb && `${(host.memory_kb / 2 ** 20).toFixed(1)} GiB`],
         ["Labels", labels]]);
}

function titleOf(key) {
    return key.charAt(0).toUpperCase() + key.slice(1).replace(".", ": ").replace(/[_-]/g, " ");
}

function fillTopdown() {
    const rows = facts.topdown.pmus.flatMap(pmu => [
        ["", pmu.start && [pmu.recording, pmu.name, pmu.cpuid, pmu.scope].filter(Boolean).join(", ")],
        ...Object.entries(pmu.shares || {}).map(([name, share]) =>
            [titleOf(name), share === null ? "no data" : percent(share, 1)]),
        ["Measured", pmu.measured && pmu.measured < 1 && `${percent(pmu.measured, 1)} of the time`],
        ["", pmu.summary],
    ]);
    fillTable("topdown", rows.length > 0 ? rows : [["", "Not recorded"]]);
}

function fillQuality() {
    const counters = facts.counters;
    let [named, all] = [0, 0];
    for (const {path, weight} of stacks) {
        all += weight * path.filter(isCode).length;
        named += weight * path.filter(frame => frames[frame].named).length;
    }
    fillTable("quality", [
        ["Samples", count(facts.events[view.event].samples)],
        ["Samples lost", count(facts.lost)],
        ["Frames named", percent(named, all)],
        ["Files damaged", facts.files_damaged],
        ["Files unreadable", facts.files_unreadable],
        ["Stacks whole", counters.stacks && percent(counters.stacks_whole || 0, counters.stacks)],
        ...Object.entries(counters).filter(([name]) => TROUBLES.test(name))
            .map(([name, value]) => [titleOf(name), count(value)]),
        ["Recorder's CPU time", counters.cpu_ns && formatSpan(counters.cpu_ns)],
        ...Object.keys(facts.remarks).map(message => ["", message]),
    ]);
}

function update() {
    buildTree();
    drawSelection();
    search();
    fillTop();
    fillQuality();
}

function select(a, b) {
    [view.first, view.last] = [Math.min(a, b), Math.max(a, b)];
}

function sliceAt(pointer) {
    const {left, width} = $("timeline").getBoundingClientRect();
    const slice = Math.floor((pointer.clientX - left) / width * facts.slices.count);
    return Math.max(0, Math.min(slice, facts.slices.count - 1));
}

function startDrag(down) {
    onpointermove = move => {
        select(sliceAt(down), sliceAt(move));
        drawSelection();
    };
    onpointerup = up => {
        onpointermove = onpointerup = null;
        if (Math.abs(up.clientX - down.clientX) < 3)
            select(0, facts.slices.count - 1);
        else
            select(sliceAt(down), sliceAt(up));
        update();
    };
}

function chooseEvent() {
    view.event = Number($("event").value);
    drawTimeline();
    update();
}

function reset() {
    select(0, facts.slices.count - 1);
    view.zoom = [];
    $("search").value = "";
    update();
}

function start() {
    $("title").textContent = facts.hostname ?? `${count(facts.hosts)} hosts`;
    document.title = `${$("title").textContent} - tacho`;
    $("subtitle").textContent = [
        facts.span_ns && formatSpan(facts.span_ns), facts.start && `from ${facts.start}`,
        facts.files > 1 && `in ${count(facts.files)} files`,
    ].filter(Boolean).join(" ");
    facts.events.forEach((event, index) => {
        if (event.samples > 0)
            $("event").add(new Option(event.title, index));
    });

    $("event").onchange = chooseEvent;
    $("inverted").onchange = () => {
        view.zoom = [];
        update();
    };
    $("reset").onclick = reset;
    $("search").oninput = search;
    $("timeline").onpointerdown = startDrag;
    onkeydown = key => { if (key.key === "Escape") reset(); };
    onresize = drawGraph;

    fillHosts();
    fillTopdown();
    chooseEvent();
}

start();
