//! Who may come in, and what they may do.
//!
//! Every request but for the health check or the console's files passes the [`Gate`], which yields the caller's
//! identity. Every route then states a [`Demand`], and its handler runs only with the [`Permit`] that the policies
//! give.

mod browser;
mod demand;
mod gate;
pub mod keys;

pub use self::browser::HostPattern;
pub use self::demand::{Demand, Permit};
pub use self::gate::{Gate, Visitor};
