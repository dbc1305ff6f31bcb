// The form. Each kind of model has its own model.js, which works out an answer and shows it.

import { Model } from "./model.js";
import { InputError, element, load, note } from "./parts.js";

const MAX_WORDS_SHOWN = 300;
const part = (id) => document.getElementById(id);

function introduce(page, run) {
  document.title = part("title").textContent = page.title;
  part("introduction").textContent = page.introduction;
  part("label").textContent = page.label;
  part("guide").textContent = page.guide;
  part("command").placeholder = page.examples[0] ?? "";
  const buttons = page.examples.map((example) => {
    const onclick = () => run((part("command").value = example));
    return Object.assign(element("button", "", example), { type: "button", onclick });
  });
  part("examples").append(...(buttons.length ? ["Try:", ...buttons] : []));
  const { words, title } = page.known;
  const more = words.length - MAX_WORDS_SHOWN;
  part("known").textContent = `The ${words.length.toLocaleString("en")} ${title}`;
  part("words").textContent =
    words.slice(0, MAX_WORDS_SHOWN).join(", ") + (more > 0 ? `, and ${more} more` : "");
}

function explain(page, { reading = "", meanings }) {
  const confidence = page.calibration
    ? "the chance that the whole answer is right, for one like those that were held out of training"
    : "how sure the model is of the whole answer; it can be sure and wrong";
  const entries = [...meanings, ["Confidence", confidence]];
  part("reading").textContent = reading;
  part("meanings").append(
    ...entries.flatMap(([name, meaning]) => [element("dt", "", name), element("dd", "", meaning)]),
  );
  part("key").hidden = false;
}

async function start() {
  const page = await load("page.json", "json");
  const [input, result] = [part("command"), part("result")];
  const megabytes = (bytes) => Math.round(bytes / 1e6);
  const showProgress = (bytes) => {
    const share = bytes ? `${megabytes(bytes)} of ` : "";
    result.replaceChildren(`Loading the model, ${share}${megabytes(page.bytes)} MB…`);
  };
  showProgress(0);
  const opening = Model.open(page, showProgress);
  let latest;

  async function run(command) {
    latest?.abort();
    const { signal } = (latest = new AbortController());
    result.ariaBusy = "true";
    let shown;
    try {
      shown = await (await opening).show(command, signal);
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
  explain(page, (await opening).key());
  if (latest) return;
  if (page.examples.length) await run(page.examples[0]);
  else result.replaceChildren("The model is ready.");
}

start().catch((error) => {
  console.error(error);
  failedToLoad();
});
