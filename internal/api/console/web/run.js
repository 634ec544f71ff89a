// One run: its graph, the step that is chosen, and what can be done to it.
import { Failure, call, mayAct, send } from "./api.js";
import { boxLink, button, card, confirm, dialog, facts, pageHeader, problem, report, toast } from "./components.js";
import { fill, h, href } from "./dom.js";
import { live } from "./feed.js";
import { bytes, time, timestamp } from "./format.js";
import { graph } from "./graph.js";
import { jsonBlock } from "./output.js";
import { elapsed, isUnderWay, signalOf, stateBadge, tickElapsed } from "./run-states.js";
import { stepPanel } from "./run-step.js";

/** @type {import("./routes.js").Page} */
export async function runPage({ id = "", step: asked }, signal) {
  let run = await call("run.get", { run: id }, signal);
  let chosen = run.steps.find((step) => step.id === asked)?.id;
  const [header, notices, about] = [h("div"), h("div", { class: "stack" }), h("div", { class: "padded stack" })];
  const panel = stepPanel(signal);
  const steps = graph(run.steps, (step) => {
    history.replaceState(null, "", href(["runs", run.id], { step: (chosen = step) }));
    showSteps().catch(report);
  });
  const current = () => run.steps.find((step) => step.id === chosen) ?? mostTelling(run.steps);

  function showSteps() {
    steps.update(run.steps, current().id);
    return panel.show(run.id, current());
  }

  // What a step waits for can depend on its box.
  const matters = (/** @type {API.Event} */ { subject, type, box }) =>
    subject === `run/${run.id}` || (/^box\.|^action\.failed/.test(type) && Object.values(run.boxes ?? {}).includes(box ?? ""));
  await live(signal, matters, async () => {
    run = await call("run.get", { run: run.id }, signal);
    fill(header, headerOf(run));
    fill(notices, noticesOf(run));
    notices.hidden = !notices.hasChildNodes();
    fill(about, aboutOf(run));
    await showSteps();
  });
  tickElapsed(signal);
  requestAnimationFrame(() => steps.reveal(current().id));
  return h("div", { class: "page" }, header, notices, card("Steps", steps.element), h("div", { class: "run-details" }, panel.element, card("Run", about)));
}

/**
 * The step to show until one is chosen.
 * @param {API.RunStep[]} steps
 */
function mostTelling(steps) {
  return steps.find(isUnderWay) ?? steps.find((step) => step.state === "failed") ?? steps.findLast((step) => step.exec) ?? steps[0];
}

/** @param {API.Run} run */
function headerOf(run) {
  const retry = () => call("run.retry", { run: run.id }).then(() => toast("The run goes on"));
  return pageHeader(run.workflow, {
    parent: h("a", { href: href(["runs"]) }, "Runs"),
    beside: h("span", { role: "status" }, stateBadge(run.state)),
    summary: ["Started ", time(run.startedAt), ` by ${run.owner}`],
    actions: mayAct() && [
      isUnderWay(run) && button("Cancel run", () => cancel(run), { kind: "danger", icon: "close" }),
      ["failed", "cancelled"].includes(run.state) && !run.parent && button("Retry", retry, { kind: "primary", icon: "play" }),
    ],
  });
}

/** @param {API.Run} run */
function noticesOf(run) {
  const waits = run.steps.flatMap((step) => {
    const name = [step, ...(step.items ?? [])].map(signalOf).find(Boolean);
    return name ? [{ step, name }] : [];
  });
  return [
    run.error && problem(new Failure(run.error)),
    ...waits.map(({ step, name }) => {
      const verb = /^approv/i.test(name) ? "Approve" : `Send ${name}`;
      return h("div", { class: "notice warn run-wait", "data-key": step.id },
        h("p", {}, h("span", { class: "strong" }, step.id), " waits for the signal ", h("code", {}, name), ".", step.until && [" Its time is up ", time(step.until), "."]),
        mayAct() && button(verb, () => askToSignal(run, name, verb), { kind: "primary", icon: "check" }));
    }),
  ];
}

/** @param {API.Run} run */
function aboutOf(run) {
  const save = (/** @type {API.RunArtifact} */ artifact) =>
    h("p", { class: "row" }, button(artifact.name, () => download(run, artifact)), h("span", { class: "muted small" }, bytes(artifact.size)));
  return [
    facts([
      ["Id", h("code", {}, run.id)],
      ["Parent", run.parent && h("a", { class: "mono", href: href(["runs", run.parent]) }, run.parent)],
      ["Trigger", run.trigger],
      ["Started", timestamp(run.startedAt)],
      [isUnderWay(run) ? "So far" : "Took", elapsed(run)],
      ["Boxes", run.boxes && h("span", { class: "row" }, Object.entries(run.boxes).map(([name, id]) => boxLink(id, name)))],
      ["Artifacts", run.artifacts?.map(save)],
    ]),
    jsonBlock("Inputs", run.inputs),
    jsonBlock("Outputs", run.outputs),
  ];
}

/** @param {API.Run} run */
async function cancel(run) {
  const force = h("input", { type: "checkbox" });
  const content = [
    h("p", {}, "Its steps end at once, and their commands are stopped. It can be retried afterwards."),
    run.steps.some((step) => step.finally) && h("label", { class: "check" }, force, "Stop the steps of finally too"),
  ];
  if (await confirm(`Cancel this run of ${run.workflow}?`, content, "Cancel run")) await call("run.cancel", { run: run.id, force: force.checked });
}

/**
 * @param {API.Run} run
 * @param {string} name
 * @param {string} verb
 */
function askToSignal(run, name, verb) {
  const data = h("textarea", { class: "mono", rows: 3, spellcheck: "false", placeholder: '{"note": "looks good"}' });
  const refusal = h("div", { hidden: true });
  async function give() {
    try {
      // The text is sent as it is, since JavaScript would round its large numbers.
      const body = `{"run": ${JSON.stringify(run.id)}, "name": ${JSON.stringify(name)}${data.value.trim() && `, "data": ${checkedJSON(data.value)}`}}`;
      await send("/v1/run.signal", { method: "POST", headers: { "Content-Type": "application/json" }, body });
      element.close();
      toast(`Sent the signal ${name}`);
    } catch (error) {
      fill(refusal, problem(error));
      refusal.hidden = false;
    }
  }
  const element = dialog(`Send the signal ${name}?`, [
    h("p", {}, `The run of ${run.workflow} then goes on. Any data becomes the step's outputs, and stays in the log for good.`),
    h("label", { class: "field" }, h("span", {}, "Data as JSON, if any"), data),
    refusal,
  ], [button("Go back", () => element.close()), button(verb, give, { kind: "primary" })]);
  data.focus();
}

/** @param {string} text */
function checkedJSON(text) {
  try {
    JSON.parse(text);
    return text;
  } catch {
    throw new Failure({ code: "invalid_request", message: "the data is not JSON", remedy: "put text in double quotes, or leave the field empty" });
  }
}

/**
 * @param {API.Run} run
 * @param {API.RunArtifact} artifact
 */
async function download(run, { name, tree }) {
  const response = await send(`/v1/artifact?${new URLSearchParams({ run: run.id, name })}`);
  const address = URL.createObjectURL(await response.blob());
  h("a", { href: address, download: tree ? `${name}.tar` : name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
