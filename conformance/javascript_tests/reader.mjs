// A reader of test vectors, written from docs/vectors.md and docs/protocol.md alone.
//   node reader.mjs DIR COMMAND [ARG...]   runs the vectors of DIR on a backend
//   node reader.mjs --replies FILE         judges lines of {"vector": ..., "reply": ...}
import { spawn } from "node:child_process";
import { createReadStream, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

const RANKS = ["pass", "unsupported", "differs", "fail"];
const worse = (a, b) => (RANKS.indexOf(a) > RANKS.indexOf(b) ? a : b);
const parts = (e) => (Array.isArray(e) ? e : [e, 0]).map(Number);
const bound = (bounds, at) => Number(Array.isArray(bounds) ? bounds[at] : bounds);

function gap(a, b) {
  // A double would round an integer that travels as a string.
  const long = typeof a === "string" || typeof b === "string";
  if (long && [a, b].every((e) => !Array.isArray(e) && /^-?\d+$/.test(e)))
    return Math.abs(Number(BigInt(a) - BigInt(b)));
  const [x, y] = [parts(a), parts(b)];
  if ((x[0] === y[0] && x[1] === y[1]) || (x.some(isNaN) && y.some(isNaN))) return 0;
  const size = Math.hypot(x[0] - y[0], x[1] - y[1]);
  return isNaN(size) ? Infinity : size;
}

function element(check, actual, at) {
  const off = gap(actual, check.expected.values[at]);
  if (off <= bound(check.tolerance, at) || check.mask.includes(at)) return "pass";
  const near = check.alternatives.filter((e) => e.at === at && gap(actual, e.value) <= e.tolerance);
  if (near.length) return RANKS.find((rank) => near.some((e) => e.verdict === rank));
  return off <= bound(check.limit, at) ? "differs" : "fail";
}

function verdict({ request, answer }, reply) {
  if (reply.error?.kind === "mistake") return "error";
  if ("unsupported" in reply) return "unsupported";
  const find = (path) => path.reduce((within, key) => within?.[key], reply);
  const shaped = (tensor, expected) => `${tensor.shape}` === `${expected.shape}`;
  // The cotangents were made for the expected outputs, so other outputs void the passes.
  const misfit = answer.checks.some(({ path, expected }) => {
    const tensor = path[0] === (request.after.length ? "values_after" : "values") && find(path);
    if (!tensor || (shaped(tensor, expected) && tensor.dtype === expected.dtype)) return false;
    return request.passes.some(({ outputs }) => outputs.includes(request.read[path[1]]));
  });

  let worst = "pass";
  const note = (found) => void (worst = worse(worst, found));
  const compared = answer.checks.map((check) => {
    const { path, expected } = check;
    let tensor = find(path);
    if ((misfit && path[0] === "passes") || (tensor === undefined && reply.error)) return;
    if (tensor === null && path[0] === "passes")
      tensor = { ...expected, values: expected.values.map(() => 0) };
    if (!tensor || !shaped(tensor, expected)) return note("fail");
    if (tensor.dtype !== expected.dtype)
      note(check.other_dtypes.includes(tensor.dtype) ? "differs" : "fail");
    tensor.values.forEach((e, at) => note(element(check, e, at)));
    return (at) => parts(tensor.values[at])[0] - parts(expected.values[at])[0];
  });
  for (const { terms, tolerance } of answer.relations) {
    if (!terms.every(([i]) => compared[i])) continue;
    const sum = terms.reduce((total, [i, at, weight]) => total + weight * compared[i](at), 0);
    if (Number.isFinite(sum) && Math.abs(sum) > Number(tolerance)) note("fail");
  }

  const steps = request.setup.length + request.body.length + request.after.length;
  if (!reply.error || (misfit && reply.error.stage >= steps))
    return worse(worst, answer.without_error);
  const { stage, kind = "raised" } = reply.error;
  const entry = answer.errors.find((e) => e.stage === stage && (e.kind ?? "raised") === kind);
  return worse(worst, entry?.verdict ?? (kind === "unsupported" ? kind : "fail"));
}

function declares(declaration, needs) {
  const { dtypes, operators, order = 1, modes = ["vjp"] } = declaration;
  const { mutable_views = [], once_differentiable = [] } = declaration;
  const has = (declared, needed) => declared && needed.every((e) => declared.includes(e));
  return has(dtypes, needs.dtypes) && needs.order <= order && modes.includes(needs.mode) &&
    has(mutable_views, needs.mutable_views) &&
    Object.entries(needs.operators).every(([op, parameters]) => has(operators[op], parameters)) &&
    !(needs.order > 1 && once_differentiable.some((op) => op in needs.operators));
}

// JSON.stringify drops the sign of minus zero.
function encode(value) {
  if (Array.isArray(value)) return `[${value.map(encode)}]`;
  if (value && typeof value === "object")
    return `{${Object.entries(value).map(([key, e]) => `${encode(key)}:${encode(e)}`)}}`;
  return Object.is(value, -0) ? "-0.0" : JSON.stringify(value);
}

async function* messages(input) {
  for await (const line of createInterface({ input })) if (line) yield JSON.parse(line);
}

async function run(folder, command, ...args) {
  const index = JSON.parse(readFileSync(join(folder, "index.json"), "utf8"));
  if (index.gradspec_vectors !== 1) throw new Error("only version 1 of the format is known");
  const backend = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  const replies = messages(backend.stdout);
  const ask = async (message) => {
    backend.stdin.write(`${encode(message)}\n`);
    return (await replies.next()).value;
  };
  const declaration = await ask({ protocol: 1, device: "cpu" });
  for (const file of Object.keys(index.files))
    for await (const vector of messages(createReadStream(join(folder, file)))) {
      const reply = declares(declaration, vector.needs) && (await ask(vector.request));
      console.log(`${vector.id}\t${reply === false ? "unsupported" : verdict(vector, reply)}`);
    }
  backend.stdin.end();
}

const [first, ...rest] = process.argv.slice(2);
if (first === "--replies")
  for await (const { vector, reply } of messages(createReadStream(rest[0])))
    console.log(verdict(vector, reply));
else await run(first, ...rest);
