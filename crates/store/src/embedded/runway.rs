//! Keeps blocks allocated ahead of the journal's end.
//!
//! fjall's journal is a sparse file. A sync that has to allocate blocks also writes the file system's own records, and
//! takes over twice as long as one that does not. Zeros are written only into holes, which read as zeros already, so
//! the journal's content never changes. A journal that fjall has reopened has no holes, so this begins with the next.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Allocated at a time. The next commit's sync writes it out, so more would show in that commit's latency.
const STEP_BYTES: usize = 512 << 10;
/// Larger writes make the page cache use larger pages, and each small sync then costs more.
const WRITE_BYTES: usize = 16 << 10;

pub struct Runway {
    folder: PathBuf,
    journal: PathBuf,
    /// Roughly how much can be written before the first hole.
    left: usize,
}

impl Runway {
    pub fn new(folder: PathBuf) -> Self {
        // A server that writes little never gets here.
        Self { folder, journal: PathBuf::new(), left: STEP_BYTES }
    }

    /// Follows a commit of about `bytes`. Nothing may write to the journal meanwhile.
    pub fn advance(&mut self, bytes: usize) {
        self.left = self.left.saturating_sub(bytes);
        // A commit this large hardly notices the allocation, and would overrun what was prepared.
        if self.left < STEP_BYTES / 2 && bytes < STEP_BYTES / 2 {
            self.left += STEP_BYTES;
            if let Err(error) = self.extend() {
                tracing::debug!("the journal was not allocated ahead: {error}");
            }
        }
    }

    fn extend(&mut self) -> io::Result<()> {
        let Some(journal) = newest_journal(&self.folder)? else { return Ok(()) };
        if journal != self.journal {
            (self.journal, self.left) = (journal, STEP_BYTES);
        }
        let file = File::options().write(true).open(&self.journal)?;
        let Some(hole) = first_hole(&file)? else { return Ok(()) };
        let end = (hole + STEP_BYTES as u64).min(file.metadata()?.len());
        (hole..end).step_by(WRITE_BYTES).try_for_each(|offset| {
            file.write_all_at(&[0; WRITE_BYTES][..WRITE_BYTES.min((end - offset) as usize)], offset)
        })
    }
}

fn newest_journal(folder: &Path) -> io::Result<Option<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let number = |path: &Path| path.file_name()?.to_str()?.strip_suffix(".jnl")?.parse::<u64>().ok();
    Ok(paths.into_iter().filter_map(|path| Some((number(&path)?, path))).max().map(|(_, path)| path))
}

/// The hole that runs to the end of the file, where the file system overwrites in place. On one that copies on write
/// there is nothing to gain.
#[cfg(target_os = "linux")]
fn first_hole(file: &File) -> io::Result<Option<u64>> {
    use rustix::fs::{SeekFrom, fstatfs, seek};
    const EXT4: u32 = 0xEF53;
    const XFS: u32 = 0x5846_5342;
    if !matches!(fstatfs(file)?.f_type as u32, EXT4 | XFS) {
        return Ok(None);
    }
    let hole = seek(file, SeekFrom::Hole(0))?;
    // A copied or restored journal may have holes between its records.
    Ok((seek(file, SeekFrom::Data(hole)) == Err(rustix::io::Errno::NXIO)).then_some(hole))
}

#[cfg(not(target_os = "linux"))]
fn first_hole(_: &File) -> io::Result<Option<u64>> {
    Ok(None)
}

#[test]
fn the_journal_reads_the_same_afterwards() {
    for written in [&[0][..], &[0, 100_000], &[(1 << 20) - 6]] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("7.jnl");
        let journal = File::create(&path).unwrap();
        journal.set_len(1 << 20).unwrap();
        written.iter().for_each(|offset| journal.write_all_at(b"record", *offset).unwrap());
        let (before, mut runway) = (fs::read(&path).unwrap(), Runway::new(folder.path().into()));
        (0..40).for_each(|_| runway.advance(STEP_BYTES / 8));
        assert!(fs::read(&path).unwrap() == before);
    }
}
