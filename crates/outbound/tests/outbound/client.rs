use std::process::{Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use queuebridge_outbound::client::{Client, Limits, Reply, SendError};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::endpoint::{Endpoint, IMPATIENCE, PATIENCE, client, listen, rerun, response};

const LIMITS: Limits = Limits { timeout: PATIENCE, body_bytes_max: 1000 };
/// More than the buffers of two sockets hold.
const LARGE_BYTES: usize = 64 << 20;
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

async fn get(client: &Client, url: &str, limits: Limits) -> Result<Reply, SendError> {
    client.send(Request::get(url).body(Bytes::new()).unwrap(), limits).await
}

async fn read_request(stream: &mut TcpStream) {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
}

async fn answer_next_connection(listener: &TcpListener, answer: &[u8]) -> TcpStream {
    let (mut stream, _) = listener.accept().await.unwrap();
    read_request(&mut stream).await;
    stream.write_all(answer).await.unwrap();
    stream
}

#[tokio::test]
async fn connections_are_kept_and_redirects_are_not_followed() {
    let endpoint = Endpoint::always(response(302, &[("location", "/elsewhere")], "moved")).await;
    let client = client();
    for _ in 0..5 {
        assert_eq!(get(&client, &endpoint.url, LIMITS).await.unwrap().status, 302);
    }
    assert_eq!((endpoint.requests().len(), endpoint.connections()), (5, 1));
}

#[tokio::test]
async fn a_connection_closed_under_the_next_request_is_replaced() {
    let (listener, url) = listen().await;
    tokio::spawn(async move {
        let mut first = answer_next_connection(&listener, OK).await;
        read_request(&mut first).await;
        drop(first);
        answer_next_connection(&listener, OK).await;
    });
    let client = client();
    for _ in 0..2 {
        assert_eq!(get(&client, &url, LIMITS).await.unwrap().body, "ok");
    }
}

#[tokio::test]
async fn a_new_connection_that_is_closed_is_the_endpoints_failure() {
    let (listener, url) = listen().await;
    tokio::spawn(async move {
        answer_next_connection(&listener, b"").await;
        answer_next_connection(&listener, OK).await;
    });
    assert!(matches!(get(&client(), &url, LIMITS).await, Err(SendError::Broken(_))));
}

#[tokio::test]
async fn an_endless_reply_is_cut() {
    let (listener, url) = listen().await;
    tokio::spawn(async move {
        let mut stream = answer_next_connection(&listener, b"HTTP/1.1 200 OK\r\n\r\n").await;
        while stream.write_all(&[b'x'; 4096]).await.is_ok() {}
    });
    let reply = get(&client(), &url, LIMITS).await.unwrap();
    assert_eq!((reply.body.len(), reply.truncated), (1000, true));
}

#[tokio::test]
async fn the_time_limit_covers_the_body() {
    let (listener, url) = listen().await;
    let (client, limits) = (client(), Limits { timeout: IMPATIENCE, ..LIMITS });
    let (_open, outcome) =
        tokio::join!(answer_next_connection(&listener, &OK[..OK.len() - 1]), get(&client, &url, limits));
    assert!(matches!(outcome, Err(SendError::TimedOut(_))));
}

fn large_request(url: &str) -> Request<Bytes> {
    Request::post(url).body(vec![0; LARGE_BYTES].into()).unwrap()
}

/// Lets the time pass at once, with every timer on the way.
async fn pass(time: Duration) {
    tokio::time::pause();
    tokio::time::sleep(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_peer_that_stops_reading_does_not_keep_its_connection() {
    for (answer, timeout) in [(&b""[..], IMPATIENCE), (OK, PATIENCE)] {
        let (listener, url) = listen().await;
        let (client, request) = (client(), large_request(&url));
        let call = client.send(request, Limits { timeout, ..LIMITS });
        let (mut stream, outcome) = tokio::join!(answer_next_connection(&listener, answer), call);
        assert_eq!(outcome.is_ok(), answer == OK);
        pass(Duration::from_secs(10)).await;
        let rest = tokio::time::timeout(PATIENCE, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await.unwrap();
        assert!(rest.unwrap() < LARGE_BYTES as u64, "the request was still being sent");
    }
}

#[tokio::test]
async fn a_peer_may_read_late_within_the_time_limit() {
    let (listener, url) = listen().await;
    let (client, request) = (client(), large_request(&url));
    let peer = async {
        let mut stream = answer_next_connection(&listener, b"").await;
        pass(Duration::from_secs(10)).await;
        stream.read_exact(&mut vec![0; LARGE_BYTES]).await.unwrap();
        stream.write_all(OK).await.unwrap();
    };
    let limits = Limits { timeout: PATIENCE + Duration::from_secs(10), ..LIMITS };
    assert_eq!(tokio::join!(peer, client.send(request, limits)).1.unwrap().body, "ok");
}

#[tokio::test]
async fn a_handshake_that_gets_no_answer_ends_without_a_limit_on_the_call() {
    let (listener, url) = listen().await;
    let (client, request) = (client(), Request::get(url.replace("http:", "https:")).body(Bytes::new()).unwrap());
    let peer = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.read_u8().await.unwrap();
        pass(Duration::from_secs(31)).await;
        stream
    };
    let (_open, outcome) = tokio::join!(peer, tokio::time::timeout(Duration::from_mins(1), client.exchange(request)));
    assert!(matches!(outcome, Ok(Err(SendError::Connect(_)))));
}

#[tokio::test]
async fn https_never_falls_back_to_plain_text() {
    let endpoint = Endpoint::always(response(200, &[], "")).await;
    let outcome = get(&client(), &endpoint.url.replace("http:", "https:"), LIMITS).await;
    assert!(matches!(outcome, Err(SendError::Connect(_))));
    assert!(endpoint.requests().is_empty());
}

/// The server ends its body by closing the socket, with no TLS alert. The client is this test, run again to trust it.
#[tokio::test]
async fn https_checks_the_certificate_and_its_name() {
    const PORT: &str = "QUEUEBRIDGE_TEST_TLS_PORT";
    const SERVER: &str = "import http.server, ssl
server = http.server.HTTPServer(('127.0.0.1', 0), http.server.BaseHTTPRequestHandler)
server.RequestHandlerClass.do_GET = lambda self: self.wfile.write(b'HTTP/1.0 200 OK\\r\\n\\r\\nok')
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('cert.pem', 'key.pem')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()";
    let fetch = async |host: &str, port: &str| get(&client(), &format!("https://{host}:{port}/"), LIMITS).await;
    if let Ok(port) = std::env::var(PORT) {
        assert_eq!(fetch("localhost", &port).await.unwrap().body, "ok");
        assert!(matches!(fetch("127.0.0.1", &port).await, Err(SendError::Connect(_))));
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    assert!(Command::new("openssl").args(request.split(' ')).current_dir(&folder).output().unwrap().status.success());
    let mut python = tokio::process::Command::new("python3");
    let mut server =
        python.args(["-c", SERVER]).current_dir(&folder).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();

    assert!(matches!(fetch("localhost", &port).await, Err(SendError::Connect(_))));
    let trusting = rerun().env(PORT, port).env("SSL_CERT_FILE", folder.path().join("cert.pem")).output().unwrap();
    assert!(trusting.status.success(), "{}", String::from_utf8_lossy(&trusting.stderr));
}
