// How each family of glimpse model sees an image, codes its moves and chooses its next place.

import type { Card } from "./files.js";
import * as px from "./pixels.js";

/** One level of sharpness: windows of `side` pixels, cut from `planes`. */
export type Zoom = { planes: px.Planes; side: number };
export type Place = { zoom: Zoom; top: number; left: number };
/** A place in shares of the image. */
export type Box = { top: number; left: number; height: number; width: number };
type Seen = { place: Place; policy?: number[] };

export interface Eye {
  zooms: Zoom[]; // from coarse to sharp. If there are several, the first is the glance
  places?: Place[]; // those that a learned policy scores
  at(row: number, col: number, zoom: Zoom): Place; // around a centre, in shares of the image
  fixed?: boolean; // it cannot be steered, and it ends
  cut?(place: Place): px.Planes; // if that is not an average over blocks
  move(place: Place, last: Place): number[];
  next(seen: Seen[]): Place | undefined;
}

export function boxOf({ zoom: { planes, side }, top, left }: Place): Box {
  const { height, width } = planes;
  return { top: top / height, left: left / width, height: side / height, width: side / width };
}

export function centreOf(place: Place): number[] {
  const { top, left, height, width } = boxOf(place);
  return [top + height / 2, left + width / 2];
}

function around(row: number, col: number, zoom: Zoom): Place {
  const corner = (share: number, length: number) => Math.round(share * length - zoom.side / 2);
  return { zoom, top: corner(row, zoom.planes.height), left: corner(col, zoom.planes.width) };
}

/** Anywhere inside the image, for a `row` and `col` from 0 to 1. */
function within(row: number, col: number, zoom: Zoom): Place {
  const corner = (share: number, length: number) => {
    const room = Math.max(length - zoom.side, 0);
    return Math.min(Math.floor(share * (room + 1)), room);
  };
  return { zoom, top: corner(row, zoom.planes.height), left: corner(col, zoom.planes.width) };
}

/** `embed_moves`, of lesson 2.2. */
function embedMove(move: number[], size: number): number[] {
  const frequencies = px.range(size / 4).map((k) => 10000 ** ((-4 * k) / size));
  return move.flatMap((x) => [Math.sin, Math.cos].flatMap((f) => frequencies.map((w) => f(x * w))));
}

function mambaEye(card: Card, picture: px.Planes, path: string): Eye {
  const { size, grey, patch_size: side, move_dim } = card.preprocessing;
  const planes = grey ? px.toGrey(px.resize(picture, size)) : px.resize(picture, size);
  const zoom = { planes, side };
  const [rows, cols] = [planes.height, planes.width].map((length) => Math.ceil(length / side));
  const start = (cell: number, length: number) => px.clamp(length - side, 0, cell * side);
  const cells = card.paths?.[`${rows}x${cols}`][path];
  return {
    zooms: [zoom],
    at: around,
    move: (place, last) => embedMove([place.top - last.top, place.left - last.left], move_dim),
    next({ length }) {
      const draw = card.draws?.[length % card.draws.length];
      if (!cells) return draw && within(draw[1], draw[2], zoom);
      const cell = cells[length % cells.length];
      const top = start(Math.floor(cell / cols), planes.height);
      return { zoom, top, left: start(cell % cols, planes.width) };
    },
  };
}

/** The running total of each pixel's `detail`, plus their mean, as in lesson 5.1. */
function interest({ data, width: side }: px.Planes): number[] {
  const apart = (a: number, b: number) =>
    Math.max(
      Math.abs(Math.floor(a / side) - Math.floor(b / side)),
      Math.abs((a % side) - (b % side)),
    );
  const pixels = px.range(side * side);
  const detail = pixels.map((pixel) => {
    const near = pixels.filter((other) => apart(pixel, other) <= 1);
    const contrast = (first: number) =>
      data[first + pixel] - near.reduce((sum, i) => sum + data[first + i], 0) / near.length;
    return Math.hypot(0.01, ...[0, 1, 2].map((channel) => contrast(channel * pixels.length)));
  });
  const mean = detail.reduce((a, b) => a + b) / detail.length;
  let total = 0;
  return detail.map((value) => {
    total += value + mean;
    return total;
  });
}

function fovea(card: Card, picture: px.Planes): Eye {
  const { size, patch_size: side, move_dim } = card.preprocessing;
  const view = px.resize(picture, size);
  const ladder = [px.idct(px.dct(view, side)), px.idct(px.dct(view, 4 * side)), view];
  const zooms = ladder.map((planes) => ({ planes, side }));
  const line = interest(ladder[0]);
  return {
    zooms,
    at: around,
    move(place, last) {
      const [now, before] = [place, last].map(centreOf);
      const move = [view.height, view.width].map((length, k) => length * (now[k] - before[k]));
      const code = embedMove(move, move_dim);
      code[move_dim / 4 - 1] += zooms.indexOf(place.zoom) - zooms.indexOf(last.zoom);
      return code;
    },
    next({ length }) {
      const draw = card.draws?.[length % card.draws.length];
      if (!draw) return undefined;
      const cell = line.findIndex((total) => total >= draw[0] * line[line.length - 1]);
      const [row, col] = [Math.floor(cell / side) + draw[1], (cell % side) + draw[2]];
      return within(row / side, col / side, zooms[length % 8 ? 2 : Math.min(length, 1)]);
    },
  };
}

function saccade(card: Card, picture: px.Planes): Eye {
  const { img_size: size = 0, patch_size, windows = [], places: listed = [] } = card.preprocessing;
  const planes = px.stretch(picture, size, size);
  const sides = [...new Set([size, ...windows])].sort((a, b) => b - a);
  const zooms = sides.map((side) => ({ planes, side }));
  const places = listed.map(([top, left, side]) => ({
    zoom: zooms[sides.indexOf(side)],
    top,
    left,
  }));
  const same = (a: Place, b: Place) => a.zoom === b.zoom && a.top === b.top && a.left === b.left;
  return {
    zooms,
    places,
    at(row, col, zoom) {
      const block = zoom.side / patch_size;
      const room = Math.floor((size - zoom.side) / block);
      const corner = (share: number) =>
        block * px.clamp(Math.round((share * size - zoom.side / 2) / block), 0, room);
      return { zoom, top: corner(row), left: corner(col) };
    },
    move(place, last) {
      const [now, before] = [place, last].map(centreOf);
      return [...now, place.zoom.side / size, now[0] - before[0], now[1] - before[1]];
    },
    next(seen) {
      const scores = seen.at(-1)?.policy;
      if (!scores) return { zoom: zooms[0], top: 0, left: 0 };
      const fresh = (i: number) => !seen.some(({ place }) => same(place, places[i]));
      return places[px.argmax(scores.map((score, i) => (fresh(i) ? score : -Infinity)))];
    },
  };
}

/** Squares of any size, in units of the longer side, as in lesson 5.6. */
function looks(card: Card, planes: px.Planes): Eye {
  const { height, width } = planes;
  const longer = Math.max(height, width);
  const square = (row: number, col: number, side: number): Place => ({
    zoom: { planes, side },
    top: height / 2 + row * longer - side / 2,
    left: width / 2 + col * longer - side / 2,
  });
  const sides = [longer, ...[0.6, 0.3].map((share) => share * Math.min(height, width))];
  return {
    zooms: sides.map((side) => ({ planes, side })),
    at: (row, col, { side }) =>
      square(((row - 0.5) * height) / longer, ((col - 0.5) * width) / longer, side),
    cut: ({ top, left, zoom }) =>
      px.square(planes, top, left, zoom.side, card.preprocessing.patch_size),
    move: ({ top, left, zoom: { side } }) =>
      [top + (side - height) / 2, left + (side - width) / 2, side, height, width].map(
        (length) => length / longer,
      ),
    next(seen) {
      const [row, col, side] = seen.at(-1)?.policy ?? [0, 0, 1];
      return square(row, col, side * longer);
    },
  };
}

/** The central square, once for each band. The model makes the bands from it. */
function bands(card: Card, planes: px.Planes): Eye {
  const { crop = 1, size, steps } = card.preprocessing;
  const side = Math.round(crop * Math.min(planes.height, planes.width));
  const place = around(0.5, 0.5, { planes, side });
  return {
    zooms: [place.zoom],
    fixed: true,
    at: () => place,
    cut: ({ top, left }) => px.square(planes, top, left, side, size),
    move: () => [],
    next: ({ length }) => (length < steps ? place : undefined),
  };
}

export function eyeFor(card: Card, picture: px.Planes, path: string): Eye {
  if (card.preprocessing.bands) return bands(card, picture);
  if (card.preprocessing.policy) return looks(card, picture);
  if (card.preprocessing.places) return saccade(card, picture);
  return card.paths ? mambaEye(card, picture, path) : fovea(card, picture);
}
