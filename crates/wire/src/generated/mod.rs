//! One module a service, written by `cargo xtask codegen`, and the macros that they expand.
//!
//! A member is plain if the model requires it, and an `Option` otherwise. Enums are strings.

#[rustfmt::skip]
pub mod cloudwatch;
#[rustfmt::skip]
pub mod events;
#[rustfmt::skip]
pub mod iam;
#[rustfmt::skip]
pub mod lambda;
#[rustfmt::skip]
pub mod pipes;
#[rustfmt::skip]
pub mod scheduler;
#[rustfmt::skip]
pub mod sqs;
#[rustfmt::skip]
pub mod sts;

mod prelude {
    pub use std::collections::BTreeMap;

    pub use serde::{Deserialize, Serialize};

    pub use crate::scalar::*;
    pub use crate::service::Route;

    /// Ties a struct to the shape of the same name. Fields are numbered as the shape lists its members.
    macro_rules! structure {
        ($name:ident $(, $index:literal $field:ident)*) => {
            impl crate::Structure for $name {
                fn shape() -> &'static crate::shape::Shape {
                    &shape::$name
                }
            }

            impl crate::data::Data for $name {
                fn view(&self) -> crate::data::View<'_> {
                    crate::data::View::Structure
                }

                fn member(&self, index: usize, _name: &str) -> &dyn crate::data::Data {
                    match index {
                        $($index => &self.$field,)*
                        _ => &crate::data::ABSENT,
                    }
                }
            }

            impl std::fmt::Debug for $name {
                fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    crate::data::Shown(&shape::$name, self).fmt(formatter)
                }
            }
        };
    }

    macro_rules! operation {
        ($service:ident, $name:literal, $input:ident => $output:ty $(, payload $payload:ident)?) => {
            impl crate::Operation for $input {
                const SERVICE: crate::Service = crate::Service::$service;
                const NAME: &'static str = $name;
                type Output = $output;

                fn parse(json: &[u8]) -> serde_json::Result<Self> {
                    serde_json::from_slice(json)
                }

                $(fn set_payload(&mut self, payload: bytes::Bytes) {
                    self.$payload = Some(Blob(payload));
                })?
            }
        };
    }

    pub(super) use {operation, structure};
}
