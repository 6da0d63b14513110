use crate::{apply, error};

#[test]
fn a_mistake_names_its_line_resource_and_property() {
    let function = "Serverless::Function\n    Properties:\n      InlineCode: x";
    for (declaration, expected) in [
        ("SQS::Queue\n    Properties:\n      Delay: 5", "6: R.Delay: is not known or not supported; those here are"),
        ("SQS::Queue\n    Properties:\n      DelaySeconds: [5]", "6: R.DelaySeconds: must be a single value"),
        ("SQS::Queue\n    Properties:\n      QueueName: !Ref Nope", "6: R.QueueName.Ref: there is no parameter"),
        ("SQS::Queue\n    Properties:\n      QueueName: !GetAtt R.Arn", "3: R: resources depend on each other: R -> R"),
        ("SQS::Queue\n    Properties:\n      QueueName: a.fifo", "6: R.QueueName: must end with .fifo if"),
        ("SQS::Queue\n    DependsOn: Nope", "5: R.DependsOn: there is no resource Nope"),
        ("SQS::Queue\n    Condition: Nope", "5: R.Condition: there is no condition Nope"),
        ("SQS::Queue\n    DeletionPolicy: retain", "5: R.DeletionPolicy: must be Delete, Retain"),
        ("SQS::Queue\n    QueueName: q", "5: R.QueueName: is not known"),
        ("SQS::Queue\n   Properties: {}", "5: not valid YAML or JSON"),
        ("S3::Bucket", "3: R: AWS::S3::Bucket is not supported"),
        ("Events::EventBus", "3: R.Name: is required"),
        ("Events::Rule\n    Properties:\n      State: On", "6: R.State: 1 validation error detected"),
        (
            "Events::Rule\n    Properties:\n      Targets:\n        - {Id: a, Arn: a}\n        - Id: b\n          Arn: b\n          \
             RetryPolicy: {MaximumRetryAttempts: many}",
            "10: R.Targets.1.RetryPolicy.MaximumRetryAttempts: must be a whole number",
        ),
        (
            &format!("{function}\n      Policies:\n        - SQSPolerPolicy: {{}}"),
            "8: R.Policies.0.SQSPolerPolicy: is not a",
        ),
        (
            &format!("{function}\n      Events:\n        E: {{Type: Api}}"),
            "8: R.Events.E: an event of the type Api is not",
        ),
        (
            &format!(
                "{function}\n      Events:\n        E:\n          Type: SQS\n          Properties:\n            Queue: q\n            BatchSize: x"
            ),
            "12: R.Events.E.BatchSize: must be a whole number",
        ),
    ] {
        let error =
            error(&format!("Transform: AWS::Serverless-2016-10-31\nResources:\n  R:\n    Type: AWS::{declaration}"));
        assert!(error.starts_with(&format!("t.yaml:{expected}")), "{error}");
    }
}

#[test]
fn parameters_are_checked_and_never_quoted() {
    let with = |declaration: &str, value| {
        apply(&format!("Resources: {{}}\nParameters:\n  P: {{{declaration}}}"), &[("P", value)])
    };
    for (declaration, good, bad, setting) in [
        ("Type: Number", "1.5", "hidden", "Type"),
        ("Type: List<Number>, MaxValue: 5", "1,5", "1,6", "MaxValue"),
        ("Type: String, MinLength: 7", "1234567", "hidden", "MinLength"),
        ("Type: String, AllowedValues: [1, a]", "1", "hidden", "AllowedValues"),
        (r"Type: String, AllowedPattern: '\d+|h'", "12", "hidden", "AllowedPattern"),
    ] {
        assert!(with(declaration, good).is_ok(), "{declaration}");
        assert_eq!(
            with(declaration, bad).err().unwrap(),
            format!("t.yaml:3: Parameters.P.{setting}: the value does not fit")
        );
    }
    assert!(error("Resources: {}\nParameters: {P: {Type: String}}").ends_with("--parameter P=VALUE"));
    assert!(apply("Resources: {}", &[("P", "")]).err().unwrap().ends_with("the template has no parameter P"));
}

#[test]
fn a_secret_is_not_exported() {
    let text = "Resources: {}\nParameters: {P: {Type: String, NoEcho: true, Default: x}}\nOutputs: {O: {Value: !Ref P, Export: {Name: n}}}";
    assert!(error(text).contains("Outputs.O.Export: a NoEcho value cannot be e"));
}

#[test]
fn a_rule_that_does_not_hold_gives_its_description() {
    let text =
        "Resources: {}\nRules:\n  R:\n    Assertions:\n      - {Assert: !Contains [[a], b], AssertDescription: no b}";
    assert_eq!(error(text), "t.yaml:5: Rules.R.Assertions.0: no b");
}

#[test]
fn two_resources_cannot_define_one_queue() {
    let text = "Resources:\n  A: &q {Type: AWS::SQS::Queue, Properties: {QueueName: q}}\n  B: *q";
    assert_eq!(error(text), "t.yaml:3: B: A also defines the queue q");
}
