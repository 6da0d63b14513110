use queuebridge_outbound::function::RESULT_BYTES_MAX;
use serde_json::json;

use super::*;

async fn run(runtime: &str, file: &str, source: &str) -> Response {
    let (_folder, settings) = deploy(runtime, file, source);
    invoke(&Function::processes(settings), json!({ "n": 2 })).await
}

async fn python(source: &str) -> Response {
    run("python3.13", "app.py", source).await
}

async fn node(file: &str, source: &str) -> Response {
    run("nodejs22.x", file, source).await
}

#[tokio::test]
async fn handlers_get_the_event_and_the_context() {
    let python = "import logging
def handler(event, c):
    logging.warning('said %s', event)
    return [event, c.aws_request_id, c.invoked_function_arn, c.function_name, c.function_version, c.memory_limit_in_mb,
            c.log_group_name, c.client_context.custom, 0 < c.get_remaining_time_in_millis() <= 60000]";
    let node = "exports.handler = async (event, c) => {
        console.warn('said %s', event);
        return [event, c.awsRequestId, c.invokedFunctionArn, c.functionName, c.functionVersion, c.memoryLimitInMB,
            c.logGroupName, c.clientContext.custom, c.getRemainingTimeInMillis() > 0];
    }";
    for (runtime, file, source) in [("python3.13", "src/app.py", python), ("nodejs22.x", "src/app.js", node)] {
        let (_folder, settings) = deploy(runtime, file, source);
        let client_context = Some("{\n\"custom\": \"é\"}".to_owned());
        let context = Context { client_context, ..Context::new(ARN, WhenBusy::Wait) };
        let id = context.request_id;
        let response = Function::processes(settings).invoke("\"😀\"".into(), context).await.unwrap();
        assert_eq!(
            result(&response),
            json!(["😀", id, ARN, "worker", "$LATEST", "128", "/aws/lambda/worker", "é", true])
        );
        let lines: Vec<_> = response.log_tail.lines().collect();
        assert_eq!(lines[0], format!("START RequestId: {id} Version: $LATEST"));
        assert!(lines[1].contains(&id.to_string()) && lines[1].ends_with("said 😀"), "{lines:?}");
    }
}

#[tokio::test]
async fn python_results_are_json() {
    for (value, expected) in
        [("None", json!(null)), ("[Decimal('1.5'), Decimal(2)]", json!([1.5, 2])), ("b'7'", json!(7))]
    {
        assert_eq!(
            result(&python(&format!("from decimal import Decimal\nhandler = lambda e, c: {value}")).await),
            expected
        );
    }
}

#[tokio::test]
async fn python_errors_have_lambdas_types() {
    let oversized = format!("handler = lambda e, c: 'x' * {RESULT_BYTES_MAX} * 2");
    for (source, kind, ending) in [
        ("def handler(e, c): raise ValueError('bad')", "ValueError", "bad"),
        ("handler = lambda e, c: {1}", "Runtime.MarshalError", "not JSON serializable"),
        ("raise KeyError(1)", "KeyError", "1"),
        ("import absent", "Runtime.ImportModuleError", "No module named 'absent'"),
        ("def (", "Runtime.UserCodeSyntaxError", "line 1)"),
        ("", "Runtime.HandlerNotFound", "missing on module 'app'"),
        ("raise SystemExit(3)", "Runtime.ExitError", "Runtime exited with error: exit status 3"),
        ("def handler(e, c): raise SystemExit", "Runtime.ExitError", "Runtime exited without providing a reason"),
        (&oversized, "Function.ResponseSizeTooLarge", "(6291556 bytes)."),
    ] {
        assert_error(&python(source).await, kind, ending);
    }
}

#[tokio::test]
async fn every_style_of_node_handler_runs() {
    for (file, source) in [
        ("app.cjs", "module.exports = Object.fromEntries([['handler', async (e) => e.n]])"),
        (
            "app.mjs",
            "const zero = await 0; export const handler = async (e) => typeof require == 'undefined' && e.n + zero",
        ),
        ("app.js", "exports.handler = (e, c, callback) => setTimeout(callback, 1, null, e.n)"),
        ("app.js", "exports.handler = (e, c) => setInterval(c.succeed, 1, e.n)"),
        (
            "app.js",
            "exports.handler = (e, c, callback) => { setInterval(() => {}, 99); c.callbackWaitsForEmptyEventLoop = false; callback(null, e.n) }",
        ),
    ] {
        let (_folder, settings) = deploy("nodejs22.x", file, source);
        let function = Function::processes(settings);
        for n in 0..3 {
            assert_eq!(result(&invoke(&function, json!({ "n": n })).await), n, "{source}");
        }
    }
}

#[tokio::test]
async fn a_plain_return_counts_from_node_24_on() {
    for (runtime, expected) in [("nodejs22.x", json!(null)), ("nodejs24.x", json!(2))] {
        assert_eq!(result(&run(runtime, "app.js", "exports.handler = (e) => e.n").await), expected);
    }
}

#[tokio::test]
async fn node_errors_have_lambdas_types() {
    for (source, kind, ending) in [
        ("exports.handler = async () => { throw new TypeError('bad') }", "TypeError", "bad"),
        ("exports.handler = (e, c, callback) => callback('bad')", "string", "bad"),
        ("exports.handler = () => setTimeout(() => { throw new RangeError('late') })", "RangeError", "late"),
        ("exports.handler = () => { Promise.reject('lost') }", "Runtime.UnhandledPromiseRejection", "lost"),
        ("require('absent')", "Runtime.ImportModuleError", ""),
        ("function (", "Runtime.UserCodeSyntaxError", ""),
        ("", "Runtime.HandlerNotFound", "app.handler is undefined or not exported"),
    ] {
        assert_error(&node("app.js", source).await, kind, ending);
    }
}

#[tokio::test]
async fn a_command_speaks_the_runtime_api_itself() {
    let source = "import http.client, json, os
def call(method, path, body=None, **headers):
    connection = http.client.HTTPConnection(os.environ['AWS_LAMBDA_RUNTIME_API'])
    connection.request(method, '/2018-06-01/runtime/' + path, body, headers)
    return connection.getresponse()
id = dict(call('GET', 'invocation/next').getheaders())['Lambda-Runtime-Aws-Request-Id']
refused = [call('POST', 'invocation/other/response'), call('POST', 'init/error'), call('GET', 'invocation/next'),
           call('GET', 'absent'), call('POST', f'invocation/{id}/response', Host='example.test')]
chunks = iter([json.dumps([response.status for response in refused]).encode()])
call('POST', f'invocation/{id}/response', chunks)";
    let (_folder, settings) = deploy("provided", "client.py", source);
    let program = Program::Command { program: "python3".into(), arguments: vec!["client.py".into()] };
    let function = Function::processes(ProcessSettings { program, ..settings });
    // It exits after each event, which the next one must not notice.
    for _ in 0..3 {
        assert_eq!(result(&invoke(&function, json!({})).await), json!([400, 403, 403, 404, 403]));
    }
}

#[tokio::test]
async fn provided_runtimes_run_the_bootstrap() {
    let (folder, settings) = deploy("provided.al2023", "other", "");
    std::os::unix::fs::symlink("/usr/bin/false", folder.path().join("bootstrap")).unwrap();
    assert_error(&invoke(&Function::processes(settings), json!({})).await, "Runtime.ExitError", "exit status 1");
    assert_error(&run("provided.al2023", "other", "").await, "Runtime.InvalidEntrypoint", "(os error 2)");
}
