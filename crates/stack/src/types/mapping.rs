//! Event source mappings. A function and a queue have at most one, so the two name it before it has an id.

use serde_json::Value;
use wire::lambda::{
    CreateEventSourceMappingRequest, DeleteEventSourceMappingRequest, ListEventSourceMappingsRequest,
    TagResourceRequest, UntagResourceRequest, UpdateEventSourceMappingRequest,
};

use super::{Type, UNKNOWN_ID, call, function};
use crate::draft::Draft;
use crate::mistake::Result;
use crate::part::{Kind, Tagging};

const UUID: &str = "/EventSourceMappings/0/UUID";
const ARN: &str = "/EventSourceMappings/0/EventSourceMappingArn";

/// Those for streams are listed so that the service can say why it refuses them.
pub const MAPPING_TYPE: Type = Type::new(
    "AWS::Lambda::EventSourceMapping",
    "BatchSize BisectBatchOnFunctionError DestinationConfig Enabled EventSourceArn FilterCriteria FunctionName \
     FunctionResponseTypes MaximumBatchingWindowInSeconds MaximumRecordAgeInSeconds MaximumRetryAttempts MetricsConfig \
     ParallelizationFactor ProvisionedPollerConfig ScalingConfig StartingPosition Tags TumblingWindowInSeconds",
    mapping,
)
.eager();

pub static MAPPING: Kind = Kind {
    stamp: |seen| seen.text(UUID),
    update: |seen, create| {
        vec![call!(UpdateEventSourceMappingRequest, {
            "UUID": seen.text(UUID),
            "BatchSize": 10,
            "Enabled": true,
            "FilterCriteria": {},
            "FunctionResponseTypes": [],
            "MaximumBatchingWindowInSeconds": 0,
            "MetricsConfig": {},
            "ScalingConfig": {},
        } under create)]
    },
    tagging: Some(Tagging {
        add: |seen, tags| call!(TagResourceRequest, {"Resource": seen.text(ARN), "Tags": tags}),
        remove: |seen, keys| call!(UntagResourceRequest, {"Resource": seen.text(ARN), "TagKeys": keys}),
    }),
    needs: &["/EventSourceArn", "/FunctionName"],
    attributes: &[("Ref", UUID), ("Id", UUID), ("EventSourceMappingArn", ARN)],
    ..Kind::new(
        "mapping",
        |address| {
            let (queue, function) = (address.name(0), address.name(1));
            call!(ListEventSourceMappingsRequest, {"EventSourceArn": queue, "FunctionName": function})
        },
        |seen| vec![call!(DeleteEventSourceMappingRequest, {"UUID": seen.text(UUID)})],
    )
};

fn mapping(draft: &mut Draft) -> Result<()> {
    draft.pass_over("ProvisionedPollerConfig", "there are no pollers to reserve");
    let (queue, function, tags) = (draft.text("EventSourceArn")?, function::named(draft)?, draft.tags()?);
    let input = draft.rest(Value::Null);
    draft.add::<CreateEventSourceMappingRequest>(&MAPPING, &[&queue, &function], input)?.tags = tags;
    let arn = draft.site.arn("lambda", &format!("event-source-mapping:{UNKNOWN_ID}"));
    draft.expose([("Ref", UNKNOWN_ID), ("Id", UNKNOWN_ID), ("EventSourceMappingArn", &arn)]);
    Ok(())
}
