//! Unpacks a function's zip. Nothing is written outside the folder, and the limits count what is really written.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Cursor, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use zip::ZipArchive;

/// The unpacked code must be smaller than this (AWS).
const UNPACKED_BYTES_LIMIT: u64 = 262_144_000;

/// The most files, links and folders (ours).
const ENTRIES_MAX: u32 = 200_000;

/// Why a zip was not unpacked. All but `Io` are the uploader's to mend.
#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error("Could not unzip uploaded file: {0}")]
    Invalid(String),
    #[error("Unzipped size must be smaller than {UNPACKED_BYTES_LIMIT} bytes")]
    TooLarge,
    #[error("The zip must hold at most {ENTRIES_MAX} files and folders")]
    TooManyEntries,
    #[error("Could not write the function's code: {0}")]
    Io(io::Error),
}

impl From<io::Error> for UnpackError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput, IsADirectory, NotADirectory};
        match error.kind() {
            AlreadyExists | InvalidFilename | InvalidInput | IsADirectory | NotADirectory => {
                Self::Invalid(format!("an entry's name is unusable, or clashes with another: {error}"))
            }
            _ => Self::Io(error),
        }
    }
}

fn invalid(error: impl ToString) -> UnpackError {
    UnpackError::Invalid(error.to_string())
}

/// Creates `folder`, which must not exist, and fills it; after an error it is gone. Blocks, and does not sync.
pub(super) fn unpack(zip: &[u8], folder: &Path) -> Result<(), UnpackError> {
    Unpacker { folder, bytes_left: UNPACKED_BYTES_LIMIT - 1, entries_left: ENTRIES_MAX }.run(zip)
}

struct Unpacker<'a> {
    folder: &'a Path,
    bytes_left: u64,
    entries_left: u32,
}

impl Unpacker<'_> {
    fn run(mut self, zip: &[u8]) -> Result<(), UnpackError> {
        fs::create_dir(self.folder).map_err(UnpackError::Io)?;
        self.write_entries(zip).or_else(|error| {
            fs::remove_dir_all(self.folder).map_err(UnpackError::Io)?;
            Err(error)
        })
    }

    fn write_entries(&mut self, zip: &[u8]) -> Result<(), UnpackError> {
        let mut archive = ZipArchive::new(Cursor::new(zip)).map_err(invalid)?;
        let mut links = Vec::new();
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(invalid)?;
            let name = entry.enclosed_name().ok_or_else(|| invalid("an entry would land outside the code's folder"))?;
            if entry.is_dir() {
                self.create_folders(&name)?;
                continue;
            }
            self.create_folders(name.parent().ok_or_else(|| invalid("a file has no name"))?)?;
            self.count_entry()?;
            let path = self.folder.join(name);
            if entry.is_symlink() {
                let mut target = Vec::new();
                self.copy(&mut entry, &mut target)?;
                links.push((PathBuf::from(OsString::from_vec(target)), path));
            } else {
                let mode = if entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0) { 0o755 } else { 0o644 };
                let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path)?;
                self.copy(&mut entry, &mut file)?;
            }
        }
        // Links come last, and their parents are real folders by now, so no write ever passes through one.
        Ok(links.into_iter().try_for_each(|(target, path)| symlink(target, path))?)
    }

    fn create_folders(&mut self, relative: &Path) -> Result<(), UnpackError> {
        let mut path = self.folder.to_owned();
        if path.join(relative).is_dir() {
            return Ok(());
        }
        for component in relative {
            path.push(component);
            if !path.is_dir() {
                self.count_entry()?;
                fs::create_dir(&path)?;
            }
        }
        Ok(())
    }

    fn count_entry(&mut self) -> Result<(), UnpackError> {
        self.entries_left = self.entries_left.checked_sub(1).ok_or(UnpackError::TooManyEntries)?;
        Ok(())
    }

    /// Unlike `io::copy`, this tells a damaged zip from a failing disk.
    fn copy(&mut self, entry: &mut impl Read, sink: &mut impl Write) -> Result<(), UnpackError> {
        let mut buffer = [0; 32 * 1024];
        while let count @ 1.. = entry.read(&mut buffer).map_err(invalid)? {
            self.bytes_left = self.bytes_left.checked_sub(count as u64).ok_or(UnpackError::TooLarge)?;
            sink.write_all(&buffer[..count]).map_err(UnpackError::Io)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use tempfile::TempDir;
    use zip::ZipWriter;
    use zip::write::SimpleFileOptions;

    use super::*;

    enum Entry<'a> {
        File(&'a str, u32, &'a [u8]),
        Link(&'a str, &'a str),
    }
    use Entry::{File, Link};

    fn zip(entries: &[Entry]) -> Vec<u8> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for entry in entries {
            match *entry {
                File(name, mode, content) => {
                    writer.start_file(name, SimpleFileOptions::default().unix_permissions(mode)).unwrap();
                    writer.write_all(content).unwrap();
                }
                Link(name, target) => writer.add_symlink(name, target, SimpleFileOptions::default()).unwrap(),
            }
        }
        writer.finish().unwrap().into_inner()
    }

    /// Unpacks under small limits, and checks that the refusal leaves nothing behind, in or beside the folder.
    fn refusal(zip: &[u8]) -> UnpackError {
        let parent = TempDir::new().unwrap();
        let error =
            Unpacker { folder: &parent.path().join("code"), bytes_left: 1000, entries_left: 5 }.run(zip).unwrap_err();
        assert_eq!(fs::read_dir(&parent).unwrap().count(), 0);
        error
    }

    #[test]
    fn files_links_and_executable_bits_are_kept() {
        let parent = TempDir::new().unwrap();
        let code = parent.path().join("code");
        let entries = [Link("bootstrap", "bin/run"), File("bin/run", 0o700, b"run"), File("a/b/data", 0o600, b"data")];
        unpack(&zip(&entries), &code).unwrap();
        let executable = |name| fs::metadata(code.join(name)).unwrap().permissions().mode() & 0o100 != 0;
        assert_eq!(fs::read(code.join("bootstrap")).unwrap(), b"run");
        assert!(executable("bootstrap") && !executable("a/b/data"));
    }

    #[test]
    fn nothing_lands_outside_the_folder() {
        for entries in [
            &[File("../escaped", 0o644, b"x")][..],
            &[File("a/../../escaped", 0o644, b"x")],
            &[Link("up", ".."), File("up/escaped", 0o644, b"x")],
            &[Link("up", ".."), Link("up/escaped", "x")],
            &[Link("a", "../escaped"), File("./a", 0o644, b"x")],
        ] {
            assert!(matches!(refusal(&zip(entries)), UnpackError::Invalid(_)));
        }
    }

    #[test]
    fn limits_count_what_is_written() {
        let halves = [File("a", 0o644, &[0; 600]), File("b", 0o644, &[0; 600])];
        assert!(matches!(refusal(&zip(&halves)), UnpackError::TooLarge));
        assert!(matches!(refusal(&zip(&[File("a/b/c/d/e/f", 0o644, b"")])), UnpackError::TooManyEntries));
    }

    #[test]
    fn damaged_zips_are_invalid() {
        assert!(matches!(refusal(b"not a zip"), UnpackError::Invalid(_)));
        let mut damaged = zip(&[File("a", 0o644, b"some content")]);
        damaged[33] ^= 0xff;
        assert!(matches!(refusal(&damaged), UnpackError::Invalid(_)));
    }
}
