// How one result looks: in a table's cells, in a tooltip, and in full.

// An imported result has no job. The request keeps an old link from opening another fleet's job.
function recordName({ record, request, place }) {
  return `${record.id ?? digest(`${place?.inFull} ${record.measured_at}`)}-${request.slice(0, 6)}`;
}

function openRecord(row) {
  choose({ record: row && recordName(row) });
}

function placeLabel(place, form = "label") {
  if (!place) return null;
  const swatch = html("i", { class: `swatch ${lookOf(place.index).colour}` });
  return html("span", { class: "place", title: place.inFull }, swatch, place[form]);
}

function placeCell({ place }) {
  if (!place) return null;
  const device = place.label !== place.software && html("span", { class: "place dim" }, place.device);
  return [placeLabel(place, "software"), device];
}

function markBadges(row) {
  const toneOf = (mark) => (row.failed && mark === row.marks[0] ? "bad" : "warn");
  return row.marks.map((mark) => badge(mark, toneOf(mark), report.flagMeanings.get(mark)));
}

function requestColumn(rowOf = (row) => row) {
  const value = (each) => (rowOf(each).text ??= requestText(rowOf(each)));
  return { title: "Request", value, wide: true, show: (each) => requestCell(rowOf(each)) };
}

function requestText(row) {
  return [row.record.name, row.op, ...row.terms].filter(Boolean).join(" ");
}

// The axes that only label a request, such as a layer's name. Two rows may differ in nothing else.
function labelsOf(row) {
  const text = requestText(row);
  const isLabel = ([name, value]) => typeof value === "string" && name !== "dtype" && !text.includes(value);
  return assignments(Object.fromEntries(Object.entries(row.record.axes).filter(isLabel)));
}

function requestCell(row) {
  const name = row.record.name && html("b", {}, `${row.record.name} `);
  return html(
    "div",
    { class: "request", title: requestText(row) },
    html("div", {}, name, html("code", {}, row.op)),
    html("div", { class: "dim" }, [...labelsOf(row), ...row.terms].join("  ")),
  );
}

function shortKernel(name) {
  return name?.replace(/^void |at::native::|\(anonymous namespace\)::|c10::/g, "");
}

function mainFacts(row) {
  const { noise_pct: noise, roofline, timer } = row.record;
  const share = (value) => (value == null ? "" : `, ${percent(value)} of peak`);
  const time = [duration(row.time), noise != null && `± ${percent(noise)}`];
  return [
    ["Environment", placeLabel(row.place)],
    [timer === "wall" || row.record.kind === "run" ? "Wall time" : "Time", time.filter(Boolean).join(" ")],
    ["Compute", row.tflops ? flopRate(row.tflops) + share(roofline?.compute_pct) : null],
    ["Memory", row.tbps ? byteRate(row.tbps) + share(roofline?.memory_pct) : null],
    ["Intensity", roofline?.intensity ? `${rounded(roofline.intensity)} FLOP/byte` : null],
    cliffFact(row),
  ];
}

function tooltipOf(row, ...more) {
  const kernel = ["Kernel", clipped(shortKernel(row.kernel))];
  return [requestCell(row), facts([...mainFacts(row), kernel, ...more]), markBadges(row)];
}

function kernelTable(key, kernels) {
  const sizes = (list) => (list?.length ? list.join("×") : null);
  const columns = [
    codeColumn("Kernel", (kernel) => shortKernel(kernel.name)),
    numberColumn("Time", (kernel) => kernel.duration_us, duration),
    numberColumn("Launches", (kernel) => kernel.launches),
    numberColumn("Compute", (kernel) => kernel.compute_pct, percent),
    numberColumn("Memory", (kernel) => kernel.memory_pct, percent),
    numberColumn("Occupancy", (kernel) => kernel.occupancy_pct, percent),
    numberColumn("Registers", (kernel) => kernel.registers),
    numberColumn("Spilt bytes", (kernel) => kernel.spill_bytes),
    { title: "Grid", value: (kernel) => sizes(kernel.grid) },
    { title: "Block", value: (kernel) => sizes(kernel.block) },
  ];
  return kernels?.length ? Table.of(key, columns, kernels, { pageSize: 10 }).element : null;
}

// In full, since two instances may differ only in their last word.
function instanceColumn(title, value) {
  return { title, value, wide: true, show: (row) => value(row) && html("code", { class: "whole" }, value(row)) };
}

function instanceTable(instances) {
  const columns = [
    instanceColumn("Instance", (instance) => instance.name),
    numberColumn("Time", (instance) => instance.ms * 1000, duration),
    numberColumn("Compute", (instance) => instance.tflops, flopRate),
    numberColumn("KBatch", (instance) => instance.kbatch),
  ];
  if (!instances?.length) return null;
  return Table.of("record.instances", columns, sortedBy(instances, columns[1]), { pageSize: 10 }).element;
}

function recordDetails(row) {
  const { record } = row;
  const meanings = record.flags.map((flag) => report.flagMeanings.get(flag));
  const notes = [...meanings, ...(record.roofline?.notes ?? record.notes ?? [])].filter(Boolean);
  const onGpu = record.timer === "kernels" && record.host_us != null;
  const close = html("button", { class: "close", click: () => openRecord(null) }, "Close");
  const cause = record.diagnostics ?? record.error ?? record.mismatch;
  return [
    close,
    requestCell(row),
    markBadges(row),
    cause && html("pre", { class: "error" }, cause),
    facts([
      ...mainFacts(row),
      ["Exit status", record.exit_code],
      ["Signal", record.signal],
      ["Span", onGpu ? duration(record.span_us) : null],
      ["Host", onGpu ? duration(record.host_us) : null],
      ["Bound by", boundOf(record)],
      ["Speed-up", times(record.speedup)],
      ["Compile time", record.compile_ms && duration(record.compile_ms.mean * 1000)],
      ["Axes", assignments(record.axes).join(" ")],
      ["Where", [record.target, record.host, record.gpu_id].filter(Boolean).join(", ")],
      ["Clock", record.clock_mhz && `${record.clock_mhz} MHz`],
      ["Measured", record.measured_at],
      ["Job", record.id && `${record.id} of batch ${record.batch}`],
    ]),
    notes.map((text) => note(text)),
    record.kind === "run" && note(`The command and its output are left out; see kfleet logs ${record.id}.`),
    kernelTable("record.kernels", record.kernels),
    instanceTable(record.instances),
    disclosure("record.json", "JSON", () => html("pre", {}, JSON.stringify(record, null, 2))),
  ];
}

// It must be on the page before it can open.
function watchRecord(dialog) {
  dialog.addEventListener("click", (event) => event.target === dialog && openRecord(null));
  dialog.addEventListener("close", () => dialog.open || !dialog.firstChild || openRecord(null));
  watch(dialog, ["record"], () => {
    const row = chosenAmong("record", report.rows, recordName, null);
    if (!row) dialog.close();
    put(dialog, row && html("div", { class: "stack" }, recordDetails(row)));
    if (row && !dialog.open) dialog.showModal();
  });
}
