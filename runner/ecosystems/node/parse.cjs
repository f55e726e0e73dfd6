// Parses one file with what the project itself would read it with, and runs none of it. It works from Node 10 on.
// Arguments: a copy of the file, and the file's path in the tree. The exit statuses are those of `parsers.py`.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");
const [SOUND, BROKEN, DOUBTFUL, UNKNOWN] = [0, 65, 66, 69];

const [copy, name] = process.argv.slice(-2);
const text = fs.readFileSync(copy, "utf8").replace(/^\uFEFF/, "").replace(/^#!/, "//");
const isTypeScript = /\.[cm]?tsx?$/.test(name);
const isDeclaration = /\.d\.([\w-]+\.)?[cm]?ts$/.test(name);
const loader = isTypeScript ? (name.endsWith("x") ? "tsx" : "ts") : "jsx";
const folders = [];
for (let folder = path.resolve(name); folder !== process.cwd(); ) folders.push((folder = path.dirname(folder)));

function attempt(action) {
  try {
    return action();
  } catch (error) {
    return undefined;
  }
}

const manifests = folders.map((folder) => attempt(() => require(path.join(folder, "package.json")))).filter(Boolean);
const needs = Object.keys(Object.assign({}, ...manifests.map((each) => ({ ...each.dependencies, ...each.devDependencies }))));

// Where a package is, if the project or one of the tools that bring it has it. pnpm hides those that it does not name.
function locate(id, bringers) {
  const paths = [...folders, process.env.REPLAY_PROJECT].filter(Boolean);
  for (const each of bringers) {
    const found = attempt(() => require.resolve(`${each}/package.json`, { paths }));
    if (found) paths.push(path.dirname(found));
  }
  return attempt(() => require.resolve(id, { paths }));
}

function load(id, ...bringers) {
  return attempt(() => require(locate(id, bringers)));
}

// Each of these gives a function that throws a syntax error, or nothing if the project lacks that parser.

function withNode() {
  const type = { ".mjs": "module", ".cjs": "commonjs" }[path.extname(name)] || (manifests[0] || {}).type;
  const asScript = () => vm.compileFunction(text, [], { filename: name });
  const asModule = () => new vm.SourceTextModule(text);
  const looksLikeModule = /^(import|export)[\s{]/m.test(text);
  const [first, second] = type === "module" || (!type && looksLikeModule) ? [asModule, asScript] : [asScript, asModule];
  return /\.[cm]?js$/.test(name) && vm.SourceTextModule && (() => (!type && attempt(second)) || first());
}

function withTypeScript() {
  const ts = load("typescript", "ts-node", "ts-jest", "tap", "@tapjs/test");
  return ts && ts.transpileModule && (() => {
    // It emits nothing for a declaration file, so that is read as an ordinary one.
    const fileName = isTypeScript ? `a${path.extname(name)}` : "a.jsx";
    const compilerOptions = { target: "esnext", module: "esnext", jsx: "preserve", experimentalDecorators: true };
    const { diagnostics } = ts.transpileModule(text, { fileName, compilerOptions, reportDiagnostics: true });
    for (const each of diagnostics.filter((each) => each.file)) {
      const line = each.file.getLineAndCharacterOfPosition(each.start).line + 1;
      throw new SyntaxError(`line ${line}: TS${each.code}: ${ts.flattenDiagnosticMessageText(each.messageText, " ")}`);
    }
  });
}

// From version 7 on, TypeScript is only a program.
function withTypeScriptProgram() {
  const manifest = isTypeScript && locate("typescript/package.json", []);
  return manifest && parseInt(require(manifest).version, 10) >= 7 && (() => {
    const options = ["--noEmit", "--noCheck", "--noResolve", "--ignoreConfig", "--jsx", "preserve", "--pretty", "false"];
    const program = path.join(path.dirname(manifest), "bin/tsc");
    const { stdout, status } = require("child_process").spawnSync(process.execPath, [program, ...options, copy]);
    const error = /\((\d+),\d+\): error (TS\d+: .*)/.exec(stdout);
    if (status !== 0) throw error ? new SyntaxError(`line ${error[1]}: ${error[2]}`) : new Error();
  });
}

function withBabel() {
  const babel = load("@babel/parser", "jest", "jest-cli", "jest-config", "@babel/core");
  const hasFlow = /@flow/.test(text) || needs.some((each) => /\bflow\b|react-native/.test(each));
  const types = isTypeScript ? [["typescript", { dts: isDeclaration }]] : hasFlow ? ["flow"] : [];
  const plugins = [...types, ...(loader === "ts" ? [] : ["jsx"]), "decorators-legacy", "exportDefaultFrom"];
  const options = { sourceType: "unambiguous", allowReturnOutsideFunction: true, allowUndeclaredExports: true, plugins };
  return babel && (() => babel.parse(text, options));
}

function withEsbuild() {
  const esbuild = load("esbuild", "vitest", "vite", "tsx", "tsup");
  return !isDeclaration && esbuild && (() => {
    try {
      esbuild.transformSync(text, { loader, logLevel: "silent" });
    } catch (error) {
      const [first] = error.errors || [];
      throw first && first.location ? new SyntaxError(`line ${first.location.line}: ${first.text}`) : error;
    }
  });
}

function withRolldown() {
  const rolldown = load("rolldown/parseAst", "vitest", "vite", "tsdown");
  return !isDeclaration && rolldown && (() => {
    try {
      rolldown.parseAst(text, { lang: loader }, name);
    } catch (error) {
      throw error.loc ? new SyntaxError(`line ${error.loc.line}: ${error.message.split("\n")[1]}`) : error;
    }
  });
}

function withBun() {
  return !isDeclaration && typeof Bun === "object" && (() => {
    try {
      new Bun.Transpiler({ loader }).transformSync(text);
    } catch (error) {
      const first = (error.errors || [error])[0];
      throw first.position ? new SyntaxError(`line ${first.position.line}: ${first.message}`) : error;
    }
  });
}

function withNodesTypeScript() {
  const strip = require("module").stripTypeScriptTypes;
  return !isDeclaration && loader === "ts" && strip && (() => {
    try {
      strip(text);
    } catch (error) {
      throw error.code === "ERR_INVALID_TYPESCRIPT_SYNTAX" ? new SyntaxError(error.message) : new Error();
    }
  });
}

// One parser that accepts the file is enough. A refusal is certain only from one that defines the project's language.
const TRANSPILER = /babel|typescript|esbuild|swc|webpack|rspack|roll(up|down)|parcel|react|next|vue|svelte|^(vite|tsup|tsx)$/;
const isTranspiled = needs.some((each) => TRANSPILER.test(each));
const deciding = [withTypeScript, withTypeScriptProgram, withBun];
const runsAsItIs = !isTypeScript && !isTranspiled && typeof Bun !== "object" && withNode();
const parsers = runsAsItIs ? [withNode] : [withNode, ...deciding, withEsbuild, withRolldown, withBabel, withNodesTypeScript];

let status = UNKNOWN;
let message = "";
for (const find of parsers) {
  const parse = find();
  if (!parse) continue;
  try {
    parse();
    process.exit(SOUND);
  } catch (error) {
    if (error.name !== "SyntaxError") continue;
    const decides = runsAsItIs || deciding.includes(find) || /already been declared|Duplicate|Multiple exports/.test(error.message);
    const line = find === withNode && /^.*:(\d+)\n/.exec(error.stack);
    // Node stumbles over JSX first, so any other parser's message is better.
    if (status !== BROKEN) message = (line ? `line ${line[1]}: ` : "") + error.message;
    status = decides || status === BROKEN ? BROKEN : DOUBTFUL;
  }
}
fs.writeSync(1, message);
process.exit(status);
