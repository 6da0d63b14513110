//! The SAM transform: an `AWS::Serverless::Function` becomes the resources that AWS makes of it, under the same
//! logical ids, so that a template can refer to them.

mod events;
mod policies;

use serde_json::{Value, json};

use crate::intrinsics::Scope;
use crate::mistake::{At, Result, wrong};
use crate::template::{RESOURCES_MAX, Resource, Resources};
use crate::value::{Members, children, intrinsic, items, known_members, members, overlaid, take, text, texts, weight};

pub const FUNCTION: &str = "AWS::Serverless::Function";
/// The properties that `AWS::Lambda::Function` has under the same names.
const SHARED: &str = "Architectures CapacityProviderConfig CodeSigningConfigArn Description DurableConfig Environment \
    EphemeralStorage FileSystemConfigs FunctionName Handler ImageConfig KmsKeyArn Layers LoggingConfig MemorySize \
    PackageType RecursiveLoop ReservedConcurrentExecutions Role Runtime RuntimeManagementConfig SnapStart Tags \
    TenancyConfig Timeout VpcConfig";
/// The properties that concern how AWS rolls out versions.
const OF_VERSIONS: &str = "AutoPublishAliasAllProperties AutoPublishCodeSha256 DeploymentPreference \
    ProvisionedConcurrencyConfig VersionDeletionPolicy VersionDescription";
const OWN: &str = "AssumeRolePolicyDocument AutoPublishAlias CodeUri DeadLetterQueue EventInvokeConfig Events \
    FunctionUrlConfig ImageUri InlineCode PermissionsBoundary Policies PropagateTags RolePath Tracing";

pub fn transform(
    declared: Resources,
    globals: &Value,
    scope: &mut Scope,
    notes: &mut Vec<String>,
) -> Result<Resources> {
    let known = format!("{SHARED} {OF_VERSIONS} {OWN}");
    // The other members of Globals are for types that are refused anyway.
    let mut globals = Value::from(known_members(globals["Function"].clone(), &known).under(&["Globals", "Function"])?);
    scope.prune(&mut globals).under(&["Globals", "Function"])?;
    let (functions, mut resources): (Resources, Resources) =
        declared.into_iter().partition(|(_, one)| one.type_name == FUNCTION);
    for (id, resource) in functions {
        scope.budget.spend(weight(&globals))?;
        let properties = known_members(with_globals(&globals, &resource)?, &known).under(&resource.origin)?;
        let (statements, managed) = Default::default();
        let function = Function {
            id: &id,
            resource: &resource,
            properties,
            statements,
            managed,
            resources: &mut resources,
            notes,
        };
        function.expand().under(&resource.origin)?;
    }
    let connectors = resources.iter().filter(|(_, one)| one.attributes.contains_key("Connectors")).map(|(id, one)| {
        let (type_name, origin) =
            ("AWS::Serverless::Connector".into(), [one.declared_at(), &["Connectors".into()]].concat());
        (format!("{id}.Connectors"), Resource { type_name, origin, ..Resource::default() })
    });
    resources.extend(Vec::from_iter(connectors));
    Ok(resources)
}

fn with_globals(globals: &Value, resource: &Resource) -> Result<Value> {
    let ignored =
        texts(resource.attribute("IgnoreGlobals").clone()).at("IgnoreGlobals").under(resource.declared_at())?;
    let mut base = members(globals.clone())?;
    base.retain(|name, _| !ignored.iter().any(|one| one == "*" || one == name));
    let mut properties = overlaid(base.clone().into(), resource.properties.clone());
    for pointer in ["/Layers", "/VpcConfig/SecurityGroupIds", "/VpcConfig/SubnetIds"] {
        let lists =
            [&Value::from(base.clone()), &resource.properties].map(|all| all.pointer(pointer)?.as_array().cloned());
        if let ([Some(first), Some(second)], Some(merged)) = (lists, properties.pointer_mut(pointer)) {
            *merged = [first, second].concat().into();
        }
    }
    Ok(properties)
}

struct Function<'a> {
    id: &'a str,
    resource: &'a Resource,
    properties: Members,
    /// What its role needs for its events and destinations.
    statements: Vec<Value>,
    /// The names or ARNs of its role's managed policies.
    managed: Vec<Value>,
    resources: &'a mut Resources,
    notes: &'a mut Vec<String>,
}

fn arn_of(id: &str) -> Value {
    json!({"Fn::GetAtt": [id, "Arn"]})
}

fn allow(actions: &str, resource: Value) -> Value {
    json!({"Effect": "Allow", "Action": actions.split_whitespace().collect::<Value>(), "Resource": resource})
}

fn policy_of(statements: impl Into<Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements.into()})
}

fn trust(service: &str) -> Value {
    policy_of([json!({"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"})])
}

/// What `Fn::If` chose to leave out is absent.
fn is_absent(value: &Value) -> bool {
    value.is_null() || intrinsic(value).is_some_and(|(name, target)| name == "Ref" && target == "AWS::NoValue")
}

impl Function<'_> {
    fn take(&mut self, name: &str) -> Value {
        Some(take(&mut self.properties, name)).filter(|value| !is_absent(value)).unwrap_or_default()
    }

    /// `path` leads from the function's properties to what the resource is made from.
    fn add(&mut self, id: &str, type_name: &str, path: &[&str], mut properties: Value) -> Result<()> {
        if self.resources.len() > RESOURCES_MAX {
            return wrong(format!("a template can have at most {RESOURCES_MAX} resources"));
        }
        properties.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
        let mut attributes = self.resource.attributes.clone();
        attributes.retain(|name, _| id == self.id || matches!(&**name, "DeletionPolicy" | "UpdateReplacePolicy"));
        let origin = self.resource.origin.iter().cloned().chain(path.iter().map(|step| (*step).into())).collect();
        let taken =
            self.resources.insert(id.into(), Resource { type_name: type_name.into(), properties, attributes, origin });
        taken.map_or(Ok(()), |_| wrong(format!("SAM makes a resource named {id}, and the template has another")))
    }

    fn expand(mut self) -> Result<()> {
        let id = self.id;
        let mut function = json!({"Code": self.code(), "DeadLetterConfig": self.dead_letters().at("DeadLetterQueue")?});
        let tracing = self.take("Tracing");
        if !tracing.is_null() && tracing != "Disabled" {
            function["TracingConfig"] = json!({"Mode": tracing});
        }
        self.versions()?;
        self.invoke_config().at("EventInvokeConfig")?;
        for (name, event) in members(self.take("Events")).at("Events")? {
            self.event(&name, event).under(&["Events", &name])?;
        }
        if !self.take("FunctionUrlConfig").is_null() {
            self.add(&format!("{id}Url"), "AWS::Lambda::Url", &["FunctionUrlConfig"], Value::Null)?;
        }
        function["Role"] = match self.take("Role") {
            Value::Null => self.role()?,
            given => given,
        };
        // As on AWS, the settings of the role are unused beside a given one.
        let unused: Vec<_> = OF_VERSIONS
            .split_whitespace()
            .chain(OWN.split_whitespace())
            .filter(|name| !self.take(name).is_null())
            .collect();
        if !unused.is_empty() {
            self.notes.push(format!("{id}: {} not applied: no meaning here, or beside Role", unused.join(", ")));
        }
        let properties = overlaid(std::mem::take(&mut self.properties).into(), function);
        self.add(id, "AWS::Lambda::Function", &[], properties)
    }

    fn code(&mut self) -> Value {
        match ["InlineCode", "ImageUri", "CodeUri"].map(|name| self.take(name)) {
            [Value::Null, Value::Null, uri] if uri.get("Bucket").is_some() => {
                json!({"S3Bucket": uri["Bucket"], "S3Key": uri["Key"]})
            }
            [Value::Null, Value::Null, path] => path,
            [Value::Null, image, _] => json!({"ImageUri": image}),
            [source, ..] => json!({"ZipFile": source}),
        }
    }

    fn dead_letters(&mut self) -> Result<Value> {
        let config = Value::from(known_members(self.take("DeadLetterQueue"), "TargetArn Type")?);
        let Some(arn) = config.get("TargetArn") else { return Ok(Value::Null) };
        self.statements.push(allow(sending_action(&config["Type"]).at("Type")?, arn.clone()));
        Ok(json!({"TargetArn": arn}))
    }

    fn versions(&mut self) -> Result<()> {
        if self.take("AutoPublishAlias").is_null() {
            return Ok(());
        }
        let (id, function) = (self.id, json!({"FunctionName": {"Ref": self.id}}));
        self.add(&format!("{id}.Alias"), "AWS::Lambda::Alias", &["AutoPublishAlias"], function.clone())?;
        self.add(&format!("{id}.Version"), "AWS::Lambda::Version", &["AutoPublishAlias"], function)
    }

    fn invoke_config(&mut self) -> Result<()> {
        let known = "DestinationConfig MaximumEventAgeInSeconds MaximumRetryAttempts";
        let (id, mut config) =
            (format!("{}EventInvokeConfig", self.id), known_members(self.take("EventInvokeConfig"), known)?);
        if config.is_empty() {
            return Ok(());
        }
        let mut destinations = Members::new();
        for (outcome, given) in children(&take(&mut config, "DestinationConfig")) {
            let arn = self.destination(&format!("{id}{outcome}"), given).under(&["DestinationConfig", &outcome])?;
            destinations.insert(outcome, json!({"Destination": arn}));
        }
        let more = json!({"FunctionName": {"Ref": self.id}, "DestinationConfig": destinations});
        self.add(&id, "AWS::Lambda::EventInvokeConfig", &["EventInvokeConfig"], overlaid(config.into(), more))
    }

    /// Its ARN. SAM makes the queue if none is named.
    fn destination(&mut self, id: &str, given: &Value) -> Result<Value> {
        let mut given = known_members(given.clone(), "Destination Type")?;
        let (kind, mut arn) = (take(&mut given, "Type"), take(&mut given, "Destination"));
        if is_absent(&arn) && kind == "SQS" {
            self.add(&format!("{id}Queue"), "AWS::SQS::Queue", &["EventInvokeConfig"], json!({}))?;
            arn = arn_of(&format!("{id}Queue"));
        } else if is_absent(&arn) {
            return wrong("is required").at("Destination");
        }
        self.statements.push(allow(sending_action(&kind).at("Type")?, arn.clone()));
        Ok(arn)
    }

    fn role(&mut self) -> Result<Value> {
        let (id, mut documents) = (format!("{}Role", self.id), Vec::new());
        self.managed.push("AWSLambdaBasicExecutionRole".into());
        for (index, policy) in items(self.take("Policies")).into_iter().enumerate() {
            let document = self.policy(policy).under(&["Policies", &index.to_string()])?;
            documents.extend(
                document
                    .map(|document| json!({"PolicyName": format!("{id}Policy{index}"), "PolicyDocument": document})),
            );
        }
        if !self.statements.is_empty() {
            documents.push(json!({"PolicyName": "Destinations", "PolicyDocument": policy_of(self.statements.clone())}));
        }
        let trust = Some(self.take("AssumeRolePolicyDocument"))
            .filter(|given| !given.is_null())
            .unwrap_or_else(|| trust("lambda.amazonaws.com"));
        let properties = json!({
            "AssumeRolePolicyDocument": trust,
            "ManagedPolicyArns": self.managed.iter().map(policies::managed_arn).collect::<Value>(),
            "Path": self.take("RolePath"),
            "PermissionsBoundary": self.take("PermissionsBoundary"),
            "Policies": documents,
            "Tags": self.properties.get("Tags"),
        });
        self.add(&id, "AWS::IAM::Role", &[], properties).map(|()| arn_of(&id))
    }
}

fn sending_action(kind: &Value) -> Result<&'static str> {
    Ok(match &*text(kind)? {
        "EventBridge" => "events:PutEvents",
        "Lambda" => "lambda:InvokeFunction",
        "SNS" => "sns:Publish",
        "SQS" => "sqs:SendMessage",
        _ => return wrong("must be EventBridge, Lambda, SNS or SQS"),
    })
}
