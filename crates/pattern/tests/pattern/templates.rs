use queuebridge_pattern::{Builder, Document, Path, RenderError, Template, TemplateError, Variable};

const EVENT: &str =
    r#"{"detail-type": "sale", "detail": {"s": "say \"hi\"", "n": 1.50, "o": {"k": "v", "l": ["A", 2]}}}"#;

fn compile(text: &str) -> Result<Template, TemplateError> {
    let paths = [("s", "$.detail.s"), ("n", "$.detail.n"), ("o", "$.detail.o"), ("no-ne", "$.detail.none")];
    Template::for_rule("t1", text, paths)
}

fn rule(text: &str) -> Result<String, RenderError> {
    compile(text).unwrap().render(Document::parse(EVENT).unwrap().root(), |variable| format!("{variable:?}").into())
}

fn pipe(text: &str, body: &str) -> Result<String, RenderError> {
    let mut record = Builder::new();
    record.body("body", body);
    Template::for_pipe(text).render(record.finish().root(), |variable| match variable {
        Variable::PipeEvent => body.into(),
        other => format!("{other:?}").into(),
    })
}

#[test]
fn paths_select() {
    let document = Document::parse(r#"{"a": [{"b-c/d": "x"}, {}, {"b-c/d": [1, 2]}], "e": 1, "e": 2}"#).unwrap();
    let select = |path| Path::parse(path).unwrap().select(document.root());
    assert_eq!(select("$.a[0].b-c/d").unwrap().to_json(), r#""x""#);
    assert_eq!(select("$.a[0].b-c/d").unwrap().to_text(), "x");
    assert_eq!(select("$.a[*].b-c/d").unwrap().to_text(), r#"["x",[1,2]]"#);
    assert_eq!(select("$.e").unwrap().to_text(), "2");
    assert!(["$.a[3]", "$.e.f", "$.e[*]", "$[0]"].into_iter().all(|path| select(path).is_none()));
    for text in ["", "a", "$a", "$.", "$..a", "$.a b", "$['a']", "$.a[-1]", "$.a[+1]", "$.a[0:1]", "$.a[", "x $.a"] {
        assert!(Path::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_rule_writes_each_value_for_its_place() {
    for (template, expected) in [
        (r#"{"a" : [<s>, <n>, <no-ne>], "b": <o>}"#, r#"{"a" : ["say \"hi\"", 1.50, ""], "b": {"k":"v","l":["A",2]}}"#),
        (r#"{"a": "\"<s>/<n>/<no-ne>: 1 < 2 > 0"}"#, r#"{"a": "\"say \"hi\"/1.50/: 1 < 2 > 0"}"#),
        (r#""{[ <o> <s>""#, r#""{[ {k:v,l:[A,2]} say \"hi\"""#),
        ("\"<n> one\"\n\"<o> two\"", "\"1.50 one\"\n\"{k:v,l:[A,2]} two\""),
        ("<s>", r#""say \"hi\"""#),
        ("<o>", r#"{"k":"v","l":["A",2]}"#),
        (r#""<aws.events.rule-arn> <aws.events.event.ingestion-time>""#, r#""RuleArn IngestionTime""#),
        (r#"[<aws.events.rule-name>, <aws.events.event>]"#, r#"["RuleName", {"detailType":"sale"}]"#),
    ] {
        assert_eq!(rule(template).unwrap(), expected);
    }
    assert_eq!(rule("[<aws.events.event.json>]").unwrap(), format!("[{}]", Document::parse(EVENT).unwrap().root()));
    assert_eq!(rule(r#"{"a": "<o>"}"#), Err(RenderError::InvalidJson("o".into())));
}

#[test]
fn a_bad_transformer_is_refused() {
    let message = |text| compile(text).unwrap_err().to_string();
    assert_eq!(message(r#""<s> <what>""#), "InputTemplate for target t1 contains invalid placeholder what.");
    for text in ["{<s>: 1}", r#"{"a<s>" : 1}"#] {
        assert!(message(text).ends_with("a placeholder cannot be used as an object key."), "{text}");
    }
    for text in ["", "plain <s>", r#"{"a": <s>"#, r#""\<s>""#, r#""\u00<n>""#, "1<n>"] {
        assert!(message(text).starts_with("Invalid InputTemplate for target t1 : it is neither"), "{text}");
    }
    assert!(message(r#""<aws.events.event.json>""#).ends_with("can only be the value of a JSON field."));
    for entry in [("AWS.x", "$"), ("a", "detail")] {
        assert!(Template::for_rule("t1", "{}", [entry]).unwrap_err().to_string().starts_with("InputPathsMap for"));
    }
}

#[test]
fn a_pipe_writes_each_value_for_its_place() {
    let (json, plain) = (r#"{"k": "a\"b", "n": [1]}"#, "say \"hi\"\n");
    for (template, body, expected) in [
        ("<$.body>", json, r#"{"k":"a\"b","n":[1]}"#),
        ("<$.body>", plain, plain),
        (r#"{"a": <$.body>}"#, plain, r#"{"a": "say \"hi\"\n"}"#),
        (r#"{"a": <$.body>}"#, "123", r#"{"a": "123"}"#),
        (r#"{"a": "<$.body>", "b": <$.body.n[*]>}"#, json, r#"{"a": "{k:a\"b,n:[1]}", "b": [1]}"#),
        (r#"[<$.none>, <$.bad path>]"#, json, r#"["", ""]"#),
        ("<b><$.body.k></b> <$.body> <$.none><aws.pipes.pipe-arn>", json, r#"<b>a"b</b> {k:a"b,n:[1]} PipeArn"#),
        ("[<aws.pipes.event>, <aws.pipes.event.json>]", "[ 1 ]", r#"[[1], {"body":[1]}]"#),
        ("[<aws.pipes.event>]", "x", r#"["x"]"#),
    ] {
        assert_eq!(pipe(template, body).unwrap(), expected);
    }
}

#[test]
fn output_is_bounded() {
    assert_eq!(pipe(&"<$>".repeat(2000), &"x".repeat(1 << 20)), Err(RenderError::TooLarge));
}

#[test]
fn a_template_says_what_it_reads_and_yields() {
    let template = Template::for_pipe("[<$.body.a>, <aws.pipes.pipe-name>]");
    assert!(template.is_json() && template.reads("body") && !template.reads("attributes"));
    let template = Template::for_pipe("<$>");
    assert!(!template.is_json() && template.reads("attributes"));
}
