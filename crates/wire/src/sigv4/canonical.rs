//! The canonical request, up to the hash of its body.

use http::request::Parts;

use super::claims::{Claims, SIGNATURE_PARAMETER};
use crate::codec::form;
use crate::error::common::INVALID_SIGNATURE;
use crate::{Error, percent_encode};

pub fn write_head(parts: &Parts, claims: &Claims, text: &mut Vec<u8>) -> Result<(), Error> {
    text.extend_from_slice(parts.method.as_str().as_bytes());
    text.push(b'\n');
    write_path(parts.uri.path(), text);
    text.push(b'\n');
    if let Some(query) = parts.uri.query() {
        write_query(query, claims.is_presigned, text)?;
    }
    text.push(b'\n');
    for name in claims.header_names() {
        write_header(parts, name, text)?;
    }
    text.push(b'\n');
    text.extend_from_slice(claims.signed_headers.as_bytes());
    text.push(b'\n');
    Ok(())
}

/// Signers drop `.` and `..` segments. Routing does not, so they are kept here, and such a path never verifies.
fn write_path(path: &str, text: &mut Vec<u8>) {
    for segment in path.split('/').filter(|segment| !segment.is_empty()) {
        text.push(b'/');
        percent_encode(segment).for_each(|piece| text.extend_from_slice(piece.as_bytes()));
    }
    if path.ends_with('/') {
        text.push(b'/');
    }
}

/// Starts from the parameters as the codecs decode them, so that what is verified is what is used.
fn write_query(query: &str, is_presigned: bool, text: &mut Vec<u8>) -> Result<(), Error> {
    let mut pairs = Vec::new();
    for pair in form::pairs(query.as_bytes()) {
        let (name, value) = pair?;
        if !(is_presigned && name == SIGNATURE_PARAMETER) {
            pairs.push([name, value].map(|half| percent_encode(&half).to_string()));
        }
    }
    pairs.sort_unstable();
    for (index, [name, value]) in pairs.iter().enumerate() {
        let separator = if index == 0 { "" } else { "&" };
        [separator, name, "=", value].iter().for_each(|piece| text.extend_from_slice(piece.as_bytes()));
    }
    Ok(())
}

fn write_header(parts: &Parts, name: &str, text: &mut Vec<u8>) -> Result<(), Error> {
    text.extend_from_slice(name.as_bytes());
    let mut separator = b':';
    for value in parts.headers.get_all(name) {
        text.push(std::mem::replace(&mut separator, b','));
        let words = value.as_bytes().split(|&byte| byte == b' ').filter(|word| !word.is_empty());
        for (index, word) in words.enumerate() {
            text.extend((index > 0).then_some(b' '));
            text.extend_from_slice(word);
        }
    }
    if separator == b':' {
        return Err(INVALID_SIGNATURE.with(format!("'{name}' is named as a 'SignedHeader', but the request lacks it.")));
    }
    text.push(b'\n');
    Ok(())
}
