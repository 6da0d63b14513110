//! What a function's process is started with: its command line and its environment.
//!
//! The environment starts empty, so that none of the server's secrets is inherited.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::process::Command;
use uuid::Uuid;

use super::Concurrency;

const PYTHON_CLIENT: &str = include_str!("runtimes/python.py");
const NODE_CLIENT: &str = include_str!("runtimes/node.js");

/// The server's variables that a process needs to find programs, libraries and certificates.
const INHERITED_VARIABLES: [&str; 10] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "LD_LIBRARY_PATH",
    "NODE_PATH",
    "PATH",
    "PYTHONPATH",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TMPDIR",
];

/// The variables that AWS does not let `CreateFunction` set.
pub const RESERVED_VARIABLES: [&str; 19] = [
    "_HANDLER",
    "_X_AMZN_TRACE_ID",
    "AWS_ACCESS_KEY",
    "AWS_ACCESS_KEY_ID",
    "AWS_DEFAULT_REGION",
    "AWS_EXECUTION_ENV",
    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE",
    "AWS_LAMBDA_FUNCTION_NAME",
    "AWS_LAMBDA_FUNCTION_VERSION",
    "AWS_LAMBDA_INITIALIZATION_TYPE",
    "AWS_LAMBDA_LOG_GROUP_NAME",
    "AWS_LAMBDA_LOG_STREAM_NAME",
    "AWS_LAMBDA_MAX_CONCURRENCY",
    "AWS_LAMBDA_RUNTIME_API",
    "AWS_REGION",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "LAMBDA_RUNTIME_DIR",
    "LAMBDA_TASK_ROOT",
];

/// What to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Program {
    /// A `module.function` handler, under `python3`.
    Python { runtime: String },
    /// A `file.export` handler, under `node`.
    Node { runtime: String },
    /// The folder's `bootstrap`.
    Bootstrap,
    /// Any client of the Runtime API. A path with a `/` is relative to the folder; a bare name is found on `PATH`.
    Command { program: String, arguments: Vec<String> },
}

impl Program {
    /// The program for a Lambda runtime such as `python3.13`. The installed interpreter runs, whatever the version.
    pub fn for_runtime(runtime: &str) -> Option<Self> {
        match runtime {
            _ if runtime.starts_with("python3") => Some(Self::Python { runtime: runtime.to_owned() }),
            _ if runtime.starts_with("nodejs") => Some(Self::Node { runtime: runtime.to_owned() }),
            _ if runtime.starts_with("provided") => Some(Self::Bootstrap),
            _ => None,
        }
    }

    /// Checks that there is something to run. `search_path` stands in for the server's `PATH`.
    pub fn locate(&self, folder: &Path, search_path: Option<&str>) -> Result<(), String> {
        let is_executable =
            |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let (program, _) = self.command_line(folder);
        if program.components().count() > 1 {
            let found = is_executable(&program);
            return found.then_some(()).ok_or_else(|| format!("{} is not an executable file", program.display()));
        }
        let search_path = search_path.map(Into::into).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let found = std::env::split_paths(&search_path).any(|place| is_executable(&folder.join(place).join(&program)));
        found.then_some(()).ok_or_else(|| format!("{} was not found on PATH", program.display()))
    }

    fn command_line(&self, folder: &Path) -> (PathBuf, Vec<&str>) {
        match self {
            Self::Python { .. } => ("python3".into(), vec!["-u", "-c", PYTHON_CLIENT]),
            Self::Node { .. } => ("node".into(), vec!["-e", NODE_CLIENT]),
            Self::Bootstrap => (folder.join("bootstrap"), Vec::new()),
            Self::Command { program, arguments } => {
                let path = if program.contains('/') { folder.join(program) } else { program.into() };
                (path, arguments.iter().map(String::as_str).collect())
            }
        }
    }

    fn command(&self, folder: &Path) -> Command {
        let (program, arguments) = self.command_line(folder);
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder);
        command
    }
}

/// The keys of a function's role.
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
    /// A process is retired before a call could outlast this.
    pub lifetime: Option<Duration>,
}

/// Called for each new process.
pub type CredentialSource = Arc<dyn Fn() -> Credentials + Send + Sync>;

/// Held until the last call is over, so it may be one that goes when dropped.
pub type Folder = Arc<dyn AsRef<Path> + Send + Sync>;

/// A function that runs as local processes.
#[derive(Clone)]
pub struct ProcessSettings {
    pub name: String,
    pub program: Program,
    /// The code's folder, and the working directory.
    pub folder: Folder,
    pub handler: String,
    pub region: String,
    /// Reported to the function, not enforced.
    pub memory_mb: u32,
    /// This server's URL, so that the handler's SDK calls come back to it.
    pub endpoint_url: Option<String>,
    pub credentials: Option<CredentialSource>,
    /// The function's own variables. They win over all others but `AWS_LAMBDA_RUNTIME_API`.
    pub environment: BTreeMap<String, String>,
    /// Counted from handing over the event.
    pub timeout: Duration,
    /// Loading may take the longer of this and `timeout`, as AWS loads again under the function's own limit.
    pub load_timeout: Duration,
    /// A process with no event for this long is ended.
    pub idle_timeout: Duration,
    pub concurrency: Concurrency,
}

impl fmt::Debug for ProcessSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessSettings")
            .field("name", &self.name)
            .field("folder", &(*self.folder).as_ref())
            .finish_non_exhaustive()
    }
}

impl ProcessSettings {
    /// AWS's defaults, but for idle time and concurrency, which suit one machine.
    pub fn new(name: impl Into<String>, program: Program, folder: Folder, handler: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            program,
            folder,
            handler: handler.into(),
            region: "us-east-1".to_owned(),
            memory_mb: 128,
            endpoint_url: None,
            credentials: None,
            environment: BTreeMap::new(),
            timeout: Duration::from_secs(3),
            load_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(300),
            concurrency: Concurrency::default(),
        }
    }

    pub(super) fn command(
        &self,
        runtime_api: SocketAddr,
        credentials: Option<&Credentials>,
    ) -> std::io::Result<Command> {
        let folder = std::path::absolute(&*self.folder)?;
        let mut command = self.program.command(&folder);
        command.env_clear();
        command.envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs([("LAMBDA_TASK_ROOT", &folder), ("LAMBDA_RUNTIME_DIR", &folder)]);
        command.envs(self.lambda_variables());
        if let Program::Python { runtime } | Program::Node { runtime } = &self.program {
            command.env("AWS_EXECUTION_ENV", format!("AWS_Lambda_{runtime}"));
        }
        command.envs(self.endpoint_url.iter().map(|url| ("AWS_ENDPOINT_URL", url)));
        if let Some(credentials) = credentials {
            command.env("AWS_ACCESS_KEY_ID", &credentials.access_key_id);
            command.env("AWS_SECRET_ACCESS_KEY", &credentials.secret_access_key);
            command.envs(credentials.session_token.iter().map(|token| ("AWS_SESSION_TOKEN", token)));
        }
        command.envs(&self.environment).env("AWS_LAMBDA_RUNTIME_API", runtime_api.to_string());
        Ok(command)
    }

    fn lambda_variables(&self) -> [(&'static str, String); 10] {
        [
            ("_HANDLER", self.handler.clone()),
            ("AWS_DEFAULT_REGION", self.region.clone()),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", self.memory_mb.to_string()),
            ("AWS_LAMBDA_FUNCTION_NAME", self.name.clone()),
            ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST".to_owned()),
            ("AWS_LAMBDA_INITIALIZATION_TYPE", "on-demand".to_owned()),
            ("AWS_LAMBDA_LOG_GROUP_NAME", format!("/aws/lambda/{}", self.name)),
            ("AWS_LAMBDA_LOG_STREAM_NAME", format!("[$LATEST]{}", Uuid::new_v4().simple())),
            ("AWS_REGION", self.region.clone()),
            ("TZ", ":UTC".to_owned()),
        ]
    }
}
