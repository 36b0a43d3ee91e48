// What tools/build_live.py puts beside these scripts, and how to fetch it.

export type Sample = {
  file: string;
  name: string;
  label?: number; // the true class of a cluttered canvas
  credit?: { author: string; url: string; licence: string; licence_url: string };
};

export type Card = {
  name: string;
  bytes: number;
  class_names: string[];
  states: number[][]; // each state's shape, without the batch
  samples: Sample[];
  preprocessing: {
    patch_size: number;
    move_dim: number;
    steps: number;
    size: number;
    img_size?: number;
    grey?: boolean;
    path?: string;
    temperatures?: number[];
    windows?: number[];
    places?: number[][];
    policy?: string[]; // if the policy gives a square, and not a score for each place
    bands?: number[]; // the side of each, if it reads bands and not looks
    crop?: number;
  };
  draws?: number[][]; // three uniform numbers for each glimpse
  paths?: Record<string, Record<string, number[]>>; // by grid and name: the cells in order
};

export type Index = {
  models: Record<string, string>; // each one's name in the menu
  photos: Sample[];
  runtime_bytes: number;
};

export const address = (file: string) => new URL(file, import.meta.url).href;

/** The file's bytes. `onBytes` hears of each piece as it comes. */
export async function download(file: string, onBytes = (_count: number) => {}): Promise<Blob> {
  try {
    const response = await fetch(address(file));
    if (!response.ok || !response.body) throw new Error(response.statusText);
    const reader = response.body.getReader();
    const pieces = [];
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      pieces.push(piece.value);
      onBytes(piece.value.length);
    }
    return new Blob(pieces);
  } catch (cause) {
    throw new Error(`Could not download ${file}. Check your connection and try again.`, { cause });
  }
}

export const json = async <T>(file: string): Promise<T> =>
  JSON.parse(await (await download(file)).text());
