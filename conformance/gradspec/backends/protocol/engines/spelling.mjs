// What the engines' tables share. A spelling takes PyTorch's arguments by name, and gives source
// code, or nothing for a call that has no equivalent.

export class NoEquivalent extends Error {}

// A tensor among the arguments. It prints as the code that uses it.
export class Operand {
  constructor(code, { shape, dtype }) {
    Object.assign(this, { code, shape, dtype, rank: shape.length });
    this.size = shape.reduce((a, b) => a * b, 1);
  }

  toString() {
    return this.code;
  }
}

export const isTensor = (argument) => argument instanceof Operand;
export const literal = (value) => (Object.is(value, -0) ? "-0" : String(value));
export const list = (items) => `[${[items].flat().join(", ")}]`;
export const range = (count) => [...Array(count).keys()];
export const pair = (value) => ([value].flat().length === 1 ? [value, value].flat() : value);

// From the front. A dimension that is out of range stays so.
export function axis(dim, { rank }) {
  if (!rank) throw new NoEquivalent("a 0-d tensor has no dimension");
  return dim < 0 && dim >= -rank ? dim + rank : dim;
}

// For a reduction, in which PyTorch takes none to mean all.
export function axes(dim, tensor) {
  const named = [dim ?? []].flat();
  return named.length ? named.map((each) => axis(each, tensor)) : range(tensor.rank);
}

export function swapped(tensor, dim0, dim1) {
  const [first, second] = [axis(dim0, tensor), axis(dim1, tensor)];
  if (Math.max(first, second) >= tensor.rank || Math.min(first, second) < 0) {
    throw new NoEquivalent("a dimension is out of range");
  }
  return range(tensor.rank).map((each) =>
    each === first ? second : each === second ? first : each,
  );
}

export const expanded = (tensor, size) =>
  size.map((each, at) =>
    each === -1 ? (tensor.shape[at - size.length + tensor.rank] ?? -1) : each,
  );

// From the last dimension first, to a pair for each dimension.
export function paddings(tensor, pad) {
  if (pad.length % 2 || pad.length > 2 * tensor.rank || pad.some((each) => each < 0)) {
    throw new NoEquivalent("this padding has no equivalent");
  }
  return JSON.stringify(
    range(tensor.rank)
      .map((at) => [pad[2 * at] ?? 0, pad[2 * at + 1] ?? 0])
      .reverse(),
  );
}

// The gradient of a gather compares each index with each place, which would seem to be a hang.
export function requireFew(places, indices) {
  if (places * indices > 2 ** 24) throw new NoEquivalent("a gather this long takes minutes");
}

// A basic index: for each dimension where to start and stop and how far to step, and the shape.
export function sliced(tensor, index) {
  const counted = index.filter((each) => each !== null && !each.constant).length;
  const whole = Array(Math.max(tensor.rank - counted, 0)).fill({ slice: [null, null, null] });
  const hasEllipsis = index.some((each) => each?.constant);
  const items = hasEllipsis
    ? index.flatMap((each) => (each?.constant ? whole : [each]))
    : [...index, ...whole];
  const [bounds, shape] = [[], []];
  for (const item of items) {
    const length = tensor.shape[bounds.length];
    const within = (at) => Math.min(Math.max(at < 0 ? at + length : at, 0), length);
    if (item === null) {
      shape.push(1);
    } else if (Number.isInteger(item) && -length <= item && item < length) {
      bounds.push([within(item), within(item) + 1, 1]);
    } else if (item.slice && length !== undefined && (item.slice[2] ?? 1) > 0) {
      const [start, step] = [within(item.slice[0] ?? 0), item.slice[2] ?? 1];
      const stop = Math.max(within(item.slice[1] ?? length), start);
      if (step > 1) requireFew(tensor.size, length / step);
      bounds.push([start, stop, step]);
      shape.push(Math.ceil((stop - start) / step));
    } else {
      throw new NoEquivalent("this index has no equivalent");
    }
  }
  return { bounds, shape };
}

// `named({log_softmax: "logSoftmax"}, spell)` gives each operator `spell(its name in the engine)`.
export const named = (names, spell) =>
  Object.fromEntries(Object.entries(names).map(([ours, theirs]) => [ours, spell(theirs)]));
export const alike = (names) => Object.fromEntries(names.split(" ").map((each) => [each, each]));
