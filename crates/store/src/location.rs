//! Where a store is, as the user writes it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::postgres;

/// Both `Display` and `Debug` leave out a password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Memory,
    Folder(PathBuf),
    /// The URL is checked on opening, because an argument parser would print a refused one with its password.
    Postgres(String),
}

impl FromStr for Location {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "" => Err("expected a folder, `memory` or a postgres:// URL"),
            "memory" => Ok(Self::Memory),
            _ if text.starts_with("postgres://") || text.starts_with("postgresql://") => {
                Ok(Self::Postgres(text.into()))
            }
            _ => Ok(Self::Folder(text.into())),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory => f.write_str("memory"),
            Self::Folder(folder) => write!(f, "{}", folder.display()),
            Self::Postgres(url) => f.write_str(&postgres::describe(url)),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_kinds_apart() {
        assert_eq!("memory".parse(), Ok(Location::Memory));
        assert_eq!("./memory".parse(), Ok(Location::Folder("./memory".into())));
        assert_eq!("postgresql://db/q".parse(), Ok(Location::Postgres("postgresql://db/q".into())));
        assert!("".parse::<Location>().is_err());
    }

    #[test]
    fn never_shows_a_password() {
        for (url, shown) in [
            ("postgres://app:secret@db:6432/queues", "postgres://app@db:6432/queues"),
            ("postgres://app:sec@ret@db/queues", "postgres://app@db:5432/queues"),
            ("postgresql://db/queues?user=app&password=secret", "postgres://app@db:5432/queues"),
            ("postgres://app:secret@db:port/queues", "postgres://..."),
        ] {
            let location: Location = url.parse().unwrap();
            assert_eq!(format!("{location} {location:?}"), format!("{shown} {shown}"));
        }
    }
}
