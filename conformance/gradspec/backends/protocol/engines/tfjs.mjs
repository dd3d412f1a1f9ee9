// TensorFlow.js, on its plain JavaScript kernels.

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
  range,
  requireFew,
  sliced,
  swapped,
} from "./spelling.mjs";

const SETUP = [
  `function read(tensor) {
  const dtype = tensor.dtype === "int32" ? "int64" : tensor.dtype;
  const values = tensor.dataSync();
  const fits = values.length === tensor.size && tensor.shape.every((size) => size >= 0);
  if (!fits) throw new Error("the values of a tensor do not fit its shape");
  return { dtype, shape: tensor.shape, values };
}`,
  // `tf.grads` takes one result, and throws if an input is not reached.
  `function vjp(f, by, count) {
  return (...all) => {
    const [args, cotangents] = [all.slice(0, -count), all.slice(-count)];
    const loss = () => f(...args).map((y, i) => y.mul(cotangents[i]).sum()).reduce((a, b) => a.add(b));
    const { grads } = tf.engine().gradients(loss, args.slice(0, by), undefined, true);
    return grads.map((grad, i) => grad ?? tf.zeros(args[i].shape));
  };
}`,
];

const asTensor = (value) =>
  isTensor(value) ? value : `tf.scalar(${typeof value === "boolean" ? Number(value) : value})`;
const scaled = (value, factor) =>
  factor === 1 ? asTensor(value) : `tf.mul(${asTensor(value)}, ${factor})`;
const toLast = (code) => `tf.transpose(${code}, [0, 2, 3, 1])`;
const fromLast = (code) => `tf.transpose(${code}, [0, 3, 1, 2])`;
const withBias = (code, bias) => (bias ? `tf.add(${code}, ${bias})` : code);
const REDUCTIONS = { none: "NONE", sum: "SUM", mean: "MEAN" };

const elementwise = {
  ...named(
    {
      ...alike(
        "abs neg exp expm1 log log1p sqrt rsqrt square reciprocal floor ceil round sign erf",
      ),
      ...alike(
        "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid relu relu6 selu",
      ),
      ...{ logsigmoid: "logSigmoid", softplus: "softplus", elu: "elu", zeros_like: "zerosLike" },
      ...{
        isnan: "isNaN",
        isinf: "isInf",
        isfinite: "isFinite",
        clone: "clone",
        contiguous: "clone",
      },
    },
    (name) =>
      ({ input }) =>
        `tf.${name}(${input})`,
  ),
  ...named(
    {
      ...alike("mul div maximum minimum atan2"),
      ...{ remainder: "mod", eq: "equal", ne: "notEqual" },
      ...{ lt: "less", le: "lessEqual", gt: "greater", ge: "greaterEqual" },
    },
    (name) =>
      ({ input, other }) =>
        `tf.${name}(${asTensor(input)}, ${asTensor(other)})`,
  ),
  "add sub": ({ input, other, alpha }, op) =>
    `tf.${op}(${asTensor(input)}, ${scaled(other, alpha)})`,
  pow: ({ input, exponent }) => `tf.pow(${asTensor(input)}, ${asTensor(exponent)})`,
  where: ({ condition, input, other }) =>
    `tf.where(${condition}, ${asTensor(input)}, ${asTensor(other)})`,
  masked_fill: ({ input, mask, value }) => `tf.where(${mask}, ${asTensor(value)}, ${input})`,
  clamp: ({ input, min, max }) =>
    !isTensor(min) &&
    !isTensor(max) &&
    `tf.clipByValue(${input}, ${min ?? -Infinity}, ${max ?? Infinity})`,
  hardtanh: ({ input, min_val, max_val }) => `tf.clipByValue(${input}, ${min_val}, ${max_val})`,
  leaky_relu: ({ input, negative_slope }) => `tf.leakyRelu(${input}, ${negative_slope})`,
  prelu: ({ input, weight }) =>
    `tf.prelu(${input}, tf.reshape(${weight}, ${list(input.rank ? [-1, ...input.shape.slice(2).fill(1)] : [])}))`,
};

const reductions = {
  ...named(
    { ...alike("sum mean prod"), amax: "max", amin: "min", logsumexp: "logSumExp" },
    (name) =>
      ({ input, dim, keepdim }) =>
        `tf.${name}(${input}, ${list(axes(dim, input))}, ${keepdim})`,
  ),
  "max.all min.all": ({ input }, op) => `tf.${op.slice(0, 3)}(${input})`,
  var: ({ input, dim, keepdim, unbiased, correction }) =>
    (correction ?? Number(unbiased)) === 0 &&
    `tf.moments(${input}, ${list(axes(dim, input))}, ${keepdim}).variance`,
  "linalg.vector_norm": ({ x, ord, dim, keepdim }) =>
    [1, 2, Infinity, -Infinity].includes(ord) &&
    axes(dim, x).length === 1 &&
    `tf.norm(${x}, ${ord}, ${axes(dim, x)}, ${keepdim})`,
  "cumsum cumprod": ({ input, dim }, op) => `tf.${op}(${input}, ${axis(dim, input)})`,
  ...named(
    { softmax: "softmax", log_softmax: "logSoftmax" },
    (name) =>
      ({ input, dim }) =>
        dim !== null && `tf.${name}(${input}, ${axis(dim, input)})`,
  ),
  ...named(
    { mse_loss: "meanSquaredError", l1_loss: "absoluteDifference" },
    (name) =>
      ({ input, target, reduction }) =>
        reduction in REDUCTIONS &&
        `tf.losses.${name}(${target}, ${input}, undefined, tf.Reduction.${REDUCTIONS[reduction]})`,
  ),
  huber_loss: ({ input, target, reduction, delta }) =>
    reduction in REDUCTIONS &&
    `tf.losses.huberLoss(${target}, ${input}, undefined, ${delta}, tf.Reduction.${REDUCTIONS[reduction]})`,
  binary_cross_entropy_with_logits: ({ input, target, reduction }) =>
    reduction in REDUCTIONS &&
    `tf.losses.sigmoidCrossEntropy(${target}, ${input}, undefined, 0, tf.Reduction.${REDUCTIONS[reduction]})`,
};

const shapes = {
  // A new tensor on no tape, as the engine has no stopGradient.
  detach: ({ input }) =>
    `tf.tensor(${input}.dataSync().slice(), ${list(input.shape)}, "${input.dtype}")`,
  reshape: ({ input, shape }) => `tf.reshape(${input}, ${list(shape)})`,
  ravel: ({ input }) => `tf.reshape(${input}, [-1])`,
  permute: ({ input, dims }) =>
    `tf.transpose(${input}, ${list(dims.map((each) => axis(each, input)))})`,
  transpose: ({ input, dim0, dim1 }) =>
    `tf.transpose(${input}, ${list(swapped(input, dim0, dim1))})`,
  t: ({ input }) => `tf.transpose(${input})`,
  unsqueeze: ({ input, dim }) => `tf.expandDims(${input}, ${dim})`,
  squeeze: ({ input, dim }) =>
    dim === null
      ? `tf.squeeze(${input})`
      : [dim].flat().length && `tf.squeeze(${input}, ${list(axes(dim, input))})`,
  "expand broadcast_to": ({ input, size }) =>
    `tf.broadcastTo(${input}, ${list(expanded(input, size))})`,
  "getitem.basic": ({ input, index }) => {
    const { bounds, shape } = sliced(input, index);
    const [starts, stops, steps] = range(3).map((at) => bounds.map((each) => each[at]));
    // `stridedSlice` has no gradient, so a step is a gather.
    let code = input.rank
      ? `tf.slice(${input}, ${list(starts)}, ${list(stops.map((e, at) => e - starts[at]))})`
      : input;
    steps.forEach((step, at) => {
      const picked = `tf.range(0, ${stops[at] - starts[at]}, ${step}, "int32")`;
      if (step > 1) code = `tf.gather(${code}, ${picked}, ${at})`;
    });
    return `tf.reshape(${code}, ${list(shape)})`;
  },
  flip: ({ input, dims }) => dims.length && `tf.reverse(${input}, ${list(axes(dims, input))})`,
  repeat: ({ input, repeats }) => `tf.tile(${input}, ${list(repeats)})`,
  cat: ({ tensors, dim }) =>
    tensors.length && `tf.concat(${list(tensors)}, ${axis(dim, tensors[0])})`,
  stack: ({ tensors, dim }) =>
    tensors.length && `tf.stack(${list(tensors)}, ${axis(dim, { rank: tensors[0].rank + 1 })})`,
  unbind: ({ input, dim }) => `tf.unstack(${input}, ${axis(dim, input)})`,
  split_with_sizes: ({ input, split_sizes, dim }) =>
    `tf.split(${input}, ${list(split_sizes)}, ${axis(dim, input)})`,
  "pad constant_pad_nd": ({ input, pad, value }) =>
    `tf.pad(${input}, ${paddings(input, pad)}, ${value ?? 0})`,
  "pad.reflect": ({ input, pad, mode }) =>
    mode === "reflect" && `tf.mirrorPad(${input}, ${paddings(input, pad)}, "reflect")`,
  index_select: ({ input, dim, index }) => {
    requireFew(input.shape.at(dim), index.size);
    return index.rank === 1 && `tf.gather(${input}, ${index}, ${axis(dim, input)})`;
  },
};

const layers = {
  "mm bmm": ({ input, mat2 }) => `tf.matMul(${input}, ${mat2})`,
  matmul: ({ input, other }) =>
    `tf.${Math.min(input.rank, other.rank) > 1 ? "matMul" : "dot"}(${input}, ${other})`,
  dot: ({ input, tensor }) => `tf.dot(${input}, ${tensor})`,
  mv: ({ input, vec }) => `tf.dot(${input}, ${vec})`,
  outer: ({ input, vec2 }) => `tf.outerProduct(${input}, ${vec2})`,
  linear: ({ input, weight, bias }) =>
    Math.min(input.rank, weight.rank) > 1 &&
    withBias(`tf.matMul(${input}, ${weight}, false, true)`, bias),
  "conv2d conv2d.dilated": ({ input, weight, bias, stride, padding, dilation }) => {
    if (input.rank !== 4 || weight.rank !== 4) return undefined;
    const sides = (sizes) => JSON.stringify([0, ...sizes, 0].map((each) => [each, each]));
    const pad = typeof padding === "string" ? `"${padding}"` : sides(pair(padding));
    const options = `${list(pair(stride))}, ${pad}, "NHWC", ${list(pair(dilation))}`;
    return fromLast(
      withBias(
        `tf.conv2d(${toLast(input)}, tf.transpose(${weight}, [2, 3, 1, 0]), ${options})`,
        bias,
      ),
    );
  },
  ...named(
    { max_pool2d: "maxPool", avg_pool2d: "avgPool" },
    (name) =>
      ({ input, kernel_size, stride }) => {
        const strides = [stride ?? []].flat().length ? stride : kernel_size;
        const options = `${list(pair(kernel_size))}, ${list(pair(strides))}, "valid"`;
        return input.rank === 4 && fromLast(`tf.${name}(${toLast(input)}, ${options})`);
      },
  ),
};

export default {
  declares: { dtypes: ["float32", "int64", "bool"], order: 2, modes: ["vjp", "third", "partial"] },
  setup: (device) => [
    'const tf = require("@tensorflow/tfjs");',
    `if (!(await tf.setBackend(${JSON.stringify(device)}))) throw new Error("the backend cannot start");`,
    ...SETUP,
  ],
  tensor: (values, shape, dtype) =>
    `tf.tensor(${values}, ${list(shape)}${dtype === "float32" ? "" : `, "${dtype.replace("64", "32")}"`})`,
  use: (name) => name,
  scoped: (evaluate, work) => evaluate("tf").tidy(() => void work()),
  operators: { ...elementwise, ...reductions, ...shapes, ...layers },
  hasSeveralResults: /^(unbind|split_with_sizes)$/,
  lacks: /gradient function not found|not yet (supported|implemented)|is not implemented for/,
  // Each is a check of its arguments, by which it turns down a call that PyTorch takes.
  refuses: new RegExp(
    [
      "Either strides or dilations must be 1",
      "Can't squeeze axis",
      "^Error in (huberLoss|meanSquaredError|absoluteDifference): +Shapes",
      "inputs must all be rank 1 or 2",
      "^Error in clip: min",
      "^Error in concat.D: rank",
      "must match length of reps",
      "^pad.scalar. is not defined",
      "^Padding in dimension",
    ].join("|"),
  ),
};
