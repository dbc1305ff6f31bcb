// The export, and greedy decoding with it.

import * as ort from "./onnxruntime.js";
import { judge } from "./checks.js";
import { Spelling } from "./spelling.js";

export async function load(name, form) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name} gave the status ${response.status}`);
  return response[form]();
}

const tensor = (ids, shape) => new ort.Tensor("int64", BigInt64Array.from(ids, BigInt), shape);

export class Model {
  /** `page` is the content of page.json. */
  static async open(page) {
    const [summary, graph, runtime, patterns] = await Promise.all([
      load("export.json", "json"),
      ...["model.onnx", "onnxruntime.wasm", "oniguruma.wasm"].map((n) => load(n, "arrayBuffer")),
    ]);
    await onig.loadWASM(patterns);
    Object.assign(ort.env.wasm, { wasmBinary: runtime, numThreads: 1 });
    return new Model(page, summary, await ort.InferenceSession.create(graph));
  }

  constructor(page, summary, session) {
    Object.assign(this, { summary, session, page });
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
}
