//! Archives.

use serde_json::{Value, json};
use wire::events::{CreateArchiveRequest, DeleteArchiveRequest, DescribeArchiveRequest, UpdateArchiveRequest};

use super::{Type, call};
use crate::draft::Draft;
use crate::mistake::Result;
use crate::part::Kind;

const NAME_CHARS_MAX: usize = 48;

pub const ARCHIVE_TYPE: Type = Type::new(
    "AWS::Events::Archive",
    "ArchiveName Description EventPattern KmsKeyIdentifier RetentionDays SourceArn",
    archive,
);

pub static ARCHIVE: Kind = Kind {
    stamp: |seen| seen.text("/CreationTime"),
    update: |_, create| {
        vec![call!(
            UpdateArchiveRequest,
            {"Description": "", "EventPattern": "", "KmsKeyIdentifier": "", "RetentionDays": 0} under create
        )]
    },
    fixed: &["EventSourceArn"],
    contents: &["/EventCount"],
    ..Kind::new(
        "archive",
        |address| call!(DescribeArchiveRequest, {"ArchiveName": address.name(0)}),
        |seen| vec![call!(DeleteArchiveRequest, {"ArchiveName": seen.name(0)})],
    )
};

fn archive(draft: &mut Draft) -> Result<()> {
    let bus = Value::from(draft.text("SourceArn")?);
    draft.take("SourceArn");
    draft.properties.insert("EventSourceArn".into(), bus);
    let name = draft.name("ArchiveName", NAME_CHARS_MAX, &ARCHIVE)?;
    let input = draft.rest(json!({"ArchiveName": name}));
    draft.add::<CreateArchiveRequest>(&ARCHIVE, &[&name], input)?;
    let arn = draft.site.arn("events", &format!("archive/{name}"));
    draft.expose([("Ref", &name), ("ArchiveName", &name), ("Arn", &arn)]);
    Ok(())
}
