// ONNX graphs as plain functions. The search asks one at each step and cannot await, while the
// usual interface of onnxruntime-web only gives promises. So this calls the C functions beneath it.

import createRuntime from "./onnxruntime-core.js";

const [ONE_THREAD, LOG_ERRORS, ALL_OPTIMIZATIONS, ON_CPU] = [1, 3, 99, 1];
const WORD = 4; // the bytes of a pointer
const SIZES = { 1: 4, 7: 8, 9: 1 }; // of ONNX's types float, int64 and bool

export async function openRuntime(wasmBinary) {
  const ort = await createRuntime({ wasmBinary, numThreads: ONE_THREAD, locateFile: String });
  ort._OrtInit(ONE_THREAD, LOG_ERRORS);

  const held = []; // memory that is freed at the end of a call
  function bytes(content) {
    const at = ort._malloc(content.length);
    ort.HEAPU8.set(content, at);
    held.push(at);
    return at;
  }
  const words = (values) => bytes(new Uint8Array(Uint32Array.from(values).buffer));
  const read = (at, count) => Array.from(ort.HEAPU32.subarray(at / WORD, at / WORD + count));

  /** The `count` words that a C function writes through its pointers. */
  function results(count, call) {
    const at = words(Array(count).fill(0));
    if (call(...Array.from({ length: count }, (_, index) => at + WORD * index))) fail();
    return read(at, count);
  }
  function fail() {
    const [, message] = results(2, ort._OrtGetLastError);
    throw new Error(ort.UTF8ToString(message));
  }
  function freeing(work) {
    try {
      return work();
    } finally {
      held.splice(0).forEach((at) => ort._free(at));
    }
  }

  const toTensor = ([type, shape, data]) =>
    ort._OrtCreateTensor(type, bytes(data), data.length, words(shape), shape.length, ON_CPU) ||
    fail();

  function fromTensor(tensor) {
    const [type, data, dims, rank] = results(4, (...at) => ort._OrtGetTensorData(tensor, ...at));
    const shape = read(dims, rank);
    ort._OrtFree(dims);
    return [type, shape, ort.HEAPU8.slice(data, data + shape.reduce((a, b) => a * b, SIZES[type]))];
  }

  /** An array is its type, its shape and its bytes. */
  return (file) =>
    freeing(() => {
      const options = ort._OrtCreateSessionOptions(ALL_OPTIMIZATIONS, 0, 0, 0, 0, 0, 0, LOG_ERRORS);
      const session = ort._OrtCreateSession(bytes(file), file.length, options) || fail();
      const [given, made] = results(2, (...at) => ort._OrtGetInputOutputCount(session, ...at));
      const names = Array.from({ length: given + made }, (_, index) => {
        return results(2, (...at) => ort._OrtGetInputOutputMetadata(session, index, ...at))[0];
      });
      const run = (arrays) =>
        freeing(() => {
          const [inputs, named] = [arrays.map(toTensor), words(names)];
          const asked = [named, words(inputs), given, named + WORD * given, made];
          const outputs = results(made, (at) => ort._OrtRun(session, ...asked, at, 0));
          const found = outputs.map(fromTensor);
          [...inputs, ...outputs].forEach((tensor) => ort._OrtReleaseTensor(tensor));
          return found;
        });
      return { inputs: names.slice(0, given).map((name) => ort.UTF8ToString(name)), run };
    });
}
