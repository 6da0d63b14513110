use fastrand::Rng;
use queuebridge_pattern::{Buffer, Builder, Document, Kind, MAX_DETAIL_DEPTH, Value, write_json_string};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

fn random_text(rng: &mut Rng) -> String {
    let (len, rarity) = (rng.choice([3, 12, 150]).unwrap(), rng.choice([2, 60]).unwrap());
    let odd =
        ['"', '\\', '\n', '\u{1}', '\u{8}', '\u{c}', '\r', '\t', '\u{1f}', ' ', '\u{7f}', 'é', '🚀', '/', '!', ']'];
    (0..rng.usize(..len)).map(|_| if rng.u8(..rarity) == 0 { rng.choice(odd).unwrap() } else { 'a' }).collect()
}

fn random_json(rng: &mut Rng, depth: u8) -> Json {
    match rng.u8(..if depth == 0 { 5 } else { 9 }) {
        0 => rng.choice([json!(null), json!(true), json!(false)]).unwrap(),
        1 => json!(rng.i64(..) >> rng.u8(..64)),
        2 => json!(f64::from(rng.i16(..)) / 8.0),
        3 | 4 => json!(random_text(rng)),
        5 | 6 => (0..rng.u8(..4)).map(|_| random_json(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (random_text(rng), random_json(rng, depth - 1))).collect(),
    }
}

fn read(value: Value<'_>) -> Json {
    match value.kind() {
        Kind::Object => value.members().map(|(name, member)| (name, read(member))).collect(),
        Kind::Array => value.elements().map(read).collect(),
        Kind::String => json!(value.as_str()),
        _ => value.to_string().parse().unwrap(),
    }
}

#[test]
fn random_json_reads_and_writes_as_with_serde_json() {
    let (mut rng, mut buffer) = (Rng::with_seed(1), Buffer::default());
    for _ in 0..3000 {
        let json = random_json(&mut rng, 4);
        let text = if rng.bool() { format!("{json}") } else { format!(" {json:#}\r\n") };
        let document = Document::parse_in(&text, buffer).unwrap();
        assert_eq!(read(document.root()), json);
        assert_eq!(document.root().to_string(), json.to_string());
        buffer = document.into_buffer();

        let mut quoted = String::new();
        write_json_string(&text, &mut quoted);
        assert_eq!(quoted.parse::<Json>().unwrap(), text);
    }
}

#[test]
fn damaged_json_is_refused_exactly_when_serde_json_refuses_it() {
    let mut rng = Rng::with_seed(2);
    let damage: Vec<_> = "{}[]\",:\\u0 1.eE+-tn\n\u{1}\u{c}é".chars().collect();
    for _ in 0..30_000 {
        let mut chars: Vec<_> = random_json(&mut rng, 2).to_string().chars().collect();
        let at = rng.usize(..chars.len());
        match rng.u8(..4) {
            0 => chars.truncate(at),
            1 => drop(chars.remove(at)),
            2 => chars[at] = *rng.choice(&damage).unwrap(),
            _ => chars.insert(at, *rng.choice(&damage).unwrap()),
        }
        let text = String::from_iter(chars);
        assert_eq!(Document::parse(&text).is_ok(), serde_json::from_str::<&RawValue>(&text).is_ok(), "{text}");
    }
}

#[test]
fn numbers_and_escapes_stay_as_written() {
    let document =
        Document::parse(r#"[ 1.50, -0, 1E+2, 9223372036854775807, "\u00e9\/\ud83d\ude80\ud800!" ]"#).unwrap();
    assert_eq!(document.root().to_string(), r#"[1.50,-0,1E+2,9223372036854775807,"\u00e9\/\ud83d\ude80\ud800!"]"#);
    let numbers: Vec<_> = document.root().elements().map(Value::as_f64).collect();
    assert_eq!(numbers, [Some(1.5), Some(0.0), Some(100.0), None, None]);
    assert_eq!(document.root().elements().last().unwrap().as_str().unwrap(), "é/🚀\u{fffd}!");
}

#[test]
fn a_detail_is_an_object_of_at_most_a_thousand_levels() {
    let nested = |levels| format!("{}1{}", r#"{"a": "#.repeat(levels), "}".repeat(levels));
    let deepest = nested(MAX_DETAIL_DEPTH);
    let mut event = Builder::new();
    event.detail("detail", &deepest).unwrap();
    assert!(Document::parse(&event.finish().root().to_string()).is_ok());

    let error = Document::parse_detail(&nested(MAX_DETAIL_DEPTH + 1)).unwrap_err();
    assert!(error.is_too_deep());
    assert_eq!(error.to_string(), "nested deeper than 1000 levels at byte 6000");
    assert!(Document::parse(&"[".repeat(1 << 20)).unwrap_err().is_too_deep());
    assert_eq!(Document::parse_detail(" []").unwrap_err().to_string(), "expected an object at byte 1");
}

#[test]
fn a_composed_document_reads_as_its_json_would() {
    let mut record = Builder::new();
    record.string("id", "a\"b").strings("tags", ["x", "y"]).object("more", |more| _ = more.strings("none", []));
    assert!(record.detail("bad", r#"{"a": [1,"#).is_err());
    record.body("object", r#" {"a": [1]}"#).body("number", "123").body("broken", "[1,");
    let expected =
        r#"{"id":"a\"b","tags":["x","y"],"more":{"none":[]},"object":{"a":[1]},"number":"123","broken":"[1,"}"#;
    assert_eq!(record.finish().root().to_string(), expected);
}
