//! Signing keys. Deriving one costs more than the rest of a small request's check, so each thread keeps those in use.

use std::cell::RefCell;
use std::collections::HashMap;

use ring::hmac::{self, HMAC_SHA256, Key};

/// For each thread (ours). A full cache is emptied, which also rids it of past days and removed keys.
const CACHED_KEYS_MAX: usize = 1024;
/// A longer credential is verified without the cache (ours).
const CACHED_CREDENTIAL_BYTES_MAX: usize = 256;

struct Derived {
    /// What the key was derived from, since an access key id may be given a new secret.
    secret: Box<str>,
    key: Key,
}

thread_local! {
    /// By credential. Only a genuine signature adds one, so strangers cannot push any out.
    static CACHE: RefCell<HashMap<Box<str>, Derived>> = RefCell::default();
}

/// Whether `tag` signs `text`. The comparison takes the same time wherever they differ.
pub fn is_genuine(credential: &str, scope: &str, secret: &str, text: &[u8], tag: &[u8]) -> bool {
    CACHE.with_borrow_mut(|cache| {
        if let Some(Derived { key, .. }) = cache.get(credential).filter(|derived| *derived.secret == *secret) {
            return hmac::verify(key, text, tag).is_ok();
        }
        let key = derive(secret, scope);
        let is_genuine = hmac::verify(&key, text, tag).is_ok();
        if is_genuine && credential.len() <= CACHED_CREDENTIAL_BYTES_MAX {
            if cache.len() == CACHED_KEYS_MAX {
                cache.clear();
            }
            cache.insert(credential.into(), Derived { secret: secret.into(), key });
        }
        is_genuine
    })
}

fn derive(secret: &str, scope: &str) -> Key {
    let first = Key::new(HMAC_SHA256, format!("AWS4{secret}").as_bytes());
    scope.split('/').fold(first, |key, field| Key::new(HMAC_SHA256, hmac::sign(&key, field.as_bytes()).as_ref()))
}

#[test]
fn the_cache_is_bounded_and_holds_only_genuine_keys() {
    let cached = || CACHE.with_borrow(HashMap::len);
    assert!(!is_genuine("key/scope", "scope", "secret", b"text", &[0; 32]));
    assert_eq!(cached(), 0);
    let tag = hmac::sign(&derive("secret", "scope"), b"text");
    for number in 0..CACHED_KEYS_MAX + 10 {
        assert!(is_genuine(&format!("{number}/scope"), "scope", "secret", b"text", tag.as_ref()));
    }
    assert_eq!(cached(), 10);
}
