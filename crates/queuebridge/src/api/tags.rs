//! A resource's tags, under the limits that AWS's services share.

use std::collections::BTreeMap;

use wire::{Error, ErrorKind};

const TAGS_MAX: usize = 50;
const KEY_CHARS_MAX: usize = 128;
const VALUE_CHARS_MAX: usize = 256;
const RESERVED_PREFIX: &str = "aws:";

pub type Tags = BTreeMap<String, String>;

/// `tags` with `added`, which overwrite. A broken limit is an error of the service's kind `invalid`.
pub fn with(tags: &Tags, added: impl IntoIterator<Item = (String, String)>, invalid: ErrorKind) -> Result<Tags, Error> {
    let mut tags = tags.clone();
    for (key, value) in added {
        if !(1..=KEY_CHARS_MAX).contains(&key.chars().count()) {
            return Err(invalid.with(format!("A tag key must have 1 to {KEY_CHARS_MAX} characters.")));
        }
        if value.chars().count() > VALUE_CHARS_MAX {
            return Err(invalid.with(format!("The value of tag {key} has more than {VALUE_CHARS_MAX} characters.")));
        }
        if key.get(..RESERVED_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(RESERVED_PREFIX)) {
            return Err(invalid.with(format!("The tag key {key} starts with {RESERVED_PREFIX}, which is reserved.")));
        }
        tags.insert(key, value);
        if tags.len() > TAGS_MAX {
            return Err(invalid.with(format!("Too many tags: a resource can have at most {TAGS_MAX}.")));
        }
    }
    Ok(tags)
}

/// `tags` without `keys`. A key that is not there is no error.
pub fn without(tags: &Tags, keys: &[String]) -> Tags {
    let mut tags = tags.clone();
    keys.iter().for_each(|key| _ = tags.remove(key));
    tags
}
