use queuebridge_outbound::function::Concurrency;
use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use queuebridge_outbound::function::{Credentials, NotReached};
use serde_json::json;
use tokio::task::JoinSet;

use super::*;
use crate::endpoint::{IMPATIENCE, rerun};

const PID: &str = "os.getpid()";
const PID_AND_CHILD: &str = "[os.getpid(), subprocess.Popen(['sleep', '120']).pid]";

/// A function that evaluates its event.
fn evaluator(adjust: impl FnOnce(&mut ProcessSettings)) -> (TempDir, Arc<Function>) {
    let source = "import os, subprocess, time
def meet(mine, other):
    open(mine, 'w').close()
    while not os.path.exists(other): time.sleep(0.01)
handler = lambda event, context: eval(event)";
    let (folder, mut settings) = deploy("python3.13", "app.py", source);
    adjust(&mut settings);
    (folder, Arc::new(Function::processes(settings)))
}

async fn eval(function: &Function, expression: &str) -> Value {
    result(&invoke(function, json!(expression)).await)
}

async fn until(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap();
}

async fn until_ended(pids: &Value) {
    for pid in pids.as_array().unwrap() {
        let state = || Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap().stdout;
        until(|| matches!(state().trim_ascii().first(), None | Some(b'Z'))).await;
    }
}

#[tokio::test]
async fn a_process_outlives_an_error_but_not_a_crash() {
    let (_folder, function) = evaluator(|_| {});
    let first = eval(&function, PID).await;
    assert_error(&invoke(&function, json!("1 / 0")).await, "ZeroDivisionError", "");
    assert_eq!(eval(&function, PID).await, first);
    assert_error(&invoke(&function, json!("os._exit(7)")).await, "Runtime.ExitError", "exit status 7");
    assert_ne!(eval(&function, PID).await, first);
}

#[tokio::test]
async fn a_death_while_idle_does_not_fail_the_next_event() {
    let (_folder, function) = evaluator(|_| {});
    let pid = eval(&function, PID).await;
    assert!(Command::new("sh").args(["-c", &format!("kill -9 {pid}")]).status().unwrap().success());
    until_ended(&json!([pid])).await;
    assert_ne!(eval(&function, PID).await, pid);
}

#[tokio::test]
async fn a_time_out_ends_the_process_and_its_children() {
    let (_folder, function) = evaluator(|settings| settings.timeout = Duration::from_secs(2));
    let pids = eval(&function, PID_AND_CHILD).await;
    assert_error(
        &invoke(&function, json!("time.sleep(120)")).await,
        "Sandbox.Timedout",
        "Task timed out after 2.00 seconds",
    );
    until_ended(&pids).await;
    assert_eq!(eval(&function, "1").await, 1);
}

#[tokio::test]
async fn loading_has_a_time_limit() {
    let (_folder, settings) = deploy("python3.13", "app.py", "import time; time.sleep(120)");
    let function = Function::processes(ProcessSettings { timeout: IMPATIENCE, load_timeout: IMPATIENCE, ..settings });
    assert_error(&invoke(&function, json!({})).await, "Sandbox.Timedout", "");
}

#[tokio::test]
async fn calls_run_in_parallel_up_to_the_limit() {
    let (_folder, function) = evaluator(|settings| settings.concurrency = Concurrency::new(2));
    tokio::join!(eval(&function, "meet('a', 'b')"), eval(&function, "meet('b', 'a')"));
    let calls = std::iter::repeat_n(function, 50).map(|function| async move { eval(&function, PID).await });
    let pids: HashSet<_> = calls.collect::<JoinSet<_>>().join_all().await.into_iter().collect();
    assert_eq!(pids.len(), 2);
}

#[tokio::test]
async fn an_abandoned_call_keeps_its_slot_and_finishes() {
    let (folder, function) = evaluator(|settings| settings.concurrency = Concurrency::new(1));
    let pid = eval(&function, PID).await;
    tokio::select! {
        _ = eval(&function, "meet('started', 'go')") => panic!("the handler did not wait"),
        () = until(|| folder.path().join("started").exists()) => {}
    }
    let refused = function.invoke("1".into(), Context::new(ARN, WhenBusy::Throttle)).await;
    assert!(matches!(refused, Err(NotReached::Throttled(_))));
    fs::write(folder.path().join("go"), "").unwrap();
    assert_eq!(eval(&function, PID).await, pid);
}

#[tokio::test]
async fn no_concurrency_throttles_even_those_who_would_wait() {
    let (_folder, function) = evaluator(|settings| settings.concurrency = Concurrency::new(0));
    assert!(matches!(
        function.invoke("1".into(), Context::new(ARN, WhenBusy::Wait)).await,
        Err(NotReached::Throttled(_))
    ));
}

#[tokio::test]
async fn processes_end_when_idle_or_when_their_function_goes() {
    let (_folder, function) = evaluator(|settings| settings.idle_timeout = Duration::from_millis(10));
    for _ in 0..2 {
        until_ended(&eval(&function, PID_AND_CHILD).await).await;
    }
    let (_folder, function) = evaluator(|_| {});
    let pids = eval(&function, PID_AND_CHILD).await;
    drop(function);
    until_ended(&pids).await;
}

#[tokio::test]
async fn a_process_is_replaced_before_its_credentials_expire() {
    let (_folder, function) = evaluator(|settings| {
        settings.credentials = Some(Arc::new(|| Credentials {
            access_key_id: uuid::Uuid::new_v4().to_string(),
            secret_access_key: "secret".into(),
            session_token: None,
            lifetime: Some(PATIENCE),
        }));
    });
    let key = "os.environ['AWS_ACCESS_KEY_ID']";
    assert_ne!(eval(&function, key).await, eval(&function, key).await);
}

#[tokio::test]
async fn the_tail_is_the_last_4_kb_of_this_call() {
    let (_folder, function) = evaluator(|_| {});
    let tail = invoke(&function, json!("print('x' * 500_000 + 'last')")).await.log_tail;
    assert!(tail.len() == 4096 && tail.contains("xlast\nEND RequestId"), "{tail}");
    assert!(!invoke(&function, json!("1")).await.log_tail.contains("last"));
}

/// The test runs itself again as the server, with a secret in its environment.
#[tokio::test]
async fn children_neither_see_the_servers_secrets_nor_outlive_its_killing() {
    const SECRET: &str = "QUEUEBRIDGE_TEST_SECRET";
    if std::env::var_os(SECRET).is_some() {
        let (folder, function) = evaluator(|settings| settings.environment = [("OWN".into(), "own".into())].into());
        let report = eval(&function, &format!("[{PID_AND_CHILD}, dict(os.environ)]")).await;
        drop(folder);
        eprintln!("{report}");
        return tokio::time::sleep(PATIENCE).await;
    }
    let mut server = rerun().env(SECRET, "secret").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let report = BufReader::new(server.stderr.take().unwrap()).lines().next();
    server.kill().unwrap();
    server.wait().unwrap();
    let [pids, environment]: [Value; 2] = serde_json::from_str(&report.unwrap().unwrap()).unwrap();
    assert!(environment[SECRET].is_null() && environment["OWN"] == "own" && environment["AWS_REGION"] == "us-east-1");
    until_ended(&pids).await;
}
