//! Reads the text files that people write: UTF-8, or what a byte-order mark says.

use std::fs::File;
use std::io::{Error, Read, Result};
use std::path::Path;

pub fn read(path: &Path, bytes_max: usize) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(bytes_max as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > bytes_max {
        return Err(Error::other(format!("it has more than {bytes_max} bytes")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        (text, encoding, true) => {
            let line =
                text.chars().take_while(|one| *one != char::REPLACEMENT_CHARACTER).filter(|one| *one == '\n').count()
                    + 1;
            Err(Error::other(format!("line {line} is not valid {}: save the file as UTF-8", encoding.name())))
        }
    }
}
