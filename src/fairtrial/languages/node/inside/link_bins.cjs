// Link the programs of the repository's own packages into node_modules/.bin, as they are now.
// The argument holds the folder of each package.json, with the programs that may be linked already.
const fs = require("fs");
const path = require("path");

const installed = JSON.parse(process.argv[1]);

function programsOf(folder) {
  const { name, bin } = JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8"));
  return typeof bin === "string" ? { [name]: bin } : bin || {};
}

function linkedPackages(modules) {
  const inside = (folder) => fs.readdirSync(folder).map((name) => path.join(folder, name));
  return inside(modules)
    .flatMap((entry) => (path.basename(entry).startsWith("@") ? inside(entry) : [entry]))
    .filter((entry) => fs.existsSync(path.join(entry, "package.json")))
    .map((entry) => fs.realpathSync(entry));
}

const folders = Object.keys(installed).filter((folder) => fs.existsSync(folder));
for (const modules of folders.map((folder) => path.join(folder, "node_modules"))) {
  if (!fs.existsSync(modules)) continue;
  const linked = linkedPackages(modules);
  const own = folders.filter((folder) => linked.includes(fs.realpathSync(folder)));
  const linkTo = (name) => path.join(modules, ".bin", path.basename(name));
  fs.mkdirSync(path.join(modules, ".bin"), { recursive: true });
  for (const name of own.flatMap((folder) => installed[folder])) {
    fs.rmSync(linkTo(name), { force: true });
  }
  for (const folder of own) {
    for (const [name, file] of Object.entries(programsOf(folder))) {
      const program = path.resolve(folder, file);
      // A program of another package, such as the test runner, is never replaced.
      if (fs.existsSync(linkTo(name))) continue;
      fs.rmSync(linkTo(name), { force: true });
      fs.symlinkSync(program, linkTo(name));
      if (fs.existsSync(program)) fs.chmodSync(program, 0o755);
    }
  }
}
