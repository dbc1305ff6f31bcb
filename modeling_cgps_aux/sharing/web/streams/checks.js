// The confidence and the warning of an answer, as checks.py gives them.

import { quoted } from "./spelling.js";

const EDGE = 0;
const MAX_REASONS = 3;
const LEAST_CHANCE = 1e-6;
const UNCALIBRATED = { weights: { bias: 0, log_odds: 1, has_reasons: 0 }, threshold: 0.5 };
const firstFew = (items) => [...new Set(items)].slice(0, MAX_REASONS);

/** `page` is the content of page.json, and `probability` the model's own. */
export function judge(page, words, probability) {
  const { weights, threshold } = page.calibration ?? UNCALIBRATED;
  const reasons = page.command_shapes ? shapeReasons(page.command_shapes, words) : [];
  const kept = Math.min(Math.max(probability, LEAST_CHANCE), 1 - LEAST_CHANCE);
  const doubt = reasons.length ? weights.has_reasons : 0;
  const logit = weights.bias + weights.log_odds * Math.log(kept / (1 - kept)) + doubt;
  const confidence = 1 / (1 + Math.exp(-logit));
  if (!reasons.length && confidence < threshold) {
    reasons.push(`its confidence is only ${Math.floor(100 * confidence)}%`);
  }
  const warning = `This answer may be wrong: ${firstFew(reasons).join("; ")}.`;
  return { confidence, warnings: reasons.length ? [warning] : [] };
}

function shapeReasons(shapes, words) {
  const classOf = new Map(shapes.classes.flatMap((own, index) => own.map((word) => [word, index])));
  const reasons = [];
  const marks = words.filter((word) => shapes.counted.includes(classOf.get(word)));
  if (marks.length > shapes.most) {
    const like = firstFew(marks).map(quoted).join(" or ");
    reasons.push(`has ${marks.length} words like ${like}`);
  }
  if (words.length < shapes.shortest) reasons.push(`has fewer than ${shapes.shortest} words`);

  const classes = [EDGE, ...words.map((word) => classOf.get(word)), EDGE];
  for (let gap = 0; gap <= words.length; gap++) {
    const [first, second] = classes.slice(gap, gap + 2);
    if (shapes.never_next[first]?.[second] !== "1") continue;
    const word = (index) => quoted(words[index]);
    if (first === EDGE) reasons.push(`starts with a word like ${word(gap)}`);
    else if (second === EDGE) reasons.push(`ends with a word like ${word(gap - 1)}`);
    else reasons.push(`has a word like ${word(gap)} after one like ${word(gap - 1)}`);
  }
  return reasons.map((reason) => `no training command ${reason}`);
}
