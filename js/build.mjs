// Builds the committed bundle. With --check, fails if that bundle is stale or too large.
import { readFileSync, writeFileSync } from "node:fs";
import { build, transformSync } from "esbuild";

const TARGET = "../rlwidget/ui/static/widget.js";
const MOST_BYTES = 100_000;

const cssAsText = {
  name: "css-as-text",
  setup(builder) {
    builder.onLoad({ filter: /\.css$/ }, ({ path }) => ({
      contents: transformSync(readFileSync(path, "utf8"), { loader: "css", minify: true }).code,
      loader: "text",
    }));
  },
};

const { outputFiles } = await build({
  entryPoints: ["src/index.tsx"],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  write: false,
  plugins: [cssAsText],
  banner: { js: "/* rlwidget (MIT), with Preact (MIT, Copyright 2015-present Jason Miller) */" },
});
const code = outputFiles[0].text;

if (Buffer.byteLength(code) > MOST_BYTES) {
  throw new Error(`The bundle is larger than ${MOST_BYTES} bytes.`);
}
if (!process.argv.includes("--check")) {
  writeFileSync(TARGET, code);
} else if (readFileSync(TARGET, "utf8") !== code) {
  throw new Error("The committed bundle is stale. Run `make bundle`.");
}
