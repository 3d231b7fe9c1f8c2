// A Mocha reporter that writes each result as a line of JSON as soon as it is known.
const { appendFileSync } = require("fs");
const { relative } = require("path");

module.exports = function (runner) {
  const report = `${__dirname}/report`;
  const folder = process.cwd();
  const { stringify } = JSON;
  const say = (fields) => appendFileSync(report, stringify(fields) + "\n");
  const id = (test) => `${relative(folder, test.file || test.parent.file || ".")}::${test.titlePath().join(" > ")}`;
  const result = (test, status, error) =>
    say({ test: id(test), status, message: String(error || ""), time: (test.duration || 0) / 1000 });

  runner.on("test", (test) => say({ started: id(test) }));
  runner.on("test end", (test) => say({ ended: id(test) }));
  runner.on("pass", (test) => result(test, "passed"));
  runner.on("pending", (test) => result(test, "skipped"));
  runner.on("fail", (test, error) => {
    if (test.type === "test") return result(test, "failed", error);
    // A failed hook keeps the tests beneath it from running.
    const file = test.file || (test.parent && test.parent.file);
    say({ broken: file ? relative(folder, file) : "", message: String(error) });
  });
  runner.on("end", () => say({ exit: 0 }));
};
