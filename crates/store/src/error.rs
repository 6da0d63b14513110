//! What can go wrong with a store. Each message is one whole line for the operator, and never holds a password.

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The location cannot work as it is written.
    #[error("cannot use {place} as the store: {reason}")]
    Unusable { place: String, reason: String },
    /// Stop the other server, or choose another location.
    #[error("the store {place} is in use by another server")]
    InUse { place: String },
    #[error(
        "the store {place} has format {found}, and this version reads formats up to {supported}: upgrade queuebridge"
    )]
    NewerFormat { place: String, found: u32, supported: u32 },
    /// Acknowledged commits are gone or cannot be read. Trying again does not help.
    #[error("the store {place} is damaged: {reason}")]
    Damaged { place: String, reason: String },
    /// The disk or the database failed, and may come back.
    #[error("the store {place} is unavailable: {reason}")]
    Unavailable { place: String, reason: String },
}
