// An anchor model's answers. They are worked out in worker.js, so that the page stays live.

import { InputError, element, verdict } from "./parts.js";

export class Model {
  /** `page` is the content of page.json. `onprogress` is told how many bytes have come. */
  static async open(page, onprogress) {
    const model = new Model(onprogress);
    await model.ask(page.files);
    return model;
  }

  constructor(onprogress) {
    this.waiting = []; // the worker replies in the order of the questions
    this.worker = new Worker("worker.js", { type: "module" });
    this.worker.onerror = () => this.waiting.shift()?.reject(new Error("its worker stopped"));
    this.worker.onmessage = ({ data }) => {
      if ("bytes" in data) onprogress?.(data.bytes);
      else if ("fault" in data) this.waiting.shift().reject(new Error(data.fault));
      else this.waiting.shift().resolve(data.reply);
    };
  }

  ask(question) {
    this.worker.postMessage(question);
    return new Promise((resolve, reject) => this.waiting.push({ resolve, reject }));
  }

  /** The record of predictor.py, and the `words`, `parts` and `unused` that browser.py adds. */
  async predict(request) {
    return JSON.parse(await this.ask(request));
  }

  async show(request) {
    const found = await this.predict(request);
    if (found.error) throw new InputError(found.error);
    const unused = element("p", "unused", "Not used: ", element("bdi", "", found.unused.join(" ")));
    return [
      element("h2", "", "“", element("bdi", "", ...marked(found)), "”"),
      element("pre", "text", found.text),
      ...verdict(found.warning ? [found.warning] : [], found.confidence),
      table(found.parts),
      ...(found.unused.length ? [unused] : []),
    ];
  }

  key() {
    const meanings = [
      ["Part", "a function or an argument; it stands under the one that it belongs to"],
      ["From the words", "where the model read that part; the words of values are marked above"],
    ];
    return { meanings };
  }
}

/** `words` has each word of the request, after the space before it. */
function marked({ words, parts }) {
  const values = parts.filter(({ value }) => value !== null);
  return words.flatMap(([space, word], place) => {
    const holder = values.find(({ first, last }) => first <= place && place <= last);
    if (!holder) return [space, word];
    if (holder.first < place) return [element("mark", "", space, word)];
    return [space, element("mark", "", word)];
  });
}

function table(parts) {
  const row = (tag, ...cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const rows = parts.map(({ depth, name, value, said }) => {
    const label = element("div", "part", name, name && value !== null ? " = " : "");
    label.append(element("bdi", "value", value ?? ""));
    label.style.setProperty("--depth", depth);
    return row("td", label, element("bdi", "", said));
  });
  return element("table", "parts", row("th", "Part", "From the words"), ...rows);
}
