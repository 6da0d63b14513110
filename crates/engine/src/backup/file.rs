//! A backup's format, the same for every store: gzip, which sees to checksums, around a header and pages of records.

use std::io::{self, BufReader, ErrorKind, Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use shard::{FORMAT_VERSION, Timestamp};
use store::{Key, Record, Snapshot};

use super::BackupError;

/// The store's format version follows, in four bytes, and decides how the rest is read.
const MAGIC: &[u8] = b"queuebridge backup\n";
const PAGE_BYTES: usize = 1 << 20;

/// An empty one is the last.
type Page = Vec<(u16, Key, Bytes)>;

pub(super) fn write(records: Snapshot, taken_at: Timestamp, to: impl Write) -> Result<(), BackupError> {
    let mut file = GzEncoder::new(to, Compression::fast());
    file.write_all(&[MAGIC, &FORMAT_VERSION.to_be_bytes()].concat())?;
    write_part(&mut file, &taken_at)?;
    let (mut page, mut bytes) = (Page::new(), 0);
    for record in records {
        let Record { space, key, value } = record?;
        if bytes >= PAGE_BYTES {
            write_part(&mut file, &std::mem::take(&mut page))?;
            bytes = 0;
        }
        bytes += key.len() + value.len();
        page.push((space, key, value));
    }
    if !page.is_empty() {
        write_part(&mut file, &page)?;
    }
    write_part(&mut file, &Page::new())?;
    Ok(file.finish()?.flush()?)
}

fn write_part(file: &mut impl Write, part: &impl Serialize) -> io::Result<()> {
    let part = shard::encode(part);
    file.write_all(&(part.len() as u64).to_be_bytes())?;
    file.write_all(&part)
}

/// Passes on each record, and returns when the backup was taken. Only success shows that they were all whole.
pub(super) fn read(
    from: impl Read,
    mut take: impl FnMut(Record) -> Result<(), BackupError>,
) -> Result<Timestamp, BackupError> {
    let mut file = BufReader::new(GzDecoder::new(from));
    match read_array::<{ MAGIC.len() }>(&mut file) {
        Ok(magic) if magic == MAGIC => {}
        Err(BackupError::Io(error)) => return Err(error.into()),
        _ => return Err(BackupError::NotABackup),
    }
    let found = u32::from_be_bytes(read_array(&mut file)?);
    if found > FORMAT_VERSION {
        return Err(BackupError::NewerFormat(found));
    }
    let taken_at = read_part(&mut file)?;
    while let Some(page) = Some(read_part::<Page>(&mut file)?).filter(|page| !page.is_empty()) {
        page.into_iter().try_for_each(|(space, key, value)| take(Record { space, key, value }))?;
    }
    // The checksum is at the end.
    match file.read(&mut [0]).map_err(fault)? {
        0 => Ok(taken_at),
        _ => Err(BackupError::Damaged),
    }
}

fn read_array<const N: usize>(file: &mut impl Read) -> Result<[u8; N], BackupError> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).map(|()| bytes).map_err(fault)
}

fn read_part<T: DeserializeOwned>(file: &mut impl Read) -> Result<T, BackupError> {
    let (length, mut part) = (u64::from_be_bytes(read_array(file)?), Vec::new());
    // A page ends with the record that fills it, and none is this large.
    if length > 256 * PAGE_BYTES as u64 {
        return Err(BackupError::Damaged);
    }
    file.take(length).read_to_end(&mut part).map_err(fault)?;
    shard::decode(&part).map_err(|_| BackupError::Damaged)
}

fn fault(error: io::Error) -> BackupError {
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof => BackupError::Damaged,
        _ => error.into(),
    }
}

#[test]
fn a_backup_is_read_whole_or_refused() {
    let record = |number: u16| Record { space: number / 4, key: vec![number as u8], value: vec![7; 400_000].into() };
    let mut file = Vec::new();
    write(Box::new((0..9).map(record).map(Ok)), Timestamp(5), &mut file).unwrap();
    let read_all = |file: &[u8]| {
        let mut records = Vec::new();
        let keep = |record| {
            records.push(record);
            Ok(())
        };
        read(file, keep).ok().map(|taken_at| (taken_at, records))
    };
    let whole = Some((Timestamp(5), (0..9).map(record).collect()));
    assert!(read_all(&file) == whole);
    for position in (0..file.len()).step_by(file.len() / 16).chain([file.len() - 1]) {
        assert!(read_all(&file[..position]).is_none(), "cut at {position}");
        let mut changed = file.clone();
        changed[position] ^= 0x10;
        let outcome = read_all(&changed);
        assert!(outcome.is_none() || outcome == whole, "changed at {position}");
    }
}
