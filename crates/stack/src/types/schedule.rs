//! Schedules and their groups.

use serde_json::json;
use wire::scheduler::{
    CreateScheduleGroupInput, CreateScheduleInput, DeleteScheduleGroupInput, DeleteScheduleInput,
    GetScheduleGroupInput, GetScheduleInput, TagResourceInput, UntagResourceInput, UpdateScheduleInput,
};

use super::{Type, call};
use crate::draft::Draft;
use crate::mistake::Result;
use crate::part::{Kind, Tagging, pairs};

const NAME_CHARS_MAX: usize = 64;

pub const SCHEDULE_TYPE: Type = Type::new(
    "AWS::Scheduler::Schedule",
    "Description EndDate FlexibleTimeWindow GroupName KmsKeyArn Name ScheduleExpression ScheduleExpressionTimezone \
     StartDate State Target",
    schedule,
)
.eager();
pub const GROUP_TYPE: Type = Type::new("AWS::Scheduler::ScheduleGroup", "Name Tags", group);

pub static SCHEDULE: Kind = Kind {
    stamp: |seen| seen.text("/CreationDate"),
    update: |_, create| vec![call!(UpdateScheduleInput, {} under create)],
    needs: &["/Target/Arn"],
    ..Kind::new(
        "schedule",
        |address| call!(GetScheduleInput, {"GroupName": address.name(0), "Name": address.name(1)}),
        |seen| vec![call!(DeleteScheduleInput, {"GroupName": seen.name(0), "Name": seen.name(1)})],
    )
};

pub static GROUP: Kind = Kind {
    stamp: |seen| seen.text("/CreationDate"),
    update: |_, _| Vec::new(),
    tagging: Some(Tagging {
        add: |seen, tags| call!(TagResourceInput, {"ResourceArn": seen.text("/Arn"), "Tags": pairs(tags)}),
        remove: |seen, keys| call!(UntagResourceInput, {"ResourceArn": seen.text("/Arn"), "TagKeys": keys}),
    }),
    has_occupants: true,
    ..Kind::new(
        "schedule group",
        |address| call!(GetScheduleGroupInput, {"Name": address.name(0)}),
        |seen| vec![call!(DeleteScheduleGroupInput, {"Name": seen.name(0)})],
    )
};

fn schedule(draft: &mut Draft) -> Result<()> {
    let (group, name) = (draft.text_or("GroupName", "default")?, draft.name("Name", NAME_CHARS_MAX, &SCHEDULE)?);
    let input = draft.rest(json!({"GroupName": group, "Name": name}));
    draft.add::<CreateScheduleInput>(&SCHEDULE, &[&group, &name], input)?;
    let arn = draft.site.arn("scheduler", &format!("schedule/{group}/{name}"));
    draft.expose([("Ref", &name), ("Arn", &arn)]);
    Ok(())
}

fn group(draft: &mut Draft) -> Result<()> {
    let (name, tags) = (draft.name("Name", NAME_CHARS_MAX, &GROUP)?, draft.tags()?);
    draft.add::<CreateScheduleGroupInput>(&GROUP, &[&name], json!({"Name": name}))?.tags = tags;
    let arn = draft.site.arn("scheduler", &format!("schedule-group/{name}"));
    draft.expose([("Ref", &name), ("Arn", &arn), ("State", "ACTIVE")]);
    Ok(())
}
