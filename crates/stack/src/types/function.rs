//! Functions. One that the operator has configured is used as it is. Any other is uploaded.

use serde_json::{Value, json};
use wire::client::Request;
use wire::lambda::{
    CreateFunctionRequest, DeleteFunctionConcurrencyRequest, DeleteFunctionEventInvokeConfigRequest,
    DeleteFunctionRequest, GetFunctionEventInvokeConfigRequest, GetFunctionRequest, PutFunctionConcurrencyRequest,
    PutFunctionEventInvokeConfigRequest, TagResourceRequest, UntagResourceRequest, UpdateFunctionCodeRequest,
    UpdateFunctionConfigurationRequest,
};

use super::{Type, call};
use crate::deployment::Code;
use crate::draft::Draft;
use crate::mistake::{At, Mistake, Result, wrong};
use crate::part::{Address, Kind, OWNER_TAG, Seen, Tagging};
use crate::value::{known_members, text};

const NAME_CHARS_MAX: usize = 64;
const ARN: &str = "/Configuration/FunctionArn";
const PROPERTIES: &str = "Architectures CapacityProviderConfig Code CodeSigningConfigArn DeadLetterConfig Description \
    DurableConfig Environment EphemeralStorage FileSystemConfigs FunctionName Handler ImageConfig KmsKeyArn Layers \
    LoggingConfig MemorySize PackageType RecursiveLoop ReservedConcurrentExecutions Role Runtime \
    RuntimeManagementConfig SnapStart Tags TenancyConfig Timeout TracingConfig VpcConfig";
const INVOKE_SETTINGS: &str = "DestinationConfig MaximumEventAgeInSeconds MaximumRetryAttempts";

pub const FUNCTION_TYPE: Type = Type::new("AWS::Lambda::Function", PROPERTIES, function);
pub const INVOKE_CONFIG_TYPE: Type = Type::new(
    "AWS::Lambda::EventInvokeConfig",
    "DestinationConfig FunctionName MaximumEventAgeInSeconds MaximumRetryAttempts Qualifier",
    invoke_config,
);

pub static FUNCTION: Kind = Kind {
    stamp: |seen| Some(seen.answer["Tags"][OWNER_TAG].as_str().unwrap_or_default().into()),
    update,
    tagging: Some(Tagging {
        add: |seen, tags| call!(TagResourceRequest, {"Resource": seen.text(ARN), "Tags": tags}),
        remove: |seen, keys| call!(UntagResourceRequest, {"Resource": seen.text(ARN), "TagKeys": keys}),
    }),
    fixed: &["CodeSigningConfigArn", "TenancyConfig"],
    ..Kind::new("function", read, |seen| vec![call!(DeleteFunctionRequest, {"FunctionName": seen.name(0)})])
};

pub static CONCURRENCY: Kind = Kind {
    parent: Some((&FUNCTION, 1)),
    stamp: |seen| seen.answer.get("Concurrency").map(|_| String::new()),
    ..Kind::new("reserved concurrency", read, |seen| {
        vec![call!(DeleteFunctionConcurrencyRequest, {"FunctionName": seen.name(0)})]
    })
};

pub static INVOKE_CONFIG: Kind = Kind {
    parent: Some((&FUNCTION, 1)),
    needs: &["/DestinationConfig/OnFailure/Destination", "/DestinationConfig/OnSuccess/Destination"],
    ..Kind::new(
        "invoke configuration",
        |address| call!(GetFunctionEventInvokeConfigRequest, {"FunctionName": address.name(0)}),
        |seen| vec![call!(DeleteFunctionEventInvokeConfigRequest, {"FunctionName": seen.name(0)})],
    )
};

fn read(address: &Address) -> Request {
    call!(GetFunctionRequest, {"FunctionName": address.name(0)})
}

fn update(seen: &Seen, create: &Request) -> Vec<Request> {
    let code = &create.input["Code"]["ZipFile"];
    vec![
        call!(UpdateFunctionConfigurationRequest, {
            "DeadLetterConfig": {},
            "Description": "",
            "Environment": {},
            "EphemeralStorage": {"Size": 512},
            "LoggingConfig": {},
            "MemorySize": 128,
            "Timeout": 3,
            "TracingConfig": {},
            "VpcConfig": seen.answer["Configuration"].get("VpcConfig").map(|_| json!({})),
        } under create),
        call!(UpdateFunctionCodeRequest, {"ZipFile": code, "Architectures": ["x86_64"]} under create),
    ]
}

/// The function that `FunctionName` names, by its name if it is this site's.
pub fn named(draft: &Draft) -> Result<String> {
    Ok(draft.site.local_name("lambda", "function:", &draft.text("FunctionName")?))
}

/// The operator's functions answer to any qualifier.
pub fn is_configured(draft: &Draft, function: &str) -> bool {
    draft.site.functions.contains(function.split(':').next().unwrap_or_default())
}

fn function(draft: &mut Draft) -> Result<()> {
    let own_name = draft.name("FunctionName", NAME_CHARS_MAX, &FUNCTION)?;
    let configured = [&own_name, draft.id].into_iter().find(|name| draft.site.functions.contains(*name));
    match configured {
        Some(name) => {
            draft.pass_over(PROPERTIES, &format!("it is the server's function {name}, with the server's settings"))
        }
        None => upload(draft, &own_name)?,
    }
    let name = configured.unwrap_or(&own_name);
    let arn = draft.site.arn("lambda", &format!("function:{name}"));
    draft.expose([("Ref", name), ("Arn", &arn)]);
    Ok(())
}

fn upload(draft: &mut Draft, name: &str) -> Result<()> {
    let advice = format!("Start the server with --function {}=URL, or define it in the config file", draft.id);
    if !draft.site.allows_uploads {
        return wrong(format!("the server has no such function. {advice}, or set allow_function_uploads = true there"));
    }
    draft.pass_over("RecursiveLoop RuntimeManagementConfig SnapStart", "only AWS's runtimes have these");
    let zip = code(draft).and_then(|code| (draft.package)(&code).map_err(Mistake::new));
    let zip =
        zip.map_err(|mistake| Mistake { reason: format!("{}. {advice}", mistake.reason), ..mistake }).at("Code")?;
    let (mut tags, concurrency, key) =
        (draft.tags()?, draft.take("ReservedConcurrentExecutions"), draft.take("KmsKeyArn"));
    tags.insert(OWNER_TAG.into(), draft.site.stack.clone());
    let input = draft.rest(json!({"FunctionName": name, "Code": {"ZipFile": zip}, "KMSKeyArn": key}));
    draft.add::<CreateFunctionRequest>(&FUNCTION, &[name], input)?.tags = tags;
    if !concurrency.is_null() {
        let input = json!({"FunctionName": name, "ReservedConcurrentExecutions": concurrency});
        draft.add::<PutFunctionConcurrencyRequest>(&CONCURRENCY, &[name], input)?;
    }
    Ok(())
}

fn code(draft: &mut Draft) -> Result<Code> {
    let code = match draft.take("Code") {
        Value::Null => return wrong("is required"),
        Value::String(path) if path.starts_with("s3://") => Value::Null,
        Value::String(path) => return Ok(Code::Path(path)),
        code => known_members(code, "ImageUri S3Bucket S3Key S3ObjectVersion SourceKMSKeyArn ZipFile")?.into(),
    };
    if let Some(source) = code.get("ZipFile") {
        let file = if draft.get("Runtime").as_str().is_some_and(|name| name.starts_with("nodejs")) {
            "index.js"
        } else {
            "index.py"
        };
        return Ok(Code::Inline { file, text: text(source).at("ZipFile")? });
    }
    // The CDK puts an asset beside the template, and names it by the hash that is also its key in S3.
    let hash = code["S3Key"].as_str().and_then(|key| key.strip_suffix(".zip"));
    let asset = hash.filter(|hash| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let path =
        draft.metadata["aws:asset:path"].as_str().map(String::from).or(asset.map(|hash| format!("asset.{hash}")));
    path.filter(|_| code.get("ImageUri").is_none())
        .map(Code::Path)
        .ok_or_else(|| Mistake::new("only local code can run here"))
}

fn invoke_config(draft: &mut Draft) -> Result<()> {
    let (function, id) = (named(draft)?, draft.id);
    draft.expose([("Ref", id)]);
    if is_configured(draft, &function) {
        draft.pass_over(INVOKE_SETTINGS, &format!("the server's settings govern its function {function}"));
        return Ok(());
    }
    // An alias or a version stands for the function itself.
    draft.take("Qualifier");
    let input = draft.rest(Value::Null);
    draft.add::<PutFunctionEventInvokeConfigRequest>(&INVOKE_CONFIG, &[&function], input).map(drop)
}
