//! Changes a sample in a few places: as a tree where it is JSON, by words where it is text, and else by bytes.
//!
//! Most of what it puts in comes from the target's other samples, so a changed input still speaks the parser's language.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::Input;

/// No change makes a part longer than about this.
const PART_BYTES_MAX: usize = 128 << 10;
/// Either side of each limit on nesting, and far beyond all.
const REPEATS: [usize; 14] = [2, 2, 3, 3, 5, 11, 31, 33, 65, 127, 129, 999, 1002, 20_000];
/// Stands for a value that is too deep to be built.
const DEEP: &str = "a deep value";

const NUMBERS: [&str; 24] = [
    "0",
    "-0",
    "1",
    "-1",
    "00",
    "0.1",
    "7",
    "31",
    "60",
    "255",
    "65536",
    "2147483647",
    "-2147483648",
    "4294967295",
    "253402300800",
    "9007199254740993",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "99999999999999999999999",
    "1e308",
    "-1e308",
    "1e-400",
    "1e999",
];
const SNIPPETS: [&str; 36] = [
    "",
    " ",
    "\n",
    "\t",
    "\0",
    "\"",
    "'",
    "\\",
    "\\\\",
    "\\\"",
    "\\u",
    "\\u0000",
    "\\ud800",
    "\\udc00",
    "\\ud83d\\ude00",
    "é",
    "ß",
    "İ",
    "€",
    "😀",
    "\u{feff}",
    "\u{ffff}",
    "%",
    "%00",
    "%ff",
    "%C3",
    "%2F",
    "+",
    "*",
    "?",
    ".",
    "..",
    "/",
    ":",
    "${",
    "NaN",
];
/// Lengths and counts at their extremes, as postcard, CBOR and fixed fields write them.
const BYTES: [&[u8]; 9] = [
    &[0],
    &[1],
    &[0x7f],
    &[0xff; 4],
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1],
    &[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1],
    &[0x9b, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff],
    &[0xfb, 0x7f, 0xf0, 0, 0, 0, 0, 0, 0],
];

pub struct Mutator {
    samples: Vec<Input>,
    /// For each part of an input.
    stocks: Vec<Stock>,
}

/// What the samples have in one of their parts.
#[derive(Default)]
struct Stock {
    words: Vec<String>,
    lines: Vec<String>,
    names: Vec<String>,
    values: Vec<Value>,
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    *pick(rng, choices)
}

fn pick<'a, T>(rng: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[rng.usize(..choices.len())]
}

/// Runs of letters and digits, and each other character by itself.
fn words(text: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let run = rest.find(|next: char| !next.is_ascii_alphanumeric()).unwrap_or(rest.len());
        let word;
        (word, rest) = rest.split_at(run.max(first.len_utf8()));
        words.push(word);
    }
    words
}

fn repeats(rng: &mut Rng, bytes: usize) -> usize {
    one_of(rng, &REPEATS).min(PART_BYTES_MAX / bytes.max(1)).max(1)
}

/// A short stretch of `length` things, which may be empty.
fn stretch(rng: &mut Rng, length: usize) -> std::ops::Range<usize> {
    let (start, longest) = (rng.usize(..=length), one_of(rng, &[1, 2, 4, 12]));
    start..length.min(start + rng.usize(1..=longest))
}

fn as_tree(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(|value: &Value| value.is_object() || value.is_array())
}

impl Mutator {
    pub fn new(samples: Vec<Input>) -> Self {
        let stock = |part: usize| {
            let mut stock = Stock { words: vec!["a".into()], names: vec!["a".into()], ..Stock::default() };
            stock.values.extend([
                json!(null),
                json!(true),
                json!(""),
                json!([]),
                json!({}),
                json!([[]]),
                json!([null]),
            ]);
            for text in samples.iter().map(|sample| String::from_utf8_lossy(&sample[part])) {
                stock.words.extend(words(&text).into_iter().map(String::from));
                stock.lines.extend(text.split_inclusive('\n').map(String::from));
                as_tree(&text).iter().for_each(|tree| stock.gather(tree));
            }
            stock.words.sort();
            stock.words.dedup();
            stock
        };
        Self { stocks: (0..samples[0].len()).map(stock).collect(), samples }
    }

    pub fn input(&self, seed: u64) -> Input {
        let rng = &mut Rng::with_seed(seed);
        let mut input = pick(rng, &self.samples).clone();
        for _ in 0..one_of(rng, &[1, 1, 1, 2, 2, 3, 6]) {
            // Longer parts are changed more often.
            let [one, other] = [(); 2].map(|()| rng.usize(..input.len()));
            let part = if input[one].len() >= input[other].len() { one } else { other };
            input[part] = match (rng.u8(..20), str::from_utf8(&input[part])) {
                (0, _) => pick(rng, &self.samples)[part].clone(),
                _ if input[part].len() > PART_BYTES_MAX / 2 => break,
                (2.., Ok(text)) if !text.starts_with(char::is_control) => {
                    self.stocks[part].change_text(rng, text).into()
                }
                _ => change_bytes(rng, input[part].clone()),
            };
        }
        input
    }
}

fn change_bytes(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    let span = stretch(rng, bytes.len());
    let first = span.start..span.end.min(span.start + 1);
    match rng.u8(..9) {
        0 => bytes.truncate(span.start),
        1 => _ = bytes.drain(span),
        2 => _ = bytes.splice(span.clone(), bytes[span.clone()].repeat(repeats(rng, span.len()))),
        3 | 4 => _ = bytes.splice(first, pick(rng, &BYTES).to_vec()),
        5 => bytes[span].fill(one_of(rng, &[0, 0xff])),
        6 => bytes[first].iter_mut().for_each(|byte| *byte = byte.wrapping_add(one_of(rng, &[1, 2, 0xff]))),
        7 => bytes[first].iter_mut().for_each(|byte| *byte ^= 1 << rng.u8(..8)),
        _ => rng.fill(&mut bytes[first]),
    }
    bytes
}

impl Stock {
    fn gather(&mut self, value: &Value) {
        self.values.push(value.clone());
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.gather(item)),
            Value::Object(members) => {
                self.names.extend(members.keys().cloned());
                members.values().for_each(|member| self.gather(member));
            }
            _ => {}
        }
    }

    fn change_text(&self, rng: &mut Rng, text: &str) -> String {
        match as_tree(text) {
            Some(tree) if rng.u8(..5) > 0 => self.change_tree(rng, tree),
            _ if text.contains('\n') && rng.bool() => {
                change_pieces(rng, text.split_inclusive('\n').collect(), &self.lines)
            }
            _ => change_pieces(rng, words(text), &self.words),
        }
    }

    fn change_tree(&self, rng: &mut Rng, mut tree: Value) -> String {
        let (node, name) = (descend(rng, &mut tree), pick(rng, &self.names));
        let other = pick(rng, &self.values).clone();
        match (rng.u8(..12), &mut *node) {
            (0, _) => {
                let inner = std::mem::replace(node, DEEP.into()).to_string();
                let member = format!("{{{}:", json!(name));
                let shapes = [["[", "]"].map(String::from), [member.clone(), "}".into()], [member + "[", "]}".into()]];
                let [open, close] = pick(rng, &shapes);
                let depth = repeats(rng, open.len() + close.len());
                let nest = [open.repeat(depth), inner, close.repeat(depth)].concat();
                return tree.to_string().replacen(&json!(DEEP).to_string(), &nest, 1);
            }
            (1, _) => *node = serde_json::from_str(one_of(rng, &NUMBERS)).unwrap_or_default(),
            (2, _) => *node = if rng.bool() { json!([node]) } else { json!({name: node}) },
            (5.., Value::String(text)) => *text = self.change_text(rng, text),
            (5.., Value::Number(_)) => *node = serde_json::from_str(one_of(rng, &NUMBERS)).unwrap_or_default(),
            (5..7, Value::Array(items)) => _ = items.drain(stretch(rng, items.len())),
            (7, Value::Array(items)) => {
                *items = vec![items.clone(); repeats(rng, 8 * json!(items).to_string().len())].concat()
            }
            (8.., Value::Array(items)) => items.insert(rng.usize(..=items.len()), other),
            (5..9, Value::Object(members)) if !members.is_empty() => {
                let old = members.keys().nth(rng.usize(..members.len())).expect("it has that many").clone();
                let value = members.remove(&old).filter(|_| rng.u8(..3) > 0);
                let new = if rng.bool() { name.clone() } else { self.change_text(rng, &old) };
                members.extend(value.map(|value| (new, value)));
            }
            (9.., Value::Object(members)) => _ = members.insert(name.clone(), other),
            _ => *node = other,
        }
        tree.to_string()
    }
}

fn descend<'a>(rng: &mut Rng, node: &'a mut Value) -> &'a mut Value {
    let children = node.as_array().map(Vec::len).or(node.as_object().map(|members| members.len())).unwrap_or(0);
    if children == 0 || rng.u8(..7) == 0 {
        return node;
    }
    let position = rng.usize(..children);
    let child = match node {
        Value::Object(members) => members.values_mut().nth(position),
        _ => node.get_mut(position),
    };
    descend(rng, child.expect("it has that many"))
}

/// `pieces` are words or lines.
fn change_pieces<'a>(rng: &mut Rng, mut pieces: Vec<&'a str>, stock: &'a [String]) -> String {
    let span = stretch(rng, pieces.len());
    let first = span.start..span.end.min(span.start + 1);
    let numbers: Vec<_> =
        (0..pieces.len()).filter(|at| pieces[*at].bytes().all(|byte| byte.is_ascii_digit())).collect();
    let is_among = |at: &usize, marks: &[&str]| marks.contains(&pieces[*at]);
    let open = (span.start..pieces.len()).find(|at| is_among(at, &["(", "[", "{", "<"]));
    let close = open.and_then(|open| (open..pieces.len()).find(|at| is_among(at, &[")", "]", "}", ">"])));
    let other = stock.get(rng.usize(..stock.len().max(1))).map_or("", String::as_str);
    match (rng.u8(..16), open.zip(close)) {
        (0, _) => pieces.truncate(span.start),
        (1 | 2, _) => _ = pieces.drain(span),
        (3, _) => {
            let repeated = pieces[span.clone()].repeat(repeats(rng, pieces[span.clone()].concat().len()));
            pieces.splice(span, repeated);
        }
        (4, Some((open, close))) => {
            // The word before a bracket may be a function's name.
            let (start, depth) = (open.saturating_sub(rng.usize(..2)), repeats(rng, 16));
            pieces.splice(close..=close, [pieces[close]].repeat(depth));
            pieces.splice(start..=open, pieces[start..=open].repeat(depth));
        }
        (5..8, _) if !numbers.is_empty() => pieces[one_of(rng, &numbers)] = one_of(rng, &NUMBERS),
        (8 | 9, _) => pieces.insert(span.start, one_of(rng, &SNIPPETS)),
        (10, _) => _ = pieces.splice(first, [one_of(rng, &SNIPPETS)]),
        (11, _) => pieces.insert(span.start, other),
        _ => _ = pieces.splice(first, [other]),
    }
    pieces.concat()
}
