//! The ordered index from keys to places: a B+ tree whose pages lie in segments and are never overwritten.
//!
//! A queue adds keys at one end of a range and deletes them at the other, so a checkpoint rewrites few pages, and a
//! deletion leaves nothing behind for scans to step over. Pages are cached by the operating system only.

mod page;
mod read;
mod rewrite;

pub use self::page::{Entry, Page};
pub use self::read::{Finder, Scan};
pub use self::rewrite::{Edit, rewrite};
