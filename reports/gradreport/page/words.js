// The verdicts, the worst first, and `stray`. Each has a sign, so nothing rests on colour.
const MARKS = new Map([
  ["fail", ["✕", "fail", "It breaks a rule that the spec says must hold."]],
  ["crash", ["↯", "crash", "The backend's process died or hung."]],
  ["known", ["◆", "known", "It fails by a fault that is already listed: by gradspec for PyTorch, or in the run's expectations file."]],
  ["stray", ["→", "blamed on another", "A case of this operator fails, and the fault probably lies with another step of the case."]],
  ["differs", ["≈", "differs", "The answer is valid, but not PyTorch's, such as another subgradient at a kink."]],
  ["error", ["!", "error", "Not judged: gradspec or its adapter failed on the case."]],
  ["pass", ["✓", "pass", "The values and the gradients are right. Nothing else counts as a pass."]],
  ["unjudged", ["?", "unjudged", "Not judged: it ran, but rounding could hide any answer."]],
  ["not_run", ["○", "not run", "Not judged: it was skipped after crashes, or by the expectations file."]],
  ["unsupported", ["∅", "unsupported", "Not judged: the backend lacks the operator, the dtype or the mode."]],
].map(([mark, [sign, name, meaning]]) => [mark, { sign, name, meaning }]));
const VERDICTS = [...MARKS.keys()].filter((mark) => mark !== "stray");
const NOT_JUDGED = ["error", "unjudged", "not_run", "unsupported"];

// A case has the first thing that goes wrong in it. `faults.py` decides.
const FAULTS = new Map([
  ["wrong gradient", "The values are right, and a first derivative is wrong, with no error."],
  ["wrong higher derivative", "The values and the gradients are right, and a second or third derivative is wrong."],
  ["wrong value", "A result is wrong before anything is differentiated. Its gradient is often wrong too."],
  ["other wrong result", "A flag, aliasing, or what an example of the spec asserts."],
  ["missing error", "A program that must be refused runs."],
  ["wrong dtype", "The numbers are right, and their dtype is not."],
  ["crash", "The backend's process died or hung."],
  ["needless error", "A valid program raises."],
  ["other convention", "The answer is valid, but not PyTorch's."],
]);

// With fewer judged cases, a pass says little. With many it is drawn darker.
const FEW = 10;
const MANY = 100;

function tag(mark, text = MARKS.get(mark).name) {
  const { sign, meaning } = MARKS.get(mark);
  return el("span", { class: `tag ${mark}`, title: meaning }, `${sign} ${text}`);
}
