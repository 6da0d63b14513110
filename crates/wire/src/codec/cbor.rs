//! Bodies of Smithy's RPC v2 CBOR protocol.

use minicbor::data::{IanaTag, Type};
use minicbor::decode::Error as Malformed;
use minicbor::{Decoder, Encoder};
use serde_json::{Map, Value};

use crate::data::{self, Data, View};
use crate::error::common::SERIALIZATION;
use crate::shape::{Kind, Shape};
use crate::{Blob, Error};

/// Deeper than any request's shape (ours).
const NESTING_MAX: usize = 32;
/// CloudWatch's limit on a request. One byte of CBOR can stand for a whole value, so memory needs the bound too.
const REQUEST_BYTES_MAX: usize = 1 << 20;

/// A request's members, as JSON would have given them.
pub fn members(body: &[u8]) -> Result<Map<String, Value>, Error> {
    if body.len() > REQUEST_BYTES_MAX {
        return Err(SERIALIZATION.with(format!("A CBOR request can have at most {REQUEST_BYTES_MAX} bytes.")));
    }
    let mut decoder = Decoder::new(body);
    match if body.is_empty() { Ok(Map::new().into()) } else { read(&mut decoder, 0) } {
        Ok(Value::Object(members)) if decoder.position() == body.len() => Ok(members),
        Ok(_) => Err(SERIALIZATION.with("The request body must be one CBOR map.")),
        Err(error) => Err(SERIALIZATION.with(format!("The request body is not valid CBOR: {error}."))),
    }
}

fn read(decoder: &mut Decoder, depth: usize) -> Result<Value, Malformed> {
    if depth > NESTING_MAX {
        return Err(Malformed::message("it is nested too deeply"));
    }
    Ok(match decoder.datatype()? {
        Type::Null | Type::Undefined => decoder.skip().map(|()| Value::Null)?,
        Type::Bool => decoder.bool()?.into(),
        Type::F32 | Type::F64 => decoder.f64()?.into(),
        Type::String | Type::StringIndef => text(decoder)?.into(),
        Type::Bytes | Type::BytesIndef => {
            Blob(decoder.bytes_iter()?.collect::<Result<Vec<_>, _>>()?.concat().into()).to_string().into()
        }
        // A time is tagged epoch seconds.
        Type::Tag => decoder.tag().and_then(|_| read(decoder, depth + 1))?,
        Type::Array | Type::ArrayIndef => {
            let length = decoder.array()?;
            items(decoder, length, |decoder| read(decoder, depth + 1))?.into()
        }
        Type::Map | Type::MapIndef => {
            let length = decoder.map()?;
            Value::from_iter(items(decoder, length, |decoder| Ok((text(decoder)?, read(decoder, depth + 1)?)))?)
        }
        _ => decoder.i64()?.into(),
    })
}

fn text(decoder: &mut Decoder) -> Result<String, Malformed> {
    decoder.str_iter()?.collect()
}

/// Without a `length`, a break ends them.
fn items<T>(
    decoder: &mut Decoder,
    length: Option<u64>,
    item: impl Fn(&mut Decoder) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    let mut all = Vec::new();
    while length != Some(all.len() as u64) {
        if length.is_none() && decoder.datatype()? == Type::Break {
            decoder.set_position(decoder.position() + 1);
            break;
        }
        all.push(item(decoder)?);
    }
    Ok(all)
}

// Writes to a vector cannot fail, so their results are dropped below.

pub fn encode(shape: &Shape, output: &dyn Data) -> Vec<u8> {
    let mut encoder = Encoder::new(Vec::new());
    write(&mut encoder, shape, output);
    encoder.into_writer()
}

/// An error's members, which are all text.
pub fn encode_texts(members: &Map<String, Value>) -> Vec<u8> {
    let mut encoder = Encoder::new(Vec::new());
    _ = encoder.map(members.len() as u64);
    for (name, value) in members {
        _ = encoder.str(name).and_then(|encoder| encoder.str(value.as_str().unwrap_or_default()));
    }
    encoder.into_writer()
}

fn write(encoder: &mut Encoder<Vec<u8>>, shape: &Shape, data: &dyn Data) {
    match (&shape.kind, data.view()) {
        (_, View::Absent) => _ = encoder.null(),
        (_, View::Blob(bytes)) => _ = encoder.bytes(bytes),
        (_, View::Boolean(value)) => _ = encoder.bool(value),
        (_, View::Double(value)) => _ = encoder.f64(value),
        (_, View::Integer(value)) => _ = encoder.i64(value),
        (_, View::String(text)) => _ = encoder.str(text),
        (_, View::Timestamp(time)) => {
            _ = encoder.tag(IanaTag::Timestamp).and_then(|encoder| encoder.f64(time.as_millis() as f64 / 1000.0));
        }
        (Kind::List { item, .. }, View::Collection(length)) => {
            _ = encoder.array(length as u64);
            data.each(&mut |_, value| write(encoder, item, value));
        }
        (Kind::Map { value: member, .. }, View::Collection(length)) => {
            _ = encoder.map(length as u64);
            data.each(&mut |key, value| {
                _ = encoder.str(key);
                write(encoder, member.shape, value);
            });
        }
        (_, View::Structure | View::Collection(_)) => {
            let present = || data::members(shape, data).filter(|(_, value)| value.view() != View::Absent);
            _ = encoder.map(present().count() as u64);
            for (member, value) in present() {
                _ = encoder.str(member.name);
                write(encoder, member.shape, value);
            }
        }
    }
}
