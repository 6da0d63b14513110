//! The `Policies` of a function: managed policies, documents and policy templates.

use serde_json::{Value, json};

use super::{Function, allow, is_absent, policy_of};
use crate::mistake::{At, Result, wrong};
use crate::value::{children, has_word, intrinsic, known_members, take};

/// Each template's name, its parameter, the service and resource prefix that this completes, and the actions.
const TEMPLATES: [(&str, &str, &str, &str, &str); 11] = [
    ("EventBridgePutEventsPolicy", "EventBusName", "events", "event-bus/", "events:PutEvents"),
    (
        "FirehoseCrudPolicy",
        "DeliveryStreamName",
        "firehose",
        "deliverystream/",
        "firehose:PutRecord firehose:PutRecordBatch",
    ),
    (
        "FirehoseWritePolicy",
        "DeliveryStreamName",
        "firehose",
        "deliverystream/",
        "firehose:PutRecord firehose:PutRecordBatch",
    ),
    ("KinesisCrudPolicy", "StreamName", "kinesis", "stream/", "kinesis:PutRecord kinesis:PutRecords"),
    ("LambdaInvokePolicy", "FunctionName", "lambda", "function:", "lambda:InvokeFunction"),
    ("SNSCrudPolicy", "TopicName", "sns", "", "sns:Publish"),
    ("SNSPublishMessagePolicy", "TopicName", "sns", "", "sns:Publish"),
    (
        "SQSPollerPolicy",
        "QueueName",
        "sqs",
        "",
        "sqs:ChangeMessageVisibility sqs:ChangeMessageVisibilityBatch sqs:DeleteMessage sqs:DeleteMessageBatch \
         sqs:GetQueueAttributes sqs:ReceiveMessage",
    ),
    ("SQSSendMessagePolicy", "QueueName", "sqs", "", "sqs:SendMessage*"),
    ("StepFunctionsExecutionPolicy", "StateMachineName", "states", "stateMachine:", "states:StartExecution"),
    (
        "StepFunctionsExecutionPolicy_v2",
        "StateMachineName",
        "states",
        "stateMachine:",
        "states:StartExecution states:StartSyncExecution",
    ),
];
/// The templates whose resource is any name that starts with the parameter.
const BY_PREFIX: &str = "LambdaInvokePolicy SNSCrudPolicy";
/// How the names of the templates start that grant nothing which is served or called from here.
const FOREIGN: &str = "Acm AMI Athena AWSSecretsManager CloudFormation CloudWatch CodeCommit CodePipeline Comprehend \
    CostExplorer DynamoDB EC2 Ecs EFS EKS Elastic FilterLogEvents KinesisStreamRead KMS MobileAnalytics Organizations \
    Pinpoint Polly Rekognition Route53 S3 SageMaker ServerlessRepo SES SSM StepFunctionsCallback Textract VPC";
/// Those of AWS's managed policies for functions that lie under `service-role/`.
const OF_SERVICE_ROLES: &str = "AWSLambdaBasicDurableExecutionRolePolicy AWSLambdaBasicExecutionRole \
    AWSLambdaDynamoDBExecutionRole AWSLambdaKinesisExecutionRole AWSLambdaMSKExecutionRole AWSLambdaRole \
    AWSLambdaSQSQueueExecutionRole AWSLambdaVPCAccessExecutionRole";

/// AWS's own may be given by their names.
pub fn managed_arn(given: &Value) -> Value {
    let Some(name) = given.as_str().filter(|name| !name.starts_with("arn:")) else { return given.clone() };
    let path = if has_word(OF_SERVICE_ROLES, name) { "service-role/" } else { "" };
    json!({"Fn::Join": ["", ["arn:", {"Ref": "AWS::Partition"}, ":iam::aws:policy/", path, name]]})
}

impl Function<'_> {
    /// The inline document that one of `Policies` stands for, if it is not a managed one.
    pub(super) fn policy(&mut self, policy: Value) -> Result<Option<Value>> {
        if policy.get("Statement").is_some() || policy.as_str().is_some_and(|text| text.trim_start().starts_with('{')) {
            return Ok(Some(policy));
        }
        if policy.is_string() || intrinsic(&policy).is_some() {
            self.managed.extend(Some(policy).filter(|policy| !is_absent(policy)));
            return Ok(None);
        }
        let [(name, arguments)] = &Vec::from_iter(children(&policy))[..] else {
            return wrong("must be a managed policy, a document with a Statement, or one policy template");
        };
        let Some((_, parameter, service, prefix, actions)) = TEMPLATES.into_iter().find(|(known, ..)| known == name)
        else {
            if !FOREIGN.split_whitespace().any(|start| name.starts_with(start)) {
                return wrong("is not a known policy template").at(name);
            }
            self.notes.push(format!("{}: {name} not applied: its service is not here", self.id));
            return Ok(None);
        };
        let argument = take(&mut known_members((*arguments).clone(), parameter).at(name)?, parameter);
        if argument.is_null() {
            return wrong("is required").under(&[name, parameter]);
        }
        let ending = if has_word(BY_PREFIX, name) { "*" } else { "" };
        let arn =
            format!("arn:${{AWS::Partition}}:{service}:${{AWS::Region}}:${{AWS::AccountId}}:{prefix}${{name}}{ending}");
        Ok(Some(policy_of([allow(actions, json!({"Fn::Sub": [arn, {"name": argument}]}))])))
    }
}
