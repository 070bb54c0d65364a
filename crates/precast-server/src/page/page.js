// @ts-check
// Job ids are users' text. Everything here reaches the page as a text node or a title, never as markup.
"use strict";

/**
 * @typedef {{ job_id: string, circuit_id: string, phase: string, started_secs_ago: number,
 *   partitions: { index: number, state: string }[] }} Job
 * @typedef {{ worker_id: number, gpu_ordinal: number, name: string, current_job: ?string, fault: ?string,
 *   memory_used_bytes: number, memory_total_bytes: number }} Device
 * @typedef {{ circuit_id: string, bytes: number, last_used_secs_ago: number }} Allocation
 * @typedef {{ circuit_id: string, lagrange_key: boolean }} Circuit
 * @typedef {{ state: string, version: string, uptime_secs: number, problems: string[], unofficial_params: string[],
 *   pipelines: Job[], gpu_workers: Device[], memory: { total_bytes: number, used_bytes: number },
 *   allocations: { srs: Allocation[], pce: Allocation[] }, circuits: Circuit[],
 *   counters: { total_completed: number, total_failed: number } }} Status
 * @typedef {{ ph: string, name: string, tid: number, ts: number, dur: number,
 *   args: Record<string, string> }} TraceEvent
 * @typedef {{ traceEvents: TraceEvent[] }} Trace
 * @typedef {Node | string} Content
 */

const MOST_JOBS = 200;
/** @type {Record<string, string>} */
const STAGE_COLOURS = {
  parse: "#b08968", check: "#7f5539", load: "#aab1bd", witness: "#e3b505", rows: "#1f9d8b", ntt: "#8e5bd0",
  msm_h: "#3574d4", msm_bits: "#8cc0f2", msm_wide: "#e8790c", verify: "#1f8a55",
};
/** @type {Record<string, [colour: string, meaning: string]>} */
const STATES = {
  pending: ["#aab1bd", "waiting"],
  synthesizing: ["#e3b505", "making its witness"],
  synth_done: ["#8cc0f2", "ready for a device"],
  gpu: ["#3574d4", "being proved"],
  done: ["#1f8a55", "verified"],
};

/** @type {(tag: string, className: string, ...children: Content[]) => HTMLElement} */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(bytes: number) => string} */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {(seconds: number) => string} */
function duration(seconds) {
  if (seconds < 120) return `${seconds.toFixed(0)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** @type {(used: number, total: number) => Content} */
function gauge(used, total) {
  if (total === 0) return "the host's";
  const bar = Object.assign(document.createElement("progress"), { max: total, value: used });
  return element("div", "", `${size(used)} of ${size(total)}`, bar);
}

/** @type {(className: string, colour: string, title: string) => HTMLElement} */
function patch(className, colour, title) {
  const node = Object.assign(element("span", className), { title });
  node.style.background = colour;
  return node;
}

/** @type {(id: string) => HTMLElement} */
const jobName = (id) => Object.assign(element("span", "id", id), { title: id });

/** @type {(id: string, rows: Content[][], whenEmpty: string) => void} */
function fillTable(id, rows, whenEmpty) {
  const shown = rows.length ? rows : [[element("span", "quiet", whenEmpty)]];
  byId(id).replaceChildren(...shown.map((row) => element("tr", "", ...row.map((cell) => element("td", "", cell)))));
}

/** @type {(id: string, entries: [colour: string, meaning: string][]) => void} */
function fillLegend(id, entries) {
  byId(id).replaceChildren(...entries.map(([colour, text]) => element("span", "", patch("cell", colour, ""), text)));
}

/** @type {(state: string, notice: string) => void} */
function showState(state, notice) {
  Object.assign(byId("state"), { textContent: state }).dataset.state = state;
  Object.assign(byId("notice"), { textContent: notice, hidden: !notice });
}

/** @type {(device: Device) => Content[]} */
function deviceRow(device) {
  const job = device.current_job === null ? element("span", "quiet", "idle") : jobName(device.current_job);
  const doing = device.fault === null ? job : element("span", "fault", `out of service: ${device.fault}`);
  const memory = gauge(device.memory_used_bytes, device.memory_total_bytes);
  return [`${device.worker_id}`, `${device.gpu_ordinal}: ${device.name}`, doing, memory];
}

/** @type {(job: Job) => Content[]} */
function jobRow(job) {
  const cells = job.partitions.map(({ index, state }) => {
    const [colour, meaning] = STATES[state] ?? ["#cc3d3d", state];
    return patch("cell", colour, `partition ${index}: ${meaning}`);
  });
  const age = duration(job.started_secs_ago);
  return [jobName(job.job_id), job.circuit_id, age, job.phase, element("div", "", ...cells)];
}

/** @type {(status: Status) => void} */
function showStatus(status) {
  const { counters, memory, allocations, pipelines } = status;
  const unofficial = status.unofficial_params.join(", ");
  const caveat = unofficial ? [`The parameters of ${unofficial} are not official: the network rejects their proofs.`] : [];
  showState(status.state, [...status.problems, ...caveat].join("\n"));
  byId("summary").textContent = `${status.version}, up ${duration(status.uptime_secs)}, ` +
    `${pipelines.length} in the queue, ${counters.total_completed} proved, ${counters.total_failed} failed`;
  fillTable("devices", status.gpu_workers.map(deviceRow), "none");
  byId("memory").replaceChildren(gauge(memory.used_bytes, memory.total_bytes));
  const circuits = allocations.srs.map((srs) => {
    const pce = allocations.pce.find((pce) => pce.circuit_id === srs.circuit_id);
    const hasKey = status.circuits.some((it) => it.circuit_id === srs.circuit_id && it.lagrange_key);
    const parameters = size(srs.bytes) + (hasKey ? ", with a Lagrange key" : "");
    return [srs.circuit_id, size(pce?.bytes ?? 0), parameters, `${duration(srs.last_used_secs_ago)} ago`];
  });
  fillTable("circuits", circuits, "none loaded");
  const more = pipelines.length > MOST_JOBS ? [[`and ${pipelines.length - MOST_JOBS} more`]] : [];
  fillTable("jobs", [...pipelines.slice(0, MOST_JOBS).map(jobRow), ...more], "empty");
}

/** @type {(trace: Trace, now: number, seconds: number) => void} */
function showTimeline({ traceEvents }, now, seconds) {
  const [start, length] = [(now - seconds) * 1e6, seconds * 1e6];
  /** @type {Map<number, HTMLElement>} */
  const tracks = new Map();
  const rows = traceEvents.filter((event) => event.name === "thread_name").flatMap((event) => {
    const track = element("div", "track");
    tracks.set(event.tid, track);
    return [element("span", "quiet", event.args.name), track];
  });
  for (const { name, tid, ts, dur, args } of traceEvents.filter((event) => event.ph === "X")) {
    const title = `${name}, ${(dur / 1e3).toFixed(1)} ms: ${Object.values(args).join(", ")}`;
    const bar = patch("", STAGE_COLOURS[name] ?? "#aab1bd", title);
    bar.style.left = `${(100 * (ts - start)) / length}%`;
    bar.style.width = `${(100 * dur) / length}%`;
    tracks.get(tid)?.append(bar);
  }
  const marks = [`${duration(seconds)} ago`, `${duration(seconds / 2)} ago`, "now"];
  const axis = element("div", "axis quiet", ...marks.map((mark) => element("span", "", mark)));
  byId("timeline").replaceChildren(...rows, element("span", ""), axis);
}

/** @type {(path: string) => Promise<any>} */
async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(30_000) });
  if (!response.ok) throw new Error(`${path}: status ${response.status}`);
  return response.json();
}

/** @type {() => Promise<void>} */
async function refresh() {
  const seconds = Number(/** @type {HTMLSelectElement} */ (byId("window")).value);
  try {
    const [trace, status] = await Promise.all([get(`timeline?last=${seconds}`), get("status")]);
    showStatus(status);
    showTimeline(trace, status.uptime_secs, seconds);
  } catch (error) {
    showState("unreachable", `The daemon does not answer, so what follows is stale. ${error}`);
  }
  setTimeout(refresh, 1000);
}

fillLegend("legend", Object.entries(STAGE_COLOURS).map(([stage, colour]) => [colour, stage]));
fillLegend("states", Object.values(STATES));
refresh();
