// Serves a `file.export` handler through the Lambda Runtime API, with Node's own modules alone.
// It runs under `node -e`, so the block keeps these names out of the handler's global scope.

{
  const fs = require("node:fs");
  const { Agent, request } = require("node:http");
  const { createRequire } = require("node:module");
  const path = require("node:path");
  const { pathToFileURL } = require("node:url");
  const util = require("node:util");
  // `node -e` makes these global, which would tell an ES module that it is CommonJS.
  for (const name of ["require", "module", "exports", "__filename", "__dirname"]) delete globalThis[name];

  const { env } = process;
  const api = `http://${env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/`;
  const agent = new Agent({ keepAlive: true });
  // Runtimes before Node.js 24 ignore what a handler returns, unless it is a promise.
  const ignoresPlainReturn = Number(/nodejs(\d+)/.exec(env.AWS_EXECUTION_ENV)?.[1]) < 24;
  let requestId;
  let errorRoute = "init/error";

  const call = (method, route, body) =>
    new Promise((resolve, reject) => {
      const read = (response) => {
        const chunks = [];
        response.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
        response.on("end", () => resolve({ headers: response.headers, body: Buffer.concat(chunks).toString() }));
      };
      request(api + route, { method, agent }, read).on("error", reject).end(body);
    });

  const fault = (kind, cause) => Object.assign(new Error(String(cause)), { name: `Runtime.${kind}` });

  const report = (error) => {
    const fields =
      error instanceof Error || util.types.isNativeError(error)
        ? { errorType: error.name, errorMessage: error.message, trace: String(error.stack).split("\n") }
        : { errorType: typeof error, errorMessage: util.format("%s", error), trace: [] };
    console.error(error);
    return call("POST", errorRoute, JSON.stringify(fields));
  };

  const crash = (error) => {
    const exit = () => process.exit(1);
    report(error).then(exit, exit);
  };

  const importFile = async (name) => {
    const base = path.resolve(env.LAMBDA_TASK_ROOT, name);
    const requireHere = createRequire(path.join(env.LAMBDA_TASK_ROOT, "index.js"));
    const file = [".js", ".mjs", ".cjs"].map((extension) => base + extension).find(fs.existsSync);
    try {
      // Unlike `import`, this sees every export of a CommonJS module. A name with no file may be a package.
      return requireHere(file ?? name);
    } catch (error) {
      if (!file || !["ERR_REQUIRE_ESM", "ERR_REQUIRE_ASYNC_MODULE"].includes(error?.code)) throw error;
      return import(pathToFileURL(file));
    }
  };

  const load = async (name) => {
    const [, file, exported] = /^((?:.*\/)?[^./]+)\.([^/]+)$/.exec(name) ?? [];
    if (!file) throw fault("MalformedHandlerName", `Bad handler '${name}': it must be file.export`);
    const loaded = await importFile(file).catch((error) => {
      if (error instanceof SyntaxError) throw fault("UserCodeSyntaxError", error);
      throw /MODULE_NOT_FOUND$/.test(error?.code) ? fault("ImportModuleError", error) : error;
    });
    const handler = exported.split(".").reduce((parent, key) => parent?.[key], loaded);
    if (typeof handler !== "function") throw fault("HandlerNotFound", `${name} is undefined or not exported`);
    return handler;
  };

  const contextOf = (headers) => {
    const clientContext = headers["lambda-runtime-client-context"];
    return {
      awsRequestId: requestId,
      invokedFunctionArn: headers["lambda-runtime-invoked-function-arn"],
      functionName: env.AWS_LAMBDA_FUNCTION_NAME,
      functionVersion: env.AWS_LAMBDA_FUNCTION_VERSION,
      memoryLimitInMB: env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE,
      logGroupName: env.AWS_LAMBDA_LOG_GROUP_NAME,
      logStreamName: env.AWS_LAMBDA_LOG_STREAM_NAME,
      // Node read the header's UTF-8 as Latin-1.
      clientContext: clientContext && JSON.parse(Buffer.from(clientContext, "latin1")),
      identity: undefined,
      callbackWaitsForEmptyEventLoop: true,
      getRemainingTimeInMillis: () => Math.max(0, headers["lambda-runtime-deadline-ms"] - Date.now()),
    };
  };

  // A handler ends by its promise, its callback, the context's methods, or by leaving nothing to wait for.
  let onEmptyEventLoop;
  const run = (handler, event, context) =>
    new Promise((resolve, reject) => {
      const done = (error, result) => (error === undefined || error === null ? resolve(result) : reject(error));
      let calledBack;
      const callback = (error, result) => {
        calledBack ??= [error, result];
        if (error || !context.callbackWaitsForEmptyEventLoop) done(...calledBack);
      };
      onEmptyEventLoop = () => done(...(calledBack ?? []));
      const returned = handler(event, Object.assign(context, { done, succeed: resolve, fail: reject }), callback);
      if (typeof returned?.then === "function") {
        returned.then((result) => (calledBack ? done(...calledBack) : resolve(result)), reject);
      } else if (!ignoresPlainReturn && handler.length < 3 && returned !== undefined) {
        resolve(returned);
      }
    });

  const serveOne = async (handler) => {
    const { headers, body } = await call("GET", "invocation/next");
    requestId = headers["lambda-runtime-aws-request-id"];
    errorRoute = `invocation/${requestId}/error`;
    env._X_AMZN_TRACE_ID = headers["lambda-runtime-trace-id"];
    let result;
    try {
      result = JSON.stringify(await run(handler, JSON.parse(body || "{}"), contextOf(headers))) ?? "null";
    } catch (error) {
      return report(error);
    }
    return call("POST", `invocation/${requestId}/response`, result);
  };

  const main = async () => {
    const levels = { log: "INFO", info: "INFO", debug: "DEBUG", warn: "WARN", error: "ERROR" };
    const write = console.log;
    for (const [method, level] of Object.entries(levels)) {
      console[method] = (...values) => write("%s", [new Date().toISOString(), requestId, level, util.format(...values)].join("\t"));
    }
    process.on("uncaughtException", crash);
    process.on("unhandledRejection", (reason) => crash(fault("UnhandledPromiseRejection", reason)));
    process.on("beforeExit", () => onEmptyEventLoop?.());
    const handler = await load(env._HANDLER);
    for (;;) await serveOne(handler);
  };

  main().catch(crash);
}
