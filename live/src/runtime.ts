// One step of an exported model, in onnxruntime-web.

import type * as Ort from "onnxruntime-web";
import { address, type Card, download, type Index } from "./files.js";

export type Output = { logits: number[]; policy?: number[]; state: Float32Array[] };
/** With no `state`, it starts from zeros. */
export type Step = (patch: Float32Array, move: number[], state?: Float32Array[]) => Promise<Output>;

const steps = new Map<string, Step>();
const fetched = new Map<string, Promise<ArrayBuffer>>();
const soFar = new Map<string, number>();
const listeners = new Set<() => void>();

/** Each file is downloaded once, unless that fails. */
function bytesOf(file: string): Promise<ArrayBuffer> {
  const begin = async () => {
    soFar.set(file, 0);
    try {
      const blob = await download(file, (count) => {
        soFar.set(file, (soFar.get(file) ?? 0) + count);
        for (const listener of listeners) listener();
      });
      return await blob.arrayBuffer();
    } catch (error) {
      fetched.delete(file);
      throw error;
    }
  };
  const bytes = fetched.get(file) ?? begin();
  fetched.set(file, bytes);
  return bytes;
}

function stepOf(ort: typeof Ort, session: Ort.InferenceSession, card: Card): Step {
  const shapes = card.states;
  const tensor = (data: Float32Array, shape = [data.length]) => new ort.Tensor(data, [1, ...shape]);
  const zeros = shapes.map((shape) => new Float32Array(shape.reduce((a, b) => a * b)));
  if (card.preprocessing.bands) {
    // One run reads every band, so the later ones' logits stand in for the state.
    return async (patch, _move, state) => {
      const run = async () => (await session.run({ patches: tensor(patch) })).logits.data;
      const all = state?.[0] ?? ((await run()) as Float32Array);
      const count = card.class_names.length;
      return { logits: [...all.subarray(0, count)], state: [all.subarray(count)] };
    };
  }
  return async (patch, move, state = zeros) => {
    const found = await session.run({
      patches: tensor(patch),
      moves: tensor(Float32Array.from(move)),
      ...Object.fromEntries(shapes.map((shape, i) => [`state_${i}`, tensor(state[i], shape)])),
    });
    const floats = (name: string) => found[name].data as Float32Array;
    return {
      logits: [...floats("logits")],
      policy: found.policy && [...floats("policy")],
      state: shapes.map((_, i) => floats(`next_state_${i}`)),
    };
  };
}

/** `onShare` hears how much of the runtime and the model has come, from 0 to 1. */
export async function loadStep(card: Card, index: Index, onShare: (share: number) => void) {
  const known = steps.get(card.name);
  if (known) return known;
  const files = ["ort.wasm", `${card.name}.onnx`];
  const total = index.runtime_bytes + card.bytes;
  const listener = () => onShare(files.reduce((n, file) => n + (soFar.get(file) ?? 0), 0) / total);
  listeners.add(listener);
  const all = Promise.all(files.map(bytesOf));
  const [wasmBinary, graph] = await all.finally(() => listeners.delete(listener));
  const ort: typeof Ort = await import(address("ort.js"));
  // Threads need headers that a static host does not send.
  Object.assign(ort.env.wasm, { numThreads: 1, wasmBinary });
  const step = stepOf(ort, await ort.InferenceSession.create(graph), card);
  steps.set(card.name, step);
  return step;
}
