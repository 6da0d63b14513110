use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use store::Location;

use super::{EncryptionConfig, KeyError, Keyring};

fn material(byte: u8) -> String {
    BASE64_STANDARD.encode([byte; 32])
}

fn config(keys: Value) -> EncryptionConfig {
    serde_json::from_value(json!({"keys": keys})).unwrap()
}

fn keyring(versions: Value) -> Keyring {
    Keyring::new(&config(json!({"k": {"aliases": ["alias/a"], "versions": versions}})), &Location::Memory).unwrap()
}

#[test]
fn no_changed_or_cut_record_opens() {
    let keyring = keyring(json!({"1": material(1)}));
    let sealed = keyring.key("k").unwrap().seal(b"label", b"content");
    assert_eq!(keyring.open(&sealed).unwrap().0, "content");
    assert_ne!(keyring.key("k").unwrap().seal(b"label", b"content"), sealed);
    for position in 1..sealed.len() {
        let mut changed = sealed.to_vec();
        changed[position] ^= 1;
        assert!(keyring.open(&changed.into()).is_err() && keyring.open(&sealed.slice(..position)).is_err());
    }
}

#[test]
fn the_highest_version_seals_and_errors_name_it() {
    let sealed = keyring(json!({"9": material(9), "10": material(10)})).key("k").unwrap().seal(&[], b"content");
    let open = |versions| keyring(versions).open(&sealed).map(|(clear, _)| clear);
    assert_eq!(open(json!({"10": material(10), "11": material(11)})).unwrap(), "content");
    assert_eq!(open(json!({"9": material(9)})), Err(KeyError::MissingVersion("k".into(), 10)));
    assert_eq!(open(json!({"10": material(9)})), Err(KeyError::Wrong("k".into(), 10)));
}

#[test]
fn a_removed_key_seals_under_each_of_its_names_and_opens_nothing() {
    let keyring = keyring(json!({"1": material(1)}));
    keyring.configure(&EncryptionConfig::default(), &Location::Memory).unwrap();
    for name in ["k", "alias/a", "arn:aws:kms:us-east-1:1:key/k", "arn:aws:kms:us-east-1:1:alias/a"] {
        let sealed = keyring.data_key(name).unwrap().seal(&[], b"content");
        assert_eq!(keyring.open(&sealed).unwrap_err(), KeyError::Missing("k".into()));
        assert!(keyring.key(name).is_err());
    }
}

#[test]
fn bad_keys_are_refused_without_showing_their_material() {
    let good = json!({"1": material(1)});
    for (keys, reason) in [
        (json!({"k": {"versions": {}}}), "needs a version"),
        (json!({"k": {"versions": {"1": "hush"}}}), "must be 32 bytes"),
        (json!({"k": {"versions": {"01": material(1)}}}), "plain numbers"),
        (json!({"k": {"versions": {"1": {"env": "QUEUEBRIDGE_UNSET"}}}}), "is not set"),
        (json!({"a/b": {"versions": good}}), "only letters"),
        (json!({"k": {"aliases": ["alias/aws/sqs"], "versions": good}}), "alias/NAME"),
        (json!({"k": {"aliases": ["alias/a", "alias/a"], "versions": good}}), "twice"),
    ] {
        let config = config(keys);
        let error = Keyring::new(&config, &Location::Memory).err().unwrap();
        assert!(error.contains(reason) && !format!("{error} {config:?}").contains("hush"), "{error}");
    }
}
