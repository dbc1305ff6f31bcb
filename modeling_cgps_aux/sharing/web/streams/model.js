// Greedy decoding with the export of a model that has streams, and its answers as tiles.

import { judge } from "./checks.js";
import * as ort from "./onnxruntime.js";
import { element, load, verdict } from "./parts.js";
import { Spelling } from "./spelling.js";

const tensor = (ids, shape) => new ort.Tensor("int64", BigInt64Array.from(ids, BigInt), shape);

export class Model {
  /** `page` is the content of page.json. */
  static async open(page) {
    const [summary, graph, runtime, patterns] = await Promise.all([
      load("export.json", "json"),
      ...["model.onnx", "onnxruntime.wasm", "oniguruma.wasm"].map((n) => load(n, "arrayBuffer")),
      new Promise((onload, onerror) => {
        const script = Object.assign(element("script", ""), { src: "oniguruma.js" }); // no module
        document.head.append(Object.assign(script, { onload, onerror }));
      }),
    ]);
    await onig.loadWASM(patterns);
    Object.assign(ort.env.wasm, { wasmBinary: runtime, numThreads: 1 });
    return new Model(page, summary, await ort.InferenceSession.create(graph));
  }

  constructor(page, summary, session) {
    Object.assign(this, { summary, session, page, streams: summary.streams.slice(1) });
    this.spelling = new Spelling(page.spelling);
  }

  /** Gives up, with no answer, once `signal` is aborted. */
  async predict(command, signal) {
    const words = this.spelling.read(command);
    const ids = this.spelling.encode(words);
    const { start_frame, end_frame, max_steps, streams } = this.summary;
    const frames = [start_frame];
    let [logProb, truncated, painted] = [0, true, performance.now()];
    while (truncated && frames.length <= max_steps) {
      const found = await this.session.run({
        input_ids: tensor(ids, [1, ids.length]),
        frames: tensor(frames.flat(), [1, frames.length, streams.length]),
      });
      const frame = Array.from(found.next_frame.data, Number);
      logProb += found.log_prob.data[0];
      if (frame[0] === end_frame[0]) truncated = false;
      else frames.push(frame);
      if (performance.now() - painted > 50) {
        await new Promise((resume) => setTimeout(resume)); // or a long output freezes the page
        painted = performance.now();
      }
      signal?.throwIfAborted();
    }
    // A pointer has no list of values: its id is the position of a word.
    const [tokens, ...aux] = streams.map(({ values }, column) =>
      frames.slice(1).map((frame) => values?.[frame[column]] ?? frame[column]),
    );
    return {
      words,
      tokens,
      aux,
      truncated,
      text: this.spelling.text(tokens),
      ...judge(this.page, words, Math.exp(logProb)),
    };
  }

  async show(command, signal) {
    const found = await this.predict(command, signal);
    const count = `${found.tokens.length} action${found.tokens.length === 1 ? "" : "s"}`;
    const doubts = found.truncated ? ["The output was cut at the length limit."] : [];
    const text = element("p", "text", element("bdi", "", found.text));
    return [
      element("h2", "", `${count} for “`, element("bdi", "", command.trim()), "”"),
      ...verdict([...doubts, ...found.warnings], found.confidence),
      ...(found.text === found.tokens.join(" ") ? [] : [text]),
      boxes(found, this.streams),
    ];
  }

  key() {
    const known = new Map(Object.entries(this.page.meanings));
    const meanings = this.streams.map(({ name, kind }) => {
      const usual = kind === "pointer" ? "a word of the command, by its place from 0" : "";
      return [name, known.get(name) ?? (usual || "a label that came with the training pairs")];
    });
    const sentences = [
      "Each tile is one action, in order.",
      "The model predicts the labels too, to keep its place.",
      "Those at the top of a box hold for all of its tiles.",
    ];
    return { reading: sentences.slice(0, 1 + this.streams.length).join(" "), meanings };
  }
}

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
