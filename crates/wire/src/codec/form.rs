//! Percent-encoded text: query strings, forms and path labels.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use crate::Error;
use crate::error::common::MALFORMED_QUERY_STRING;

/// Ours. A full SendMessageBatch, the largest valid form, has about 400.
const MAX_PARAMETERS: usize = 10_000;

pub type Pair<'a> = (Cow<'a, str>, Cow<'a, str>);

/// The decoded parameters of a form or a query string, in order.
pub fn pairs(form: &[u8]) -> impl Iterator<Item = Result<Pair<'_>, Error>> {
    form.split(|&byte| byte == b'&').filter(|pair| !pair.is_empty()).enumerate().map(|(index, pair)| {
        if index >= MAX_PARAMETERS {
            return Err(MALFORMED_QUERY_STRING.with(format!("The request has more than {MAX_PARAMETERS} parameters.")));
        }
        let mut halves = pair.splitn(2, |&byte| byte == b'=');
        let mut next = || decode_component(halves.next().unwrap_or_default());
        let name = next().ok_or_else(|| not_utf8("A parameter's name"))?;
        let value = next().ok_or_else(|| not_utf8(&name))?;
        Ok((name, value))
    })
}

/// Bytes that are not UTF-8 are refused: replacing them would store something that the caller never sent.
pub fn decode_label(encoded: &[u8]) -> Option<Cow<'_, str>> {
    percent_decode(encoded).decode_utf8().ok()
}

pub fn not_utf8(what: &str) -> Error {
    MALFORMED_QUERY_STRING.with(format!("{what} is not valid UTF-8."))
}

/// In a form, unlike in a path, `+` is a space.
fn decode_component(encoded: &[u8]) -> Option<Cow<'_, str>> {
    if !encoded.contains(&b'+') {
        return decode_label(encoded);
    }
    let spaced: Vec<u8> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    decode_label(&spaced).map(|text| text.into_owned().into())
}
