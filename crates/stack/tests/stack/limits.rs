use queuebridge_stack::TEMPLATE_BYTES_MAX;

use crate::{apply, error};

fn nested(innermost: &str, times: usize, wrap: impl Fn(usize, String) -> String) -> String {
    (0..times).fold(innermost.into(), |inner, level| wrap(level, inner))
}

#[test]
fn what_is_too_large_or_too_deep_is_refused() {
    let output = |value: String| format!("Resources: {{}}\nOutputs: {{O: {{Value: {value}}}}}");
    let ten = |item: &str| [item; 10].join(", ");
    let aliases = nested("a0: &a0 x", 12, |n, all| format!("{all}\na{0}: &a{0} [{1}]", n + 1, ten(&format!("*a{n}"))));
    let alias_chain = nested("a0: &a0 x", 100, |n, all| format!("{all}\na{0}: &a{0} [*a{n}]", n + 1));
    let conditions = nested("  C9999: true", 9999, |n, all| format!("{all}\n  C{n}: !Not [!Condition C{}]", n + 1));
    let loops = nested("{}", 9, |n, body| format!("{{'Fn::ForEach::L{n}': [V{n}, [{}], {body}]}}", ten("x")));
    let queues = nested("", 501, |n, all| format!("{all}\n  Q{n}: {{Type: AWS::SQS::Queue}}"));
    let parameters = nested("", 201, |n, all| format!("{all}\n  P{n}: {{Type: String}}"));
    for (text, expected) in [
        (format!("Resources: {{}}\nParameters:{parameters}"), "at most 200 parameters"),
        (" ".repeat(TEMPLATE_BYTES_MAX + 1), "at most 4194304 bytes"),
        ("[".repeat(100), "nest at most 48 deep"),
        (alias_chain, "nest at most 48 deep"),
        (aliases, "expands to more than 32 MiB"),
        (output(nested("x", 12, |_, inner| format!("!Sub ['{}', {{A: {inner}}}]", ten("${A}")))), "expands to more"),
        (output(nested("x", 12, |_, inner| format!("!Join [{inner}, [{}]]", ten("x")))), "expands to more"),
        (format!("Resources: {loops}"), "expands to more"),
        (format!("Resources: {{}}\nConditions:\n{conditions}"), "nest at most 128 deep"),
        ("Resources: {}\nConditions: {A: !Not [Condition: A]}".into(), "depends on itself"),
        (
            format!(
                "Resources: {{P: {{Type: AWS::SQS::QueuePolicy, Properties: {{PolicyDocument: {{a: b}}, Queues: [{}]}}}}}}",
                ["q"; 501].join(",")
            ),
            "at most 500 parts",
        ),
        (format!("Resources:{queues}"), "at most 500 resources"),
    ] {
        let error = error(&text);
        assert!(error.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn no_damaged_template_panics() {
    let samples = [
        include_str!("../../../../examples/template/template.yaml"),
        include_str!("../../../../tests/stacks/every_type.yaml"),
    ];
    let values =
        ["", "[]", "{}", "5", "é", "[[1]]", "{a: b}", "!Ref AWS::NoValue", "!If []", "!Sub []", "!GetAtt []", "''"];
    let (mut random, mut applied) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..400 {
        let sample = random.usize(..samples.len());
        let mut lines: Vec<_> = samples[sample].lines().map(String::from).collect();
        let (index, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
        let key = lines[index].split(": ").next().unwrap().trim_end_matches(':').to_owned();
        match random.u8(..4) {
            0 => lines.swap(index, other),
            1 => _ = lines.remove(index),
            _ => lines[index] = format!("{key}: {}", random.choice(values).unwrap()),
        }
        match apply(&lines.join("\n"), &[("Full", "yes")][..sample]) {
            Ok(_) => applied += 1,
            Err(error) => assert!(error.starts_with("t.yaml:"), "{error}"),
        }
    }
    assert!(applied > 40, "the damage reaches past the parser");
}
