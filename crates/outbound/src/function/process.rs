//! One process of a function, from its start to its end.
//!
//! It runs in a process group led by a watchdog, a shell that waits on a pipe from the server and kills the group
//! when that closes. Dropping a [`Process`] closes the pipe, and so does the kernel when the server dies, however it dies.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use bytes::Bytes;
use tokio::process::{Child, Command};
use tokio::time::{Instant, timeout};

use super::output::Output;
use super::runtime_api::{Event, RuntimeApi, Signal};
use super::{Context, ProcessSettings, Response};

/// The trap keeps the watchdog alive when a function signals its own group.
const WATCHDOG_SCRIPT: &str = "trap '' HUP INT QUIT TERM USR1 USR2; read -r _; kill -s KILL -- -$$";

pub(super) enum StartError {
    /// The function's program is missing or cannot be run.
    Entrypoint(String),
    /// The machine is short of something, such as processes or file descriptors.
    System(io::Error),
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

pub(super) struct Process {
    child: Child,
    /// Owns the server's end of the pipe, as its standard input.
    _watchdog: Child,
    api: RuntimeApi,
    output: Output,
    started: Instant,
    credentials_lifetime: Option<Duration>,
}

impl Process {
    pub(super) async fn start(settings: &ProcessSettings) -> Result<Self, StartError> {
        let api = RuntimeApi::bind().await?;
        let (output, writer) = Output::open(&settings.name)?;
        let started = Instant::now();
        let credentials = settings.credentials.as_ref().map(|source| source());
        let mut command = settings.command(api.address, credentials.as_ref())?;
        let (watchdog, group) = start_watchdog()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let child = command.process_group(group).kill_on_drop(true).spawn().map_err(|error| blame(&command, error))?;
        let credentials_lifetime = credentials.and_then(|credentials| credentials.lifetime);
        Ok(Self { child, _watchdog: watchdog, api, output, started, credentials_lifetime })
    }

    /// Whether the process is alive, with credentials that outlast one more call.
    pub(super) fn is_fit(&mut self, settings: &ProcessSettings) -> bool {
        let needed = self.started.elapsed().saturating_add(settings.timeout);
        matches!(self.child.try_wait(), Ok(None)) && self.credentials_lifetime.is_none_or(|lifetime| needed < lifetime)
    }

    /// Waits for the process to ask for an event, and gives it this one. After an error it has not seen the event.
    pub(super) async fn hand_over(
        &mut self,
        payload: &Bytes,
        context: &Context,
        settings: &ProcessSettings,
    ) -> Result<(), Response> {
        let limit = settings.load_timeout.max(settings.timeout);
        let wait = async {
            loop {
                let asker = match self.signal(context).await? {
                    Signal::Ready(asker) => asker,
                    Signal::Finished(load_error) => return Err(load_error),
                };
                self.output.begin(&format!("START RequestId: {} Version: $LATEST\n", context.request_id));
                let headers = context.headers(settings.timeout);
                // This fails if the process hung up while it waited.
                if asker.send(Event { request_id: context.request_id, headers, payload: payload.clone() }).is_ok() {
                    return Ok(());
                }
            }
        };
        let outcome = timeout(limit, wait).await.unwrap_or_else(|_| Err(Response::timed_out(context, limit)));
        outcome.map_err(|response| Response { log_tail: self.output.end(""), ..response })
    }

    /// Waits for the outcome of the event that was handed over. Gives the process back if it can take another.
    pub(super) async fn finish(mut self, context: &Context, settings: &ProcessSettings) -> (Response, Option<Self>) {
        let started = Instant::now();
        let wait = async {
            loop {
                if let Signal::Finished(response) = self.signal(context).await? {
                    return Ok(response);
                }
            }
        };
        let outcome = timeout(settings.timeout, wait).await;
        let outcome = outcome.unwrap_or_else(|_| Err(Response::timed_out(context, settings.timeout)));
        let (id, millis) = (context.request_id, started.elapsed().as_secs_f64() * 1000.0);
        let log_tail =
            self.output.end(&format!("END RequestId: {id}\nREPORT RequestId: {id}\tDuration: {millis:.2} ms\n"));
        match outcome {
            Ok(response) => (Response { log_tail, ..response }, Some(self)),
            Err(response) => (Response { log_tail, ..response }, None),
        }
    }

    /// The process's next signal, or the error for its exit.
    async fn signal(&mut self, context: &Context) -> Result<Signal, Response> {
        tokio::select! {
            // A process may post its outcome and exit at once.
            biased;
            Some(signal) = self.api.signals.recv() => Ok(signal),
            status = self.child.wait() => {
                Err(Response::platform_error("Runtime.ExitError", context, &describe_exit(status.ok())))
            }
        }
    }
}

/// Returns the watchdog and its process group.
fn start_watchdog() -> io::Result<(Child, i32)> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WATCHDOG_SCRIPT, "queuebridge-watchdog"]).env_clear().process_group(0);
    let watchdog = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let watchdog = watchdog.map_err(|error| io::Error::other(format!("/bin/sh: {error}")))?;
    let group = watchdog.id().expect("a child has an id until it is waited for").cast_signed();
    Ok((watchdog, group))
}

fn blame(command: &Command, error: io::Error) -> StartError {
    use io::ErrorKind::{InvalidInput, NotADirectory, NotFound, PermissionDenied};
    /// `ENOEXEC`, as for a binary of another architecture. It has no `ErrorKind`.
    const NOT_EXECUTABLE: i32 = 8;

    if matches!(error.kind(), InvalidInput | NotADirectory | NotFound | PermissionDenied)
        || error.raw_os_error() == Some(NOT_EXECUTABLE)
    {
        let command = command.as_std();
        let folder = command.get_current_dir().unwrap_or(".".as_ref());
        StartError::Entrypoint(format!(
            "Cannot run {} in {}: {error}",
            command.get_program().display(),
            folder.display()
        ))
    } else {
        StartError::System(error)
    }
}

fn describe_exit(status: Option<ExitStatus>) -> String {
    match status.map(|status| (status.code(), status.signal())) {
        Some((Some(code @ 1..), _)) => format!("Runtime exited with error: exit status {code}"),
        Some((_, Some(signal))) => format!("Runtime exited with error: signal: {signal}"),
        _ => "Runtime exited without providing a reason".to_owned(),
    }
}
