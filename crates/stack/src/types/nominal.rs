//! Types that have nothing to create here, and only give others a name to use.

use super::{Type, function};
use crate::draft::Draft;
use crate::mistake::Result;

const GROUP_NAME_CHARS_MAX: usize = 512;
const GROUP_SETTINGS: &str = "DataProtectionPolicy DeletionProtectionEnabled FieldIndexPolicies KmsKeyId LogGroupClass \
                              LogGroupName ResourcePolicyDocument RetentionInDays Tags";

pub const LOG_GROUP_TYPE: Type = Type::new("AWS::Logs::LogGroup", GROUP_SETTINGS, log_group);
pub const ALIAS_TYPE: Type = Type::new(
    "AWS::Lambda::Alias",
    "Description FunctionName FunctionVersion Name ProvisionedConcurrencyConfig",
    latest,
);
pub const VERSION_TYPE: Type = Type::new(
    "AWS::Lambda::Version",
    "CodeSha256 Description FunctionName ProvisionedConcurrencyConfig RuntimePolicy",
    latest,
);
pub const CDK_METADATA_TYPE: Type = Type::new("AWS::CDK::Metadata", "Analytics Modules", |_| Ok(()));

fn log_group(draft: &mut Draft) -> Result<()> {
    let name = draft.text_or("LogGroupName", &draft.generated_name(GROUP_NAME_CHARS_MAX, &[]))?;
    draft.take("LogGroupName");
    draft.pass_over(GROUP_SETTINGS, "a log group's events go to the server's log");
    let arn = draft.site.arn("logs", &format!("log-group:{name}:*"));
    draft.expose([("Ref", &name), ("Arn", &arn)]);
    Ok(())
}

fn latest(draft: &mut Draft) -> Result<()> {
    let name = function::named(draft)?;
    draft.notes.push(format!("stands for the function {name} itself, since there are no versions or aliases here"));
    let arn = if name.starts_with("arn:") { name } else { draft.site.arn("lambda", &format!("function:{name}")) };
    draft.expose([("Ref", &arn), ("AliasArn", &arn), ("FunctionArn", &arn), ("Version", "$LATEST")]);
    Ok(())
}
