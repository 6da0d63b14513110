//! Pages of definitions. A token stands for the last name given, so changes between pages neither skip nor repeat any.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use engine::{Catalog, Definition};

pub struct Page<T> {
    pub items: Vec<Arc<T>>,
    /// Present only if there are more.
    pub next_token: Option<String>,
}

/// The token was not given for this listing. Each service words its own error.
pub struct InvalidToken;

/// Up to `limit` of the definitions whose names start with `prefix` and that `keep` accepts. `keep` must not use the
/// catalog.
pub fn page<T: Definition>(
    catalog: &Catalog,
    prefix: &str,
    token: Option<&str>,
    limit: usize,
    keep: impl Fn(&T) -> bool,
) -> Result<Page<T>, InvalidToken> {
    Ok(catalog.scan(prefix, after(prefix, token)?.as_deref(), |all: &mut dyn Iterator<Item = &Arc<T>>| {
        let mut kept = all.filter(|definition| keep(definition));
        let items: Vec<_> = kept.by_ref().take(limit).cloned().collect();
        let next_token = kept.next().and(items.last()).map(|last| token_for(last.name()));
        Page { items, next_token }
    }))
}

/// The same for a list that is not in the catalog, and is sorted by `name`. Returns the page and the next token.
pub fn slice<'a, T>(
    sorted: &'a [T],
    name: impl Fn(&T) -> &str,
    prefix: &str,
    token: Option<&str>,
    limit: usize,
) -> Result<(&'a [T], Option<String>), InvalidToken> {
    let start = after(prefix, token)?.map_or(0, |after| sorted.partition_point(|item| *name(item) <= *after));
    let (items, rest) = sorted[start..].split_at(limit.min(sorted.len() - start));
    Ok((items, rest.first().and(items.last()).map(|last| token_for(name(last)))))
}

pub fn token_for(last_name: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(last_name)
}

/// The last name given, which must start with `prefix`.
pub fn after(prefix: &str, token: Option<&str>) -> Result<Option<String>, InvalidToken> {
    token.map(|token| last_name(token).filter(|name| name.starts_with(prefix)).ok_or(InvalidToken)).transpose()
}

fn last_name(token: &str) -> Option<String> {
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()
}
