//! What can go wrong inside the embedded store, by what may be done next.

use std::io::{self, ErrorKind};

use crate::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the file `{file}` {problem}")]
    Damaged { file: String, problem: String },
    /// Nothing durable has changed, so it may be tried again.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// After a failed sync the system may have dropped the unwritten pages, so no later sync can be believed.
    #[error("a write to the disk failed: {0}")]
    Untrusted(io::Error),
    #[error("it has format {found}, and this version reads formats up to {supported}")]
    NewerFormat { found: u32, supported: u32 },
}

impl Fault {
    pub fn damaged(file: impl ToString, problem: impl ToString) -> Self {
        Self::Damaged { file: file.to_string(), problem: problem.to_string() }
    }

    /// For a failure to read what `file` is known to hold.
    pub fn reading(file: impl ToString, error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::damaged(file, "is missing"),
            ErrorKind::UnexpectedEof => Self::damaged(file, "is cut short"),
            _ if error.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error()) => {
                Self::damaged(file, format!("cannot be read: {error}"))
            }
            _ => Self::Io(error),
        }
    }

    pub fn is_lack_of_room(&self) -> bool {
        matches!(self, Self::Io(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
    }

    pub fn at(&self, place: &str) -> StoreError {
        let place = place.to_owned();
        match *self {
            Self::Damaged { .. } => {
                let reason = format!("{self}. Restore a backup, or see what can be saved with `queuebridge check`");
                StoreError::Damaged { place, reason }
            }
            Self::Io(_) | Self::Untrusted(_) => StoreError::Unavailable { place, reason: self.to_string() },
            Self::NewerFormat { found, supported } => StoreError::NewerFormat { place, found, supported },
        }
    }
}
