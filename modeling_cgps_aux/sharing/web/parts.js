// What every page uses. Words go in as text nodes, whoever typed them or trained on them.

export class InputError extends Error {}

export async function load(name, form) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name} gave the status ${response.status}`);
  return form ? response[form]() : response;
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export const note = (kind, text) =>
  Object.assign(element("p", `note ${kind}`, text), { role: "alert" });

/** The confidence is rounded down, as a warning rounds it. */
export const verdict = (warnings, confidence) => [
  ...warnings.map((warning) => note("warning", warning)),
  element("p", "confidence", `Confidence: ${Math.floor(100 * confidence)}%`),
];
