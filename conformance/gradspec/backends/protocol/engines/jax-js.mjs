// jax-js. A call consumes its arrays, so each use takes a new reference.

import {
  alike,
  axes,
  axis,
  expanded,
  isTensor,
  list,
  named,
  paddings,
  pair,
  requireFew,
  sliced,
  swapped,
} from "./spelling.mjs";

const SETUP = [
  `function read(array) {
  const dtype = array.dtype === "int32" ? "int64" : array.dtype;
  return { dtype, shape: array.shape, values: array.ref.dataSync() };
}`,
  `function vjp(f, by, count) {
  return (...all) => {
    const g = (...args) => f(...args, ...all.slice(by, -count).map((each) => each.ref));
    return jax.vjp(g, all.slice(0, by))[1](all.slice(-count));
  };
}`,
  `function jvp(f, by, count) {
  return (...all) => {
    const g = (...args) => f(...args, ...all.slice(by, -count).map((each) => each.ref));
    return jax.jvp(g, all.slice(0, by), all.slice(-count))[1];
  };
}`,
  `function vmap(f, dims, sample) {
  return (...all) => {
    const g = (...args) => f(...all.slice(0, -2 * dims.length).map((each) => each.ref), ...args);
    return jax.vmap(g, dims)(...all.slice(-dims.length)).map((each) => each.slice(sample));
  };
}`,
];

const scaled = (value, factor) => (factor === 1 ? value : `np.multiply(${value}, ${factor})`);
const withBias = (code, bias) => (bias ? `np.add(${code}, ${bias})` : code);
const reducing = (input, dim, keepdim) =>
  `${input}, ${list(axes(dim, input))}, { keepdims: ${keepdim}`;

const elementwise = {
  ...named(
    {
      ...alike(
        "abs exp expm1 exp2 log log1p log2 log10 sqrt square reciprocal floor ceil trunc sign",
      ),
      ...alike("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sinc deg2rad rad2deg"),
      ...alike("round positive isnan isinf isfinite fliplr flipud ravel"),
      ...{ neg: "negative", zeros_like: "zerosLike", t: "transpose" },
    },
    (name) =>
      ({ input }) =>
        `np.${name}(${input})`,
  ),
  ...named(
    {
      ...alike("relu relu6 sigmoid silu selu mish softplus"),
      ...{
        logsigmoid: "logSigmoid",
        softsign: "softSign",
        hardsigmoid: "hardSigmoid",
        hardswish: "hardSwish",
      },
    },
    (name) =>
      ({ input }) =>
        `nn.${name}(${input})`,
  ),
  ...named(
    {
      ...alike("maximum minimum atan2 hypot remainder fmod logaddexp copysign"),
      ...{ mul: "multiply", div: "trueDivide", eq: "equal", ne: "notEqual" },
      ...{ lt: "less", le: "lessEqual", gt: "greater", ge: "greaterEqual" },
    },
    (name) =>
      ({ input, other }) =>
        `np.${name}(${input}, ${other})`,
  ),
  "erf erfc": ({ input }, op) => `lax.${op}(${input})`,
  add: ({ input, other, alpha }) => `np.add(${input}, ${scaled(other, alpha)})`,
  sub: ({ input, other, alpha }) => `np.subtract(${input}, ${scaled(other, alpha)})`,
  pow: ({ input, exponent }) => `np.power(${input}, ${exponent})`,
  where: ({ condition, input, other }) => `np.where(${condition}, ${input}, ${other})`,
  masked_fill: ({ input, mask, value }) => `np.where(${mask}, ${value}, ${input})`,
  clamp: ({ input, min, max }) => `np.clip(${input}, ${min ?? undefined}, ${max ?? undefined})`,
  "elu celu": ({ input, alpha }, op) => `nn.${op}(${input}, ${alpha})`,
  leaky_relu: ({ input, negative_slope }) => `nn.leakyRelu(${input}, ${negative_slope})`,
  gelu: ({ input, approximate }) => `nn.gelu(${input}, { approximate: ${approximate === "tanh"} })`,
  glu: ({ input, dim }) => `nn.glu(${input}, ${axis(dim, input)})`,
};

const reductions = {
  ...named(
    { ...alike("sum mean prod"), amax: "max", amin: "min" },
    (name) =>
      ({ input, dim, keepdim }) =>
        `np.${name}(${reducing(input, dim, keepdim)} })`,
  ),
  "max.all min.all": ({ input }, op) => `np.${op.slice(0, 3)}(${input})`,
  ...named(
    { var: "var_", std: "std" },
    (name) =>
      ({ input, dim, keepdim, unbiased, correction }) =>
        `np.${name}(${reducing(input, dim, keepdim)}, correction: ${correction ?? Number(unbiased)} })`,
  ),
  logsumexp: ({ input, dim, keepdim }) => `nn.logsumexp(${reducing(input, dim, keepdim)} })`,
  // Its work grows with the square of the length, which would seem to be a hang.
  cumsum: ({ input, dim }) => input.size < 4096 && `np.cumsum(${input}, ${axis(dim, input)})`,
  ...named(
    { softmax: "softmax", log_softmax: "logSoftmax" },
    (name) =>
      ({ input, dim }) =>
        dim !== null && `nn.${name}(${input}, ${axis(dim, input)})`,
  ),
};

const shapes = {
  "clone contiguous": ({ input }) => `${input}`,
  detach: ({ input }) => `lax.stopGradient(${input})`,
  reshape: ({ input, shape }) => `np.reshape(${input}, ${list(shape)})`,
  permute: ({ input, dims }) => `np.transpose(${input}, ${list(dims)})`,
  transpose: ({ input, dim0, dim1 }) =>
    `np.transpose(${input}, ${list(swapped(input, dim0, dim1))})`,
  unsqueeze: ({ input, dim }) => `np.expandDims(${input}, ${dim})`,
  "expand broadcast_to": ({ input, size }) =>
    `np.broadcastTo(${input}, ${list(expanded(input, size))})`,
  "getitem.basic": ({ input, index }) => {
    const { bounds, shape } = sliced(input, index);
    // A slice has no step, so that takes indices.
    let code = `${input}.slice(${bounds.map(([start, stop]) => list([start, stop])).join(", ")})`;
    bounds.forEach(([start, stop, step], at) => {
      if (step > 1) code = `np.take(${code}, np.arange(0, ${stop - start}, ${step}), ${at})`;
    });
    return `np.reshape(${code}, ${list(shape)})`;
  },
  flip: ({ input, dims }) => dims.length && `np.flip(${input}, ${list(axes(dims, input))})`,
  repeat: ({ input, repeats }) => `np.tile(${input}, ${list(repeats)})`,
  cat: ({ tensors, dim }) => `np.concatenate(${list(tensors)}, ${dim})`,
  stack: ({ tensors, dim }) => `np.stack(${list(tensors)}, ${dim})`,
  "tril triu": ({ input, diagonal }, op) => `np.${op}(${input}, ${diagonal})`,
  diagonal: ({ input, offset, dim1, dim2 }) => `np.diagonal(${input}, ${offset}, ${dim1}, ${dim2})`,
  "pad constant_pad_nd": ({ input, pad }) => `np.pad(${input}, ${paddings(input, pad)})`,
  index_select: ({ input, dim, index }) => {
    requireFew(input.shape.at(dim), index.size);
    return index.rank === 1 && `np.take(${input}, ${index}, ${axis(dim, input)})`;
  },
};

const layers = {
  "mm bmm": ({ input, mat2 }) => `np.matmul(${input}, ${mat2})`,
  "matmul inner": ({ input, other }, op) => `np.${op}(${input}, ${other})`,
  dot: ({ input, tensor }) => `np.dot(${input}, ${tensor})`,
  mv: ({ input, vec }) => `np.matmul(${input}, ${vec})`,
  outer: ({ input, vec2 }) => `np.outer(${input}, ${vec2})`,
  linear: ({ input, weight, bias }) =>
    withBias(`np.matmul(${input}, np.transpose(${weight}))`, bias),
  "conv2d conv2d.dilated": ({ input, weight, bias, stride, padding, dilation, groups }) => {
    const sides = (sizes) => JSON.stringify(sizes.map((each) => [each, each]));
    const pad = typeof padding === "string" ? `"${padding.toUpperCase()}"` : sides(pair(padding));
    const options = `{ rhsDilation: ${list(pair(dilation))}, featureGroupCount: ${groups} }`;
    const code = `lax.convGeneralDilated(${input}, ${weight}, ${list(pair(stride))}, ${pad}, ${options})`;
    return input.rank === 4 && withBias(code, bias && `np.reshape(${bias}, [-1, 1, 1])`);
  },
};

export default {
  declares: {
    dtypes: ["float64", "float32", "int64", "bool"],
    order: 2,
    modes: ["vjp", "jvp", "jvp-jvp", "jvp-vjp", "third", "vmap", "partial"],
  },
  setup: (device) => [
    "globalThis.Float16Array ??= class {}; // float64 needs the name, which Node has from 24 on.",
    'const jax = require("@jax-js/jax");',
    "const { numpy: np, nn, lax } = jax;",
    `await jax.init(${JSON.stringify(device)});`,
    `jax.defaultDevice(${JSON.stringify(device)});`,
    ...SETUP,
  ],
  tensor: (values, shape, dtype) =>
    `np.array(${values}, { shape: ${list(shape)}, dtype: "${dtype.replace("int64", "int32")}" })`,
  use: (name) => `${name}.ref`,
  scoped: (evaluate, work) => work(),
  operators: { ...elementwise, ...reductions, ...shapes, ...layers },
  hasSeveralResults: /$^/,
  lacks: /not (yet )?(supported|implemented)|No (JVP|transpose|vmap) rule/i,
  refuses:
    /cannot compute \w+ over zero-length axis|^Cannot concatenate|offset exceeds|for array of dimension 0/,
};
