//! Functions as URLs and as real `python3` and `node` processes.

mod handlers;
mod pool;
mod url;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use queuebridge_outbound::function::{Context, Function, ProcessSettings, Program, Response, WhenBusy};
use serde_json::Value;
use tempfile::TempDir;

use crate::endpoint::PATIENCE;

const ARN: &str = "arn:aws:lambda:us-east-1:000000000000:function:worker";

/// A folder with one executable file, and settings that run the `handler` in it.
fn deploy(runtime: &str, file: &str, source: &str) -> (TempDir, ProcessSettings) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, source).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    let handler = format!("{}.handler", file.split('.').next().unwrap());
    let settings = ProcessSettings::new(
        "worker",
        Program::for_runtime(runtime).unwrap(),
        std::sync::Arc::new(folder.path().to_owned()),
        handler,
    );
    (folder, ProcessSettings { timeout: PATIENCE, ..settings })
}

async fn invoke(function: &Function, event: Value) -> Response {
    function.invoke(event.to_string().into(), Context::new(ARN, WhenBusy::Wait)).await.unwrap()
}

#[track_caller]
fn payload(response: &Response, failed: bool) -> Value {
    assert_eq!(response.failed, failed, "{response:?}");
    serde_json::from_slice(&response.payload).unwrap()
}

#[track_caller]
fn result(response: &Response) -> Value {
    payload(response, false)
}

/// Asserts the error's type, and the end of its message.
#[track_caller]
fn assert_error(response: &Response, kind: &str, ending: &str) {
    let error = payload(response, true);
    assert!(error["errorType"] == kind && error["errorMessage"].as_str().unwrap().ends_with(ending), "{error}");
}
