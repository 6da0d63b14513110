//! Just enough unsigned HTTP for the measurements that the yardstick does not make.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::thread;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

const BATCH: usize = 10;
const FILL_CONNECTIONS: usize = 64;
const BODY_BYTES: usize = 100;

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: &str) -> Result<Self> {
        Ok(Self(BufReader::new(TcpStream::connect(address)?)))
    }

    pub fn health(&mut self) -> Result<String> {
        self.exchange("GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
    }

    pub fn sqs(&mut self, operation: &str, request: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.exchange(&sqs_request(operation, request))?)?)
    }

    /// Returns the queue's URL.
    pub fn create_queue(&mut self) -> Result<Value> {
        Ok(self.sqs("CreateQueue", &json!({ "QueueName": "bench" }))?["QueueUrl"].take())
    }

    fn exchange(&mut self, request: &str) -> Result<String> {
        self.0.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.0.read_line(&mut head)? > 0, "the server closed the connection");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.context("an answer has no length")?.parse()?];
        self.0.read_exact(&mut body)?;
        let body = String::from_utf8(body)?;
        ensure!(head.starts_with("HTTP/1.1 200"), "{head}{body}");
        Ok(body)
    }
}

fn sqs_request(operation: &str, request: &Value) -> String {
    let body = request.to_string();
    format!(
        "POST / HTTP/1.1\r\nHost: localhost\r\nX-Amz-Target: AmazonSQS.{operation}\r\n\
         Content-Type: application/x-amz-json-1.0\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// Sends at least `messages` small messages.
pub fn fill(address: &str, queue_url: &Value, messages: usize) -> Result<()> {
    let entry = |id: usize| json!({ "Id": id.to_string(), "MessageBody": format!("{id:BODY_BYTES$}") });
    let entries: Vec<_> = (0..BATCH).map(entry).collect();
    let request = sqs_request("SendMessageBatch", &json!({ "QueueUrl": queue_url, "Entries": entries }));
    let send_share = || {
        let mut client = Client::connect(address)?;
        (0..messages.div_ceil(BATCH * FILL_CONNECTIONS)).try_for_each(|_| client.exchange(&request).map(drop))
    };
    thread::scope(|scope| {
        let senders: Vec<_> = (0..FILL_CONNECTIONS).map(|_| scope.spawn(send_share)).collect();
        senders.into_iter().try_for_each(|sender| sender.join().expect("a sender does not panic"))
    })
}
