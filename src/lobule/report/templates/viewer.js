const data = JSON.parse(document.getElementById("data").textContent);
const overlay = { masks: new Set(["tumor"]), map: "" };
const SIZE = 1080; // of a canvas, in its own pixels

/** Decode the sheets of a volume into one byte per voxel. */
async function voxels(uris) {
  const sheets = await Promise.all(uris.map(async (uri) => {
    const image = Object.assign(new Image(), { src: uri });
    await image.decode();
    const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
    context.drawImage(image, 0, 0);
    return new Uint8Array(new Uint32Array(context.getImageData(0, 0, image.width, image.height).data.buffer));
  }));
  return new Uint8Array(await new Blob(sheets).arrayBuffer());
}

async function unzipped(uri) {
  const stream = (await fetch(uri)).body.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function decoded(entries, decode) {
  return Object.fromEntries(await Promise.all(entries.map(async ([name, data]) => [name, await decode(data)])));
}

function outline(context, labels, columns, colors) {
  const paths = colors.map(() => new Path2D());
  labels.forEach((label, i) => {
    if (!label) return;
    const x = i % columns, y = (i - x) / columns, path = paths[(label - 1) % colors.length];
    const edge = (x0, y0, x1, y1) => { path.moveTo(x0, y0); path.lineTo(x1, y1); };
    if (colors.length > 1) return path.rect(x, y, 1, 1);
    if (labels[i - columns] !== label) edge(x, y, x + 1, y);
    if (labels[i + columns] !== label) edge(x, y + 1, x + 1, y + 1);
    if (x === 0 || labels[i - 1] !== label) edge(x, y, x, y + 1);
    if (x === columns - 1 || labels[i + 1] !== label) edge(x + 1, y, x + 1, y + 1);
  });
  paths.forEach((path, i) => {
    context.strokeStyle = colors[i];
    context.fillStyle = colors[i] + "99";
    if (colors.length > 1) context.fill(path); else context.stroke(path);
  });
}

async function viewer(name) {
  const scene = data.scenes[name], root = document.getElementById(name);
  const [images, masks, maps] = await Promise.all([
    decoded(scene.images, voxels),
    ...[scene.masks, scene.maps].map((layers) => decoded(Object.entries(layers), unzipped)),
  ]);
  const [slices, rows, columns] = scene.shape, [, rowMm, columnMm] = scene.spacing_mm;
  const [canvas, phase, slice, width, label] =
    ["canvas", ".phase", ".slice", ".window", "output"].map((query) => root.querySelector(query));
  const context = Object.assign(canvas, { width: SIZE, height: SIZE }).getContext("2d");
  const perMm = SIZE / Math.max(rows * rowMm, columns * columnMm);
  const [xScale, yScale] = [columnMm * perMm, rowMm * perMm];
  const plane = (volume, index = slice.value) => volume.subarray(index * rows * columns).subarray(0, rows * columns);

  function paint(levels, color) {
    const pixels = new ImageData(columns, rows), layer = new OffscreenCanvas(columns, rows);
    levels.forEach((level, i) => pixels.data.set(color(level), 4 * i));
    layer.getContext("2d").putImageData(pixels, 0, 0);
    context.drawImage(layer, 0, 0);
  }

  function draw() {
    context.reset();
    context.setTransform(xScale, 0, 0, yScale, (SIZE - columns * xScale) / 2, (SIZE - rows * yScale) / 2);
    const gain = 255 / width.value;
    paint(plane(images[phase.value]), (level) => [gain * level, gain * level, gain * level, 255]);
    context.imageSmoothingEnabled = false;
    if (maps[overlay.map]) {
      const colors = data.maps[overlay.map].colors;
      paint(plane(maps[overlay.map]), (level) => (level ? [...colors[level - 1], 255] : [0, 0, 0, 0]));
    }
    context.lineWidth = 2.5 / xScale;
    for (const mask of overlay.masks) {
      if (masks[mask]) outline(context, plane(masks[mask]), columns, data.masks[mask].colors);
    }
    context.resetTransform();
    Object.assign(context, { font: "32px sans-serif", fillStyle: "#fff", textAlign: "center", textBaseline: "middle" });
    const places = [[SIZE / 2, 28], [SIZE / 2, SIZE - 28], [24, SIZE / 2], [SIZE - 24, SIZE / 2]];
    scene.sides.forEach((side, i) => context.fillText(side, ...places[i]));
    label.textContent = `Slice ${scene.numbers[slice.value]}`;
  }

  function step(event, bySlices, byPhases) {
    event.preventDefault();
    slice.value = Number(slice.value) + bySlices;
    phase.selectedIndex = (phase.selectedIndex + byPhases + phase.length) % phase.length;
    draw();
  }

  phase.append(...scene.images.map(([title]) => new Option(title)));
  phase.selectedIndex = scene.first;
  Object.assign(slice, { max: slices - 1, value: scene.center });
  root.addEventListener("input", draw);
  canvas.onpointermove = canvas.onpointerdown = ({ offsetX, offsetY }) => {
    const along = (offset, scale, count) => Math.floor((offset / canvas.clientWidth - 0.5) * SIZE / scale + count / 2);
    const voxel = [Number(slice.value), along(offsetY, yScale, rows), along(offsetX, xScale, columns), 1];
    if (!scene.to_patient || voxel.some((index, i) => index < 0 || index >= scene.shape[i])) return;
    const through = (matrix) => matrix.map((line) => line.reduce((sum, factor, i) => sum + factor * voxel[i], 0));
    const [s, r, c] = through(scene.to_stored).map((index) => index + 1);
    // A box counts the voxels of the exam's own grid, which the other series do not lie on.
    const box = name.includes("_") ? "" : `--box rows=${r},columns=${c},slices=${s} · `;
    root.querySelector(".place").textContent = `${box}--seed=${through(scene.to_patient).map((mm) => mm.toFixed(1))}`;
  };
  canvas.addEventListener("wheel", (event) => step(event, Math.sign(event.deltaY), 0), { passive: false });
  canvas.addEventListener("keydown", (event) => {
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (move) step(event, ...move);
  });
  /** Return the slice that holds most of a map, and whether the current one holds any. */
  function reach(map) {
    const counts = Array.from({ length: slices }, (_, i) => plane(maps[map], i).filter(Boolean).length);
    return [counts.indexOf(Math.max(...counts)), counts[slice.value] > 0];
  }

  for (const map of Object.keys(maps)) {
    Object.assign(overlay, { map }).masks.clear();
    slice.value = reach(map)[0];
    draw();
    addStill(map, canvas);
  }
  Object.assign(overlay, { map: "" }).masks.add("tumor");
  slice.value = scene.center;
  draw();
  return (newMap) => {
    const [fullest, shown] = maps[newMap] ? reach(newMap) : [];
    if (shown === false) slice.value = fullest;
    draw();
  };
}

function legend(map) {
  const stops = map.colors.map((color) => `rgb(${color})`);
  return [map.ends[0], element("i", { style: `background: linear-gradient(90deg, ${stops})` }), map.ends[1]];
}

function addStill(name, canvas) {
  const still = element("canvas", { width: SIZE / 3, height: SIZE / 3 }), map = data.maps[name];
  still.getContext("2d").drawImage(canvas, 0, 0, SIZE / 3, SIZE / 3);
  const caption = element("figcaption", {}, map.title, element("span", {}, ...legend(map)));
  document.querySelector("#stills div").append(element("figure", {}, still, caption));
  document.getElementById("stills").hidden = false;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const draws = await Promise.all(Object.keys(data.scenes).map(viewer));
const bar = document.getElementById("overlays"), scale = element("span", { id: "scale" });
for (const [name, mask] of Object.entries(data.masks).sort(([a], [b]) => (b === "tumor") - (a === "tumor"))) {
  const oninput = ({ target }) => overlay.masks[target.checked ? "add" : "delete"](name);
  const box = element("input", { type: "checkbox", name, checked: overlay.masks.has(name), oninput });
  bar.append(element("label", {}, box, element("i", { className: "swatch", style: `background: linear-gradient(90deg, ${[mask.colors[0], ...mask.colors.slice(0, 3)]})` }), mask.title));
}
const chooser = element("select", { id: "map" }, new Option("None", ""));
chooser.append(...Object.entries(data.maps).map(([name, map]) => new Option(map.title, name)));
chooser.oninput = () => {
  const map = data.maps[(overlay.map = chooser.value)];
  scale.replaceChildren(...(map ? legend(map) : []));
};
bar.append(element("label", {}, "Map", chooser), scale);
bar.addEventListener("input", ({ target }) => draws.forEach((draw) => draw(target === chooser && overlay.map)));
