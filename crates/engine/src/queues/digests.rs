//! The MD5 digests that SDKs verify. One hash cannot be split, so the bodies of a batch are hashed side by side.

use md5_many::{Md5Digest, md5, md5_many};
use shard::{Attribute, Content};

pub fn bodies_md5<'a>(bodies: impl Iterator<Item = &'a str>) -> Vec<Md5Digest> {
    let bodies: Vec<_> = bodies.map(str::as_bytes).collect();
    let mut digests = vec![Md5Digest::default(); bodies.len()];
    md5_many(&bodies, &mut digests);
    digests
}

/// Gives a digest to each content that was stored without one.
pub fn complete_md5<'a, 'b: 'a>(contents: impl Iterator<Item = &'a mut Content<'b>>) {
    let lacking: Vec<_> = contents.filter(|content| content.body_md5.is_none()).collect();
    let digests = bodies_md5(lacking.iter().map(|content| content.body));
    lacking.into_iter().zip(digests).for_each(|(content, digest)| content.body_md5 = Some(digest));
}

pub fn body_md5(content: &Content) -> String {
    hex(&content.body_md5.unwrap_or_else(|| md5(content.body.as_bytes())))
}

/// Over attributes sorted by name. There is none without attributes.
pub fn attributes_md5(attributes: &[Attribute]) -> Option<String> {
    fn add(encoded: &mut Vec<u8>, field: &[u8]) {
        encoded.extend((field.len() as u32).to_be_bytes());
        encoded.extend_from_slice(field);
    }
    let mut encoded = Vec::new();
    for Attribute { name, data_type, value } in attributes {
        add(&mut encoded, name.as_bytes());
        add(&mut encoded, data_type.as_bytes());
        encoded.push(if data_type.starts_with("Binary") { 2 } else { 1 });
        add(&mut encoded, value);
    }
    (!attributes.is_empty()).then(|| hex(&md5(&encoded)))
}

pub fn hex(bytes: &[u8]) -> String {
    base16ct::lower::encode_string(bytes)
}

#[cfg(test)]
mod tests {
    use ::md5::{Digest, Md5};

    use super::*;

    #[test]
    fn attributes_hash_as_on_aws() {
        let attributes =
            [("Author", "String", "John Grisham"), ("Title", "String", "The Whistler"), ("WeeksOn", "Number", "6")];
        let attributes =
            attributes.map(|(name, data_type, value)| Attribute { name, data_type, value: value.as_bytes() });
        assert_eq!(attributes_md5(&attributes).unwrap(), "d25a6aea97eb8f585bfa92d314504a92");
        assert_eq!(attributes_md5(&[]), None);
    }

    /// The library picks its kernel by the processor, the number of bodies and the spread of their lengths.
    #[test]
    fn batches_of_any_shape_hash_as_another_implementation_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..600 {
            let (shortest, spread) = (random.usize(..700), [0, 3, 70, 3000][round % 4]);
            let mut body = || (0..shortest + random.usize(..=spread)).map(|_| random.alphanumeric()).collect();
            let bodies: Vec<String> = (0..round % 11).map(|_| body()).collect();
            let expected: Vec<Md5Digest> = bodies.iter().map(|body| Md5::digest(body).into()).collect();
            assert_eq!(bodies_md5(bodies.iter().map(String::as_str)), expected);
        }
    }
}
