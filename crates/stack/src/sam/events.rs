//! The `Events` of a function.

use serde_json::{Value, json};

use super::{Function, allow, arn_of, is_absent, policy_of, trust};
use crate::mistake::{At, Result, wrong};
use crate::value::{Members, flag, intrinsic, known_members, overlaid, take, text};

const OF_QUEUE: &str = "BatchSize Enabled FilterCriteria FunctionResponseTypes MaximumBatchingWindowInSeconds \
                        MetricsConfig ProvisionedPollerConfig Queue ScalingConfig";
const OF_RULE: &str = "DeadLetterConfig Enabled EventBusName Input InputPath InputTransformer Pattern RetryPolicy \
                       RuleName State Target";
const OF_SCHEDULED_RULE: &str = "DeadLetterConfig Description Enabled Input Name RetryPolicy Schedule State";
const OF_SCHEDULE: &str = "DeadLetterConfig Description EndDate FlexibleTimeWindow GroupName Input KmsKeyArn Name \
    OmitName PermissionsBoundary RetryPolicy RoleArn ScheduleExpression ScheduleExpressionTimezone StartDate State";
/// A target's id has at most 64 characters, and SAM ends it with this.
const TARGET_ENDING: &str = "LambdaTarget";
const TARGET_STEM_CHARS_MAX: usize = 64 - TARGET_ENDING.len();

struct Event<'a> {
    /// The logical id of its main resource.
    id: String,
    path: [&'a str; 3],
    properties: Members,
}

impl Event<'_> {
    fn take(&mut self, name: &str) -> Value {
        take(&mut self.properties, name)
    }

    fn require(&mut self, name: &str) -> Result<Value> {
        Some(self.take(name)).filter(|value| !is_absent(value)).map_or_else(|| wrong("is required").at(name), Ok)
    }
}

impl<'a> Function<'a> {
    pub(super) fn event(&mut self, name: &str, declaration: Value) -> Result<()> {
        let mut declaration = known_members(declaration, "Properties Type")?;
        let (id, kind) = (format!("{}{name}", self.id), text(&take(&mut declaration, "Type")).at("Type")?);
        let (known, expand): (_, fn(&mut Self, Event) -> Result<()>) = match &*kind {
            "SQS" => (OF_QUEUE, Self::queue),
            "CloudWatchEvent" | "EventBridgeRule" => (OF_RULE, Self::pattern),
            "Schedule" => (OF_SCHEDULED_RULE, Self::scheduled_rule),
            "ScheduleV2" => (OF_SCHEDULE, Self::schedule),
            _ => return self.unsupported(name, id, &kind),
        };
        let properties = known_members(take(&mut declaration, "Properties"), known).at("Properties")?;
        expand(self, Event { id, path: ["Events", name, "Properties"], properties }).at("Properties")
    }

    /// Outputs often name the API that SAM makes for all such events together.
    fn unsupported(&mut self, name: &str, id: String, kind: &str) -> Result<()> {
        let shared =
            [("Api", "ServerlessRestApi"), ("HttpApi", "ServerlessHttpApi")].into_iter().find(|(of, _)| *of == kind);
        let id = shared.map(|(_, id)| id.to_owned()).filter(|id| !self.resources.contains_key(id)).unwrap_or(id);
        self.add(&id, &format!("an event of the type {kind}"), &["Events", name], Value::Null)
    }

    fn queue(&mut self, mut event: Event) -> Result<()> {
        self.managed.push("AWSLambdaSQSQueueExecutionRole".into());
        let ends = json!({"EventSourceArn": event.require("Queue")?, "FunctionName": {"Ref": self.id}});
        self.add(&event.id, "AWS::Lambda::EventSourceMapping", &event.path, overlaid(event.properties.into(), ends))
    }

    fn pattern(&mut self, mut event: Event) -> Result<()> {
        let (pattern, bus, name) = (event.require("Pattern")?, event.take("EventBusName"), event.take("RuleName"));
        self.rule(event, json!({"EventPattern": pattern, "EventBusName": bus, "Name": name}))
    }

    fn scheduled_rule(&mut self, mut event: Event) -> Result<()> {
        let (schedule, name, description) = (event.require("Schedule")?, event.take("Name"), event.take("Description"));
        self.rule(event, json!({"ScheduleExpression": schedule, "Name": name, "Description": description}))
    }

    fn rule(&mut self, mut event: Event, mut rule: Value) -> Result<()> {
        rule["State"] = match (event.take("State"), event.take("Enabled")) {
            (state, enabled) if is_absent(&enabled) => state,
            (_, enabled) if intrinsic(&enabled).is_some() => {
                return wrong("cannot be a function: use State").at("Enabled");
            }
            (Value::Null, enabled) => if flag(&enabled).at("Enabled")? { "ENABLED" } else { "DISABLED" }.into(),
            _ => return wrong("cannot be given with State").at("Enabled"),
        };
        let dead_letters = self.dead_letter_queue(&mut event, true).at("DeadLetterConfig")?;
        let target_id = event.id.chars().take(TARGET_STEM_CHARS_MAX).collect::<String>() + TARGET_ENDING;
        let target = json!({"Id": target_id, "Arn": arn_of(self.id), "DeadLetterConfig": dead_letters});
        let target = overlaid(target, known_members(event.take("Target"), "Id").at("Target")?.into());
        rule["Targets"] = json!([overlaid(event.properties.into(), target)]);
        self.add(&event.id, "AWS::Events::Rule", &event.path, rule)?;
        let permission = json!({
            "Action": "lambda:InvokeFunction",
            "FunctionName": {"Ref": self.id},
            "Principal": "events.amazonaws.com",
            "SourceArn": arn_of(&event.id),
        });
        self.add(&format!("{}Permission", event.id), "AWS::Lambda::Permission", &event.path, permission)
    }

    fn schedule(&mut self, mut event: Event) -> Result<()> {
        let dead_letters = self.dead_letter_queue(&mut event, false).at("DeadLetterConfig")?;
        let (mut role_arn, boundary) = (event.take("RoleArn"), event.take("PermissionsBoundary"));
        if is_absent(&role_arn) {
            let invoke = allow("lambda:InvokeFunction", arn_of(self.id));
            let statements: Vec<_> = dead_letters
                .get("Arn")
                .map(|arn| allow("sqs:SendMessage", arn.clone()))
                .into_iter()
                .chain([invoke])
                .collect();
            let role = json!({
                "AssumeRolePolicyDocument": trust("scheduler.amazonaws.com"),
                "PermissionsBoundary": boundary,
                "Policies": [{"PolicyName": "Target", "PolicyDocument": policy_of(statements)}],
            });
            self.add(&format!("{}Role", event.id), "AWS::IAM::Role", &event.path, role)?;
            role_arn = arn_of(&format!("{}Role", event.id));
        }
        let defaults = json!({
            "FlexibleTimeWindow": {"Mode": "OFF"},
            "Name": (!flag(&event.take("OmitName")).at("OmitName")?).then_some(&event.id),
            "Target": {
                "Arn": arn_of(self.id),
                "DeadLetterConfig": dead_letters,
                "Input": event.take("Input"),
                "RetryPolicy": event.take("RetryPolicy"),
                "RoleArn": role_arn,
            },
        });
        self.add(&event.id, "AWS::Scheduler::Schedule", &event.path, overlaid(defaults, event.properties.into()))
    }

    /// The target's `DeadLetterConfig`. SAM makes the queue if none is named, and lets a rule write to it.
    fn dead_letter_queue(&mut self, event: &mut Event, is_rule: bool) -> Result<Value> {
        let given = Some(event.take("DeadLetterConfig")).filter(|given| !is_absent(given)).unwrap_or_default();
        let mut config = known_members(given, "Arn QueueLogicalId Type")?;
        match (take(&mut config, "Arn"), take(&mut config, "Type")) {
            (Value::Null, Value::Null) => return Ok(Value::Null),
            (arn, Value::Null) => return Ok(json!({"Arn": arn})),
            (Value::Null, kind) if kind == "SQS" => {}
            _ => return wrong("takes either an Arn, or the Type SQS"),
        }
        let id = text(&take(&mut config, "QueueLogicalId")).unwrap_or_else(|_| format!("{}Queue", event.id));
        self.add(&id, "AWS::SQS::Queue", &event.path, json!({}))?;
        if is_rule {
            let who = json!({
                "Principal": {"Service": "events.amazonaws.com"},
                "Condition": {"ArnEquals": {"aws:SourceArn": arn_of(&event.id)}},
            });
            let document = policy_of([overlaid(allow("sqs:SendMessage", arn_of(&id)), who)]);
            let policy = json!({"Queues": [{"Ref": id}], "PolicyDocument": document});
            self.add(&format!("{}QueuePolicy", event.id), "AWS::SQS::QueuePolicy", &event.path, policy)?;
        }
        Ok(json!({"Arn": arn_of(&id)}))
    }
}
