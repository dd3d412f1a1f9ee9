// Speaks gradspec's protocol for an engine without mutable tensors: node runner.mjs ENGINE
//
// An engine's module spells each operator as source code. That code is what runs, and it goes back
// with the reply, so a reproduction needs only the engine.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { NoEquivalent, Operand, literal } from "./spelling.mjs";

const { default: engine } = await import(`./${process.argv[2]}.mjs`);
const REQUIRING = [
  'import { createRequire } from "node:module";',
  "const require = createRequire(`${process.cwd()}/`);",
];
// Neither engine has int64. Its int32 stands in for indices, which these operators may lay out.
const MOVES = /^(getitem.basic|permute|expand|clone|detach|contiguous|reshape|unsqueeze|squeeze)$/;
const INDICES = /^(index|indices|mask|condition)$/;
const TAKEN =
  /^(f|vectors|grads|var|new|case|default|this|null|function|let|const|do|values|read|np|nn|tf)$/;

const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);
console.log = console.error;
const variable = (name) => (TAKEN.test(name) ? `${name}_` : name);
const operators = Object.fromEntries(
  Object.entries(engine.operators).flatMap(([names, spell]) =>
    names.split(" ").map((each) => [each, spell]),
  ),
);
const parametersOf = (spell) =>
  String(spell)
    .match(/\{(.*?)\}/s)[1]
    .match(/\w+/g);
let evaluate;

async function declare({ device }) {
  const setup = engine.setup(device);
  const AsyncFunction = declare.constructor;
  const scope = new AsyncFunction("require", `${setup.join("\n")}\nreturn (code) => eval(code);`);
  evaluate = await scope(createRequire(`${process.cwd()}/`));
  const table = Object.entries(operators).map(([name, spell]) => [name, parametersOf(spell)]);
  const javascript = [...REQUIRING, ...setup];
  return { protocol: 1, ...engine.declares, operators: Object.fromEntries(table), javascript };
}

function tensorCode({ dtype, shape, values }) {
  if (dtype.startsWith("int") && values.some((each) => Math.abs(each) >= 2 ** 31)) {
    throw new NoEquivalent("an integer is beyond int32");
  }
  return engine.tensor(`[${values.map(literal).join(", ")}]`, shape, dtype);
}

function encoded(tensor) {
  if (tensor == null) return null;
  const { dtype, shape, values } = evaluate("read")(tensor);
  const element =
    dtype === "bool" ? Boolean : (each) => (Number.isFinite(each) ? each : String(each));
  return { dtype, shape, values: Array.from(values, element) };
}

class Run {
  tensors = {};
  lines = [];
  // Whether an error now would be the engine's, and not a mistake in a spelling.
  isInEngine = false;

  execute(code, names = []) {
    const call = evaluate(`(${names.map(variable)}) => { ${code} }`);
    this.isInEngine = true;
    return call(...names.map((each) => this.tensors[each]));
  }

  assign(results, code, operands, isOneOfSeveral = false) {
    const names = results.map((each) => (each ? variable(each) : ""));
    const declaration = results.some((each) => each in this.tensors) ? "" : "let ";
    this.lines.push(`${declaration}${isOneOfSeveral ? `[${names.join(", ")}]` : names} = ${code};`);
    const made = [this.execute(`return ${code};`, operands)].flat();
    results.forEach((name, at) => name && (this.tensors[name] = made[at]));
  }

  step({ op, arguments: given, results }) {
    const operands = new Set();
    this.isInEngine = false;
    const present = (argument, parameter) => {
      if (Array.isArray(argument)) return argument.map((each) => present(each, parameter));
      if (Object.is(argument?.float, -0)) return "-0"; // As a number, it would print as 0.
      if (argument?.float !== undefined) return Number(argument.float);
      if (argument?.integer) throw new NoEquivalent("an integer is beyond a double");
      if (!argument?.tensor) return argument;
      const tensor = this.tensors[argument.tensor];
      if (!tensor.dtype.includes("float") && !INDICES.test(parameter) && !MOVES.test(op)) {
        throw new NoEquivalent("integers and booleans serve only as indices and masks");
      }
      operands.add(argument.tensor);
      return new Operand(engine.use(variable(argument.tensor)), tensor);
    };
    const named = Object.entries(given).map(([name, each]) => [name, present(each, name)]);
    const code = operators[op](Object.fromEntries(named), op);
    if (!code) throw new NoEquivalent(`this call of ${op} has no equivalent`);
    this.assign(results, code, [...operands], engine.hasSeveralResults.test(op));
  }
}

function passCode({ inputs, outputs, transforms }, body) {
  const used = (names) => names.map((each) => engine.use(variable(each))).join(", ");
  const returned = `return [${used(outputs)}];`;
  const lines = [
    `let f = (${inputs.map(variable).join(", ")}) => {`,
    ...[...body, returned].map((e) => `  ${e}`),
    "};",
  ];
  for (const { kind, vectors, by, dims, sample } of transforms) {
    const options = kind === "vmap" ? `[${dims}], ${sample}` : `${by}, ${vectors.length}`;
    lines.push(`f = ${kind}(f, ${options});`);
  }
  const vectors = transforms.flatMap((each) => each.vectors.map(tensorCode));
  return [
    ...lines,
    `const vectors = [${vectors.join(", ")}];`,
    `const grads = f(${used(inputs)}, ...vectors);`,
  ];
}

function answer({ id, buffers, setup, body, read, passes }) {
  const run = new Run();
  const reply = { id, passes: [], javascript: { forward: run.lines, passes: [] } };
  let stage = 0;
  try {
    for (const [name, each] of Object.entries(buffers)) run.assign([name], tensorCode(each), []);
    for (const step of setup) (run.step(step), stage++);
    const inputs = [...run.lines];
    for (const step of body) (run.step(step), stage++);
    const computing = run.lines.slice(inputs.length);
    run.lines.push(`const values = [${read.map(variable).join(", ")}];`);
    stage--; // A lazy engine may raise only when a result is read.
    run.isInEngine = true;
    reply.values = read.map((name) => encoded(run.tensors[name]));
    for (const pass of passes) {
      stage++;
      run.isInEngine = false;
      const lines = [...inputs, ...passCode(pass, computing)];
      reply.javascript.passes.push(lines);
      reply.passes.push(run.execute(`${lines.join("\n")}\nreturn grads;`).map(encoded));
    }
  } catch (error) {
    if (error instanceof NoEquivalent) return { id, unsupported: error.message };
    const message = String(error).replace(/^Error: /, "");
    const isForward = !reply.values;
    const lacks = engine.lacks.test(message) || (isForward && engine.refuses.test(message));
    const isMisspelt =
      error.name !== "Error" && !/^ +at .*/m.exec(error.stack)?.[0].includes("node_modules");
    const isOurs = !run.isInEngine || isMisspelt;
    reply.error = { stage, message, kind: isOurs ? "mistake" : lacks ? "unsupported" : "raised" };
    if (isForward && !run.lines.at(-1)?.startsWith("const")) run.lines.push("const values = [];");
  }
  return reply;
}

for await (const line of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
  const message = JSON.parse(line);
  if (evaluate) engine.scoped(evaluate, () => send(answer(message)));
  else
    await declare(message).then(send, (error) => (console.error(String(error)), process.exit(1)));
}
