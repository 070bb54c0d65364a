// The counts by kind, the queue, and the recent results.

import { byId, element, legendEntry, showTable, span, update } from "./dom.js";
import { duration, jobName, moment } from "./values.js";

/** @type {Record<string, string>} */
const KIND_TITLES = {
  "porep-c2": "PoRep",
  "snap-update": "SnapDeals",
  "window-post": "WindowPoSt",
  "winning-post": "WinningPoSt",
};
/** @type {Record<string, [colour: string, meaning: string]>} */
const PARTITION_STATES = {
  pending: ["var(--line)", "waiting"],
  synthesizing: ["#e3b505", "making its witness"],
  synth_done: ["#8cc0f2", "ready for a device"],
  gpu: ["#3574d4", "being proved"],
  paused: ["#8e5bd0", "paused"],
  done: ["#26995f", "verified"],
};
/** @type {Column[]} */
const LABEL_COLUMNS = [["Job"], ["Kind"], ["For"]];

/** @type {(job: JobLabels) => Content[]} */
function labelCells(job) {
  const subject = [
    job.miner_id === null ? "" : `f0${job.miner_id}`,
    job.sector_number === null ? "" : `sector ${job.sector_number}`,
    job.partition_index === null ? "" : `partition ${job.partition_index}`,
  ];
  return [jobName(job.job_id), KIND_TITLES[job.proof_kind] ?? "unknown", subject.filter(Boolean).join(" ")];
}

/** @type {(kind: KindSummary) => HTMLElement} */
function kindCard(kind) {
  /** @type {(className: string, count: number, word: string) => HTMLElement} */
  const figure = (className, count, word) =>
    span(count ? className : "quiet", element("b", {}, `${count}`), ` ${word}`);
  const cancelled = kind.cancelled ? `, ${kind.cancelled} cancelled` : "";
  const times =
    kind.median_ms === null || kind.slowest_ms === null
      ? "no proof to time yet"
      : `median ${duration(kind.median_ms)}, slowest ${duration(kind.slowest_ms)}`;
  return element(
    "div",
    { class: "kind" },
    element("h3", {}, KIND_TITLES[kind.proof_kind] ?? kind.proof_kind),
    element(
      "p",
      { class: "counts" },
      figure("", kind.proved, "proved"),
      figure("bad", kind.failed, "failed"),
    ),
    element("p", { class: "quiet" }, `${kind.running} running, ${kind.waiting} waiting${cancelled}`),
    element("p", { class: "quiet" }, times),
  );
}

/** @type {(jobs: Jobs) => void} */
export function showKinds({ kinds }) {
  update(byId("kinds"), kinds.map(kindCard));
}

/** @type {(job: UnansweredJob, partitions: Partition[]) => Row} */
function queueRow(job, partitions) {
  const isPaused = job.phase.startsWith("paused");
  const cells = partitions.map(({ index, state }) => {
    const [colour, meaning] = PARTITION_STATES[isPaused && state === "gpu" ? "paused" : state] ?? [
      "var(--bad)",
      state,
    ];
    return element("span", { style: `background: ${colour}`, title: `partition ${index}: ${meaning}` });
  });
  const stage = element(
    "div",
    {},
    span(job.running ? "" : "quiet", job.phase),
    element("div", { class: "partitions" }, ...cells),
  );
  const expected =
    job.expected_ms === null ? span("quiet", "not known yet") : `about ${duration(job.expected_ms)}`;
  return { key: job.job_id, cells: [...labelCells(job), stage, duration(job.age_ms), expected] };
}

/** @type {(status: Status, jobs: Jobs, rows: number) => void} */
export function showQueue({ pipelines }, { queue, backlog_ms }, rows) {
  const partitions = new Map(pipelines.map((job) => [job.job_id, job.partitions]));
  const running = queue.filter((job) => job.running).length;
  // The daemon lists the running jobs first, and all of them are shown.
  const shown = queue.slice(0, running + rows).map((job) => queueRow(job, partitions.get(job.job_id) ?? []));
  const hidden = queue.length - shown.length;
  const footnote = queue.length === 0 ? "Nothing is waiting." : hidden ? `and ${hidden} more` : "";
  showTable(
    "queue",
    [...LABEL_COLUMNS, ["Stage"], ["Age", "age"], ["Answer in", "answer in"]],
    shown,
    footnote,
  );

  const backlog = backlog_ms === null ? "" : `, all answered in about ${duration(backlog_ms)}`;
  update(
    byId("backlog"),
    queue.length ? [`${running} running, ${queue.length - running} waiting${backlog}`] : [],
  );
  const legend = Object.values(PARTITION_STATES).map(([colour, meaning]) => legendEntry(colour, meaning));
  update(byId("partition-legend"), queue.length ? legend : []);
}

/** @type {(job: EndedJob, tone: string) => Row} */
function endedRow(job, tone) {
  const notes = [];
  if (job.outcome === "failed" || job.outcome === "refused") {
    notes.push(element("p", {}, span(tone, `${job.cause}: `), job.error_message));
  }
  if (job.request_file) {
    const command = `precast prove ${JSON.stringify(job.request_file)} --out /dev/null`;
    notes.push(
      element("p", { class: "quiet" }, "Replay it as the daemon's user: ", element("code", {}, command)),
    );
  }
  const cells = [
    ...labelCells(job),
    span(`badge ${tone}`, job.outcome),
    duration(job.total_ms),
    moment(job.ended_unix_ms),
  ];
  return { key: `${job.ended_unix_ms} ${job.job_id}`, cells, notes };
}

/** @type {(jobs: Jobs) => void} */
export function showResults({ failures, other_results }) {
  /** @type {Column[]} */
  const columns = [...LABEL_COLUMNS, ["Outcome"], ["Took", "took"], ["Ended"]];
  byId("failures-section").hidden = failures.length === 0;
  showTable(
    "failures",
    columns,
    failures.map((job) => endedRow(job, "bad")),
    "",
  );
  /** @type {Record<string, Tone>} */
  const tones = { proved: "good", refused: "warn" };
  const rows = other_results.map((job) => endedRow(job, tones[job.outcome] ?? "quiet"));
  showTable("results", columns, rows, rows.length ? "" : "Nothing has been proved yet.");
}
