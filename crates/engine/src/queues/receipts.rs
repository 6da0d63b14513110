//! Receipt handles. Each is signed for its queue, so a made-up or misplaced one deletes nothing.

use std::hash::Hasher;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use shard::{QueueId, Receipt, Seq};
use siphasher::sip::SipHasher13;

/// The handle's version, and a partition that is reserved.
const HEADER: [u8; 2] = [1, 0];

pub struct Receipts {
    keyed: SipHasher13,
}

impl Receipts {
    pub fn new(key: [u8; 16]) -> Self {
        Self { keyed: SipHasher13::new_with_key(&key) }
    }

    fn signed(&self, queue: QueueId, receipt: Receipt) -> [u8; 22] {
        let mut bytes = [0; 22];
        bytes[..2].copy_from_slice(&HEADER);
        bytes[2..10].copy_from_slice(&receipt.seq.0.to_be_bytes());
        bytes[10..14].copy_from_slice(&receipt.receive_count.to_be_bytes());
        let mut signature = self.keyed;
        signature.write(&queue.0.to_be_bytes());
        signature.write(&bytes[..14]);
        bytes[14..].copy_from_slice(&signature.finish().to_be_bytes());
        bytes
    }

    pub fn handle(&self, queue: QueueId, receipt: Receipt) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.signed(queue, receipt))
    }

    pub fn parse(&self, queue: QueueId, handle: &str) -> Option<Receipt> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(handle).ok()?;
        let (seq, rest) = bytes.get(HEADER.len()..)?.split_first_chunk()?;
        let receipt =
            Receipt { seq: Seq(u64::from_be_bytes(*seq)), receive_count: u32::from_be_bytes(*rest.first_chunk()?) };
        (bytes == self.signed(queue, receipt)).then_some(receipt)
    }
}

#[test]
fn a_handle_is_good_only_for_its_queue_and_key() {
    let (receipts, receipt) = (Receipts::new([1; 16]), Receipt { seq: Seq(7), receive_count: 2 });
    let handle = receipts.handle(QueueId(1), receipt);
    assert_eq!(receipts.parse(QueueId(1), &handle), Some(receipt));
    assert_eq!(receipts.parse(QueueId(2), &handle), None);
    assert_eq!(Receipts::new([2; 16]).parse(QueueId(1), &handle), None);
    assert_eq!(receipts.parse(QueueId(1), &handle[..20]), None);
}
