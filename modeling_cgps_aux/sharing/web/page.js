// The form and its answers. Every word goes in as a text node, whoever typed it or trained on it.

import { Model, load } from "./model.js";
import { InputError } from "./spelling.js";

const MAX_WORDS_SHOWN = 300;
const part = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const note = (kind, text) => Object.assign(element("p", `note ${kind}`, text), { role: "alert" });

/** A box for each run of steps over which the outer streams stay the same, with a tile a step. */
function boxes(found, streams) {
  const label = (column, step) => {
    const [{ name, kind }, value] = [streams[column], found.aux[column][step]];
    const word = kind === "pointer" ? ` (${found.words[value]})` : "";
    return element("span", "stream", `${name} `, element("b", "", `${value}${word}`));
  };
  const columns = [...streams.keys()];
  const outer = columns.slice(0, -1).filter((column) => streams[column].kind !== "pointer");
  const inner = columns.filter((column) => !outer.includes(column));
  const made = [];
  let tiles;
  found.tokens.forEach((token, step) => {
    if (!step || outer.some((column) => found.aux[column][step] !== found.aux[column][step - 1])) {
      const heading = element("div", "outer", ...outer.map((column) => label(column, step)));
      made.push(element("div", "box", heading, (tiles = element("div", "tiles"))));
    }
    const labels = inner.map((column) => label(column, step));
    tiles.append(element("div", "tile", element("bdi", "token", token), ...labels));
  });
  return element("div", "boxes", ...made);
}

function answer(command, found, streams) {
  const count = `${found.tokens.length} action${found.tokens.length === 1 ? "" : "s"}`;
  const doubts = [...(found.truncated ? ["The output was cut at the length limit."] : [])];
  const text = element("p", "text", element("bdi", "", found.text));
  return [
    element("h2", "", `${count} for “`, element("bdi", "", command.trim()), "”"),
    ...[...doubts, ...found.warnings].map((warning) => note("warning", warning)),
    element("p", "confidence", `Confidence: ${Math.round(100 * found.confidence)}%`),
    ...(found.text === found.tokens.join(" ") ? [] : [text]),
    boxes(found, streams),
  ];
}

function introduce(page, run) {
  document.title = part("title").textContent = page.title;
  part("introduction").textContent = page.introduction;
  part("guide").textContent = page.guide;
  part("command").placeholder = page.examples[0] ?? "";
  const buttons = page.examples.map((example) => {
    const onclick = () => run((part("command").value = example));
    return Object.assign(element("button", "", example), { type: "button", onclick });
  });
  part("examples").append(...(buttons.length ? ["Try:", ...buttons] : []));
  const words = page.spelling.words.map(([word]) => word);
  const more = words.length - MAX_WORDS_SHOWN;
  part("word-count").textContent = words.length.toLocaleString("en");
  part("words").textContent =
    words.slice(0, MAX_WORDS_SHOWN).join(", ") + (more > 0 ? `, and ${more} more` : "");
}

function explain(page, streams) {
  const meanings = new Map(Object.entries(page.meanings));
  const entries = streams.flatMap(({ name, kind }) => {
    const usual = kind === "pointer" ? "a word of the command, by its place from 0" : "";
    const meaning = meanings.get(name) ?? (usual || "a label that came with the training pairs");
    return [element("dt", "stream", name), element("dd", "", meaning)];
  });
  part("meanings").prepend(...entries);
  part("with-streams").hidden = !streams.length;
  part("with-boxes").hidden = streams.length < 2;
  part("key").hidden = false;
}

async function start() {
  const page = await load("page.json", "json");
  const opening = Model.open(page);
  const [input, result] = [part("command"), part("result")];
  let latest;

  async function run(command) {
    latest?.abort();
    const { signal } = (latest = new AbortController());
    result.ariaBusy = "true";
    let shown;
    try {
      const model = await opening;
      shown = answer(command, await model.predict(command, signal), model.summary.streams.slice(1));
    } catch (error) {
      const cause = error instanceof InputError ? "" : "The model could not run: ";
      shown = [note("error", cause + (error.message ?? error))];
    }
    if (signal.aborted) return;
    result.replaceChildren(...shown);
    result.ariaBusy = "false";
  }

  introduce(page, run);
  part("form").onsubmit = (event) => {
    event.preventDefault();
    run(input.value);
  };
  explain(page, (await opening).summary.streams.slice(1));
  if (latest) return;
  if (page.examples.length) await run(page.examples[0]);
  else result.replaceChildren("The model is ready.");
}

start().catch((error) => {
  console.error(error);
  failedToLoad();
});
