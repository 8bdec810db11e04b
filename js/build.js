// Bundles the package into dist/, and the page into the Python package. `make js` runs it.

import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const PAGE = "../python/tenfold/serve/static";

/** The licences of the packages that went into a bundle. */
function notices({ inputs }) {
  const folders = Object.keys(inputs).map(
    (path) => /^node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0],
  );
  const notice = (folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    return `${folder.replace("node_modules/", "")}\n\n${readFileSync(`${folder}/${file}`, "utf8")}`;
  };
  return [...new Set(folders.filter(Boolean))].sort().map(notice).join("\n\n");
}

async function bundle(outdir, entryPoints) {
  rmSync(outdir, { recursive: true, force: true });
  const { metafile } = await build({
    entryPoints,
    outdir,
    bundle: true,
    splitting: true,
    format: "esm",
    target: "es2022",
    minify: outdir === PAGE,
    metafile: true,
  });
  cpSync("generated/tenfold_bg.wasm", `${outdir}/tenfold.wasm`);
  writeFileSync(`${outdir}/licences.txt`, notices(metafile));
}

await bundle("dist", { index: "src/index.ts", worker: "src/worker.ts" });
await bundle(PAGE, { page: "page/main.ts", style: "page/style.css", worker: "src/worker.ts" });
for (const name of ["index.html", "icon.svg"]) cpSync(`page/${name}`, `${PAGE}/${name}`);
