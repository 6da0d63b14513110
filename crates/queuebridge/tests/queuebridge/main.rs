//! The library, as another crate's tests use it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use queuebridge::TestServer;
use serde_json::{Value, json};

fn address(server: &TestServer) -> String {
    server.endpoint().trim_start_matches("http://").into()
}

/// An unsigned call in the JSON protocol.
fn call(server: &TestServer, target: &str, body: Value) -> Value {
    let (mut socket, body, mut answer) =
        (TcpStream::connect(address(server)).unwrap(), body.to_string(), String::new());
    let head = "POST / HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/x-amz-json-1.0";
    write!(socket, "{head}\r\nX-Amz-Target: {target}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    socket.read_to_string(&mut answer).unwrap();
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}

fn send(server: &TestServer, body: &str, delay_seconds: u32) {
    call(server, "AmazonSQS.CreateQueue", json!({"QueueName": "orders"}));
    let message = json!({"QueueUrl": "orders", "MessageBody": body, "DelaySeconds": delay_seconds});
    assert!(call(server, "AmazonSQS.SendMessage", message)["MessageId"].is_string());
}

fn receive(server: &TestServer) -> Value {
    call(server, "AmazonSQS.ReceiveMessage", json!({"QueueUrl": "orders"}))["Messages"][0]["Body"].clone()
}

#[test]
fn servers_in_one_process_keep_apart() {
    let (first, second) = (TestServer::start().unwrap(), TestServer::start().unwrap());
    send(&first, "first", 0);
    send(&second, "second", 0);
    assert_eq!(receive(&first), "first");
    first.stop().unwrap();
    assert_eq!(receive(&second), "second");
}

#[test]
fn a_folder_is_free_and_complete_once_its_server_is_stopped_or_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let start = || TestServer::builder().folder(folder.path()).start();
    for end in [drop, |server: TestServer| server.stop().unwrap()] {
        let server = start().unwrap();
        assert!(start().unwrap_err().to_string().contains("in use"));
        send(&server, "kept", 0);
        end(server);
        assert_eq!(receive(&start().unwrap()), "kept");
    }
}

#[test]
fn dropping_cuts_a_running_call_short_and_the_next_start_repeats_it() {
    let (folder, function) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let config = format!("functions.silent.url = 'http://{}/'", function.local_addr().unwrap());
    let builder = TestServer::builder().folder(folder.path()).config(config).test_clock();
    let server = builder.clone().start().unwrap();
    let target = json!({"Id": "1", "Arn": "arn:aws:lambda:us-east-1:000000000000:function:silent"});
    call(&server, "AWSEvents.PutRule", json!({"Name": "all", "EventPattern": r#"{"source": ["shop"]}"#}));
    call(&server, "AWSEvents.PutTargets", json!({"Rule": "all", "Targets": [target]}));
    call(&server, "AWSEvents.PutEvents", json!({"Entries": [{"Source": "shop", "DetailType": "x", "Detail": "{}"}]}));
    let _unanswered = function.accept().unwrap();
    drop(server);

    let _server = builder.start().unwrap();
    let request = BufReader::new(function.accept().unwrap().0).lines().next().unwrap().unwrap();
    assert_eq!(request, "POST / HTTP/1.1");
}

#[tokio::test]
async fn the_test_clock_ends_a_delay() {
    let server = TestServer::builder().test_clock().start().unwrap();
    send(&server, "late", 900);
    assert_eq!(receive(&server), Value::Null);
    server.advance_clock(Duration::from_secs(900)).await.unwrap();
    assert_eq!(receive(&server), "late");
    assert!(server.advance_clock(Duration::MAX).await.unwrap_err().to_string().contains("100 years"));
}

#[test]
fn the_real_clock_cannot_be_moved() {
    let refusal = TestServer::start().unwrap().blocking_advance_clock(Duration::from_secs(1)).unwrap_err();
    assert!(refusal.to_string().contains("the clock is the real one"), "{refusal}");
}

#[test]
fn the_config_is_applied_or_refused() {
    let server =
        TestServer::builder().config("[[keys]]\nid = 'app'\nsecret = 'a secret of some length'").start().unwrap();
    let answer = call(&server, "AmazonSQS.ListQueues", json!({}));
    assert!(answer["__type"].as_str().unwrap().contains("MissingAuthenticationToken"), "{answer}");

    let refusal = TestServer::builder().config("shards = 1\nshrads = 2").start().unwrap_err();
    assert!(refusal.to_string().starts_with("the config, line 2: unknown field `shrads`"), "{refusal}");
}
