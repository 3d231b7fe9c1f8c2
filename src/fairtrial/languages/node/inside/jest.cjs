// Start Jest with arguments that the tests do not see: some parse the process's own.
const { run } = require(require.resolve("jest", { paths: [process.cwd()] }));

process.env.NODE_ENV = process.env.NODE_ENV || "test";
run(process.argv.splice(2));
