//! Pipes.

use serde_json::{Value, json};
use wire::client::Request;
use wire::pipes::{
    CreatePipeRequest, DeletePipeRequest, DescribePipeRequest, TagResourceRequest, UntagResourceRequest,
    UpdatePipeRequest,
};

use super::{Type, call};
use crate::draft::Draft;
use crate::mistake::Result;
use crate::part::{Kind, Seen, Tagging};
use crate::value::children;

const NAME_CHARS_MAX: usize = 64;

pub const PIPE_TYPE: Type = Type::new(
    "AWS::Pipes::Pipe",
    "Description DesiredState Enrichment EnrichmentParameters KmsKeyIdentifier LogConfiguration Name RoleArn Source \
     SourceParameters Tags Target TargetParameters",
    pipe,
)
.eager();

pub static PIPE: Kind = Kind {
    stamp: |seen| seen.text("/CreationTime").filter(|_| seen.answer["CurrentState"] != "DELETING"),
    update,
    tagging: Some(Tagging {
        add: |seen, tags| call!(TagResourceRequest, {"resourceArn": seen.text("/Arn"), "tags": tags}),
        remove: |seen, keys| call!(UntagResourceRequest, {"resourceArn": seen.text("/Arn"), "tagKeys": keys}),
    }),
    fixed: &["Source"],
    needs: &["/Source", "/Enrichment", "/Target"],
    ..Kind::new(
        "pipe",
        |address| call!(DescribePipeRequest, {"Name": address.name(0)}),
        |seen| vec![call!(DeletePipeRequest, {"Name": seen.name(0)})],
    )
};

/// `UpdatePipe` keeps what it is not told of, so each member that the pipe has is blanked unless it is given again.
fn update(seen: &Seen, create: &Request) -> Vec<Request> {
    let blanks = |group: &str| {
        // These have members that are required, and go by themselves with their kind of target.
        let members = children(&seen.answer[group]).filter(|(name, _)| name != "KinesisStreamParameters");
        let blanks = members.map(|(name, old)| (name, if old.is_string() { json!("") } else { json!({}) }));
        seen.answer.get(group).map(|_| blanks.collect::<Value>())
    };
    vec![call!(UpdatePipeRequest, {
        "Description": "",
        "DesiredState": "RUNNING",
        "Enrichment": "",
        "EnrichmentParameters": blanks("EnrichmentParameters"),
        "KmsKeyIdentifier": "",
        "LogConfiguration": seen.answer.get("LogConfiguration").map(|_| json!({"Level": "OFF"})),
        "SourceParameters": blanks("SourceParameters"),
        "TargetParameters": blanks("TargetParameters"),
    } under create)]
}

fn pipe(draft: &mut Draft) -> Result<()> {
    let (name, tags) = (draft.name("Name", NAME_CHARS_MAX, &PIPE)?, draft.tags()?);
    let mut input = draft.rest(json!({"Name": name}));
    // The API requires what CloudFormation lets one leave out.
    if let Some(Value::Object(logging)) = input.get_mut("LogConfiguration") {
        logging.entry("Level").or_insert("OFF".into());
    }
    draft.add::<CreatePipeRequest>(&PIPE, &[&name], input)?.tags = tags;
    let arn = draft.site.arn("pipes", &format!("pipe/{name}"));
    draft.expose([("Ref", &name), ("Arn", &arn)]);
    Ok(())
}
