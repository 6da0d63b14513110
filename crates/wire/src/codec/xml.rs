//! Query responses in XML.

use std::fmt::Write;

use crate::data::{Data, View, members, size_hint};
use crate::shape::{Kind, Shape};
use crate::{Error, Service};

/// Room for the declaration, the root element and the request id.
const ENVELOPE_BYTES: usize = 512;

pub fn result(service: Service, operation: &str, shape: &Shape, output: &dyn Data, request_id: &str) -> String {
    document(service, &format!("{operation}Response"), size_hint(shape, output), |xml| {
        // SDKs look for the element whenever the operation has an output, even one with no members.
        if !matches!(shape.kind, Kind::Structure { name: "", .. }) {
            xml.value(&format!("{operation}Result"), shape, output);
        }
        xml.element("ResponseMetadata", |xml| xml.text("RequestId", request_id));
    })
}

pub fn error(service: Service, error: &Error, fault: &str, request_id: &str) -> String {
    document(service, "ErrorResponse", error.message().len(), |xml| {
        xml.element("Error", |xml| {
            xml.text("Type", fault);
            xml.text("Code", error.kind().query_code);
            xml.text("Message", error.message());
            if service == Service::Sqs {
                xml.text("Detail", "");
            }
        });
        xml.text("RequestId", request_id);
    })
}

fn document(service: Service, root: &str, content_bytes: usize, content: impl FnOnce(&mut Xml)) -> String {
    let namespace = match service {
        Service::Cloudwatch => "http://monitoring.amazonaws.com/doc/2010-08-01/",
        Service::Iam => "https://iam.amazonaws.com/doc/2010-05-08/",
        Service::Sts => "https://sts.amazonaws.com/doc/2011-06-15/",
        _ => "http://queue.amazonaws.com/doc/2012-11-05/",
    };
    let mut xml = Xml(String::with_capacity(ENVELOPE_BYTES + content_bytes));
    _ = write!(xml.0, r#"<?xml version="1.0"?><{root} xmlns="{namespace}">"#);
    content(&mut xml);
    xml.0.extend(["</", root, ">"]);
    xml.0
}

struct Xml(String);

impl Xml {
    fn value(&mut self, name: &str, shape: &Shape, data: &dyn Data) {
        match (&shape.kind, data.view()) {
            (_, View::Absent) => {}
            (_, View::String(text)) => self.text(name, text),
            (Kind::Structure { .. }, _) => self.element(name, |xml| {
                members(shape, data).for_each(|(member, value)| xml.value(member.wire_name, member.shape, value));
            }),
            (Kind::List { item, flattened: true }, _) => data.each(&mut |_, value| self.value(name, item, value)),
            (Kind::List { item, .. }, _) => {
                self.element(name, |xml| data.each(&mut |_, value| xml.value("member", item, value)))
            }
            (Kind::Map { key, value }, _) => data.each(&mut |entry_name, entry| {
                self.element(name, |xml| {
                    xml.text(key.wire_name, entry_name);
                    xml.value(value.wire_name, value.shape, entry);
                });
            }),
            (_, scalar) => self.element(name, |xml| _ = write!(xml.0, "{scalar}")),
        }
    }

    fn element(&mut self, name: &str, content: impl FnOnce(&mut Self)) {
        self.0.extend(["<", name, ">"]);
        let start = self.0.len();
        content(self);
        if self.0.len() == start {
            self.0.insert(start - 1, '/');
        } else {
            self.0.extend(["</", name, ">"]);
        }
    }

    fn text(&mut self, name: &str, text: &str) {
        self.element(name, |Xml(out)| {
            for character in text.chars() {
                match character {
                    '&' => out.push_str("&amp;"),
                    '<' => out.push_str("&lt;"),
                    '>' => out.push_str("&gt;"),
                    '"' => out.push_str("&quot;"),
                    // A parser would turn a bare one into a line feed, and the body would fail its MD5.
                    '\r' => out.push_str("&#xD;"),
                    '\t' | '\n' => out.push(character),
                    // XML cannot carry these at all. Errors that quote bad input may hold them.
                    ..' ' | '\u{FFFE}' | '\u{FFFF}' => out.push(char::REPLACEMENT_CHARACTER),
                    _ => out.push(character),
                }
            }
        });
    }
}
