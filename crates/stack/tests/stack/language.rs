use serde_json::json;

use crate::apply;

const HEAD: &str = "
Parameters:
  Names: {Type: CommaDelimitedList, Default: 'a, b'}
  Size: {Type: Number, Default: 5}
  On: {Type: String, Default: true}
Mappings:
  Sizes: {eu-west-1: {5: small}}
Conditions:
  Both: !And [!Condition IsOn, !Not [!Equals [!Ref Size, '6']]]
  IsOn: !Equals [!Ref On, True]
  Neither: !Or [!Not [Condition: Both], !Equals [a, b]]
Resources:
  Q: {Type: AWS::SQS::Queue, Properties: {QueueName: q}}
Outputs:
  It:
    Value: ";

#[test]
fn functions_give_what_cloudformation_gives() {
    for (expression, expected) in [
        ("!GetAtt Q.Arn", "arn:aws:sqs:eu-west-1:111111111111:q"),
        ("{'Fn::GetAtt': [Q, QueueName]}", "q"),
        ("!Sub '${AWS::StackName}/${Q.QueueName}/${!Kept}/${Size}/${'", "app/q/${Kept}/5/${"),
        ("!Sub ['${Size}${A}', {Size: '${A}', A: !Ref Size}]", "${A}5"),
        ("!Join ['-', [1.10, 007, 2012-10-17, OFF, !Ref 'AWS::NoValue']]", "1.10-007-2012-10-17-OFF"),
        ("!Join ['+', !Ref Names]", "a+b"),
        ("!Select ['1', !Split [',', 'x,y']]", "y"),
        ("!Select [0, !GetAZs '']", "eu-west-1a"),
        ("!FindInMap [Sizes, !Ref 'AWS::Region', !Ref Size]", "small"),
        ("!FindInMap [Sizes, a, b, DefaultValue: none]", "none"),
        ("!If [Both, !If [Neither, !Ref Missing, inner], outer]", "inner"),
        ("!Base64 hi", "aGk="),
        ("{'Fn::Length': !Ref Names}", "2"),
        ("{'Fn::ToJsonString': {a: [!Ref Size]}}", r#"{"a":["5"]}"#),
    ] {
        assert_eq!(apply(&format!("{HEAD}{expression}"), &[]).unwrap().0.outputs["It"], expected, "{expression}");
    }
}

#[test]
fn json_may_have_tabs_and_escaped_pairs() {
    let text = "{\n\t\"Resources\":{},\n\t\"Outputs\":{\"It\":{\"Value\":\"\\ud83d\\ude00 \\\\ud83d \\/\"}}\n}";
    assert_eq!(apply(text, &[]).unwrap().0.outputs["It"], "😀 \\ud83d /");
}

#[test]
fn loops_anchors_and_merges_expand() {
    let text = "
Resources:
  Fn::ForEach::Queues:
    - Name
    - [a-1, b]
    - Q&{Name}:
        Type: AWS::SQS::Queue
        Properties: {<<: &base {DelaySeconds: 1, VisibilityTimeout: 2}, DelaySeconds: 3, QueueName: !Sub 'q-${Name}'}
  Z: {Type: AWS::SQS::Queue, Properties: {<<: *base, QueueName: z}}";
    let inputs: Vec<_> = apply(text, &[]).unwrap().1.into_iter().map(|request| request.input).collect();
    let queue =
        |name, delay| json!({"QueueName": name, "Attributes": {"DelaySeconds": delay, "VisibilityTimeout": "2"}});
    assert_eq!(inputs, [queue("q-a-1", "3"), queue("q-b", "3"), queue("z", "1")]);
}

#[test]
fn a_resource_follows_what_it_names_and_a_mapping_comes_last() {
    let text = "
Resources:
  A: {Type: AWS::Lambda::EventSourceMapping, Properties: {EventSourceArn: !Sub '${B.Arn}', FunctionName: f}}
  B: {Type: AWS::SQS::Queue, DependsOn: C}
  C: {Type: AWS::SQS::Queue}
  D: {Type: AWS::SQS::Queue}";
    let order: Vec<_> = apply(text, &[]).unwrap().0.steps.into_iter().map(|step| step.resource).collect();
    assert_eq!(order, ["C", "B", "D", "A"]);
}

#[test]
fn generated_names_are_stable_distinct_and_short_enough() {
    let long = "L".repeat(100);
    let text = format!(
        "Resources:\n  Q: {{Type: AWS::SQS::Queue}}\n  {long}1: &q {{Type: AWS::SQS::Queue, Properties: {{FifoQueue: true}}}}\n  {long}2: *q"
    );
    let names: Vec<_> =
        apply(&text, &[]).unwrap().1.iter().map(|one| one.input["QueueName"].as_str().unwrap().to_owned()).collect();
    assert!(names[0] != names[1] && names[0].len() == 80 && names[0].ends_with(".fifo"), "{names:?}");
    // Another value here would replace every generated queue of every stack.
    assert_eq!(names[2], "app-Q-247F37621151");
}

#[test]
fn the_last_of_a_repeated_key_counts_and_the_plan_says_so() {
    let (plan, _) = apply("Resources: {}\nOutputs:\n  It: {Value: 1}\n  It: {Value: 2}", &[]).unwrap();
    assert_eq!(plan.outputs["It"], "2");
    assert_eq!(plan.notes, ["t.yaml:3: It is given again on line 4, and only that one counts"]);
}

#[test]
fn a_redrive_policy_is_the_same_however_it_is_written() {
    for policy in ["{maxReceiveCount: 5}", "{maxReceiveCount: '5'}", r#"'{ "maxReceiveCount": "5" }'"#] {
        let text = format!("Resources: {{Q: {{Type: AWS::SQS::Queue, Properties: {{RedrivePolicy: {policy}}}}}}}");
        assert_eq!(apply(&text, &[]).unwrap().1[0].input["Attributes"]["RedrivePolicy"], r#"{"maxReceiveCount":5}"#);
    }
}
