//! A read-only view of any API value, typed or raw JSON, to be walked beside its [`Shape`].

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;

use crate::shape::{Kind, Member, Shape};
use crate::{Blob, Timestamp};

/// A request, a response or a part of one. `()` is the response of an operation that has none.
pub trait Structure: Data + Serialize {
    #[doc(hidden)]
    fn shape() -> &'static Shape;
}

pub trait Data {
    fn view(&self) -> View<'_>;

    /// A structure's member. Structs find it by position, and raw JSON by name.
    fn member(&self, _index: usize, _name: &str) -> &dyn Data {
        &ABSENT
    }

    /// Visits a map's entries, or a list's items under an empty key.
    fn each(&self, _visit: &mut dyn FnMut(&str, &dyn Data)) {}
}

#[derive(Clone, Copy, PartialEq)]
pub enum View<'a> {
    Absent,
    Blob(&'a Bytes),
    Boolean(bool),
    Double(f64),
    Integer(i64),
    String(&'a str),
    Timestamp(Timestamp),
    /// A list or a map, with its length.
    Collection(usize),
    Structure,
}

pub const ABSENT: Option<bool> = None;

/// Each member of a structure with its value, which may be absent.
pub fn members<'a>(shape: &Shape, data: &'a dyn Data) -> impl Iterator<Item = (&'static Member, &'a dyn Data)> {
    shape.members().iter().enumerate().map(move |(index, member)| (member, data.member(index, member.name)))
}

/// A little more than the value takes in XML, unless it needs much escaping.
pub fn size_hint(shape: &Shape, data: &dyn Data) -> usize {
    const PUNCTUATION: usize = 8;
    const NUMBER: usize = 24;
    let mut size = PUNCTUATION;
    match (&shape.kind, data.view()) {
        (_, View::Absent) => return 0,
        (_, View::String(text)) => size += text.len() + text.len() / 4,
        (_, View::Blob(bytes)) => size += bytes.len() + bytes.len() / 3,
        (Kind::List { item: shape, .. } | Kind::Map { value: Member { shape, .. }, .. }, _) => {
            data.each(&mut |key, value| size += key.len() + size_hint(shape, value));
        }
        (Kind::Structure { .. }, _) => {
            size += members(shape, data)
                .map(|(member, value)| member.name.len() + size_hint(member.shape, value))
                .sum::<usize>();
        }
        _ => size += NUMBER,
    }
    size
}

/// A scalar as it is written in XML and in headers. Anything else is written as nothing.
impl fmt::Display for View<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            View::Blob(bytes) => Blob(Bytes::clone(bytes)).fmt(formatter),
            View::Boolean(value) => value.fmt(formatter),
            View::Double(value) => write!(formatter, "{value:?}"),
            View::Integer(value) => value.fmt(formatter),
            View::String(value) => value.fmt(formatter),
            View::Timestamp(value) => value.fmt(formatter),
            View::Absent | View::Collection(_) | View::Structure => Ok(()),
        }
    }
}

/// `Debug` for API values: absent members are left out, and sensitive ones are hidden.
pub struct Shown<'a>(pub &'a Shape, pub &'a dyn Data);

impl fmt::Debug for Shown<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(shape, data) = *self;
        match (&shape.kind, data.view()) {
            _ if shape.sensitive => formatter.write_str("<sensitive>"),
            (Kind::Structure { name, .. }, _) => {
                let mut fields = formatter.debug_struct(name);
                for (member, value) in members(shape, data).filter(|(_, value)| value.view() != View::Absent) {
                    fields.field(member.name, &Shown(member.shape, value));
                }
                fields.finish()
            }
            (Kind::List { item, .. }, _) => {
                let mut list = formatter.debug_list();
                data.each(&mut |_, value| _ = list.entry(&Shown(item, value)));
                list.finish()
            }
            (Kind::Map { key, value }, _) => {
                let mut map = formatter.debug_map();
                data.each(&mut |name, entry| _ = map.entry(&Shown(key.shape, &name), &Shown(value.shape, entry)));
                map.finish()
            }
            (_, View::String(text)) => write!(formatter, "{text:?}"),
            (_, scalar) => write!(formatter, "{scalar}"),
        }
    }
}

macro_rules! scalars {
    ($($type:ty, $value:ident => $view:expr;)*) => {$(
        impl Data for $type {
            fn view(&self) -> View<'_> {
                let $value = self;
                $view
            }
        }
    )*};
}

scalars! {
    Blob, blob => View::Blob(&blob.0);
    bool, value => View::Boolean(*value);
    f64, value => View::Double(*value);
    i32, value => View::Integer((*value).into());
    i64, value => View::Integer(*value);
    String, text => View::String(text);
    &str, text => View::String(text);
    Timestamp, time => View::Timestamp(*time);
    (), _unit => View::Structure;
}

impl Structure for () {
    fn shape() -> &'static Shape {
        static NOTHING: Shape = Shape::new(Kind::Structure { name: "", members: &[] });
        &NOTHING
    }
}

impl<T: Data> Data for Option<T> {
    fn view(&self) -> View<'_> {
        self.as_ref().map_or(View::Absent, T::view)
    }

    fn member(&self, index: usize, name: &str) -> &dyn Data {
        self.as_ref().map_or(&ABSENT, |value| value.member(index, name))
    }

    fn each(&self, visit: &mut dyn FnMut(&str, &dyn Data)) {
        if let Some(value) = self {
            value.each(visit);
        }
    }
}

impl<T: Data> Data for Vec<T> {
    fn view(&self) -> View<'_> {
        View::Collection(self.len())
    }

    fn each(&self, visit: &mut dyn FnMut(&str, &dyn Data)) {
        self.iter().for_each(|item| visit("", item));
    }
}

impl<T: Data> Data for BTreeMap<String, T> {
    fn view(&self) -> View<'_> {
        View::Collection(self.len())
    }

    fn each(&self, visit: &mut dyn FnMut(&str, &dyn Data)) {
        self.iter().for_each(|(key, value)| visit(key, value));
    }
}

impl Data for Value {
    fn view(&self) -> View<'_> {
        match self {
            Value::Null => View::Absent,
            Value::Bool(value) => View::Boolean(*value),
            Value::Number(number) => {
                number.as_i64().map(View::Integer).or(number.as_f64().map(View::Double)).unwrap_or(View::Absent)
            }
            Value::String(text) => View::String(text),
            Value::Array(items) => View::Collection(items.len()),
            Value::Object(entries) => View::Collection(entries.len()),
        }
    }

    fn member(&self, _index: usize, name: &str) -> &dyn Data {
        &self[name]
    }

    fn each(&self, visit: &mut dyn FnMut(&str, &dyn Data)) {
        match self {
            Value::Array(items) => items.each(visit),
            Value::Object(entries) => entries.iter().for_each(|(key, value)| visit(key, value)),
            _ => {}
        }
    }
}
