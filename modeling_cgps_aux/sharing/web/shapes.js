// What is unfamiliar about a command, as CommandShapes in command_shapes.py says it.

import { quoted } from "./spelling.js";

const EDGE = 0;
const MAX_REASONS = 3;
const firstFew = (items) => [...new Set(items)].slice(0, MAX_REASONS);

export function warnings(shapes, words) {
  const classOf = new Map(shapes.classes.flatMap((own, index) => own.map((word) => [word, index])));
  const reasons = [];
  const marks = words.filter((word) => shapes.counted.includes(classOf.get(word)));
  if (marks.length > shapes.most) {
    const like = firstFew(marks).map(quoted).join(" or ");
    reasons.push(`has ${marks.length} words like ${like}; the most was ${shapes.most}`);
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
  return firstFew(reasons).map((reason) => `No training command ${reason}.`);
}
